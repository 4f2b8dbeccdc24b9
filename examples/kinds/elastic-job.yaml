# Change spec.parallelism while it runs. Removed pods release their quota as they stop, and added pods wait for quota.
apiVersion: batch/v1
kind: Job
metadata:
  name: embed
  namespace: kinds
  labels:
    kueue.x-k8s.io/queue-name: main
  annotations:
    kueue.x-k8s.io/elastic-job: "true"
    berth.dev/simulate-run: 30m
spec:
  parallelism: 2
  completions: 100
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: trainer:1.0
          resources:
            requests: {cpu: "1", memory: 2Gi}
