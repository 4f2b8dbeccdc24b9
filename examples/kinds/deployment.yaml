# Each pod is queued by itself, so a Deployment can run in part.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ranker
  namespace: kinds
  labels:
    kueue.x-k8s.io/queue-name: main
  annotations:
    berth.dev/simulate-run: 2h
spec:
  replicas: 2
  selector:
    matchLabels: {app: ranker}
  template:
    metadata:
      labels: {app: ranker}
    spec:
      containers:
        - name: main
          image: server:1.0
          resources:
            requests: {cpu: "1", memory: 4Gi}
