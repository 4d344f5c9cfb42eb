apiVersion: v1
kind: Service
metadata:
  name: plimsoll
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "plimsoll.selectorLabels" . | nindent 4 }}
  # Fixed ports with named targets, so that both old and new pods receive traffic in an upgrade.
  ports:
    - name: webhook
      port: 9443
      targetPort: webhook
      appProtocol: https
    - name: metrics
      port: 8443
      targetPort: metrics
      appProtocol: https
