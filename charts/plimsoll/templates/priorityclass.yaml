{{- if not .Values.priorityClassName -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: plimsoll
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
# The highest unreserved value. Some platforms restrict the system classes to kube-system.
value: 1000000000
description: For Plimsoll only. Governed namespaces cannot grow while it is down.
{{- end }}
