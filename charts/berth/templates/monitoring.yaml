{{- if .Values.enablePrometheus }}
{{- $metrics := .Values.metrics }}
{{- $prometheus := dict "kind" "ServiceAccount" "name" $metrics.prometheusServiceAccount "namespace" $metrics.prometheusNamespace }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: kueue-controller-manager-metrics-monitor
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (dict "app.kubernetes.io/name" "kueue") ($metrics.serviceMonitor.labels | default dict) | toJson }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kueue
      app.kubernetes.io/component: metrics-service
  endpoints:
    - port: https
      scheme: https
      path: /metrics
      interval: 30s
      honorLabels: true
      authorization:
        credentials: {name: berth-metrics-reader, key: token}
      tlsConfig: {{ toJson $metrics.serviceMonitor.tlsConfig }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-metrics-reader
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: kueue, control-plane: controller-manager}
---
apiVersion: v1
kind: Secret
metadata:
  name: berth-metrics-reader
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: kueue, control-plane: controller-manager}
  annotations: {kubernetes.io/service-account.name: berth-metrics-reader}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: berth-prometheus}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kueue-metrics-reader}
subjects: [{kind: ServiceAccount, name: berth-metrics-reader, namespace: {{ quote .Release.Namespace }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: berth-prometheus, namespace: {{ quote .Release.Namespace }}}
rules:
  - {apiGroups: [""], resources: [services, endpoints, pods], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: berth-prometheus, namespace: {{ quote .Release.Namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-prometheus}
subjects: [{{ toJson $prometheus }}]
{{- end }}
