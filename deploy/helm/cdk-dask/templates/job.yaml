{{- define "cdk.jobSpec" -}}
backoffLimit: {{ int64 .Values.runner.retries }}
template:
  metadata:
    labels: {{- include "cdk.labels" (list . "job") | nindent 6 }}
  spec:
    restartPolicy: Never
    {{- include "cdk.pod" . | nindent 4 }}
      - name: job
        configMap: {name: {{ include "cdk.name" . }}-job}
    {{- with .Values.runner.prepare }}
    initContainers:
      - name: prepare
        command: {{ toJson . }}
        resources: {{ toJson $.Values.runner.resources }}
        env: {{- include "cdk.env" $ | nindent 10 }}
        {{- include "cdk.container" $ | nindent 8 }}
    {{- end }}
    containers:
      - name: job
        command:
          - cdk-dask
          - submit
          - /etc/cdk-dask/job/job.yaml
          - --scheduler={{ include "cdk.scheduler" . }}
          - --record=/scratch/record
          {{- if .Values.runner.overwrite }}
          - --overwrite
          {{- end }}
        terminationMessagePolicy: FallbackToLogsOnError
        resources: {{ toJson .Values.runner.resources }}
        env:
          # The scheduler's pod may start later than this one.
          - {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 120s}
          {{- include "cdk.env" . | nindent 10 }}
        {{- include "cdk.container" . | nindent 8 }}
          - {name: job, mountPath: /etc/cdk-dask/job, readOnly: true}
{{- end }}

{{- if .Values.job }}
{{- $out := .Values.job.outputs.directory }}
{{- $volume := .Values.storage.volume }}
{{- $shared := and $volume.enabled (hasPrefix (printf "%s/" (clean $volume.mountPath)) (printf "%s/" (clean $out))) }}
{{- if not (or $shared (contains "://" $out)) }}
{{- fail "job.outputs.directory must be a URL, or lie on the shared volume (storage.volume.mountPath)" }}
{{- end }}
{{- $spec := include "cdk.jobSpec" . }}
{{- $file := toYaml .Values.job }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "cdk.name" . }}-job
  labels: {{- include "cdk.labels" (list . "job") | nindent 4 }}
data:
  job.yaml: | {{- $file | nindent 4 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed. Named by its content, it is replaced when that changes, and only then.
  name: {{ include "cdk.name" . }}-job-{{ print $spec $file | sha256sum | trunc 8 }}
  labels: {{- include "cdk.labels" (list . "job") | nindent 4 }}
spec: {{- $spec | nindent 2 }}
{{- end }}
