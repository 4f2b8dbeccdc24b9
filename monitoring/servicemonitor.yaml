# Has the Prometheus Operator scrape every replica of Berth in kueue-system.
# The last binding names kube-prometheus's ServiceAccount, monitoring/prometheus-k8s: put your own there.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  # Kueue's name, so that this replaces its ServiceMonitor and no replica is scraped twice.
  name: kueue-controller-manager-metrics-monitor
  namespace: kueue-system
  # Add the labels that your Prometheus's serviceMonitorSelector asks for.
  labels:
    app.kubernetes.io/name: kueue
spec:
  # The Service kueue-controller-manager-metrics-service.
  selector:
    matchLabels:
      app.kubernetes.io/name: kueue
      app.kubernetes.io/component: metrics-service
  endpoints:
    - port: https
      scheme: https
      path: /metrics
      interval: 30s
      # Otherwise a LocalQueue's `namespace` is renamed to `exported_namespace`.
      honorLabels: true
      # OpenShift's user workload monitoring rejects a ServiceMonitor that reads a token from a file.
      authorization:
        credentials: {name: berth-metrics-reader, key: token}
      tlsConfig:
        # The certificate is self-signed unless you supply one. If you do, set `ca` and `serverName` instead.
        insecureSkipVerify: true
---
# Prometheus scrapes with the token of this account, which may read /metrics and nothing else.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-metrics-reader
  namespace: kueue-system
  labels: {app.kubernetes.io/name: kueue, control-plane: controller-manager}
---
apiVersion: v1
kind: Secret
metadata:
  name: berth-metrics-reader
  namespace: kueue-system
  labels: {app.kubernetes.io/name: kueue, control-plane: controller-manager}
  annotations: {kubernetes.io/service-account.name: berth-metrics-reader}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-prometheus
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kueue-metrics-reader}
subjects:
  - {kind: ServiceAccount, name: berth-metrics-reader, namespace: kueue-system}
---
# Lets Prometheus find the replicas.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-prometheus
  namespace: kueue-system
rules:
  - {apiGroups: [""], resources: [services, endpoints, pods], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-prometheus
  namespace: kueue-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-prometheus}
subjects:
  - {kind: ServiceAccount, name: prometheus-k8s, namespace: monitoring}
