{{- if .Values.tenancy.enabled }}
{{- $rules := .Files.Get "generated/rules.yaml" | fromYaml }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-namespace-creator
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
  {{- toYaml $rules.creator | nindent 2 }}
---
# The operator manages this binding's subjects. The chart creates it, so that uninstall deletes it
# with the webhooks. It owns the roles that the operator creates for Tenant owners.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-namespace-creator
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: plimsoll-namespace-creator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-administrator
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
  {{- toYaml $rules.administrator | nindent 2 }}
---
# The operator sets the subjects to the configured administrators, for the admission policies below.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-administrator
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: plimsoll-administrator
{{- range (.Files.Get "generated/admission-policies.yaml" | fromYaml).items }}
---
# Enforced with no replica running, and not disabled by break-glass.
apiVersion: {{ .apiVersion }}
kind: {{ .kind }}
metadata:
  name: {{ .metadata.name }}
  labels:
    {{- include "plimsoll.labels" $ | nindent 4 }}
spec:
  {{- toYaml .spec | nindent 2 }}
{{- end }}
{{- end }}
