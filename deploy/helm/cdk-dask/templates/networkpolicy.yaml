{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "cdk.name" . }}-closed
  labels: {{- include "cdk.release" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "cdk.release" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "cdk.release" . | nindent 14 }}
    {{- with .Values.networkPolicy.clients }}
    - from: {{ toJson . }}
      ports: [{port: 8786}]
    {{- end }}
{{- end }}
