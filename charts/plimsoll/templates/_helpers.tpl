{{- define "plimsoll.selectorLabels" -}}
app.kubernetes.io/name: plimsoll
{{- end }}

{{/* Takes (list $ extraLabels). The chart's labels take precedence, so that selectors match. */}}
{{- define "plimsoll.mergeLabels" -}}
{{- $ := first . -}}
{{- $chartLabels := dict
  "app.kubernetes.io/name" "plimsoll"
  "app.kubernetes.io/instance" $.Release.Name
  "app.kubernetes.io/version" $.Chart.AppVersion
  "app.kubernetes.io/managed-by" $.Release.Service -}}
{{- merge $chartLabels (last . | default dict) ($.Values.commonLabels | default dict) | toYaml -}}
{{- end }}

{{- define "plimsoll.labels" -}}
{{- include "plimsoll.mergeLabels" (list . dict) -}}
{{- end }}

{{- define "plimsoll.image" -}}
{{- with .Values.image -}}
{{- if .digest -}}
{{ .repository }}@{{ .digest }}
{{- else -}}
{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}
{{- end -}}
{{- end -}}
{{- end }}

{{/* The name of the TLS Secret to mount. Empty if the operator generates its certificate. */}}
{{- define "plimsoll.tlsSecretName" -}}
{{- ternary "plimsoll-tls" .Values.tls.existingSecret .Values.tls.certManager.enabled -}}
{{- end }}
