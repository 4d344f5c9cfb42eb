{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: plimsoll
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "plimsoll.mergeLabels" (list $ .labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "plimsoll.selectorLabels" $ | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .interval }}
      scheme: https
      authorization:
        credentials:
          name: plimsoll-metrics-reader
          key: token
      tlsConfig:
        {{- with .tlsConfig }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        serverName: plimsoll.{{ $.Release.Namespace }}.svc
        ca:
          secret:
            name: {{ include "plimsoll.tlsSecretName" $ | default "plimsoll-certificate" | quote }}
            key: ca.crt
        {{- end }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.alerts }}
{{- if .enabled }}
{{- $rules := $.Files.Get "monitoring/alerts.yaml"
  | replace "2 # replicas" (toString (int $.Values.replicas))
  | replace "0.9 # nearlyFull" (toString .nearlyFull) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: plimsoll
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "plimsoll.mergeLabels" (list $ .labels) | nindent 4 }}
spec:
  {{- $rules | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: plimsoll-dashboard
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "plimsoll.mergeLabels" (list $ .labels) | nindent 4 }}
data:
  plimsoll.json: |
    {{- $.Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
