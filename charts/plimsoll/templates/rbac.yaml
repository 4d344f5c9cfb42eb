{{- $rules := .Files.Get "generated/rules.yaml" | fromYaml -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
---
# Owns the webhook configurations, Secret and Leases that the operator creates, so that they are
# garbage-collected on uninstall.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
  {{- toYaml $rules.cluster | nindent 2 }}
  {{- if .Values.tenancy.enabled }}
  {{- toYaml $rules.tenancy | nindent 2 }}
  {{- end }}
  {{- range .Values.rbac.countedKinds }}
  {{- $parts := splitList "." . }}
  - apiGroups: [{{ rest $parts | join "." | quote }}]
    resources: [{{ first $parts | quote }}]
    verbs: [get, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: plimsoll
subjects:
  - kind: ServiceAccount
    name: plimsoll
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
  {{- toYaml $rules.namespace | nindent 2 }}
  {{- if not (include "plimsoll.tlsSecretName" .) }}
  {{- toYaml $rules.certificate | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: plimsoll
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: plimsoll
subjects:
  - kind: ServiceAccount
    name: plimsoll
    namespace: {{ .Release.Namespace | quote }}
---
# Quotas are cluster-scoped, so `view` in a team's own namespace shows none of them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-viewer
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregateToView }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
  {{- toYaml $rules.viewer | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-claimant
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregateToAdmin }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    {{- end }}
rules:
  {{- toYaml $rules.claimant | nindent 2 }}
