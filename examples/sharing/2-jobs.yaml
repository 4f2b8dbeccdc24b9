# nlp comes last and goes second. vision's third job waits for the next day's budget.
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep-1
  namespace: vision
  labels: {kueue.x-k8s.io/queue-name: train}
  annotations: {berth.dev/simulate-at: 0s, berth.dev/simulate-run: 3h}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep-2
  namespace: vision
  labels: {kueue.x-k8s.io/queue-name: train}
  annotations: {berth.dev/simulate-at: 0s, berth.dev/simulate-run: 3h}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep-3
  namespace: vision
  labels: {kueue.x-k8s.io/queue-name: train}
  annotations: {berth.dev/simulate-at: 0s, berth.dev/simulate-run: 3h}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  namespace: nlp
  labels: {kueue.x-k8s.io/queue-name: train}
  annotations: {berth.dev/simulate-at: 1h, berth.dev/simulate-run: 3h}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8}}}]
