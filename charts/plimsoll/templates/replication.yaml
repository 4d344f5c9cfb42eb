{{- if .Values.replication.enabled }}
{{- $rules := .Files.Get "generated/rules.yaml" | fromYaml -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-replication
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
  {{- toYaml $rules.replication | nindent 2 }}
  {{- /* A rule with no resourceNames would match every service account. */}}
  {{- with .Values.replication.tenantServiceAccounts }}
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: {{ toJson . }}
    verbs: [impersonate]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-replication
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: plimsoll-replication
subjects:
  - kind: ServiceAccount
    name: plimsoll
    namespace: {{ .Release.Namespace | quote }}
{{- range .Values.replication.globalServiceAccounts }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll-impersonate-{{ .name }}
  namespace: {{ .namespace | quote }}
  labels:
    {{- include "plimsoll.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [{{ .name | quote }}]
    verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: plimsoll-impersonate-{{ .name }}
  namespace: {{ .namespace | quote }}
  labels:
    {{- include "plimsoll.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: plimsoll-impersonate-{{ .name }}
subjects:
  - kind: ServiceAccount
    name: plimsoll
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-replication-author
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
    {{- if .Values.replication.aggregateToAdmin }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    {{- end }}
rules:
  {{- toYaml $rules.replicationAuthor | nindent 2 }}
{{- end }}
