# Makes a sandbox look like a cluster that runs Kueue, for docs/administrators/replace-kueue.md.
# No container runs in a sandbox, so the sandbox's own Berth plays Kueue's part. Do not apply this to a real cluster.
apiVersion: v1
kind: ConfigMap
metadata: {name: kueue-manager-config, namespace: kueue-system}
data:
  controller_manager_config.yaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    integrations:
      frameworks: [batch/job]
    featureGates:
      SchedulerLibraryIntegration: true
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kueue-controller-manager
  namespace: kueue-system
  labels: {app.kubernetes.io/name: kueue, control-plane: controller-manager}
spec:
  selector:
    matchLabels: {control-plane: controller-manager}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kueue, control-plane: controller-manager}
    spec:
      serviceAccountName: kueue-controller-manager
      containers:
        - name: manager
          image: kueue:v0.19.2
          command: [/manager]
          args: [--config=/config/controller_manager_config.yaml]
          volumeMounts:
            - {name: config, mountPath: /config}
      volumes:
        - {name: config, configMap: {name: kueue-manager-config}}
