# All replicas are admitted together. A queued StatefulSet scales only to and from zero.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: index
  namespace: kinds
  labels:
    kueue.x-k8s.io/queue-name: main
  annotations:
    berth.dev/simulate-run: 2h
spec:
  replicas: 2
  selector:
    matchLabels: {app: index}
  template:
    metadata:
      labels: {app: index}
    spec:
      containers:
        - name: main
          image: server:1.0
          resources:
            requests: {cpu: "2", memory: 4Gi}
