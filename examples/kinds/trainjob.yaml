# The pods are those of the runtime, with the number and the size that the TrainJob gives.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: torch
  namespace: kinds
spec:
  mlPolicy:
    numNodes: 1
    torch: {}
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  containers:
                    - {name: node, image: "trainer:1.0"}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: finetune
  namespace: kinds
  labels:
    kueue.x-k8s.io/queue-name: main
  annotations:
    berth.dev/simulate-run: 30m
spec:
  runtimeRef: {kind: TrainingRuntime, name: torch}
  trainer:
    numNodes: 2
    resourcesPerNode:
      requests: {cpu: "2", memory: 8Gi}
      limits: {nvidia.com/gpu: 1}
