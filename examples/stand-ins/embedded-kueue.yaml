# Makes `berth sandbox --openshift` look like an OpenShift AI that has run its embedded Kueue, for
# docs/administrators/migrate-from-embedded-kueue.md. Do not apply this to a real cluster.
apiVersion: v1
kind: ConfigMap
metadata: {name: kueue-manager-config, namespace: opendatahub}
data:
  controller_manager_config.yaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta1
    kind: Configuration
    waitForPodsReady: {enable: true, timeout: 10m, blockAdmission: false}
    integrations:
      frameworks: [batch/job, pod, kubeflow.org/mxjob]
---
apiVersion: datasciencecluster.opendatahub.io/v2
kind: DataScienceCluster
metadata: {name: default-dsc}
spec:
  components:
    kueue: {managementState: Managed, autoCreateQueues: false}
