{{- /* Validates combinations of values, which the schema could reject but not explain. */ -}}
{{- with .Values }}
{{- if and .tls.existingSecret .tls.certManager.enabled }}
{{- fail "set only one of tls.existingSecret and tls.certManager.enabled" }}
{{- end }}
{{- if and .tls.certManager.issuerRef (not .tls.certManager.enabled) }}
{{- fail "tls.certManager.issuerRef needs tls.certManager.enabled" }}
{{- end }}
{{- if and .callers.allowAny .callers.clientCAConfigMap }}
{{- fail "set only one of callers.allowAny and callers.clientCAConfigMap" }}
{{- end }}
{{- if and .callers.clientNames (not .callers.clientCAConfigMap) }}
{{- fail "callers.clientNames needs callers.clientCAConfigMap" }}
{{- end }}
{{- $hasPeers := or .networkPolicy.webhookFrom .networkPolicy.metricsFrom }}
{{- if and $hasPeers (not .networkPolicy.enabled) }}
{{- fail "networkPolicy.webhookFrom and metricsFrom need networkPolicy.enabled" }}
{{- end }}
{{- if and $hasPeers .hostNetwork }}
{{- fail "a NetworkPolicy does not protect pods with hostNetwork; use callers.clientCAConfigMap and a firewall" }}
{{- end }}
{{- if and .monitoring.serviceMonitor.enabled .networkPolicy.enabled (not .hostNetwork) (not .networkPolicy.metricsFrom) }}
{{- fail "networkPolicy.metricsFrom must name your Prometheus, or it could not scrape the replicas" }}
{{- end }}
{{- if ne 3 (list (int .ports.webhook) (int .ports.metrics) (int .ports.health) | uniq | len) }}
{{- fail "ports.webhook, ports.metrics and ports.health must differ" }}
{{- end }}
{{- end }}
