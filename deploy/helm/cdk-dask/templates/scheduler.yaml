{{- $labels := include "cdk.labels" (list . "scheduler") -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "cdk.name" . }}-scheduler
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate}  # two schedulers behind one Service would split the workers
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "cdk.pod" . | nindent 6 }}
      containers:
        - name: scheduler
          command:
            - dask
            - scheduler
            - --protocol=tls
            - --host=[$(POD_IP)]  # IPv6 needs the brackets, and IPv4 allows them
            - --port=8786
            - --no-dashboard
            - --dashboard-address=127.0.0.1:8787
          ports:
            - {name: dask, containerPort: 8786}
            - {name: health, containerPort: 8787}
          resources: {{ toJson .Values.scheduler.resources }}
          env: {{- include "cdk.env" . | nindent 12 }}
          {{- include "cdk.probes" (list 8787 "/health") | nindent 10 }}
          {{- include "cdk.container" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "cdk.name" . }}-scheduler
  labels: {{- $labels | nindent 4 }}
spec:
  type: ClusterIP
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: dask, port: 8786, targetPort: dask}
