# The pod that submits the job is charged too.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tune
  namespace: kinds
  labels:
    kueue.x-k8s.io/queue-name: main
  annotations:
    berth.dev/simulate-run: 30m
spec:
  entrypoint: python tune.py
  shutdownAfterJobFinishes: true
  rayClusterSpec:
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
