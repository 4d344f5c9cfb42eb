{{- $tlsSecret := include "plimsoll.tlsSecretName" . -}}
{{- $clientCA := .Values.callers.clientCAConfigMap -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: plimsoll
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      # With hostNetwork, a surge pod needs an additional node, which a small cluster may lack.
      maxUnavailable: {{ ternary 1 0 .Values.hostNetwork }}
  selector:
    matchLabels:
      {{- include "plimsoll.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "plimsoll.mergeLabels" (list . .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: plimsoll
      priorityClassName: {{ .Values.priorityClassName | default "plimsoll" | quote }}
      # After the shutdown delay, a replica finishes its requests and releases its shares.
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 30 }}
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: plimsoll
          image: {{ include "plimsoll.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --namespace={{ .Release.Namespace }}
            - --owner-cluster-role=plimsoll
            - --service=plimsoll
            - --service-port=9443
            - --listen={{ ternary "[::]" "0.0.0.0" .Values.ipv6 }}:{{ .Values.ports.webhook }}
            - --metrics-listen={{ ternary "[::]" "0.0.0.0" .Values.ipv6 }}:{{ .Values.ports.metrics }}
            - --health-listen={{ ternary "[::]" "0.0.0.0" .Values.ipv6 }}:{{ .Values.ports.health }}
            - --shutdown-delay={{ .Values.shutdownDelaySeconds }}s
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
            {{- if .Values.replication.enabled }}
            - --replication
            {{- with .Values.replication.memoryMiB }}
            - --replication-memory-mib={{ . }}
            {{- end }}
            {{- end }}
            {{- if .Values.tenancy.enabled }}
            - --tenancy
            {{- end }}
            {{- if $tlsSecret }}
            - --tls-dir=/etc/plimsoll/tls
            {{- end }}
            {{- if $clientCA }}
            - --client-ca=/etc/plimsoll/client-ca/ca.crt
            {{- end }}
            {{- range .Values.callers.clientNames }}
            - {{ printf "--client-name=%s" . | quote }}
            {{- end }}
            {{- if .Values.callers.allowAny }}
            - --allow-any-caller
            {{- end }}
          ports:
            - name: webhook
              containerPort: {{ .Values.ports.webhook }}
            - name: metrics
              containerPort: {{ .Values.ports.metrics }}
            - name: health
              containerPort: {{ .Values.ports.health }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          # The threshold is high, since a killed replica's share is unusable until the leader removes it.
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- if or $tlsSecret $clientCA }}
          volumeMounts:
            {{- if $tlsSecret }}
            - name: tls
              mountPath: /etc/plimsoll/tls
              readOnly: true
            {{- end }}
            {{- if $clientCA }}
            - name: client-ca
              mountPath: /etc/plimsoll/client-ca
              readOnly: true
            {{- end }}
      volumes:
        {{- if $tlsSecret }}
        - name: tls
          secret:
            secretName: {{ quote $tlsSecret }}
        {{- end }}
        {{- if $clientCA }}
        - name: client-ca
          configMap:
            name: {{ quote $clientCA }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "plimsoll.selectorLabels" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- else }}
      # The scheduler ignores topologySpreadConstraints on nodes that have no zone label.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "plimsoll.selectorLabels" $ | nindent 20 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
