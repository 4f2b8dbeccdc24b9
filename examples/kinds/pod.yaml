# A pod waits behind a scheduling gate. It is deleted if it is evicted.
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  namespace: kinds
  labels:
    kueue.x-k8s.io/queue-name: main
  annotations:
    berth.dev/simulate-run: 30m
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: trainer:1.0
      resources:
        requests: {cpu: "1", memory: 4Gi}
        limits: {nvidia.com/gpu: 1}
