apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-metrics-reader
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- if .Values.monitoring.serviceMonitor.enabled }}
---
# The ServiceMonitor scrapes as this account, so Prometheus never sends its own token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll-metrics-reader
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
# Kubernetes fills in the token, and revokes it when this Secret is deleted.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: plimsoll-metrics-reader
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: plimsoll-metrics-reader
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-metrics-reader
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: plimsoll-metrics-reader
subjects:
  - kind: ServiceAccount
    name: plimsoll-metrics-reader
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
