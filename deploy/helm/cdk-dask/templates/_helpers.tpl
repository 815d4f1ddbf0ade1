{{/* Short enough for the longest suffix. Helm allows dots in a release's name, and a Service does not. */}}
{{- define "cdk.name" -}}
{{- $name := .Release.Name -}}
{{- if or (gt (len $name) 40) (not (regexMatch "^[a-z][a-z0-9-]*$" $name)) -}}
{{- $name = printf "cdk-%s-%s" ($name | replace "." "-" | trunc 27) ($name | sha256sum | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "cdk.release" -}}
app.kubernetes.io/name: cdk-dask
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "cdk.labels" -}}
{{ include "cdk.release" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "cdk.scheduler" -}}
tls://{{ include "cdk.name" . }}-scheduler:8786
{{- end }}

{{- define "cdk.tokenSecret" -}}
{{ .Values.jupyter.existingSecret | default (printf "%s-jupyter" (include "cdk.name" .)) }}
{{- end }}

{{/* What every pod has. It ends in the list of volumes, which the caller may continue. */}}
{{- define "cdk.pod" -}}
automountServiceAccountToken: false
# A Service named dask-scheduler would otherwise set variables that Dask reads as its configuration.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- with .Values.user }}
  runAsUser: {{ int64 . }}
  runAsGroup: {{ int64 . }}
  fsGroup: {{ int64 . }}
  fsGroupChangePolicy: OnRootMismatch
  {{- end }}
  {{- /* By default Kubernetes does not apply fsGroup to a ReadWriteMany volume. */}}
  {{- if not (kindIs "invalid" .Values.storage.volume.group) }}
  supplementalGroups: [{{ int64 .Values.storage.volume.group }}]
  {{- end }}
{{- with .Values.serviceAccountName }}
serviceAccountName: {{ quote . }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
volumes:
  - name: scratch
    emptyDir: {}
  - name: tls
    secret:
      secretName: {{ .Values.tls.existingSecret | default (printf "%s-tls" (include "cdk.name" .)) | quote }}
      defaultMode: 288  # 0440
  {{- with .Values.storage.models.existingClaim }}
  - name: models
    persistentVolumeClaim: {claimName: {{ quote . }}}
  {{- end }}
  {{- if .Values.storage.volume.enabled }}
  - name: data
    persistentVolumeClaim:
      claimName: {{ .Values.storage.volume.existingClaim | default (printf "%s-data" (include "cdk.name" .)) | quote }}
  {{- end }}
{{- end }}

{{/* What every container has. It ends in the list of mounts, which the caller may continue. */}}
{{- define "cdk.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
workingDir: /scratch
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- with .Values.storage.s3.existingSecret }}
envFrom:
  - secretRef: {name: {{ quote . }}}
{{- end }}
volumeMounts:
  - {name: scratch, mountPath: /scratch}
  - {name: tls, mountPath: /etc/cdk-dask/tls, readOnly: true}
  {{- if .Values.storage.models.existingClaim }}
  - {name: models, mountPath: /models}
  {{- end }}
  {{- if .Values.storage.volume.enabled }}
  - {name: data, mountPath: {{ quote .Values.storage.volume.mountPath }}}
  {{- end }}
{{- end }}

{{- define "cdk.env" -}}
- name: POD_IP
  valueFrom: {fieldRef: {fieldPath: status.podIP}}
- {name: HOME, value: /scratch}
- {name: TMPDIR, value: /scratch}
- {name: NUMBA_CACHE_DIR, value: /scratch/numba}
{{- with .Values.storage }}
{{- if .models.existingClaim }}
- {name: HF_HUB_CACHE, value: /models}
{{- else if .volume.enabled }}
- {name: HF_HUB_CACHE, value: {{ printf "%s/.models" (clean .volume.mountPath) | quote }}}
{{- end }}
{{- if .models.offline }}
- {name: HF_HUB_OFFLINE, value: "1"}
{{- end }}
{{- end }}
- {name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True"}
- {name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /etc/cdk-dask/tls/ca.crt}
{{- range list "SCHEDULER" "WORKER" "CLIENT" }}
- {name: DASK_DISTRIBUTED__COMM__TLS__{{ . }}__CERT, value: /etc/cdk-dask/tls/tls.crt}
- {name: DASK_DISTRIBUTED__COMM__TLS__{{ . }}__KEY, value: /etc/cdk-dask/tls/tls.key}
{{- end }}
# Dask's HTTP ports cannot be shut and ask for no certificate, so they are on loopback and serve only the probes.
- {name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES, value: "['distributed.http.health']"}
- {name: DASK_DISTRIBUTED__WORKER__HTTP__ROUTES, value: "['distributed.http.health']"}
{{- with .Values.storage.s3.endpoint }}
- {name: AWS_ENDPOINT_URL, value: {{ quote . }}}
{{- end }}
{{- with .Values.storage.s3.region }}
- {name: AWS_DEFAULT_REGION, value: {{ quote . }}}
{{- end }}
{{- range $name, $value := .Values.env }}
- {name: {{ quote $name }}, value: {{ quote $value }}}
{{- end }}
{{- end }}

{{/* Takes (list PORT PATH). The ports are on the pod's loopback, so a command asks them.
Liveness is patient, because compiling a kernel holds Python's lock. */}}
{{- define "cdk.probes" -}}
{{- $ask := printf "import http.client as h; c = h.HTTPConnection('127.0.0.1:%d'); c.request('GET', '%s'); assert c.getresponse().status == 200" (first .) (last .) -}}
{{- $action := dict "exec" (dict "command" (list "python" "-S" "-c" $ask)) -}}
startupProbe: {{ merge (dict "periodSeconds" 2 "timeoutSeconds" 5 "failureThreshold" 150) $action | toJson }}
readinessProbe: {{ merge (dict "periodSeconds" 10 "timeoutSeconds" 10 "failureThreshold" 6) $action | toJson }}
livenessProbe: {{ merge (dict "periodSeconds" 30 "timeoutSeconds" 20 "failureThreshold" 10) $action | toJson }}
{{- end }}
