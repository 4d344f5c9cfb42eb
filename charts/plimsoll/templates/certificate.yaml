{{- if .Values.tls.certManager.enabled -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: plimsoll
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  secretName: {{ include "plimsoll.tlsSecretName" . }}
  commonName: plimsoll
  dnsNames:
    - plimsoll.{{ .Release.Namespace }}.svc
  usages: [digital signature, server auth]
  privateKey:
    # The API server opens many connections in a burst, and ECDSA makes each one cheaper.
    algorithm: ECDSA
    size: 256
    rotationPolicy: Always
  issuerRef:
    {{- .Values.tls.certManager.issuerRef | default (dict "kind" "Issuer" "name" "plimsoll") | toYaml | nindent 4 }}
{{- if not .Values.tls.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: plimsoll
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
