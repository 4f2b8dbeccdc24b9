# The group starts once all its pods exist and fit. Pods that ask for the same share a pod set.
apiVersion: v1
kind: Pod
metadata:
  name: search-driver
  namespace: kinds
  labels:
    kueue.x-k8s.io/queue-name: main
    kueue.x-k8s.io/pod-group-name: search
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "3"
    berth.dev/simulate-run: 30m
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: trainer:1.0
      resources:
        requests: {cpu: "1", memory: 2Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: search-0
  namespace: kinds
  labels:
    kueue.x-k8s.io/queue-name: main
    kueue.x-k8s.io/pod-group-name: search
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "3"
    berth.dev/simulate-run: 30m
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: trainer:1.0
      resources:
        requests: {cpu: "2", memory: 2Gi}
        limits: {nvidia.com/gpu: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: search-1
  namespace: kinds
  labels:
    kueue.x-k8s.io/queue-name: main
    kueue.x-k8s.io/pod-group-name: search
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "3"
    berth.dev/simulate-run: 30m
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: trainer:1.0
      resources:
        requests: {cpu: "2", memory: 2Gi}
        limits: {nvidia.com/gpu: 1}
