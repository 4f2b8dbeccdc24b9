# An elastic cluster may autoscale. Its new workers wait for quota while the others run.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: explore
  namespace: kinds
  labels:
    kueue.x-k8s.io/queue-name: main
  annotations:
    kueue.x-k8s.io/elastic-job: "true"
    berth.dev/simulate-run: 2h
spec:
  enableInTreeAutoscaling: true
  headGroupSpec:
    template:
      spec:
        containers:
          - name: ray-head
            image: rayproject/ray:2.50.0
            resources:
              requests: {cpu: "1", memory: 4Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 2
      minReplicas: 0
      maxReplicas: 8
      template:
        spec:
          containers:
            - name: ray-worker
              image: rayproject/ray:2.50.0
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {nvidia.com/gpu: 1}
