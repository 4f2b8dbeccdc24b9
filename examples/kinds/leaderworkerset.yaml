# Each group of a leader and its workers has a Workload of its own.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: llm
  namespace: kinds
  labels:
    kueue.x-k8s.io/queue-name: main
  annotations:
    berth.dev/simulate-run: 2h
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 2
    leaderTemplate:
      spec:
        containers:
          - name: leader
            image: server:1.0
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {nvidia.com/gpu: 1}
    workerTemplate:
      spec:
        containers:
          - name: worker
            image: server:1.0
            resources:
              requests: {cpu: "1", memory: 8Gi}
              limits: {nvidia.com/gpu: 1}
