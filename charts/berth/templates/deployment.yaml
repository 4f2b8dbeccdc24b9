{{- $pod := .Values.controllerManager }}
{{- $manager := $pod.manager }}
{{- $annotations := deepCopy ($manager.podAnnotations | default dict) }}
{{- /* The file is read once, so a new one must bring new pods. */}}
{{- with include "berth.configuration" . }}
  {{- $_ := set $annotations "berth.dev/config-checksum" (sha256sum .) }}
{{- end }}
{{- if .Values.openshift }}
  {{- $annotations = merge $annotations (dict "openshift.io/required-scc" "restricted-v2") }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" (list . "kueue-controller-manager") | nindent 2 }}
    app.kubernetes.io/component: controller
spec:
  replicas: {{ $pod.replicas }}
  {{- with $pod.strategy }}
  strategy: {{ toJson . }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "berth.podLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "berth.podLabels" . | nindent 8 }}
      {{- with $annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: kueue-controller-manager
      securityContext: {{ toJson $manager.podSecurityContext }}
      terminationGracePeriodSeconds: 30
      {{- with $manager.priorityClassName | default (and .Values.openshift "system-cluster-critical") }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- range $key := list "affinity" "nodeSelector" "tolerations" "imagePullSecrets" "hostNetwork" "dnsPolicy" }}
      {{- with get $pod $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- with $pod.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "berth.podLabels" . | nindent 14 }}
        {{- end }}
      containers:
        - name: manager
          image: {{ include "berth.image" . }}
          imagePullPolicy: {{ quote $manager.image.pullPolicy }}
          args:
            - controller
            - --config=/etc/kueue/config/controller_manager_config.yaml
            - --config-fallback=/etc/kueue/defaults/controller_manager_config.yaml
            {{- if .Values.openshift }}
            - --openshift
            {{- end }}
            {{- with $manager.logLevel }}
            - {{ printf "--zap-log-level=%v" . | quote }}
            {{- end }}
            {{- $gates := list }}
            {{- range $pod.featureGates }}
              {{- $gates = append $gates (printf "%s=%v" .name .enabled) }}
            {{- end }}
            {{- with $gates }}
            - {{ printf "--feature-gates=%s" (join "," .) | quote }}
            {{- end }}
            {{- range $manager.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: webhook-server, containerPort: 9443, protocol: TCP}
            - {name: metrics, containerPort: 8443, protocol: TCP}
            - {name: visibility, containerPort: 8082, protocol: TCP}
          {{- range $probe, $path := dict "livenessProbe" "/healthz" "readinessProbe" "/readyz" }}
          {{- $call := dict "httpGet" (dict "path" $path "port" 8081) }}
          {{ $probe }}: {{ mergeOverwrite $call (get $pod $probe | default dict) | toJson }}
          {{- end }}
          resources: {{ toJson $manager.resources }}
          securityContext: {{ toJson $manager.containerSecurityContext }}
          volumeMounts:
            - {name: manager-config, mountPath: /etc/kueue/config, readOnly: true}
            - {name: default-config, mountPath: /etc/kueue/defaults, readOnly: true}
            - {name: cert, mountPath: /tmp/k8s-webhook-server/serving-certs, readOnly: true}
            - {name: history-database, mountPath: /etc/berth/history, readOnly: true}
      volumes:
        - name: manager-config
          configMap: {name: kueue-manager-config, optional: true}
        - name: default-config
          configMap: {name: berth-default-config, optional: true}
        - name: cert
          secret: {secretName: kueue-webhook-server-cert, optional: {{ not .Values.enableCertManager }}}
        - name: history-database
          secret: {secretName: berth-history-database, optional: true}
{{- $budget := $pod.podDisruptionBudget }}
{{- /* With one replica, it would keep that replica's node from being drained. */}}
{{- if kindIs "bool" $budget.enabled | ternary $budget.enabled (gt (int $pod.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "berth.metadata" (list . "kueue-manager-pdb") | nindent 2 }}
spec:
  minAvailable: {{ toJson $budget.minAvailable }}
  selector:
    matchLabels:
      {{- include "berth.podLabels" . | nindent 6 }}
{{- end }}
