# A Job for the queue of busy-queue.yaml. It fits the quota that is left, but no node has 2 free GPUs.
apiVersion: batch/v1
kind: Job
metadata:
  name: tune
  namespace: nlp
  labels: {kueue.x-k8s.io/queue-name: main}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: trainer
          resources:
            limits: {cpu: 8, memory: 64Gi, nvidia.com/gpu: 2}
