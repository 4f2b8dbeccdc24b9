# The same queue with backfill.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: shared
  annotations:
    berth.dev/backfill: Easy
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu]
      flavors:
        - name: plain
          resources: [{name: cpu, nominalQuota: 64}]
