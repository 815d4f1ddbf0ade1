{{- $labels := include "cdk.labels" (list . "worker") -}}
{{- $worker := .Values.worker -}}
{{- $resources := deepCopy $worker.resources -}}
{{- $pod := deepCopy .Values -}}
{{- $_ := set $pod "nodeSelector" (merge (dict) $worker.nodeSelector .Values.nodeSelector) -}}
{{- $_ := set $pod "tolerations" (concat .Values.tolerations $worker.tolerations) -}}
{{- if $worker.gpu.count -}}
{{- $_ := set $resources.limits $worker.gpu.resource (int64 $worker.gpu.count) -}}
{{- $_ := set $pod "tolerations" (append $pod.tolerations (dict "key" $worker.gpu.resource "operator" "Exists")) -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "cdk.name" . }}-worker
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ int64 .Values.worker.replicas }}
  strategy: {type: Recreate}  # a job refuses a worker of another version
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- with $worker.gpu.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      {{- include "cdk.pod" (dict "Values" $pod "Release" .Release) | nindent 6 }}
      containers:
        - name: worker
          command:
            - dask
            - worker
            - {{ include "cdk.scheduler" . }}
            - --host=[$(POD_IP)]  # IPv6 needs the brackets, and IPv4 allows them
            - --nworkers=1
            - --nthreads=$(THREADS)
            - --memory-limit=$(MEMORY_BYTES)
            - --death-timeout=240
            - --no-dashboard
            - --dashboard-address=127.0.0.1:8790
          ports:
            - {name: health, containerPort: 8790}
          resources: {{ toJson $resources }}
          env:
            - name: THREADS
              valueFrom: {resourceFieldRef: {resource: limits.cpu}}
            - name: MEMORY_BYTES
              valueFrom: {resourceFieldRef: {resource: limits.memory}}
            {{- include "cdk.env" . | nindent 12 }}
          {{- include "cdk.probes" (list 8790 "/health") | nindent 10 }}
          {{- include "cdk.container" . | nindent 10 }}
