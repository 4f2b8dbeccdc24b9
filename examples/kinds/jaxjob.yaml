# Each role is a pod set, and all are admitted together.
apiVersion: kubeflow.org/v1
kind: JAXJob
metadata:
  name: jax
  namespace: kinds
  labels:
    kueue.x-k8s.io/queue-name: main
  annotations:
    berth.dev/simulate-run: 30m
spec:
  jaxReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: jax
              image: trainer:1.0
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {nvidia.com/gpu: 1}
