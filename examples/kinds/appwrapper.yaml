# The pods of all its components are admitted together.
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: evaluate
  namespace: kinds
  labels:
    kueue.x-k8s.io/queue-name: main
  annotations:
    berth.dev/simulate-run: 30m
spec:
  components:
    - template:
        apiVersion: batch/v1
        kind: Job
        metadata:
          name: evaluate
        spec:
          parallelism: 2
          completions: 2
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: main
                  image: trainer:1.0
                  resources:
                    requests: {cpu: "1", memory: 4Gi}
                    limits: {nvidia.com/gpu: 1}
