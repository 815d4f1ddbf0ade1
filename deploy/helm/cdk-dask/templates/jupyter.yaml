{{- if .Values.jupyter.enabled }}
{{- $labels := include "cdk.labels" (list . "jupyter") -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "cdk.name" . }}-jupyter
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "cdk.pod" . | nindent 6 }}
      containers:
        - name: jupyter
          # On the pod's loopback, which only `kubectl port-forward` reaches: the token crosses no network in clear.
          command:
            - jupyter
            - lab
            - --no-browser
            - --ip=127.0.0.1
            - --port=8888
            - --ServerApp.port_retries=0
            - {{ printf "--ServerApp.root_dir=%s" (ternary .Values.storage.volume.mountPath "/scratch" .Values.storage.volume.enabled) | quote }}
          ports:
            - {name: http, containerPort: 8888}
          resources: {{ toJson .Values.jupyter.resources }}
          env:
            - name: JUPYTER_TOKEN
              valueFrom: {secretKeyRef: {name: {{ include "cdk.tokenSecret" . | quote }}, key: token}}
            - {name: DASK_SCHEDULER_ADDRESS, value: {{ include "cdk.scheduler" . | quote }}}
            {{- include "cdk.env" . | nindent 12 }}
          {{- include "cdk.probes" (list 8888 "/api") | nindent 10 }}
          {{- include "cdk.container" . | nindent 10 }}
{{- end }}
