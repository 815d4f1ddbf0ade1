{{- with .Values.storage.volume }}
{{- if and .enabled (not .existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "cdk.name" $ }}-data
  labels: {{- include "cdk.release" $ | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep  # it holds the results
spec:
  accessModes: [ReadWriteMany]
  {{- with .storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .size }}}
{{- end }}
{{- end }}
