{{- $labels := include "cdk.labels" (list . "worker") -}}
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
      {{- include "cdk.pod" . | nindent 6 }}
      containers:
        - name: worker
          command:
            - dask
            - worker
            - {{ include "cdk.scheduler" . }}
            - --host=$(POD_IP)
            - --nworkers=1
            - --nthreads=$(THREADS)
            - --memory-limit=$(MEMORY_BYTES)
            - --death-timeout=240
            - --no-dashboard
            - --dashboard-address=$(POD_IP):8790
          ports:
            - {name: health, containerPort: 8790}
          resources: {{ toJson .Values.worker.resources }}
          env:
            - name: THREADS
              valueFrom: {resourceFieldRef: {resource: limits.cpu}}
            - name: MEMORY_BYTES
              valueFrom: {resourceFieldRef: {resource: limits.memory}}
            # Dask's default gives every freed block back to the system, and each is then paged in again.
            - {name: MALLOC_TRIM_THRESHOLD_, value: "134217728"}
            - {name: MALLOC_MMAP_THRESHOLD_, value: "33554432"}
            {{- include "cdk.env" . | nindent 12 }}
          {{- include "cdk.daskProbes" . | nindent 10 }}
          {{- include "cdk.container" . | nindent 10 }}
