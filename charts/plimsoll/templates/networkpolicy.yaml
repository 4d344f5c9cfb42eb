{{- if and .Values.networkPolicy.enabled (not .Values.hostNetwork) -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: plimsoll
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "plimsoll.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: {{ .Values.ports.webhook }}
          protocol: TCP
        # During an upgrade, the old pods may use a different port number.
        - port: webhook
          protocol: TCP
      {{- with .Values.networkPolicy.webhookFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- /* A rule with no peers would allow all sources. */}}
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports:
        - port: {{ $.Values.ports.metrics }}
          protocol: TCP
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
