{{/* An upgrade keeps what was generated, or running pods would no longer trust new ones. */}}
{{- if not .Values.tls.existingSecret }}
{{- $name := printf "%s-tls" (include "cdk.name" .) }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}
  labels: {{- include "cdk.release" . | nindent 4 }}
{{- with (lookup "v1" "Secret" .Release.Namespace $name).data }}
data: {{ toJson . }}
{{- else }}
{{- $authority := genCA "cdk-dask authority" 3650 }}
{{- $pair := genSignedCert "cdk-dask" nil (list (printf "%s-scheduler" (include "cdk.name" .))) 3650 $authority }}
data:
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $pair.Cert }}
  tls.key: {{ b64enc $pair.Key }}
{{- end }}
{{- end }}

{{- if and .Values.jupyter.enabled (not .Values.jupyter.existingSecret) }}
{{- $name := include "cdk.tokenSecret" . }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "cdk.release" . | nindent 4 }}
data: {{ (lookup "v1" "Secret" .Release.Namespace $name).data | default (dict "token" (randAlphaNum 48 | b64enc)) | toJson }}
{{- end }}
