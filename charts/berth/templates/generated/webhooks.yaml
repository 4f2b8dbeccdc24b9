{{- /* @generated. Do not edit; run: UPDATE_CHART=1 scripts/test --fast chart */}}
{{- if not .Values.openshift }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  annotations: {{ include "berth.webhookAnnotations" . }}
  labels:
    app.kubernetes.io/name: kueue
    berth.dev/managed-webhooks: "true"
    control-plane: controller-manager
  name: kueue-mutating-webhook-configuration
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-kueue-x-k8s-io-v1beta2-clusterqueue
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mclusterqueue.kb.io
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    resources:
    - clusterqueues
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-kueue-x-k8s-io-v1beta2-resourceflavor
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mresourceflavor.kb.io
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    resources:
    - resourceflavors
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-kueue-x-k8s-io-v1beta2-workload
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mworkload.kb.io
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    resources:
    - workloads
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-batch-v1-job
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mjob.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - jobs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate--v1-pod
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mpod.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-apps-v1-deployment
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mdeployment.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - deployments
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-apps-v1-statefulset
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mstatefulset.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - statefulsets
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-leaderworkerset-x-k8s-io-v1-leaderworkerset
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mleaderworkerset.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - leaderworkerset.x-k8s.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - leaderworkersets
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-jobset-x-k8s-io-v1alpha2-jobset
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mjobset.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - jobset.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    resources:
    - jobsets
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-kubeflow-org-v1-jaxjob
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mjaxjob.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - jaxjobs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-kubeflow-org-v1-paddlejob
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mpaddlejob.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - paddlejobs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-kubeflow-org-v1-pytorchjob
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mpytorchjob.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - pytorchjobs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-kubeflow-org-v1-tfjob
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mtfjob.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - tfjobs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-kubeflow-org-v1-xgboostjob
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mxgboostjob.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - xgboostjobs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-kubeflow-org-v2beta1-mpijob
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mmpijob.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v2beta1
    operations:
    - CREATE
    - UPDATE
    resources:
    - mpijobs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-trainer-kubeflow-org-v1alpha1-trainjob
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mtrainjob.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - trainer.kubeflow.org
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    resources:
    - trainjobs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-ray-io-v1-raycluster
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mraycluster.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayclusters
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-ray-io-v1-rayjob
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mrayjob.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayjobs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-ray-io-v1-rayservice
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mrayservice.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayservices
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-workload-codeflare-dev-v1beta2-appwrapper
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: mappwrapper.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - workload.codeflare.dev
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    resources:
    - appwrappers
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-sparkoperator-k8s-io-v1beta2-sparkapplication
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: msparkapplication.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - sparkoperator.k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - sparkapplications
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate--v1-pod
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  - expression: has(object.metadata.annotations) && 'kueue.x-k8s.io/pod-suspending-parent' in object.metadata.annotations
    name: gated-by-parent
  name: mpod.of-set.berth.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: DoesNotExist
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-job
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  - expression: "[object, oldObject].all(o, o == null || !has(o.metadata.labels) || !('kueue.x-k8s.io/queue-name' in o.metadata.labels))"
    name: never-labelled
  name: mjob.guarded.berth.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
    - key: kubernetes.io/metadata.name
      operator: In
      values:
      - none.berth.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: DoesNotExist
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - jobs
    scope: "*"
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
    scope: "*"
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - deployments
    scope: "*"
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - statefulsets
    scope: "*"
  - apiGroups:
    - leaderworkerset.x-k8s.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - leaderworkersets
    scope: "*"
  - apiGroups:
    - jobset.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    resources:
    - jobsets
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - jaxjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - paddlejobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - pytorchjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - tfjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - xgboostjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v2beta1
    operations:
    - CREATE
    - UPDATE
    resources:
    - mpijobs
    scope: "*"
  - apiGroups:
    - trainer.kubeflow.org
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    resources:
    - trainjobs
    scope: "*"
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayclusters
    scope: "*"
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayjobs
    scope: "*"
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayservices
    scope: "*"
  - apiGroups:
    - workload.codeflare.dev
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    resources:
    - appwrappers
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-job
  failurePolicy: Ignore
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  - expression: "[object, oldObject].all(o, o == null || !has(o.metadata.labels) || !('kueue.x-k8s.io/queue-name' in o.metadata.labels))"
    name: never-labelled
  name: mjob.unguarded.berth.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - none.berth.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: DoesNotExist
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - jobs
    scope: "*"
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
    scope: "*"
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - deployments
    scope: "*"
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - statefulsets
    scope: "*"
  - apiGroups:
    - leaderworkerset.x-k8s.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - leaderworkersets
    scope: "*"
  - apiGroups:
    - jobset.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    resources:
    - jobsets
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - jaxjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - paddlejobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - pytorchjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - tfjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - xgboostjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v2beta1
    operations:
    - CREATE
    - UPDATE
    resources:
    - mpijobs
    scope: "*"
  - apiGroups:
    - trainer.kubeflow.org
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    resources:
    - trainjobs
    scope: "*"
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayclusters
    scope: "*"
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayjobs
    scope: "*"
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayservices
    scope: "*"
  - apiGroups:
    - workload.codeflare.dev
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    resources:
    - appwrappers
    scope: "*"
  sideEffects: None
  timeoutSeconds: 3
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-user
  failurePolicy: Ignore
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  - expression: oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == '' || (oldObject.metadata.?annotations[?'berth.dev/user'].hasValue() && !object.metadata.?annotations[?'berth.dev/user'].hasValue())
    name: lacks-its-user
  name: mjob.user.berth.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - jobs
    scope: "*"
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - pods
    scope: "*"
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - deployments
    scope: "*"
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - statefulsets
    scope: "*"
  - apiGroups:
    - leaderworkerset.x-k8s.io
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - leaderworkersets
    scope: "*"
  - apiGroups:
    - jobset.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - UPDATE
    resources:
    - jobsets
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - jaxjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - paddlejobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - pytorchjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - tfjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - xgboostjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v2beta1
    operations:
    - UPDATE
    resources:
    - mpijobs
    scope: "*"
  - apiGroups:
    - trainer.kubeflow.org
    apiVersions:
    - v1alpha1
    operations:
    - UPDATE
    resources:
    - trainjobs
    scope: "*"
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - rayclusters
    scope: "*"
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - rayjobs
    scope: "*"
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - rayservices
    scope: "*"
  - apiGroups:
    - workload.codeflare.dev
    apiVersions:
    - v1beta2
    operations:
    - UPDATE
    resources:
    - appwrappers
    scope: "*"
  - apiGroups:
    - sparkoperator.k8s.io
    apiVersions:
    - v1beta2
    operations:
    - UPDATE
    resources:
    - sparkapplications
    scope: "*"
  sideEffects: None
  timeoutSeconds: 5
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  annotations: {{ include "berth.webhookAnnotations" . }}
  labels:
    app.kubernetes.io/name: kueue
    berth.dev/managed-webhooks: "true"
    control-plane: controller-manager
  name: kueue-validating-webhook-configuration
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-kueue-x-k8s-io-v1beta2-admissioncheck
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vadmissioncheck.kb.io
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - admissionchecks
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-kueue-x-k8s-io-v1beta2-clusterqueue
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vclusterqueue.kb.io
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - clusterqueues
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-kueue-x-k8s-io-v1beta2-cohort
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vcohort.kb.io
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - cohorts
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-kueue-x-k8s-io-v1beta2-localqueue
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vlocalqueue.kb.io
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - localqueues
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-kueue-x-k8s-io-v1beta2-multikueueconfig
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vmultikueueconfig.kb.io
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - multikueueconfigs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-kueue-x-k8s-io-v1beta2-provisioningrequestconfig
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vprovisioningrequestconfig.kb.io
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - provisioningrequestconfigs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-kueue-x-k8s-io-v1beta2-resourceflavor
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vresourceflavor.kb.io
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - resourceflavors
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-kueue-x-k8s-io-v1beta2-topology
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vtopology.kb.io
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - topologies
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-kueue-x-k8s-io-v1beta2-workload
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vworkload.kb.io
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - workloads
    - workloads/status
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-batch-v1-job
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vjob.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - jobs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate--v1-pod
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  - expression: "request.kind.kind != 'Pod' || oldObject == null || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: marks-may-change
  name: vpod.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - pods
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-apps-v1-deployment
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vdeployment.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - deployments
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-apps-v1-statefulset
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vstatefulset.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - statefulsets
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-leaderworkerset-x-k8s-io-v1-leaderworkerset
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vleaderworkerset.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - leaderworkerset.x-k8s.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - leaderworkersets
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-jobset-x-k8s-io-v1alpha2-jobset
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vjobset.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - jobset.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    - UPDATE
    resources:
    - jobsets
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-kubeflow-org-v1-jaxjob
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vjaxjob.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - jaxjobs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-kubeflow-org-v1-paddlejob
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vpaddlejob.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - paddlejobs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-kubeflow-org-v1-pytorchjob
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vpytorchjob.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - pytorchjobs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-kubeflow-org-v1-tfjob
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vtfjob.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - tfjobs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-kubeflow-org-v1-xgboostjob
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vxgboostjob.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - xgboostjobs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-kubeflow-org-v2beta1-mpijob
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vmpijob.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v2beta1
    operations:
    - CREATE
    - UPDATE
    resources:
    - mpijobs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-trainer-kubeflow-org-v1alpha1-trainjob
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vtrainjob.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - trainer.kubeflow.org
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - trainjobs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-ray-io-v1-raycluster
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vraycluster.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayclusters
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-ray-io-v1-rayjob
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vrayjob.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayjobs
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-ray-io-v1-rayservice
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vrayservice.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayservices
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-workload-codeflare-dev-v1beta2-appwrapper
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vappwrapper.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - workload.codeflare.dev
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - appwrappers
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-sparkoperator-k8s-io-v1beta2-sparkapplication
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vsparkapplication.kb.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  rules:
  - apiGroups:
    - sparkoperator.k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - sparkapplications
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-job
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  - expression: "request.kind.kind != 'Pod' || oldObject == null || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: marks-may-change
  - expression: "[object, oldObject].all(o, o == null || !has(o.metadata.labels) || !('kueue.x-k8s.io/queue-name' in o.metadata.labels))"
    name: never-labelled
  name: vjob.guarded.berth.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
    - key: kubernetes.io/metadata.name
      operator: In
      values:
      - none.berth.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: DoesNotExist
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - jobs
    scope: "*"
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - pods
    scope: "*"
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - deployments
    scope: "*"
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - statefulsets
    scope: "*"
  - apiGroups:
    - leaderworkerset.x-k8s.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - leaderworkersets
    scope: "*"
  - apiGroups:
    - jobset.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    - UPDATE
    resources:
    - jobsets
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - jaxjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - paddlejobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - pytorchjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - tfjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - xgboostjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v2beta1
    operations:
    - CREATE
    - UPDATE
    resources:
    - mpijobs
    scope: "*"
  - apiGroups:
    - trainer.kubeflow.org
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - trainjobs
    scope: "*"
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayclusters
    scope: "*"
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayjobs
    scope: "*"
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayservices
    scope: "*"
  - apiGroups:
    - workload.codeflare.dev
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - appwrappers
    scope: "*"
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-job
  failurePolicy: Ignore
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  - expression: "request.kind.kind != 'Pod' || oldObject == null || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: marks-may-change
  - expression: "[object, oldObject].all(o, o == null || !has(o.metadata.labels) || !('kueue.x-k8s.io/queue-name' in o.metadata.labels))"
    name: never-labelled
  name: vjob.unguarded.berth.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - none.berth.dev
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: DoesNotExist
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - jobs
    scope: "*"
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - pods
    scope: "*"
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - deployments
    scope: "*"
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - statefulsets
    scope: "*"
  - apiGroups:
    - leaderworkerset.x-k8s.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - leaderworkersets
    scope: "*"
  - apiGroups:
    - jobset.x-k8s.io
    apiVersions:
    - v1alpha2
    operations:
    - CREATE
    - UPDATE
    resources:
    - jobsets
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - jaxjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - paddlejobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - pytorchjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - tfjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - xgboostjobs
    scope: "*"
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - v2beta1
    operations:
    - CREATE
    - UPDATE
    resources:
    - mpijobs
    scope: "*"
  - apiGroups:
    - trainer.kubeflow.org
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - trainjobs
    scope: "*"
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayclusters
    scope: "*"
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayjobs
    scope: "*"
  - apiGroups:
    - ray.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayservices
    scope: "*"
  - apiGroups:
    - workload.codeflare.dev
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - appwrappers
    scope: "*"
  sideEffects: None
  timeoutSeconds: 1
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-pod-edit
  failurePolicy: Ignore
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  - expression: "(has(request.subResource) && request.subResource == 'resize') || (has(object.spec.schedulingGates) ? size(object.spec.schedulingGates) : 0) < (has(oldObject.spec.schedulingGates) ? size(oldObject.spec.schedulingGates) : 0) || [\"kueue.x-k8s.io/podset\",\"kueue.x-k8s.io/local-queue-name\",\"kueue.x-k8s.io/cluster-queue-name\"].exists(key, oldObject.metadata.?labels[?key].orValue('') != object.metadata.?labels[?key].orValue('')) || [\"kueue.x-k8s.io/workload\",\"kueue.x-k8s.io/workload-slice-name\"].exists(key, oldObject.metadata.?annotations[?key].orValue('') != object.metadata.?annotations[?key].orValue(''))"
    name: may-escape-quota
  name: vpod.admitted.berth.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/podset
      operator: Exists
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - pods
    - pods/resize
    scope: "*"
  sideEffects: None
  timeoutSeconds: 5
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-pod-edit
  failurePolicy: Ignore
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  - expression: "(has(request.subResource) && request.subResource == 'resize') || (has(object.spec.schedulingGates) ? size(object.spec.schedulingGates) : 0) < (has(oldObject.spec.schedulingGates) ? size(oldObject.spec.schedulingGates) : 0) || [\"kueue.x-k8s.io/podset\",\"kueue.x-k8s.io/local-queue-name\",\"kueue.x-k8s.io/cluster-queue-name\"].exists(key, oldObject.metadata.?labels[?key].orValue('') != object.metadata.?labels[?key].orValue('')) || [\"kueue.x-k8s.io/workload\",\"kueue.x-k8s.io/workload-slice-name\"].exists(key, oldObject.metadata.?annotations[?key].orValue('') != object.metadata.?annotations[?key].orValue(''))"
    name: may-escape-quota
  name: vpod.waiting.berth.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/managed
      operator: Exists
    - key: kueue.x-k8s.io/podset
      operator: DoesNotExist
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - pods
    - pods/resize
    scope: "*"
  sideEffects: None
  timeoutSeconds: 5
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-reservation
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  name: vreservation.berth.dev
  rules:
  - apiGroups:
    - scheduling.berth.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - reservations
    scope: "*"
  sideEffects: None
{{- end }}
