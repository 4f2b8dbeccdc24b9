# Each replicated job is a pod set. Its quota comes back as its Jobs succeed.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: pretrain
  namespace: kinds
  labels:
    kueue.x-k8s.io/queue-name: main
  annotations:
    berth.dev/simulate-run: 30m
spec:
  replicatedJobs:
    - name: driver
      replicas: 1
      template:
        spec:
          parallelism: 1
          completions: 1
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: main
                  image: trainer:1.0
                  resources:
                    requests: {cpu: "1", memory: 2Gi}
    - name: workers
      replicas: 2
      template:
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
                    requests: {cpu: "2", memory: 8Gi}
                    limits: {nvidia.com/gpu: 1}
