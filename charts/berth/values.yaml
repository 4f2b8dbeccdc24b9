# The keys are those of Kueue's chart, so its values file fits once the image is changed.

# Adds the Kueue resource's CRD and the webhooks for workbenches, and queues only in namespaces that opt in.
openshift: false

# Has cert-manager issue the serving certificate, which Berth otherwise makes for itself.
enableCertManager: false
certManager:
  # An issuer of yours, such as {kind: ClusterIssuer, name: company}. Without one, the chart makes a CA.
  issuerRef: {}

# Adds a ServiceMonitor with a token that may read the metrics, and lets the Prometheus below find the replicas.
enablePrometheus: false
metrics:
  prometheusNamespace: monitoring
  prometheusServiceAccount: prometheus-k8s
  serviceMonitor:
    # Whatever your Prometheus's serviceMonitorSelector asks for.
    labels: {}
    tlsConfig:
      insecureSkipVerify: true

# Turn this off if you bind the role extension-apiserver-authentication-reader in kube-system yourself.
enableVisibilityAuthReaderRoleBinding: true

managerConfig:
  # The text of a Configuration. If it is empty, every kind of job that needs no feature gate is queued.
  controllerManagerConfigYaml: ""

controllerManager:
  replicas: 2
  podDisruptionBudget:
    # By default, it is enabled if there are two replicas or more.
    enabled: null
    minAvailable: 1
  # Such as [{name: PartialAdmission, enabled: false}].
  featureGates: []
  manager:
    image:
      repository: berth
      # The chart's version, unless set.
      tag: ""
      pullPolicy: IfNotPresent
    # Flags of berth controller, such as --capacity-check=Free.
    extraArgs: []
    # error, info, debug or a number.
    logLevel: null
    # No limits: memory grows with the backlog, and a throttled leader would lose its lease.
    resources:
      requests: {cpu: 100m, memory: 128Mi}
    # On OpenShift, system-cluster-critical unless set.
    priorityClassName: ""
    podAnnotations: {}
    podSecurityContext:
      runAsNonRoot: true
      seccompProfile: {type: RuntimeDefault}
    containerSecurityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
  livenessProbe: {periodSeconds: 20}
  readinessProbe: {periodSeconds: 5}
  # If this is empty, the replicas prefer different nodes.
  topologySpreadConstraints: []
  affinity: {}
  nodeSelector: {}
  tolerations: []
  imagePullSecrets: []
  strategy: {}
  hostNetwork: false
  dnsPolicy: ""

metricsService:
  type: ""
  labels: {}
  annotations: {}
  ports:
    - {name: https, port: 8443, protocol: TCP, targetPort: 8443}

webhookService:
  type: ""
  ports:
    - {port: 443, protocol: TCP, targetPort: 9443}
  ipDualStack:
    enabled: false
    ipFamilies: [IPv6, IPv4]
    ipFamilyPolicy: PreferDualStack

# Runs the dashboard in the cluster, behind the cluster's login. It uses the controller's image, pull policy and pull
# secrets. Make the Secret berth-dashboard-login first, with the keys cookie-secret and client-secret.
dashboard:
  enabled: false
  # openshift, for OpenShift's OAuth proxy and a Route, or oidc, for oauth2-proxy.
  login: ""
  # The host name that visitors open, such as berth.example.com.
  host: ""
  proxy:
    # The image of OpenShift's OAuth proxy or of oauth2-proxy, as name:tag.
    image: ""
    # Such as "--scope=openid email groups offline_access".
    extraArgs: []
    resources:
      requests: {cpu: 10m, memory: 32Mi}
  # The API server must trust the same issuer and client.
  oidc:
    issuerURL: ""
    clientID: ""
  # Only for oidc. The certificate is in the Secret berth-dashboard-tls.
  ingress:
    enabled: false
    className: ""
    annotations: {}
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 64Mi}
  podSecurityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containerSecurityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
  affinity: {}
  nodeSelector: {}
  tolerations: []
