{{- /* @generated. Do not edit; run: UPDATE_CHART=1 scripts/test --fast chart */}}
{{- if not .Values.enableCertManager }}
---
apiVersion: v1
data:
  controller_manager_config.yaml: |
    ---
    apiVersion: config.kueue.x-k8s.io/v1beta2
    integrations:
      frameworks:
      - batch/job
      - pod
      - deployment
      - statefulset
      - leaderworkerset.x-k8s.io/leaderworkerset
      - jobset.x-k8s.io/jobset
      - kubeflow.org/jaxjob
      - kubeflow.org/paddlejob
      - kubeflow.org/pytorchjob
      - kubeflow.org/tfjob
      - kubeflow.org/xgboostjob
      - kubeflow.org/mpijob
      - trainer.kubeflow.org/trainjob
      - ray.io/raycluster
      - ray.io/rayjob
      - ray.io/rayservice
      - workload.codeflare.dev/appwrapper
    kind: Configuration
    namespace: "{{ .Release.Namespace }}"
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: kueue
    control-plane: controller-manager
  name: berth-default-config
  namespace: "{{ .Release.Namespace }}"
---
apiVersion: v1
kind: Secret
metadata:
  labels:
    app.kubernetes.io/name: kueue
    control-plane: controller-manager
  name: kueue-webhook-server-cert
  namespace: "{{ .Release.Namespace }}"
{{- end }}
{{- if .Values.enableCertManager }}
---
apiVersion: v1
data:
  controller_manager_config.yaml: |
    ---
    apiVersion: config.kueue.x-k8s.io/v1beta2
    integrations:
      frameworks:
      - batch/job
      - pod
      - deployment
      - statefulset
      - leaderworkerset.x-k8s.io/leaderworkerset
      - jobset.x-k8s.io/jobset
      - kubeflow.org/jaxjob
      - kubeflow.org/paddlejob
      - kubeflow.org/pytorchjob
      - kubeflow.org/tfjob
      - kubeflow.org/xgboostjob
      - kubeflow.org/mpijob
      - trainer.kubeflow.org/trainjob
      - ray.io/raycluster
      - ray.io/rayjob
      - ray.io/rayservice
      - workload.codeflare.dev/appwrapper
    internalCertManagement:
      enable: false
    kind: Configuration
    namespace: "{{ .Release.Namespace }}"
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: kueue
    control-plane: controller-manager
  name: berth-default-config
  namespace: "{{ .Release.Namespace }}"
{{- end }}
{{- if and .Values.enableCertManager (not (.Values.certManager).issuerRef) }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  labels:
    app.kubernetes.io/name: kueue
    control-plane: controller-manager
  name: kueue-selfsigned-issuer
  namespace: "{{ .Release.Namespace }}"
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  labels:
    app.kubernetes.io/name: kueue
    control-plane: controller-manager
  name: kueue-root-ca
  namespace: "{{ .Release.Namespace }}"
spec:
  commonName: kueue-root-ca
  duration: 87600h
  isCA: true
  issuerRef:
    kind: Issuer
    name: kueue-selfsigned-issuer
  secretName: kueue-root-ca
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  labels:
    app.kubernetes.io/name: kueue
    control-plane: controller-manager
  name: kueue-root-ca
  namespace: "{{ .Release.Namespace }}"
spec:
  ca:
    secretName: kueue-root-ca
{{- end }}
