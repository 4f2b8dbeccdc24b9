{{- /* @generated. Do not edit; run: UPDATE_CHART=1 scripts/test --fast chart */}}
{{- if .Values.openshift }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: kueues.kueue.openshift.io
spec:
  group: kueue.openshift.io
  names:
    kind: Kueue
    listKind: KueueList
    plural: kueues
    singular: kueue
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].status
      name: Degraded
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: How Berth queues jobs on OpenShift.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What is asked for.
            properties:
              config:
                description: These take the place of the same settings in the Configuration file.
                properties:
                  admissionFairSharing:
                    description: Lets the LocalQueue go first that has used least. Without it, that is off.
                    properties:
                      configuration:
                        description: Default has a half-life of 30 minutes, and no weights.
                        enum:
                        - Default
                        - Custom
                        type: string
                      custom:
                        description: The rules under the configuration Custom.
                        properties:
                          resourceWeights:
                            description: What each resource counts.
                            items:
                              description: One resource.
                              properties:
                                name:
                                  description: A resource.
                                  maxLength: 317
                                  pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                  type: string
                                weight:
                                  description: A number of 0 or more, in quotes. For bytes, one of 0.0001 or more is per GiB.
                                  maxLength: 32
                                  pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$
                                  type: string
                              required:
                              - name
                              - weight
                              type: object
                            maxItems: 16
                            minItems: 1
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          usageHalfLifeTimeSeconds:
                            description: After this long, usage counts half.
                            format: int32
                            maximum: 31536000
                            minimum: 1
                            type: integer
                          usageSamplingIntervalSeconds:
                            default: 300
                            description: How often usage is stored.
                            format: int32
                            maximum: 3600
                            minimum: 1
                            type: integer
                        required:
                        - usageHalfLifeTimeSeconds
                        type: object
                    required:
                    - configuration
                    type: object
                    x-kubernetes-validations:
                    - message: custom goes with the configuration Custom; write both or neither
                      rule: has(self.custom) == (self.configuration == 'Custom')
                  gangScheduling:
                    description: Evicts a job whose pods do not all get ready.
                    properties:
                      byWorkload:
                        description: The rules under the policy ByWorkload.
                        properties:
                          admission:
                            description: Sequential admits no job until the last one's pods are ready.
                            enum:
                            - ""
                            - Parallel
                            - Sequential
                            type: string
                          recoveryTimeoutSeconds:
                            description: How long they may be unready later. 0 is forever; the default is timeoutSeconds.
                            format: int32
                            maximum: 86400
                            minimum: 0
                            type: integer
                          requeuingStrategy:
                            description: What becomes of a job that has timed out.
                            minProperties: 1
                            properties:
                              backoffBaseSeconds:
                                description: The first pause, which doubles each time. The default is 60.
                                format: int32
                                maximum: 3600
                                minimum: 30
                                type: integer
                              backoffMaxSeconds:
                                description: The longest pause. The default is 3600.
                                format: int32
                                maximum: 7200
                                minimum: 30
                                type: integer
                              retryLimit:
                                description: How often it is queued again. The default is forever.
                                format: int32
                                maximum: 200
                                minimum: 1
                                type: integer
                              timeReference:
                                description: What decides its position in the queue. The default is Eviction.
                                enum:
                                - ""
                                - Eviction
                                - Creation
                                type: string
                            type: object
                            x-kubernetes-validations:
                            - message: backoffBaseSeconds must not be above backoffMaxSeconds
                              rule: "!has(self.backoffBaseSeconds) || !has(self.backoffMaxSeconds) || self.backoffBaseSeconds <= self.backoffMaxSeconds"
                          timeoutSeconds:
                            default: 1800
                            description: How long its pods may take to get ready.
                            format: int32
                            maximum: 86400
                            minimum: 30
                            type: integer
                        required:
                        - admission
                        type: object
                      policy:
                        description: With None, no job is evicted for that.
                        enum:
                        - ""
                        - ByWorkloadDefaults
                        - ByWorkload
                        - None
                        type: string
                    required:
                    - policy
                    type: object
                    x-kubernetes-validations:
                    - message: byWorkload goes with the policy ByWorkload; write both or neither
                      rule: has(self.byWorkload) == (self.policy == 'ByWorkload')
                  integrations:
                    description: What Berth queues.
                    properties:
                      externalFrameworks:
                        description: Kinds whose Workloads another controller makes.
                        items:
                          description: A kind of job.
                          properties:
                            group:
                              description: Its API group.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            resource:
                              description: Its name in the plural and in lower case.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            version:
                              description: Its API version.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - group
                          - resource
                          - version
                          type: object
                        maxItems: 32
                        minItems: 0
                        type: array
                        x-kubernetes-list-map-keys:
                        - group
                        x-kubernetes-list-type: map
                      frameworks:
                        description: The kinds of job that are queued.
                        items:
                          description: A kind.
                          enum:
                          - BatchJob
                          - Pod
                          - Deployment
                          - StatefulSet
                          - LeaderWorkerSet
                          - JobSet
                          - JaxJob
                          - PaddleJob
                          - PyTorchJob
                          - TFJob
                          - XGBoostJob
                          - MPIJob
                          - TrainJob
                          - RayCluster
                          - RayJob
                          - RayService
                          - AppWrapper
                          - SparkApplication
                          type: string
                        maxItems: 18
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: set
                      labelKeysToCopy:
                        description: Labels that a Workload gets from its job.
                        items:
                          description: A label.
                          properties:
                            key:
                              description: The key of a label.
                              maxLength: 317
                              pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[a-z0-9]([-a-z0-9_.]{0,61}[a-z0-9])?$
                              type: string
                          required:
                          - key
                          type: object
                        maxItems: 64
                        minItems: 0
                        type: array
                    required:
                    - frameworks
                    type: object
                  multiKueue:
                    description: Sending jobs to other clusters.
                    properties:
                      externalFrameworks:
                        description: Kinds whose Workloads another controller makes.
                        items:
                          description: A kind of job.
                          properties:
                            group:
                              description: Its API group.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            resource:
                              description: Its name in the plural and in lower case.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            version:
                              description: Its API version.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - group
                          - resource
                          - version
                          type: object
                        maxItems: 32
                        minItems: 1
                        type: array
                        x-kubernetes-list-map-keys:
                        - group
                        x-kubernetes-list-type: map
                    type: object
                  preemption:
                    description: The rules of preemption.
                    properties:
                      preemptionPolicy:
                        description: How the queues of a cohort preempt one another.
                        enum:
                        - ""
                        - Classical
                        - FairSharing
                        type: string
                    required:
                    - preemptionPolicy
                    type: object
                  resources:
                    description: How requests count as quota.
                    properties:
                      deviceClassMappings:
                        description: The resources that stand for claimed devices.
                        items:
                          description: One resource.
                          properties:
                            deviceClassNames:
                              description: The classes that count as it.
                              items:
                                description: A DeviceClass.
                                maxLength: 253
                                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                type: string
                              maxItems: 8
                              minItems: 1
                              type: array
                            name:
                              description: The resource's name in quotas.
                              maxLength: 253
                              pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                              type: string
                            sources:
                              description: What is charged for a device in place of 1.
                              items:
                                description: What is counted.
                                properties:
                                  counter:
                                    description: A counter of partitioned devices.
                                    properties:
                                      deviceSelector:
                                        description: The devices that have it.
                                        properties:
                                          cel:
                                            description: The test.
                                            properties:
                                              expression:
                                                description: In CEL.
                                                maxLength: 1024
                                                minLength: 1
                                                type: string
                                            required:
                                            - expression
                                            type: object
                                          type:
                                            description: Its language.
                                            enum:
                                            - CEL
                                            type: string
                                        required:
                                        - type
                                        - cel
                                        type: object
                                      driver:
                                        description: The driver that publishes it.
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                        type: string
                                      name:
                                        description: Its name.
                                        maxLength: 63
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                    required:
                                    - name
                                    - driver
                                    - deviceSelector
                                    type: object
                                  type:
                                    description: Its kind.
                                    enum:
                                    - Counter
                                    type: string
                                required:
                                - type
                                - counter
                                type: object
                              maxItems: 1
                              minItems: 1
                              type: array
                          required:
                          - name
                          - deviceClassNames
                          type: object
                        maxItems: 16
                        minItems: 1
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                        x-kubernetes-validations:
                        - message: a device class is in two mappings; keep it in one
                          rule: self.all(own, own.deviceClassNames.all(class, self.exists_one(any, class in any.deviceClassNames)))
                    type: object
                  workloadManagement:
                    description: Which jobs are queued.
                    properties:
                      labelPolicy:
                        description: QueueName queues jobs with a queue label, and None all.
                        enum:
                        - ""
                        - QueueName
                        - None
                        type: string
                    required:
                    - labelPolicy
                    type: object
                required:
                - integrations
                type: object
              logLevel:
                default: Normal
                description: Above Normal, every request is logged.
                enum:
                - ""
                - Normal
                - Debug
                - Trace
                - TraceAll
                type: string
              managementState:
                description: Not read.
                enum:
                - ""
                - Managed
                - Unmanaged
                - Force
                - Removed
                type: string
              observedConfig:
                description: Not read.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              operatorLogLevel:
                default: Normal
                description: The same as logLevel; the higher of the two counts.
                enum:
                - ""
                - Normal
                - Debug
                - Trace
                - TraceAll
                type: string
              unsupportedConfigOverrides:
                description: Not read.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - config
            type: object
          status:
            description: Whether it is in force.
            properties:
              conditions:
                items:
                  description: A condition.
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              generations:
                items:
                  description: Not written.
                  properties:
                    group:
                      type: string
                    hash:
                      type: string
                    lastGeneration:
                      format: int64
                      type: integer
                    name:
                      type: string
                    namespace:
                      type: string
                    resource:
                      type: string
                  required:
                  - group
                  - resource
                  - namespace
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - group
                - resource
                - namespace
                - name
                x-kubernetes-list-type: map
              latestAvailableRevision:
                format: int32
                type: integer
              observedGeneration:
                format: int64
                type: integer
              readyReplicas:
                format: int32
                type: integer
              version:
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: there is only one Kueue resource; name it cluster
          rule: self.metadata.name == 'cluster'
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: kueue
    control-plane: controller-manager
  name: kueue-openshift-role
rules:
- apiGroups:
  - kueue.openshift.io
  resources:
  - kueues
  verbs:
  - create
  - get
  - list
  - patch
  - watch
- apiGroups:
  - kueue.openshift.io
  resources:
  - kueues/status
  verbs:
  - patch
- apiGroups:
  - datasciencecluster.opendatahub.io
  resources:
  - datascienceclusters
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - dscinitialization.opendatahub.io
  resources:
  - dscinitializations
  verbs:
  - list
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - clusterqueues
  - localqueues
  - resourceflavors
  verbs:
  - create
- apiGroups:
  - security.openshift.io
  resources:
  - securitycontextconstraints
  verbs:
  - use
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - patch
- apiGroups:
  - ""
  resourceNames:
  - kueue-manager-config
  resources:
  - configmaps
  verbs:
  - get
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - c1f6bfd2.kueue.x-k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - kubeflow.org
  resources:
  - notebooks
  verbs:
  - get
- apiGroups:
  - serving.kserve.io
  resources:
  - inferenceservices
  verbs:
  - get
- apiGroups:
  - serving.kserve.io
  resources:
  - llminferenceservices
  verbs:
  - get
- apiGroups:
  - infrastructure.opendatahub.io
  resources:
  - hardwareprofiles
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: kueue
    control-plane: controller-manager
  name: kueue-openshift-rolebinding
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kueue-openshift-role
subjects:
- kind: ServiceAccount
  name: kueue-controller-manager
  namespace: "{{ .Release.Namespace }}"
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
      path: /mutate-openshift
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  - expression: "!has(object.metadata.deletionTimestamp)"
    name: not-deleted
  name: mqueue.openshift.berth.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
    matchLabels:
      kueue.openshift.io/managed: "true"
  rules:
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - notebooks
  - apiGroups:
    - serving.kserve.io
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - inferenceservices
  - apiGroups:
    - serving.kserve.io
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - llminferenceservices
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - pytorchjobs
  - apiGroups:
    - ray.io
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayjobs
  - apiGroups:
    - ray.io
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayclusters
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-openshift
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  - expression: "!has(object.metadata.deletionTimestamp)"
    name: not-deleted
  name: mqueue.legacy.berth.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
    - key: kueue.openshift.io/managed
      operator: DoesNotExist
    matchLabels:
      kueue-managed: "true"
  rules:
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - notebooks
  - apiGroups:
    - serving.kserve.io
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - inferenceservices
  - apiGroups:
    - serving.kserve.io
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - llminferenceservices
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - pytorchjobs
  - apiGroups:
    - ray.io
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayjobs
  - apiGroups:
    - ray.io
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayclusters
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-openshift-part
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  - expression: "!has(object.metadata.deletionTimestamp)"
    name: not-deleted
  - expression: has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(owner, owner.kind in ["Notebook","InferenceService","LLMInferenceService"])
    name: is-part
  name: mpart.openshift.berth.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
    matchLabels:
      kueue.openshift.io/managed: "true"
  rules:
  - apiGroups:
    - apps
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - deployments
  - apiGroups:
    - apps
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - statefulsets
  - apiGroups:
    - leaderworkerset.x-k8s.io
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - leaderworkersets
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /mutate-openshift-part
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  - expression: "!has(object.metadata.deletionTimestamp)"
    name: not-deleted
  - expression: has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(owner, owner.kind in ["Notebook","InferenceService","LLMInferenceService"])
    name: is-part
  name: mpart.legacy.berth.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
    - key: kueue.openshift.io/managed
      operator: DoesNotExist
    matchLabels:
      kueue-managed: "true"
  rules:
  - apiGroups:
    - apps
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - deployments
  - apiGroups:
    - apps
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - statefulsets
  - apiGroups:
    - leaderworkerset.x-k8s.io
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - leaderworkersets
  sideEffects: None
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
      path: /validate-openshift
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  - expression: "!has(object.metadata.deletionTimestamp)"
    name: not-deleted
  name: vqueue.openshift.berth.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
    matchLabels:
      kueue.openshift.io/managed: "true"
  rules:
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - notebooks
  - apiGroups:
    - serving.kserve.io
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - inferenceservices
  - apiGroups:
    - serving.kserve.io
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - llminferenceservices
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - pytorchjobs
  - apiGroups:
    - ray.io
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayjobs
  - apiGroups:
    - ray.io
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayclusters
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kueue-webhook-service
      namespace: "{{ .Release.Namespace }}"
      path: /validate-openshift
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:kueue-controller-manager"
    name: not-from-berth
  - expression: "oldObject == null || !has(oldObject.metadata.deletionTimestamp) || (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {}) || (has(object.status) ? object.status : {}) != (has(oldObject.status) ? oldObject.status : {}) || (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
    name: not-only-finalizers
  - expression: "!has(object.metadata.deletionTimestamp)"
    name: not-deleted
  name: vqueue.legacy.berth.dev
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - "{{ .Release.Namespace }}"
    - key: kueue.openshift.io/managed
      operator: DoesNotExist
    matchLabels:
      kueue-managed: "true"
  rules:
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - notebooks
  - apiGroups:
    - serving.kserve.io
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - inferenceservices
  - apiGroups:
    - serving.kserve.io
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - llminferenceservices
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - pytorchjobs
  - apiGroups:
    - ray.io
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayjobs
  - apiGroups:
    - ray.io
    apiVersions:
    - "*"
    operations:
    - CREATE
    - UPDATE
    resources:
    - rayclusters
  sideEffects: None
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
    matchLabels:
      kueue.openshift.io/managed: "true"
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
