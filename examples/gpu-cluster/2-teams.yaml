# Three teams share 16 H100s and 16 A100s. Each may borrow what the others leave idle, and takes its own back.
apiVersion: v1
kind: Namespace
metadata:
  name: nlp
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: nlp
spec:
  cohortName: research
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: nlp}
  preemption:
    reclaimWithinCohort: Any
    withinClusterQueue: LowerPriority
  resourceGroups:
    - coveredResources: [nvidia.com/gpu, cpu, memory]
      flavors:
        - name: h100
          resources:
            - {name: nvidia.com/gpu, nominalQuota: 8}
            - {name: cpu, nominalQuota: 128}
            - {name: memory, nominalQuota: 1024Gi}
        - name: a100
          resources:
            - {name: nvidia.com/gpu, nominalQuota: 4}
            - {name: cpu, nominalQuota: 64}
            - {name: memory, nominalQuota: 512Gi}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: train
  namespace: nlp
spec:
  clusterQueue: nlp
---
apiVersion: v1
kind: Namespace
metadata:
  name: vision
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: vision
spec:
  cohortName: research
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: vision}
  preemption:
    reclaimWithinCohort: Any
    withinClusterQueue: LowerPriority
  resourceGroups:
    - coveredResources: [nvidia.com/gpu, cpu, memory]
      flavors:
        - name: h100
          resources:
            - {name: nvidia.com/gpu, nominalQuota: 8}
            - {name: cpu, nominalQuota: 128}
            - {name: memory, nominalQuota: 1024Gi}
        - name: a100
          resources:
            - {name: nvidia.com/gpu, nominalQuota: 4}
            - {name: cpu, nominalQuota: 64}
            - {name: memory, nominalQuota: 512Gi}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: train
  namespace: vision
spec:
  clusterQueue: vision
---
apiVersion: v1
kind: Namespace
metadata:
  name: speech
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: speech
spec:
  cohortName: research
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: speech}
  preemption:
    reclaimWithinCohort: Any
    withinClusterQueue: LowerPriority
  resourceGroups:
    - coveredResources: [nvidia.com/gpu, cpu, memory]
      flavors:
        - name: h100
          resources:
            - {name: nvidia.com/gpu, nominalQuota: 0}
            - {name: cpu, nominalQuota: 0}
            - {name: memory, nominalQuota: 0}
        - name: a100
          resources:
            - {name: nvidia.com/gpu, nominalQuota: 8}
            - {name: cpu, nominalQuota: 128}
            - {name: memory, nominalQuota: 1024Gi}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: train
  namespace: speech
spec:
  clusterQueue: speech
