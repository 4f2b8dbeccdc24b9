# It holds its quota until it is evicted or deleted.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: chat
  namespace: kinds
  labels:
    kueue.x-k8s.io/queue-name: main
  annotations:
    berth.dev/simulate-run: 2h
spec:
  serveConfigV2: |
    applications:
      - {name: chat, import_path: "chat:app"}
  rayClusterConfig:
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
