# Each role is a pod set, and all are admitted together.
apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata:
  name: xgboost
  namespace: kinds
  labels:
    kueue.x-k8s.io/queue-name: main
  annotations:
    berth.dev/simulate-run: 30m
spec:
  xgbReplicaSpecs:
    Master:
      replicas: 1
      template:
        spec:
          containers:
            - name: xgboost
              image: trainer:1.0
              resources:
                requests: {cpu: "1", memory: 4Gi}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: xgboost
              image: trainer:1.0
              resources:
                requests: {cpu: "1", memory: 4Gi}
