# The annotations tell `berth simulate` when each job arrives and how long it runs.
---
# nlp has 8 H100s of its own.
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  namespace: nlp
  labels:
    kueue.x-k8s.io/queue-name: train
  annotations:
    berth.dev/simulate-at: 0s
    berth.dev/simulate-run: 4h
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {accelerator: h100}
      containers:
        - name: trainer
          image: trainer
          resources:
            requests: {cpu: 64, memory: 512Gi}
            limits: {nvidia.com/gpu: 8}
---
# vision is idle, so nlp borrows its H100s.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  namespace: nlp
  labels:
    kueue.x-k8s.io/queue-name: train
  annotations:
    berth.dev/simulate-at: 10m
    berth.dev/simulate-run: 2h
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {accelerator: h100}
      containers:
        - name: trainer
          image: trainer
          resources:
            requests: {cpu: 64, memory: 512Gi}
            limits: {nvidia.com/gpu: 8}
---
# This one takes whichever pool has room.
apiVersion: batch/v1
kind: Job
metadata:
  name: transcribe
  namespace: speech
  labels:
    kueue.x-k8s.io/queue-name: train
  annotations:
    berth.dev/simulate-at: 15m
    berth.dev/simulate-run: 3h
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: trainer
          resources:
            requests: {cpu: 32, memory: 256Gi}
            limits: {nvidia.com/gpu: 4}
---
# vision takes its H100s back, which preempts the sweep.
apiVersion: batch/v1
kind: Job
metadata:
  name: detect
  namespace: vision
  labels:
    kueue.x-k8s.io/queue-name: train
  annotations:
    berth.dev/simulate-at: 1h
    berth.dev/simulate-run: 90m
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {accelerator: h100}
      containers:
        - name: trainer
          image: trainer
          resources:
            requests: {cpu: 64, memory: 512Gi}
            limits: {nvidia.com/gpu: 8}
---
# Eight A100s are free, but not twelve: it waits.
apiVersion: batch/v1
kind: Job
metadata:
  name: segment
  namespace: vision
  labels:
    kueue.x-k8s.io/queue-name: train
  annotations:
    berth.dev/simulate-at: 70m
    berth.dev/simulate-run: 1h
spec:
  parallelism: 3
  completions: 3
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {accelerator: a100}
      containers:
        - name: trainer
          image: trainer
          resources:
            requests: {cpu: 32, memory: 256Gi}
            limits: {nvidia.com/gpu: 4}
---
# Small and urgent: it starts at once on an idle A100.
apiVersion: batch/v1
kind: Job
metadata:
  name: demo
  namespace: speech
  labels:
    kueue.x-k8s.io/queue-name: train
    kueue.x-k8s.io/priority-class: deadline
  annotations:
    berth.dev/simulate-at: 2h
    berth.dev/simulate-run: 20m
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: trainer
          resources:
            requests: {cpu: 8, memory: 64Gi}
            limits: {nvidia.com/gpu: 1}
