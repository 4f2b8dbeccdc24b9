# Each role is a pod set, and all are admitted together.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: pytorch
  namespace: kinds
  labels:
    kueue.x-k8s.io/queue-name: main
  annotations:
    berth.dev/simulate-run: 30m
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template:
        spec:
          containers:
            - name: pytorch
              image: trainer:1.0
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {nvidia.com/gpu: 1}
    Worker:
      replicas: 3
      template:
        spec:
          containers:
            - name: pytorch
              image: trainer:1.0
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {nvidia.com/gpu: 1}
