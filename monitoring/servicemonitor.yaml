# Has the Prometheus Operator scrape every replica of Berth in kueue-system.
# The bindings name kube-prometheus's ServiceAccount, monitoring/prometheus-k8s: put your own in both.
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
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        # The certificate is self-signed unless you supply one. If you do, set `ca` and `serverName` instead.
        insecureSkipVerify: true
---
# Lets Prometheus read /metrics.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-prometheus
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kueue-metrics-reader}
subjects:
  - {kind: ServiceAccount, name: prometheus-k8s, namespace: monitoring}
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
