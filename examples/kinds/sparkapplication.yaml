# A cluster queues this kind only with the feature gate SparkApplicationIntegration, and with
# sparkoperator.k8s.io/sparkapplication among its frameworks.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: prepare
  namespace: kinds
  labels:
    kueue.x-k8s.io/queue-name: main
  annotations:
    berth.dev/simulate-run: 30m
spec:
  type: Python
  mode: cluster
  sparkVersion: 4.0.0
  image: spark:4.0.0
  mainApplicationFile: local:///opt/jobs/prepare.py
  driver:
    coreRequest: "1"
    memory: 2g
  executor:
    instances: 3
    coreRequest: "2"
    memory: 4g
