{{- /* @generated. Do not edit; run: UPDATE_CHART=1 scripts/test --fast chart */}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: admissionchecks.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  names:
    kind: AdmissionCheck
    listKind: AdmissionCheckList
    plural: admissionchecks
    shortNames:
    - ac
    singular: admissioncheck
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.controllerName
      name: Controller
      type: string
    - jsonPath: .status.conditions[?(@.type=='Active')].status
      name: Active
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A condition, decided by another controller, that a Workload must meet after it has reserved quota and before it starts. ClusterQueues list the checks that they require.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: Who decides the check, and with which settings.
            properties:
              controllerName:
                description: Identifies the controller that decides this check. It cannot be changed.
                type: string
              parameters:
                description: An object that holds settings for that controller.
                properties:
                  apiGroup:
                    description: The object's API group.
                    type: string
                  kind:
                    description: The object's kind.
                    type: string
                  name:
                    description: The object's name.
                    type: string
                required:
                - apiGroup
                - kind
                - name
                type: object
              retryDelayMinutes:
                default: 15
                description: Accepted for old clients, but not kept.
                format: int64
                type: integer
            required:
            - controllerName
            type: object
          status:
            description: Whether the check can be used.
            properties:
              conditions:
                description: "`Active` is true while the controller is ready to decide the check."
                items:
                  properties:
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people to read.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that was judged.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: Why, in one word.
                      maxLength: 1024
                      pattern: ^[A-Za-z]([,:]*\w)*$
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What is reported.
                      maxLength: 316
                      pattern: ^([a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*/)?[A-Za-z0-9]([-_.]*[A-Za-z0-9])*$
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.controllerName
      name: Controller
      type: string
    - jsonPath: .status.conditions[?(@.type=='Active')].status
      name: Active
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: A condition, decided by another controller, that a Workload must meet after it has reserved quota and before it starts. ClusterQueues list the checks that they require.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: Who decides the check, and with which settings.
            properties:
              controllerName:
                description: Identifies the controller that decides this check. It cannot be changed.
                maxLength: 253
                minLength: 1
                type: string
              parameters:
                description: An object that holds settings for that controller.
                properties:
                  apiGroup:
                    description: The object's API group.
                    type: string
                  kind:
                    description: The object's kind.
                    type: string
                  name:
                    description: The object's name.
                    type: string
                required:
                - apiGroup
                - kind
                - name
                type: object
            required:
            - controllerName
            type: object
          status:
            description: Whether the check can be used.
            properties:
              conditions:
                description: "`Active` is true while the controller is ready to decide the check."
                items:
                  properties:
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people to read.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that was judged.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: Why, in one word.
                      maxLength: 1024
                      pattern: ^[A-Za-z]([,:]*\w)*$
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What is reported.
                      maxLength: 316
                      pattern: ^([a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*/)?[A-Za-z0-9]([-_.]*[A-Za-z0-9])*$
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations: {{ include "berth.definitionAnnotations" . }}
  name: clusterqueues.kueue.x-k8s.io
spec:
  conversion:
    strategy: Webhook
    webhook:
      clientConfig:
        service:
          name: kueue-webhook-service
          namespace: "{{ .Release.Namespace }}"
          path: /convert
      conversionReviewVersions:
      - v1
  group: kueue.x-k8s.io
  names:
    kind: ClusterQueue
    listKind: ClusterQueueList
    plural: clusterqueues
    shortNames:
    - cq
    singular: clusterqueue
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cohort
      name: Cohort
      type: string
    - jsonPath: .spec.queueingStrategy
      name: Strategy
      priority: 1
      type: string
    - jsonPath: .status.pendingWorkloads
      name: Pending Workloads
      type: integer
    - jsonPath: .status.admittedWorkloads
      name: Admitted Workloads
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Active')].status
      name: Active
      type: string
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A pool of quota, with the rules for who gets it next. Workloads reach it through a LocalQueue in their namespace.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: The quota and the rules.
            properties:
              admissionChecks:
                description: AdmissionChecks that apply on every flavor. They replace admissionChecksStrategy.
                items:
                  maxLength: 316
                  type: string
                type: array
              admissionChecksStrategy:
                description: The AdmissionChecks that Workloads must pass before they start.
                properties:
                  admissionChecks:
                    description: The checks, and where each applies.
                    items:
                      properties:
                        name:
                          description: The name of an AdmissionCheck.
                          maxLength: 316
                          type: string
                        onFlavors:
                          description: The check applies to Workloads given one of these flavors. Without any, it applies to all.
                          items:
                            type: string
                          type: array
                      required:
                      - name
                      type: object
                    type: array
                type: object
              admissionScope:
                description: How the LocalQueues that feed this queue take turns.
                properties:
                  admissionMode:
                    description: |-
                      How Workloads of different LocalQueues are ordered.
                      - UsageBasedAdmissionFairSharing: The LocalQueue that has lately used least goes first.
                      - NoAdmissionFairSharing: By priority and age alone.
                    type: string
                required:
                - admissionMode
                type: object
              cohort:
                description: The cohort whose members this queue lends to and borrows from. Without it the queue stands alone.
                type: string
              fairSharing:
                description: The queue's weight in its cohort when fair sharing is on.
                properties:
                  weight:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 1
                    description: "The share of spare quota, relative to siblings: twice the weight earns twice as much. With 0, every sibling comes first."
                    x-kubernetes-int-or-string: true
                type: object
              flavorFungibility:
                default: {}
                description: When to settle for a flavor, and when to try the next.
                properties:
                  preference:
                    description: |-
                      What to choose when every flavor needs borrowing or preemption. Both policies must be TryNextFlavor.
                      - BorrowingOverPreemption: Rather borrow than evict.
                      - PreemptionOverBorrowing: Rather evict than borrow.
                    enum:
                    - BorrowingOverPreemption
                    - PreemptionOverBorrowing
                    type: string
                  whenCanBorrow:
                    default: MayStopSearch
                    description: |-
                      What to do when a Workload fits a flavor only by borrowing.
                      - MayStopSearch: Settle for this flavor.
                      - TryNextFlavor: Look for a better flavor first.
                    enum:
                    - MayStopSearch
                    - TryNextFlavor
                    - Borrow
                    type: string
                  whenCanPreempt:
                    default: TryNextFlavor
                    description: |-
                      What to do when a Workload fits a flavor only by preempting.
                      - MayStopSearch: Settle for this flavor.
                      - TryNextFlavor: Look for a better flavor first.
                    enum:
                    - MayStopSearch
                    - TryNextFlavor
                    - Preempt
                    type: string
                type: object
              namespaceSelector:
                description: The namespaces whose Workloads may be admitted. Write {} for all. Without it, none may.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                    items:
                      description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              preemption:
                default: {}
                description: Which running Workloads may be evicted to make room for one that waits here.
                properties:
                  borrowWithinCohort:
                    default: {}
                    description: Whether a Workload that itself has to borrow may evict from other queues. It needs reclaimWithinCohort, and plays no part under fair sharing.
                    properties:
                      maxPriorityThreshold:
                        description: Workloads above this priority are spared.
                        format: int32
                        type: integer
                      policy:
                        default: Never
                        description: |-
                          Which Workloads of other borrowing queues may be evicted.
                          - Never: No Workloads.
                          - LowerPriority: Workloads of lower priority.
                        enum:
                        - Never
                        - LowerPriority
                        type: string
                    type: object
                  reclaimWithinCohort:
                    default: Never
                    description: |-
                      Which Workloads of queues that are borrowing may be evicted, to take back quota that was lent.
                      - Never: No Workloads.
                      - LowerPriority: Workloads of lower priority.
                      - Any: Workloads of any priority.
                    enum:
                    - Never
                    - LowerPriority
                    - Any
                    type: string
                  withinClusterQueue:
                    default: Never
                    description: |-
                      Which Workloads of this same queue may be evicted.
                      - Never: No Workloads.
                      - LowerPriority: Workloads of lower priority.
                      - LowerOrNewerEqualPriority: Workloads of lower priority, and newer Workloads of the same priority.
                    enum:
                    - Never
                    - LowerPriority
                    - LowerOrNewerEqualPriority
                    type: string
                type: object
              queueingStrategy:
                default: BestEffortFIFO
                description: |-
                  What happens to the Workloads behind one that does not fit. The queue is ordered by priority, then by age.
                  - StrictFIFO: The Workloads behind it wait too.
                  - BestEffortFIFO: Workloads behind it that fit may go ahead.
                enum:
                - StrictFIFO
                - BestEffortFIFO
                type: string
              resourceGroups:
                description: The quota, by flavor and resource. In all there may be 256 flavors and 256 resources.
                items:
                  properties:
                    coveredResources:
                      description: Resources that a pod set takes together from one flavor, such as cpu and memory. Each may be in only one group.
                      items:
                        type: string
                      maxItems: 64
                      minItems: 1
                      type: array
                    flavors:
                      description: The flavors that offer these resources, in the order in which they are tried. Each may be in only one group.
                      items:
                        properties:
                          name:
                            description: The name of a ResourceFlavor.
                            type: string
                          resources:
                            description: One quota for each of the group's coveredResources, in the same order.
                            items:
                              properties:
                                borrowingLimit:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: How much may be borrowed on top of nominalQuota. Without it there is no limit. It needs a cohort to borrow from.
                                  x-kubernetes-int-or-string: true
                                lendingLimit:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: How much idle quota may be lent; the rest is always kept free. Without it all may be lent. It needs a cohort to lend to.
                                  x-kubernetes-int-or-string: true
                                name:
                                  description: The resource, such as cpu or nvidia.com/gpu.
                                  type: string
                                nominalQuota:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: How much is owned here. What is idle is lent to the rest of the cohort.
                                  x-kubernetes-int-or-string: true
                              required:
                              - name
                              - nominalQuota
                              type: object
                            maxItems: 64
                            minItems: 1
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                        required:
                        - name
                        - resources
                        type: object
                      maxItems: 64
                      minItems: 1
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                  required:
                  - coveredResources
                  - flavors
                  type: object
                maxItems: 16
                type: array
              stopPolicy:
                default: None
                description: |-
                  Pauses or drains the queue.
                  - None: Admit Workloads as usual.
                  - Hold: Admit nothing new and cancel reservations, but let admitted Workloads finish.
                  - HoldAndDrain: Admit nothing new, and evict what is running.
                enum:
                - None
                - Hold
                - HoldAndDrain
                type: string
            type: object
          status:
            description: What is waiting, and what is in use.
            properties:
              admittedWorkloads:
                description: How many unfinished Workloads are admitted.
                format: int32
                type: integer
              conditions:
                description: "`Active` says whether the queue can admit, and if not, why."
                items:
                  properties:
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people to read.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that was judged.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: Why, in one word.
                      maxLength: 1024
                      pattern: ^[A-Za-z]([,:]*\w)*$
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What is reported.
                      maxLength: 316
                      pattern: ^([a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*/)?[A-Za-z0-9]([-_.]*[A-Za-z0-9])*$
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              fairSharing:
                description: The queue's present share, when fair sharing is on.
                properties:
                  admissionFairSharingStatus:
                    description: Accepted for old clients, but not kept.
                    properties:
                      consumedResources:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^[-+]?(\d+\.?\d*|\.\d+)([numk]|[MGTPE]i?|Ki|[eE][-+]?\d+)?$
                          x-kubernetes-int-or-string: true
                        description: Usage averaged over time, with recent usage counting most.
                        type: object
                      lastUpdate:
                        description: When the average was last brought up to date.
                        format: date-time
                        type: string
                    required:
                    - consumedResources
                    - lastUpdate
                    type: object
                  weightedShare:
                    description: The largest share borrowed of any resource, in thousandths, divided by the weight. It is 0 within nominal quota. Lower shares are admitted first and preempted last.
                    format: int64
                    type: integer
                required:
                - weightedShare
                type: object
              flavorsReservation:
                description: The quota held by all Workloads with a reservation.
                items:
                  properties:
                    name:
                      description: The name of the ResourceFlavor.
                      pattern: ^[a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*$
                      type: string
                    resources:
                      description: What is held of each resource.
                      items:
                        properties:
                          borrowed:
                            anyOf:
                            - type: integer
                            - type: string
                            description: The part that is above nominal quota.
                            pattern: ^[-+]?(\d+\.?\d*|\.\d+)([numk]|[MGTPE]i?|Ki|[eE][-+]?\d+)?$
                            x-kubernetes-int-or-string: true
                          name:
                            description: The resource.
                            type: string
                          total:
                            anyOf:
                            - type: integer
                            - type: string
                            description: All that is held, borrowed or not.
                            pattern: ^[-+]?(\d+\.?\d*|\.\d+)([numk]|[MGTPE]i?|Ki|[eE][-+]?\d+)?$
                            x-kubernetes-int-or-string: true
                        required:
                        - name
                        type: object
                      maxItems: 64
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                  required:
                  - name
                  - resources
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              flavorsUsage:
                description: The part of flavorsReservation that admitted Workloads hold.
                items:
                  properties:
                    name:
                      description: The name of the ResourceFlavor.
                      pattern: ^[a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*$
                      type: string
                    resources:
                      description: What is held of each resource.
                      items:
                        properties:
                          borrowed:
                            anyOf:
                            - type: integer
                            - type: string
                            description: The part that is above nominal quota.
                            pattern: ^[-+]?(\d+\.?\d*|\.\d+)([numk]|[MGTPE]i?|Ki|[eE][-+]?\d+)?$
                            x-kubernetes-int-or-string: true
                          name:
                            description: The resource.
                            type: string
                          total:
                            anyOf:
                            - type: integer
                            - type: string
                            description: All that is held, borrowed or not.
                            pattern: ^[-+]?(\d+\.?\d*|\.\d+)([numk]|[MGTPE]i?|Ki|[eE][-+]?\d+)?$
                            x-kubernetes-int-or-string: true
                        required:
                        - name
                        type: object
                      maxItems: 64
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                  required:
                  - name
                  - resources
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              pendingWorkloads:
                description: How many Workloads wait for quota.
                format: int32
                type: integer
              pendingWorkloadsStatus:
                description: Accepted for old clients, but not kept.
                properties:
                  clusterQueuePendingWorkload:
                    items:
                      properties:
                        name:
                          type: string
                        namespace:
                          type: string
                      required:
                      - name
                      - namespace
                      type: object
                    type: array
                  lastChangeTime:
                    format: date-time
                    type: string
                required:
                - lastChangeTime
                type: object
              reservingWorkloads:
                description: How many unfinished Workloads hold quota.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.cohortName
      name: Cohort
      type: string
    - jsonPath: .spec.queueingStrategy
      name: Strategy
      priority: 1
      type: string
    - jsonPath: .status.pendingWorkloads
      name: Pending Workloads
      type: integer
    - jsonPath: .status.admittedWorkloads
      name: Admitted Workloads
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Active')].status
      name: Active
      type: string
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: A pool of quota, with the rules for who gets it next. Workloads reach it through a LocalQueue in their namespace.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: The quota and the rules.
            properties:
              admissionChecksStrategy:
                description: The AdmissionChecks that Workloads must pass before they start.
                properties:
                  admissionChecks:
                    description: The checks, and where each applies.
                    items:
                      properties:
                        name:
                          description: The name of an AdmissionCheck.
                          maxLength: 316
                          minLength: 1
                          type: string
                        onFlavors:
                          description: The check applies to Workloads given one of these flavors. Without any, it applies to all.
                          items:
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: set
                      required:
                      - name
                      type: object
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                required:
                - admissionChecks
                type: object
              admissionScope:
                description: How the LocalQueues that feed this queue take turns.
                properties:
                  admissionMode:
                    description: |-
                      How Workloads of different LocalQueues are ordered.
                      - UsageBasedAdmissionFairSharing: The LocalQueue that has lately used least goes first.
                      - NoAdmissionFairSharing: By priority and age alone.
                    enum:
                    - UsageBasedAdmissionFairSharing
                    - NoAdmissionFairSharing
                    type: string
                required:
                - admissionMode
                type: object
              cohortName:
                description: The cohort whose members this queue lends to and borrows from. Without it the queue stands alone.
                type: string
              concurrentAdmissionPolicy:
                description: Lets a Workload wait for several flavors at once. It cannot be changed.
                properties:
                  migration:
                    description: Whether a running Workload moves when a better flavor has room.
                    properties:
                      constraints:
                        description: Limits on where a Workload moves to.
                        properties:
                          lastAcceptableFlavorName:
                            description: Flavors after this one in the list are not worth moving to.
                            type: string
                        type: object
                      mode:
                        description: |-
                          What happens after the first admission.
                          - TryPreferredFlavors: Keep waiting for flavors that are earlier in the list.
                          - RetainFirstAdmission: Stay on the flavor that came first.
                        enum:
                        - TryPreferredFlavors
                        - RetainFirstAdmission
                        type: string
                    required:
                    - mode
                    type: object
                required:
                - migration
                type: object
              fairSharing:
                description: The queue's weight in its cohort when fair sharing is on.
                properties:
                  weight:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 1
                    description: "The share of spare quota, relative to siblings: twice the weight earns twice as much. With 0, every sibling comes first."
                    x-kubernetes-int-or-string: true
                type: object
              flavorFungibility:
                default: {}
                description: When to settle for a flavor, and when to try the next.
                properties:
                  preference:
                    description: |-
                      What to choose when every flavor needs borrowing or preemption. Both policies must be TryNextFlavor.
                      - BorrowingOverPreemption: Rather borrow than evict.
                      - PreemptionOverBorrowing: Rather evict than borrow.
                    enum:
                    - BorrowingOverPreemption
                    - PreemptionOverBorrowing
                    type: string
                  whenCanBorrow:
                    default: MayStopSearch
                    description: |-
                      What to do when a Workload fits a flavor only by borrowing.
                      - MayStopSearch: Settle for this flavor.
                      - TryNextFlavor: Look for a better flavor first.
                    enum:
                    - MayStopSearch
                    - TryNextFlavor
                    type: string
                  whenCanPreempt:
                    default: TryNextFlavor
                    description: |-
                      What to do when a Workload fits a flavor only by preempting.
                      - MayStopSearch: Settle for this flavor.
                      - TryNextFlavor: Look for a better flavor first.
                    enum:
                    - MayStopSearch
                    - TryNextFlavor
                    type: string
                type: object
              namespaceSelector:
                description: The namespaces whose Workloads may be admitted. Write {} for all. Without it, none may.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                    items:
                      description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              preemption:
                default: {}
                description: Which running Workloads may be evicted to make room for one that waits here.
                properties:
                  borrowWithinCohort:
                    default: {}
                    description: Whether a Workload that itself has to borrow may evict from other queues. It needs reclaimWithinCohort, and plays no part under fair sharing.
                    properties:
                      maxPriorityThreshold:
                        description: Workloads above this priority are spared.
                        format: int32
                        type: integer
                      policy:
                        default: Never
                        description: |-
                          Which Workloads of other borrowing queues may be evicted.
                          - Never: No Workloads.
                          - LowerPriority: Workloads of lower priority.
                        enum:
                        - Never
                        - LowerPriority
                        type: string
                    type: object
                  reclaimWithinCohort:
                    default: Never
                    description: |-
                      Which Workloads of queues that are borrowing may be evicted, to take back quota that was lent.
                      - Never: No Workloads.
                      - LowerPriority: Workloads of lower priority.
                      - Any: Workloads of any priority.
                    enum:
                    - Never
                    - LowerPriority
                    - Any
                    type: string
                  withinClusterQueue:
                    default: Never
                    description: |-
                      Which Workloads of this same queue may be evicted.
                      - Never: No Workloads.
                      - LowerPriority: Workloads of lower priority.
                      - LowerOrNewerEqualPriority: Workloads of lower priority, and newer Workloads of the same priority.
                    enum:
                    - Never
                    - LowerPriority
                    - LowerOrNewerEqualPriority
                    type: string
                type: object
              queueingStrategy:
                default: BestEffortFIFO
                description: |-
                  What happens to the Workloads behind one that does not fit. The queue is ordered by priority, then by age.
                  - StrictFIFO: The Workloads behind it wait too.
                  - BestEffortFIFO: Workloads behind it that fit may go ahead.
                enum:
                - StrictFIFO
                - BestEffortFIFO
                type: string
              resourceGroups:
                description: The quota, by flavor and resource. In all there may be 256 flavors and 256 resources.
                items:
                  properties:
                    coveredResources:
                      description: Resources that a pod set takes together from one flavor, such as cpu and memory. Each may be in only one group.
                      items:
                        type: string
                      maxItems: 64
                      minItems: 1
                      type: array
                    flavors:
                      description: The flavors that offer these resources, in the order in which they are tried. Each may be in only one group.
                      items:
                        properties:
                          name:
                            description: The name of a ResourceFlavor.
                            type: string
                          resources:
                            description: One quota for each of the group's coveredResources, in the same order.
                            items:
                              properties:
                                borrowingLimit:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: How much may be borrowed on top of nominalQuota. Without it there is no limit. It needs a cohort to borrow from.
                                  x-kubernetes-int-or-string: true
                                lendingLimit:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: How much idle quota may be lent; the rest is always kept free. Without it all may be lent. It needs a cohort to lend to.
                                  x-kubernetes-int-or-string: true
                                name:
                                  description: The resource, such as cpu or nvidia.com/gpu.
                                  type: string
                                nominalQuota:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: How much is owned here. What is idle is lent to the rest of the cohort.
                                  x-kubernetes-int-or-string: true
                              required:
                              - name
                              - nominalQuota
                              type: object
                            maxItems: 64
                            minItems: 1
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                        required:
                        - name
                        - resources
                        type: object
                      maxItems: 64
                      minItems: 1
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                  required:
                  - coveredResources
                  - flavors
                  type: object
                maxItems: 16
                type: array
              stopPolicy:
                default: None
                description: |-
                  Pauses or drains the queue.
                  - None: Admit Workloads as usual.
                  - Hold: Admit nothing new and cancel reservations, but let admitted Workloads finish.
                  - HoldAndDrain: Admit nothing new, and evict what is running.
                enum:
                - None
                - Hold
                - HoldAndDrain
                type: string
            type: object
          status:
            description: What is waiting, and what is in use.
            properties:
              admittedWorkloads:
                description: How many unfinished Workloads are admitted.
                format: int32
                type: integer
              conditions:
                description: "`Active` says whether the queue can admit, and if not, why."
                items:
                  properties:
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people to read.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that was judged.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: Why, in one word.
                      maxLength: 1024
                      pattern: ^[A-Za-z]([,:]*\w)*$
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What is reported.
                      maxLength: 316
                      pattern: ^([a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*/)?[A-Za-z0-9]([-_.]*[A-Za-z0-9])*$
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              fairSharing:
                description: The queue's present share, when fair sharing is on.
                properties:
                  weightedShare:
                    description: The largest share borrowed of any resource, in thousandths, divided by the weight. It is 0 within nominal quota. Lower shares are admitted first and preempted last.
                    format: int64
                    type: integer
                required:
                - weightedShare
                type: object
              flavorsReservation:
                description: The quota held by all Workloads with a reservation.
                items:
                  properties:
                    name:
                      description: The name of the ResourceFlavor.
                      pattern: ^[a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*$
                      type: string
                    resources:
                      description: What is held of each resource.
                      items:
                        properties:
                          borrowed:
                            anyOf:
                            - type: integer
                            - type: string
                            description: The part that is above nominal quota.
                            pattern: ^[-+]?(\d+\.?\d*|\.\d+)([numk]|[MGTPE]i?|Ki|[eE][-+]?\d+)?$
                            x-kubernetes-int-or-string: true
                          name:
                            description: The resource.
                            type: string
                          total:
                            anyOf:
                            - type: integer
                            - type: string
                            description: All that is held, borrowed or not.
                            pattern: ^[-+]?(\d+\.?\d*|\.\d+)([numk]|[MGTPE]i?|Ki|[eE][-+]?\d+)?$
                            x-kubernetes-int-or-string: true
                        required:
                        - name
                        type: object
                      maxItems: 64
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                  required:
                  - name
                  - resources
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              flavorsUsage:
                description: The part of flavorsReservation that admitted Workloads hold.
                items:
                  properties:
                    name:
                      description: The name of the ResourceFlavor.
                      pattern: ^[a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*$
                      type: string
                    resources:
                      description: What is held of each resource.
                      items:
                        properties:
                          borrowed:
                            anyOf:
                            - type: integer
                            - type: string
                            description: The part that is above nominal quota.
                            pattern: ^[-+]?(\d+\.?\d*|\.\d+)([numk]|[MGTPE]i?|Ki|[eE][-+]?\d+)?$
                            x-kubernetes-int-or-string: true
                          name:
                            description: The resource.
                            type: string
                          total:
                            anyOf:
                            - type: integer
                            - type: string
                            description: All that is held, borrowed or not.
                            pattern: ^[-+]?(\d+\.?\d*|\.\d+)([numk]|[MGTPE]i?|Ki|[eE][-+]?\d+)?$
                            x-kubernetes-int-or-string: true
                        required:
                        - name
                        type: object
                      maxItems: 64
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                  required:
                  - name
                  - resources
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              pendingWorkloads:
                description: How many Workloads wait for quota.
                format: int32
                type: integer
              reservingWorkloads:
                description: How many unfinished Workloads hold quota.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations: {{ include "berth.definitionAnnotations" . }}
  name: cohorts.kueue.x-k8s.io
spec:
  conversion:
    strategy: Webhook
    webhook:
      clientConfig:
        service:
          name: kueue-webhook-service
          namespace: "{{ .Release.Namespace }}"
          path: /convert
      conversionReviewVersions:
      - v1
  group: kueue.x-k8s.io
  names:
    kind: Cohort
    listKind: CohortList
    plural: cohorts
    shortNames:
    - co
    singular: cohort
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.parentName
      name: Parent
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A group of ClusterQueues and other Cohorts that lend each other idle quota. A cohort exists as soon as something names it; this object is needed only to give it a parent, a weight or quota of its own.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: The cohort's place in the tree, and its own quota.
            properties:
              fairSharing:
                description: The cohort's weight among its siblings when fair sharing is on.
                properties:
                  weight:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 1
                    description: "The share of spare quota, relative to siblings: twice the weight earns twice as much. With 0, every sibling comes first."
                    x-kubernetes-int-or-string: true
                type: object
              parentName:
                description: The cohort above this one. Without it this is the root of a tree. If parents form a cycle, nothing under them is admitted.
                type: string
              resourceGroups:
                description: Quota shared by all members on top of their own, and limits on what the whole subtree borrows and lends.
                items:
                  properties:
                    coveredResources:
                      description: Resources that a pod set takes together from one flavor, such as cpu and memory. Each may be in only one group.
                      items:
                        type: string
                      maxItems: 64
                      minItems: 1
                      type: array
                    flavors:
                      description: The flavors that offer these resources, in the order in which they are tried. Each may be in only one group.
                      items:
                        properties:
                          name:
                            description: The name of a ResourceFlavor.
                            type: string
                          resources:
                            description: One quota for each of the group's coveredResources, in the same order.
                            items:
                              properties:
                                borrowingLimit:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: How much may be borrowed on top of nominalQuota. Without it there is no limit. It needs a cohort to borrow from.
                                  x-kubernetes-int-or-string: true
                                lendingLimit:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: How much idle quota may be lent; the rest is always kept free. Without it all may be lent. It needs a cohort to lend to.
                                  x-kubernetes-int-or-string: true
                                name:
                                  description: The resource, such as cpu or nvidia.com/gpu.
                                  type: string
                                nominalQuota:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: How much is owned here. What is idle is lent to the rest of the cohort.
                                  x-kubernetes-int-or-string: true
                              required:
                              - name
                              - nominalQuota
                              type: object
                            maxItems: 64
                            minItems: 1
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                        required:
                        - name
                        - resources
                        type: object
                      maxItems: 64
                      minItems: 1
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                  required:
                  - coveredResources
                  - flavors
                  type: object
                maxItems: 16
                type: array
            type: object
          status:
            description: What the cohort uses now.
            properties:
              fairSharing:
                description: The cohort's present share, when fair sharing is on.
                properties:
                  admissionFairSharingStatus:
                    description: Accepted for old clients, but not kept.
                    properties:
                      consumedResources:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^[-+]?(\d+\.?\d*|\.\d+)([numk]|[MGTPE]i?|Ki|[eE][-+]?\d+)?$
                          x-kubernetes-int-or-string: true
                        description: Usage averaged over time, with recent usage counting most.
                        type: object
                      lastUpdate:
                        description: When the average was last brought up to date.
                        format: date-time
                        type: string
                    required:
                    - consumedResources
                    - lastUpdate
                    type: object
                  weightedShare:
                    description: The largest share borrowed of any resource, in thousandths, divided by the weight. It is 0 within nominal quota. Lower shares are admitted first and preempted last.
                    format: int64
                    type: integer
                required:
                - weightedShare
                type: object
            type: object
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.parentName
      name: Parent
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: A group of ClusterQueues and other Cohorts that lend each other idle quota. A cohort exists as soon as something names it; this object is needed only to give it a parent, a weight or quota of its own.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: The cohort's place in the tree, and its own quota.
            properties:
              fairSharing:
                description: The cohort's weight among its siblings when fair sharing is on.
                properties:
                  weight:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 1
                    description: "The share of spare quota, relative to siblings: twice the weight earns twice as much. With 0, every sibling comes first."
                    x-kubernetes-int-or-string: true
                type: object
              parentName:
                description: The cohort above this one. Without it this is the root of a tree. If parents form a cycle, nothing under them is admitted.
                type: string
              resourceGroups:
                description: Quota shared by all members on top of their own, and limits on what the whole subtree borrows and lends.
                items:
                  properties:
                    coveredResources:
                      description: Resources that a pod set takes together from one flavor, such as cpu and memory. Each may be in only one group.
                      items:
                        type: string
                      maxItems: 64
                      minItems: 1
                      type: array
                    flavors:
                      description: The flavors that offer these resources, in the order in which they are tried. Each may be in only one group.
                      items:
                        properties:
                          name:
                            description: The name of a ResourceFlavor.
                            type: string
                          resources:
                            description: One quota for each of the group's coveredResources, in the same order.
                            items:
                              properties:
                                borrowingLimit:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: How much may be borrowed on top of nominalQuota. Without it there is no limit. It needs a cohort to borrow from.
                                  x-kubernetes-int-or-string: true
                                lendingLimit:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: How much idle quota may be lent; the rest is always kept free. Without it all may be lent. It needs a cohort to lend to.
                                  x-kubernetes-int-or-string: true
                                name:
                                  description: The resource, such as cpu or nvidia.com/gpu.
                                  type: string
                                nominalQuota:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: How much is owned here. What is idle is lent to the rest of the cohort.
                                  x-kubernetes-int-or-string: true
                              required:
                              - name
                              - nominalQuota
                              type: object
                            maxItems: 64
                            minItems: 1
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                        required:
                        - name
                        - resources
                        type: object
                      maxItems: 64
                      minItems: 1
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                  required:
                  - coveredResources
                  - flavors
                  type: object
                maxItems: 16
                type: array
            type: object
          status:
            description: What the cohort uses now.
            properties:
              fairSharing:
                description: The cohort's present share, when fair sharing is on.
                properties:
                  weightedShare:
                    description: The largest share borrowed of any resource, in thousandths, divided by the weight. It is 0 within nominal quota. Lower shares are admitted first and preempted last.
                    format: int64
                    type: integer
                required:
                - weightedShare
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations: {{ include "berth.definitionAnnotations" . }}
  name: localqueues.kueue.x-k8s.io
spec:
  conversion:
    strategy: Webhook
    webhook:
      clientConfig:
        service:
          name: kueue-webhook-service
          namespace: "{{ .Release.Namespace }}"
          path: /convert
      conversionReviewVersions:
      - v1
  group: kueue.x-k8s.io
  names:
    kind: LocalQueue
    listKind: LocalQueueList
    plural: localqueues
    shortNames:
    - queue
    - queues
    - lq
    singular: localqueue
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterQueue
      name: ClusterQueue
      type: string
    - jsonPath: .status.pendingWorkloads
      name: Pending Workloads
      type: integer
    - jsonPath: .status.admittedWorkloads
      name: Admitted Workloads
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Active')].status
      name: Active
      type: string
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A namespace's way into a ClusterQueue. A job joins it with the label kueue.x-k8s.io/queue-name; jobs without that label join the one named `default`.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: The ClusterQueue that this queue feeds, and this queue's policies.
            properties:
              clusterQueue:
                description: The ClusterQueue whose quota is used. It cannot be changed.
                type: string
              fairSharing:
                description: The queue's weight among the LocalQueues of a ClusterQueue that admits by past usage.
                properties:
                  weight:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 1
                    description: "The share of spare quota, relative to siblings: twice the weight earns twice as much. With 0, every sibling comes first."
                    x-kubernetes-int-or-string: true
                type: object
              stopPolicy:
                default: None
                description: |-
                  Pauses or drains the queue.
                  - None: Admit Workloads as usual.
                  - Hold: Admit nothing new and cancel reservations, but let admitted Workloads finish.
                  - HoldAndDrain: Admit nothing new, and evict what is running.
                enum:
                - None
                - Hold
                - HoldAndDrain
                type: string
            type: object
          status:
            description: What is waiting, and what is in use.
            properties:
              admittedWorkloads:
                description: How many unfinished Workloads are admitted.
                format: int32
                type: integer
              conditions:
                description: "`Active` says whether the queue's Workloads can be admitted, and if not, why."
                items:
                  properties:
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people to read.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that was judged.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: Why, in one word.
                      maxLength: 1024
                      pattern: ^[A-Za-z]([,:]*\w)*$
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What is reported.
                      maxLength: 316
                      pattern: ^([a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*/)?[A-Za-z0-9]([-_.]*[A-Za-z0-9])*$
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              fairSharing:
                description: The queue's share and past usage.
                properties:
                  admissionFairSharingStatus:
                    description: Past usage, when the ClusterQueue admits by it.
                    properties:
                      consumedResources:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^[-+]?(\d+\.?\d*|\.\d+)([numk]|[MGTPE]i?|Ki|[eE][-+]?\d+)?$
                          x-kubernetes-int-or-string: true
                        description: Usage averaged over time, with recent usage counting most.
                        type: object
                      lastUpdate:
                        description: When the average was last brought up to date.
                        format: date-time
                        type: string
                    required:
                    - consumedResources
                    - lastUpdate
                    type: object
                  weightedShare:
                    description: The queue's share divided by its weight. Lower shares are admitted first.
                    format: int64
                    type: integer
                required:
                - weightedShare
                type: object
              flavorUsage:
                description: The part of flavorsReservation that admitted Workloads hold.
                items:
                  properties:
                    name:
                      description: The name of the ResourceFlavor.
                      pattern: ^[a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*$
                      type: string
                    resources:
                      description: What is held of each resource.
                      items:
                        properties:
                          name:
                            description: The resource.
                            type: string
                          total:
                            anyOf:
                            - type: integer
                            - type: string
                            description: All that is held.
                            pattern: ^[-+]?(\d+\.?\d*|\.\d+)([numk]|[MGTPE]i?|Ki|[eE][-+]?\d+)?$
                            x-kubernetes-int-or-string: true
                        required:
                        - name
                        type: object
                      maxItems: 64
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                  required:
                  - name
                  - resources
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              flavors:
                description: Accepted for old clients, but not kept.
                items:
                  properties:
                    name:
                      pattern: ^[a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*$
                      type: string
                    nodeLabels:
                      additionalProperties:
                        type: string
                      maxProperties: 8
                      type: object
                    nodeTaints:
                      items:
                        description: The node this Taint is attached to has the "effect" on any pod that does not tolerate the Taint.
                        properties:
                          effect:
                            description: Required. The effect of the taint on pods that do not tolerate the taint. Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                            type: string
                          key:
                            description: Required. The taint key to be applied to a node.
                            type: string
                          timeAdded:
                            description: TimeAdded represents the time at which the taint was added.
                            format: date-time
                            type: string
                          value:
                            description: The taint value corresponding to the taint key.
                            type: string
                        required:
                        - effect
                        - key
                        type: object
                      maxItems: 8
                      type: array
                    resources:
                      items:
                        type: string
                      maxItems: 64
                      type: array
                      x-kubernetes-list-type: set
                    topology:
                      properties:
                        levels:
                          items:
                            type: string
                          maxItems: 16
                          minItems: 1
                          type: array
                        name:
                          pattern: ^[a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*$
                          type: string
                      required:
                      - name
                      - levels
                      type: object
                  required:
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              flavorsReservation:
                description: The quota held by all Workloads with a reservation.
                items:
                  properties:
                    name:
                      description: The name of the ResourceFlavor.
                      pattern: ^[a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*$
                      type: string
                    resources:
                      description: What is held of each resource.
                      items:
                        properties:
                          name:
                            description: The resource.
                            type: string
                          total:
                            anyOf:
                            - type: integer
                            - type: string
                            description: All that is held.
                            pattern: ^[-+]?(\d+\.?\d*|\.\d+)([numk]|[MGTPE]i?|Ki|[eE][-+]?\d+)?$
                            x-kubernetes-int-or-string: true
                        required:
                        - name
                        type: object
                      maxItems: 64
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                  required:
                  - name
                  - resources
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              pendingWorkloads:
                description: How many Workloads wait for quota.
                format: int32
                type: integer
              reservingWorkloads:
                description: How many unfinished Workloads hold quota.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterQueue
      name: ClusterQueue
      type: string
    - jsonPath: .status.pendingWorkloads
      name: Pending Workloads
      type: integer
    - jsonPath: .status.admittedWorkloads
      name: Admitted Workloads
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Active')].status
      name: Active
      type: string
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: A namespace's way into a ClusterQueue. A job joins it with the label kueue.x-k8s.io/queue-name; jobs without that label join the one named `default`.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: The ClusterQueue that this queue feeds, and this queue's policies.
            properties:
              clusterQueue:
                description: The ClusterQueue whose quota is used. It cannot be changed.
                type: string
              fairSharing:
                description: The queue's weight among the LocalQueues of a ClusterQueue that admits by past usage.
                properties:
                  weight:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 1
                    description: "The share of spare quota, relative to siblings: twice the weight earns twice as much. With 0, every sibling comes first."
                    x-kubernetes-int-or-string: true
                type: object
              stopPolicy:
                default: None
                description: |-
                  Pauses or drains the queue.
                  - None: Admit Workloads as usual.
                  - Hold: Admit nothing new and cancel reservations, but let admitted Workloads finish.
                  - HoldAndDrain: Admit nothing new, and evict what is running.
                enum:
                - None
                - Hold
                - HoldAndDrain
                type: string
            type: object
          status:
            description: What is waiting, and what is in use.
            properties:
              admittedWorkloads:
                description: How many unfinished Workloads are admitted.
                format: int32
                type: integer
              conditions:
                description: "`Active` says whether the queue's Workloads can be admitted, and if not, why."
                items:
                  properties:
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people to read.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that was judged.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: Why, in one word.
                      maxLength: 1024
                      pattern: ^[A-Za-z]([,:]*\w)*$
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What is reported.
                      maxLength: 316
                      pattern: ^([a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*/)?[A-Za-z0-9]([-_.]*[A-Za-z0-9])*$
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              fairSharing:
                description: The queue's share and past usage.
                properties:
                  admissionFairSharingStatus:
                    description: Past usage, when the ClusterQueue admits by it.
                    properties:
                      consumedResources:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^[-+]?(\d+\.?\d*|\.\d+)([numk]|[MGTPE]i?|Ki|[eE][-+]?\d+)?$
                          x-kubernetes-int-or-string: true
                        description: Usage averaged over time, with recent usage counting most.
                        type: object
                      lastUpdate:
                        description: When the average was last brought up to date.
                        format: date-time
                        type: string
                    required:
                    - consumedResources
                    - lastUpdate
                    type: object
                  weightedShare:
                    description: The queue's share divided by its weight. Lower shares are admitted first.
                    format: int64
                    type: integer
                required:
                - weightedShare
                type: object
              flavorsReservation:
                description: The quota held by all Workloads with a reservation.
                items:
                  properties:
                    name:
                      description: The name of the ResourceFlavor.
                      pattern: ^[a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*$
                      type: string
                    resources:
                      description: What is held of each resource.
                      items:
                        properties:
                          name:
                            description: The resource.
                            type: string
                          total:
                            anyOf:
                            - type: integer
                            - type: string
                            description: All that is held.
                            pattern: ^[-+]?(\d+\.?\d*|\.\d+)([numk]|[MGTPE]i?|Ki|[eE][-+]?\d+)?$
                            x-kubernetes-int-or-string: true
                        required:
                        - name
                        type: object
                      maxItems: 64
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                  required:
                  - name
                  - resources
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              flavorsUsage:
                description: The part of flavorsReservation that admitted Workloads hold.
                items:
                  properties:
                    name:
                      description: The name of the ResourceFlavor.
                      pattern: ^[a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*$
                      type: string
                    resources:
                      description: What is held of each resource.
                      items:
                        properties:
                          name:
                            description: The resource.
                            type: string
                          total:
                            anyOf:
                            - type: integer
                            - type: string
                            description: All that is held.
                            pattern: ^[-+]?(\d+\.?\d*|\.\d+)([numk]|[MGTPE]i?|Ki|[eE][-+]?\d+)?$
                            x-kubernetes-int-or-string: true
                        required:
                        - name
                        type: object
                      maxItems: 64
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                  required:
                  - name
                  - resources
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              pendingWorkloads:
                description: How many Workloads wait for quota.
                format: int32
                type: integer
              reservingWorkloads:
                description: How many unfinished Workloads hold quota.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations: {{ include "berth.definitionAnnotations" . }}
  name: multikueueclusters.kueue.x-k8s.io
spec:
  conversion:
    strategy: Webhook
    webhook:
      clientConfig:
        service:
          name: kueue-webhook-service
          namespace: "{{ .Release.Namespace }}"
          path: /convert
      conversionReviewVersions:
      - v1
  group: kueue.x-k8s.io
  names:
    kind: MultiKueueCluster
    listKind: MultiKueueClusterList
    plural: multikueueclusters
    shortNames:
    - mkc
    singular: multikueuecluster
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Active')].status
      name: Connected
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A worker cluster to which Workloads can be dispatched.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: How the cluster is reached.
            properties:
              clusterProfileRef:
                description: A ClusterProfile in the controller's namespace.
                properties:
                  name:
                    description: The name of the ClusterProfile.
                    maxLength: 256
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              kubeConfig:
                description: A kubeconfig.
                properties:
                  location:
                    description: The name of the Secret, or the path of the file.
                    type: string
                  locationType:
                    default: Secret
                    description: |-
                      What the location is.
                      - Secret: A Secret in the controller's namespace, with the key `kubeconfig`.
                      - Path: A file that the controller can read.
                    enum:
                    - Secret
                    - Path
                    type: string
                required:
                - location
                type: object
            required:
            - kubeConfig
            type: object
          status:
            description: Whether the cluster is reached.
            properties:
              conditions:
                description: "`Active` is true while the cluster is connected."
                items:
                  properties:
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people to read.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that was judged.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: Why, in one word.
                      maxLength: 1024
                      pattern: ^[A-Za-z]([,:]*\w)*$
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What is reported.
                      maxLength: 316
                      pattern: ^([a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*/)?[A-Za-z0-9]([-_.]*[A-Za-z0-9])*$
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Active')].status
      name: Connected
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: A worker cluster to which Workloads can be dispatched.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: How the cluster is reached.
            properties:
              clusterSource:
                description: Where the address and credentials come from. Set exactly one of its fields.
                maxProperties: 1
                minProperties: 1
                properties:
                  clusterProfileRef:
                    description: A ClusterProfile in the controller's namespace.
                    properties:
                      name:
                        description: The name of the ClusterProfile.
                        maxLength: 256
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  kubeConfig:
                    description: A kubeconfig.
                    properties:
                      location:
                        description: The name of the Secret, or the path of the file.
                        maxLength: 256
                        minLength: 1
                        type: string
                      locationType:
                        default: Secret
                        description: |-
                          What the location is.
                          - Secret: A Secret in the controller's namespace, with the key `kubeconfig`.
                          - Path: A file that the controller can read.
                        enum:
                        - Secret
                        - Path
                        type: string
                    required:
                    - location
                    type: object
                type: object
            required:
            - clusterSource
            type: object
          status:
            description: Whether the cluster is reached.
            properties:
              conditions:
                description: "`Active` is true while the cluster is connected."
                items:
                  properties:
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people to read.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that was judged.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: Why, in one word.
                      maxLength: 1024
                      pattern: ^[A-Za-z]([,:]*\w)*$
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What is reported.
                      maxLength: 316
                      pattern: ^([a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*/)?[A-Za-z0-9]([-_.]*[A-Za-z0-9])*$
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: multikueueconfigs.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  names:
    kind: MultiKueueConfig
    listKind: MultiKueueConfigList
    plural: multikueueconfigs
    shortNames:
    - mkconf
    singular: multikueueconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusters
      name: Clusters
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: The worker clusters among which an AdmissionCheck dispatches Workloads.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: The clusters, and how their quota is tracked.
            properties:
              clusters:
                description: Names of MultiKueueClusters, each at most once, the preferred ones first.
                items:
                  type: string
                maxItems: 20
                minItems: 1
                type: array
                x-kubernetes-list-type: set
            required:
            - clusters
            type: object
        type: object
    served: true
    storage: false
  - additionalPrinterColumns:
    - jsonPath: .spec.clusters
      name: Clusters
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: The worker clusters among which an AdmissionCheck dispatches Workloads.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: The clusters, and how their quota is tracked.
            properties:
              clusters:
                description: Names of MultiKueueClusters, each at most once, the preferred ones first.
                items:
                  maxLength: 256
                  type: string
                maxItems: 20
                minItems: 1
                type: array
              quotaManagement:
                description: |-
                  Who sets the quota of the dispatching ClusterQueue.
                  - Manual: An administrator does.
                  - Automated: It follows the sum of the workers' quotas.
                enum:
                - Manual
                - Automated
                type: string
            required:
            - clusters
            type: object
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: provisioningrequestconfigs.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  names:
    kind: ProvisioningRequestConfig
    listKind: ProvisioningRequestConfigList
    plural: provisioningrequestconfigs
    shortNames:
    - prc
    singular: provisioningrequestconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.provisioningClassName
      name: Class
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Settings for an AdmissionCheck that makes sure of nodes before a Workload starts.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: What is asked for, and how often.
            properties:
              managedResources:
                description: Only pod sets that request one of these resources are provisioned for. Without any, all are.
                items:
                  type: string
                maxItems: 100
                type: array
                x-kubernetes-list-type: set
              parameters:
                additionalProperties:
                  maxLength: 255
                  type: string
                description: Settings that are passed on to that class.
                maxProperties: 100
                type: object
              podSetMergePolicy:
                description: |-
                  Which pod sets are merged into one in the request. Without it, none are.
                  - IdenticalPodTemplates: Pod sets whose templates are the same.
                  - IdenticalWorkloadSchedulingRequirements: Pod sets that have the same requirements for a node.
                enum:
                - IdenticalPodTemplates
                - IdenticalWorkloadSchedulingRequirements
                type: string
              podSetUpdates:
                description: Directs the pods to the nodes that were provisioned.
                properties:
                  nodeSelector:
                    description: Entries to add to the pods' node selector.
                    items:
                      properties:
                        key:
                          description: The node label.
                          maxLength: 317
                          type: string
                        valueFromProvisioningClassDetail:
                          description: The entry of the request's provisioningClassDetails that holds the label's value.
                          maxLength: 32768
                          minLength: 1
                          type: string
                      required:
                      - key
                      - valueFromProvisioningClassDetail
                      type: object
                    maxItems: 8
                    type: array
                type: object
              provisioningClassName:
                description: The kind of provisioning, such as check-capacity.autoscaling.x-k8s.io.
                type: string
              retryStrategy:
                default:
                  backoffBaseSeconds: 60
                  backoffLimitCount: 3
                  backoffMaxSeconds: 1800
                description: How a failed request is tried again.
                properties:
                  backoffBaseSeconds:
                    default: 60
                    description: The wait before the first retry. It doubles each time.
                    format: int32
                    type: integer
                  backoffLimitCount:
                    default: 3
                    description: How many retries there are before the Workload is deactivated.
                    format: int32
                    type: integer
                  backoffMaxSeconds:
                    default: 1800
                    description: The longest wait between tries.
                    format: int32
                    type: integer
                type: object
            required:
            - provisioningClassName
            type: object
        type: object
    served: true
    storage: false
  - additionalPrinterColumns:
    - jsonPath: .spec.provisioningClassName
      name: Class
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: Settings for an AdmissionCheck that makes sure of nodes before a Workload starts.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: What is asked for, and how often.
            properties:
              managedResources:
                description: Only pod sets that request one of these resources are provisioned for. Without any, all are.
                items:
                  type: string
                maxItems: 100
                type: array
                x-kubernetes-list-type: set
              parameters:
                additionalProperties:
                  maxLength: 255
                  type: string
                description: Settings that are passed on to that class.
                maxProperties: 100
                type: object
              podSetMergePolicy:
                description: |-
                  Which pod sets are merged into one in the request. Without it, none are.
                  - IdenticalPodTemplates: Pod sets whose templates are the same.
                  - IdenticalWorkloadSchedulingRequirements: Pod sets that have the same requirements for a node.
                enum:
                - IdenticalPodTemplates
                - IdenticalWorkloadSchedulingRequirements
                type: string
              podSetUpdates:
                description: Directs the pods to the nodes that were provisioned.
                properties:
                  nodeSelector:
                    description: Entries to add to the pods' node selector.
                    items:
                      properties:
                        key:
                          description: The node label.
                          maxLength: 317
                          type: string
                        valueFromProvisioningClassDetail:
                          description: The entry of the request's provisioningClassDetails that holds the label's value.
                          maxLength: 32768
                          minLength: 1
                          type: string
                      required:
                      - key
                      - valueFromProvisioningClassDetail
                      type: object
                    maxItems: 8
                    type: array
                    x-kubernetes-list-map-keys:
                    - key
                    x-kubernetes-list-type: map
                type: object
              provisioningClassName:
                description: The kind of provisioning, such as check-capacity.autoscaling.x-k8s.io.
                type: string
              retryStrategy:
                default:
                  backoffBaseSeconds: 60
                  backoffLimitCount: 3
                  backoffMaxSeconds: 1800
                description: How a failed request is tried again.
                properties:
                  backoffBaseSeconds:
                    default: 60
                    description: The wait before the first retry. It doubles each time.
                    format: int32
                    type: integer
                  backoffLimitCount:
                    default: 3
                    description: How many retries there are before the Workload is deactivated.
                    format: int32
                    type: integer
                  backoffMaxSeconds:
                    default: 1800
                    description: The longest wait between tries.
                    format: int32
                    type: integer
                type: object
            required:
            - provisioningClassName
            type: object
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: resourceflavors.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  names:
    kind: ResourceFlavor
    listKind: ResourceFlavorList
    plural: resourceflavors
    shortNames:
    - flavor
    - flavors
    - rf
    singular: resourceflavor
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.topologyName
      name: Topology
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.nodeLabels
      name: Node Labels
      priority: 1
      type: string
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A kind of node, such as one GPU model or spot machines. Quota is given by flavor, and pods are directed to the nodes of the flavor that they got.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: Which nodes are meant. Leave it empty for any node.
            properties:
              nodeLabels:
                additionalProperties:
                  type: string
                description: Labels of the flavor's nodes. A pod set gets the flavor only if its node selector and affinity allow them, and they are then added to its node selector.
                maxProperties: 8
                type: object
                x-kubernetes-map-type: atomic
              nodeTaints:
                description: A pod set gets the flavor only if it tolerates these taints. Those with the effect PreferNoSchedule are ignored.
                items:
                  description: The node this Taint is attached to has the "effect" on any pod that does not tolerate the Taint.
                  properties:
                    effect:
                      description: Required. The effect of the taint on pods that do not tolerate the taint. Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: Required. The taint key to be applied to a node.
                      type: string
                    timeAdded:
                      description: TimeAdded represents the time at which the taint was added.
                      format: date-time
                      type: string
                    value:
                      description: The taint value corresponding to the taint key.
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 8
                type: array
              tolerations:
                description: Added to the pods that get the flavor.
                items:
                  description: The pod this Toleration is attached to tolerates any taint that matches the triple <key,value,effect> using the matching operator <operator>.
                  properties:
                    effect:
                      description: Effect indicates the taint effect to match. Empty means match all taint effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: Key is the taint key that the toleration applies to. Empty means match all taint keys. If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                      type: string
                    operator:
                      description: Operator represents a key's relationship to the value. Valid operators are Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so that a pod can tolerate all taints of a particular category.
                      type: string
                    tolerationSeconds:
                      description: TolerationSeconds represents the period of time the toleration (which must be of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default, it is not set, which means tolerate the taint forever (do not evict). Zero and negative values will be treated as 0 (evict immediately) by the system.
                      format: int64
                      type: integer
                    value:
                      description: Value is the taint value the toleration matches to. If the operator is Exists, the value should be empty, otherwise just a regular string.
                      type: string
                  type: object
                maxItems: 8
                type: array
              topologyName:
                description: The Topology by which pods are placed on these nodes. It needs nodeLabels. Once it is set, it, nodeLabels and tolerations cannot be changed.
                type: string
            type: object
        type: object
    served: true
    storage: false
  - additionalPrinterColumns:
    - jsonPath: .spec.topologyName
      name: Topology
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.nodeLabels
      name: Node Labels
      priority: 1
      type: string
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: A kind of node, such as one GPU model or spot machines. Quota is given by flavor, and pods are directed to the nodes of the flavor that they got.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: Which nodes are meant. Leave it empty for any node.
            properties:
              nodeLabels:
                additionalProperties:
                  type: string
                description: Labels of the flavor's nodes. A pod set gets the flavor only if its node selector and affinity allow them, and they are then added to its node selector.
                maxProperties: 8
                type: object
                x-kubernetes-map-type: atomic
              nodeTaints:
                description: A pod set gets the flavor only if it tolerates these taints. Those with the effect PreferNoSchedule are ignored.
                items:
                  description: The node this Taint is attached to has the "effect" on any pod that does not tolerate the Taint.
                  properties:
                    effect:
                      description: Required. The effect of the taint on pods that do not tolerate the taint. Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: Required. The taint key to be applied to a node.
                      type: string
                    timeAdded:
                      description: TimeAdded represents the time at which the taint was added.
                      format: date-time
                      type: string
                    value:
                      description: The taint value corresponding to the taint key.
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 8
                type: array
              tolerations:
                description: Added to the pods that get the flavor.
                items:
                  description: The pod this Toleration is attached to tolerates any taint that matches the triple <key,value,effect> using the matching operator <operator>.
                  properties:
                    effect:
                      description: Effect indicates the taint effect to match. Empty means match all taint effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: Key is the taint key that the toleration applies to. Empty means match all taint keys. If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                      type: string
                    operator:
                      description: Operator represents a key's relationship to the value. Valid operators are Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so that a pod can tolerate all taints of a particular category.
                      type: string
                    tolerationSeconds:
                      description: TolerationSeconds represents the period of time the toleration (which must be of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default, it is not set, which means tolerate the taint forever (do not evict). Zero and negative values will be treated as 0 (evict immediately) by the system.
                      format: int64
                      type: integer
                    value:
                      description: Value is the taint value the toleration matches to. If the operator is Exists, the value should be empty, otherwise just a regular string.
                      type: string
                  type: object
                maxItems: 8
                type: array
              topologyName:
                description: The Topology by which pods are placed on these nodes. It needs nodeLabels. Once it is set, it, nodeLabels and tolerations cannot be changed.
                type: string
            type: object
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: topologies.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  names:
    kind: Topology
    listKind: TopologyList
    plural: topologies
    shortNames:
    - topo
    singular: topology
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: How nodes are grouped, for example in blocks and racks, so that a job's pods can be placed close together.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: The levels of grouping.
            properties:
              levels:
                description: From the widest to the narrowest, each once. kubernetes.io/hostname can only be last. They cannot be changed.
                items:
                  properties:
                    nodeLabel:
                      description: Nodes with the same value of this label form one domain of the level.
                      maxLength: 316
                      type: string
                  required:
                  - nodeLabel
                  type: object
                maxItems: 16
                minItems: 1
                type: array
            required:
            - levels
            type: object
        type: object
    served: true
    storage: false
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: How nodes are grouped, for example in blocks and racks, so that a job's pods can be placed close together.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: The levels of grouping.
            properties:
              levels:
                description: From the widest to the narrowest, each once. kubernetes.io/hostname can only be last. They cannot be changed.
                items:
                  properties:
                    nodeLabel:
                      description: Nodes with the same value of this label form one domain of the level.
                      maxLength: 316
                      type: string
                  required:
                  - nodeLabel
                  type: object
                maxItems: 16
                minItems: 1
                type: array
            required:
            - levels
            type: object
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations: {{ include "berth.definitionAnnotations" . }}
  name: workloads.kueue.x-k8s.io
spec:
  conversion:
    strategy: Webhook
    webhook:
      clientConfig:
        service:
          name: kueue-webhook-service
          namespace: "{{ .Release.Namespace }}"
          path: /convert
      conversionReviewVersions:
      - v1
  group: kueue.x-k8s.io
  names:
    kind: Workload
    listKind: WorkloadList
    plural: workloads
    shortNames:
    - kwl
    - kueueworkload
    - kueueworkloads
    singular: workload
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.queueName
      name: Queue
      type: string
    - jsonPath: .status.admission.clusterQueue
      name: Reserved in
      type: string
    - jsonPath: .status.conditions[?(@.type=='Admitted')].status
      name: Admitted
      type: string
    - jsonPath: .status.conditions[?(@.type=='Finished')].status
      name: Finished
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.priority
      name: Priority
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=='QuotaReserved')].message
      name: Why
      priority: 1
      type: string
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: "A job's place in a queue: the pods that it needs, and whether it may start. One is made for each queued job."
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            anyOf:
            - required:
              - priority
            - not:
                required:
                - priorityClassName
            description: What is asked for.
            properties:
              active:
                default: true
                description: Set it to false to evict the Workload and keep it out of the queue, and to true to let it back in.
                type: boolean
              maximumExecutionTimeSeconds:
                description: After being admitted for this long in all, the Workload is deactivated.
                format: int32
                minimum: 1
                type: integer
              podSets:
                description: Groups of identical pods, all admitted together. They cannot be changed while quota is reserved.
                items:
                  properties:
                    count:
                      default: 1
                      description: How many pods there are.
                      format: int32
                      minimum: 0
                      type: integer
                    minCount:
                      description: The fewest pods with which the job may start when there is no room for all. Only one pod set may have it.
                      format: int32
                      minimum: 1
                      type: integer
                    name:
                      default: main
                      description: Tells this pod set from the Workload's others.
                      type: string
                    template:
                      description: The pods' template, as in a Job. Its requests decide the quota needed; its node selector, affinity and tolerations decide the flavors allowed.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    topologyRequest:
                      description: How close together the pods must be.
                      properties:
                        podIndexLabel:
                          description: The pod label that numbers the pods, so that neighbours in rank are placed together.
                          type: string
                        podSetGroupName:
                          description: Pod sets with the same name here get the same flavor and are placed together.
                          type: string
                        podSetSliceRequiredTopology:
                          description: Each slice of the pods must be in one domain of this level.
                          type: string
                        podSetSliceSize:
                          description: How many pods make a slice.
                          format: int32
                          type: integer
                        preferred:
                          description: The pods should be in one domain of this level; failing that, of a wider one.
                          type: string
                        required:
                          description: All pods must be in one domain of the level with this node label.
                          type: string
                        subGroupCount:
                          description: How many such groups there are.
                          format: int32
                          type: integer
                        subGroupIndexLabel:
                          description: The pod label that numbers groups of pods, such as the Jobs of a JobSet.
                          type: string
                        unconstrained:
                          description: The pods may go wherever there is room.
                          type: boolean
                      type: object
                  required:
                  - template
                  type: object
                maxItems: 18
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              priority:
                description: Higher values are admitted first and preempted last.
                format: int32
                type: integer
              priorityClassName:
                description: The class's name.
                type: string
              priorityClassSource:
                default: ""
                description: The kind of class that priorityClassName names. Without it the name is dropped.
                enum:
                - kueue.x-k8s.io/workloadpriorityclass
                - scheduling.k8s.io/priorityclass
                - ""
                type: string
              queueName:
                description: The LocalQueue in which the Workload waits. It cannot be changed while quota is reserved.
                type: string
            required:
            - podSets
            type: object
          status:
            description: What was granted, or why nothing was.
            properties:
              accumulatedPastExexcutionTimeSeconds:
                description: How long the Workload was admitted before its present admission.
                format: int32
                type: integer
              admission:
                description: The quota that is reserved. It can be set and cleared, but not changed.
                properties:
                  clusterQueue:
                    description: The ClusterQueue that gave the quota.
                    type: string
                  podSetAssignments:
                    description: What each pod set got.
                    items:
                      properties:
                        count:
                          description: How many pods were admitted. Without it, all were.
                          format: int32
                          minimum: 0
                          type: integer
                        delayedTopologyRequest:
                          description: |-
                            Set when placement has to wait until nodes are provisioned.
                            - Pending: The pods are not placed yet.
                            - Ready: The pods are placed.
                          type: string
                        flavors:
                          additionalProperties:
                            type: string
                          description: The flavor given for each resource.
                          type: object
                        name:
                          default: main
                          description: The pod set.
                          type: string
                        resourceUsage:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                          description: The quota that all its pods take together.
                          type: object
                        topologyAssignment:
                          description: Where the pods go.
                          properties:
                            domains:
                              description: The domains to which pods go.
                              items:
                                properties:
                                  count:
                                    description: How many pods go there.
                                    format: int32
                                    minimum: 1
                                    type: integer
                                  values:
                                    description: The domain's label value at each level.
                                    items:
                                      type: string
                                    maxItems: 16
                                    minItems: 1
                                    type: array
                                required:
                                - values
                                - count
                                type: object
                              type: array
                            levels:
                              description: The node labels that identify a domain, from the widest to the narrowest.
                              items:
                                type: string
                              maxItems: 16
                              minItems: 1
                              type: array
                          required:
                          - levels
                          - domains
                          type: object
                      type: object
                    maxItems: 18
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                required:
                - clusterQueue
                - podSetAssignments
                type: object
              admissionChecks:
                description: The state of each AdmissionCheck that applies.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the state last changed.
                      format: date-time
                      type: string
                    message:
                      description: The reason for the state, for people to read.
                      maxLength: 32768
                      type: string
                    name:
                      description: The name of the AdmissionCheck.
                      maxLength: 316
                      type: string
                    podSetUpdates:
                      description: Changes to make to the pods when the job starts. They are fixed once the state is Ready.
                      items:
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations to add to its pods.
                            type: object
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels to add to its pods.
                            type: object
                          name:
                            description: The pod set.
                            type: string
                          nodeSelector:
                            additionalProperties:
                              type: string
                            description: Entries to add to its pods' node selector.
                            type: object
                          tolerations:
                            description: Tolerations to add to its pods.
                            items:
                              description: The pod this Toleration is attached to tolerates any taint that matches the triple <key,value,effect> using the matching operator <operator>.
                              properties:
                                effect:
                                  description: Effect indicates the taint effect to match. Empty means match all taint effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                                  type: string
                                key:
                                  description: Key is the taint key that the toleration applies to. Empty means match all taint keys. If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                                  type: string
                                operator:
                                  description: Operator represents a key's relationship to the value. Valid operators are Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so that a pod can tolerate all taints of a particular category.
                                  type: string
                                tolerationSeconds:
                                  description: TolerationSeconds represents the period of time the toleration (which must be of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default, it is not set, which means tolerate the taint forever (do not evict). Zero and negative values will be treated as 0 (evict immediately) by the system.
                                  format: int64
                                  type: integer
                                value:
                                  description: Value is the taint value the toleration matches to. If the operator is Exists, the value should be empty, otherwise just a regular string.
                                  type: string
                              type: object
                            maxItems: 8
                            type: array
                        required:
                        - name
                        type: object
                      maxItems: 18
                      type: array
                    requeueAfterSeconds:
                      description: With Retry, how long after lastTransitionTime the Workload may queue again.
                      format: int32
                      minimum: 0
                      type: integer
                    retryCount:
                      description: How often this check has asked for a retry.
                      format: int32
                      minimum: 0
                      type: integer
                    state:
                      description: |-
                        The answer of the check's controller.
                        - Pending: Not decided yet.
                        - Ready: Passed.
                        - Retry: Give the quota back and queue again.
                        - Rejected: Give the quota back and deactivate the Workload.
                      enum:
                      - Pending
                      - Ready
                      - Retry
                      - Rejected
                      type: string
                  required:
                  - name
                  - state
                  - lastTransitionTime
                  - message
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              clusterName:
                description: The worker cluster that runs the Workload. Only an eviction clears it.
                type: string
              conditions:
                description: "Where the Workload stands: QuotaReserved, Admitted, PodsReady, Evicted, Finished and others. While it waits, the message of QuotaReserved says why."
                items:
                  properties:
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people to read.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that was judged.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: Why, in one word.
                      maxLength: 1024
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What is reported.
                      maxLength: 316
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nominatedClusterNames:
                description: Worker clusters that may run the Workload. It is emptied once clusterName is set.
                items:
                  type: string
                maxItems: 20
                type: array
              reclaimablePods:
                description: Pods that are no longer needed, and whose quota is given back early.
                items:
                  properties:
                    count:
                      description: How many of its pods are no longer needed. It cannot fall while quota is reserved.
                      format: int32
                      minimum: 0
                      type: integer
                    name:
                      description: The pod set.
                      type: string
                  required:
                  - name
                  - count
                  type: object
                maxItems: 18
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              requeueState:
                description: The backoff after an eviction.
                properties:
                  count:
                    description: How often the Workload has been sent back to the queue.
                    format: int32
                    minimum: 0
                    type: integer
                  requeueAt:
                    description: When it may be admitted again.
                    format: date-time
                    type: string
                type: object
              resourceRequests:
                description: What a waiting Workload needs, after defaults and transformations.
                items:
                  properties:
                    name:
                      description: The pod set.
                      type: string
                    resources:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
                      description: What all its pods need together.
                      type: object
                  required:
                  - name
                  type: object
                maxItems: 18
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              schedulingStats:
                description: What has happened to the Workload so far.
                properties:
                  evictions:
                    description: Evictions, counted by their cause.
                    items:
                      properties:
                        count:
                          description: How many such evictions there were.
                          format: int32
                          minimum: 0
                          type: integer
                        reason:
                          description: The reason that the Evicted condition gave.
                          maxLength: 316
                          type: string
                        underlyingCause:
                          description: What lay behind that reason. It may be empty.
                          maxLength: 316
                          type: string
                      required:
                      - reason
                      - underlyingCause
                      - count
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - reason
                    - underlyingCause
                    x-kubernetes-list-type: map
                type: object
              unhealthyNodes:
                description: Assigned nodes that have failed and need replacing.
                items:
                  properties:
                    name:
                      description: The name of the node.
                      type: string
                  required:
                  - name
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.queueName
      name: Queue
      type: string
    - jsonPath: .status.admission.clusterQueue
      name: Reserved in
      type: string
    - jsonPath: .status.conditions[?(@.type=='Admitted')].status
      name: Admitted
      type: string
    - jsonPath: .status.conditions[?(@.type=='Finished')].status
      name: Finished
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.priority
      name: Priority
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=='QuotaReserved')].message
      name: Why
      priority: 1
      type: string
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: "A job's place in a queue: the pods that it needs, and whether it may start. One is made for each queued job."
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: What is asked for.
            properties:
              active:
                default: true
                description: Set it to false to evict the Workload and keep it out of the queue, and to true to let it back in.
                type: boolean
              maximumExecutionTimeSeconds:
                description: After being admitted for this long in all, the Workload is deactivated.
                format: int32
                minimum: 1
                type: integer
              podSets:
                description: Groups of identical pods, all admitted together. They cannot be changed while quota is reserved.
                items:
                  properties:
                    count:
                      default: 1
                      description: How many pods there are.
                      format: int32
                      minimum: 0
                      type: integer
                    minCount:
                      description: The fewest pods with which the job may start when there is no room for all. Only one pod set may have it.
                      format: int32
                      minimum: 1
                      type: integer
                    name:
                      default: main
                      description: Tells this pod set from the Workload's others.
                      type: string
                    template:
                      description: The pods' template, as in a Job. Its requests decide the quota needed; its node selector, affinity and tolerations decide the flavors allowed.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    topologyRequest:
                      description: How close together the pods must be.
                      properties:
                        podIndexLabel:
                          description: The pod label that numbers the pods, so that neighbours in rank are placed together.
                          maxLength: 317
                          type: string
                        podSetGroupName:
                          description: Pod sets with the same name here get the same flavor and are placed together.
                          maxLength: 256
                          type: string
                        podSetSliceRequiredTopology:
                          description: Each slice of the pods must be in one domain of this level.
                          maxLength: 63
                          type: string
                        podSetSliceSize:
                          description: How many pods make a slice.
                          format: int32
                          type: integer
                        podsetSliceRequiredTopologyConstraints:
                          description: Slices within slices, from the widest to the narrowest.
                          items:
                            properties:
                              size:
                                description: How many pods make a slice.
                                format: int32
                                minimum: 1
                                type: integer
                              topology:
                                description: The node label of the level that holds each slice.
                                maxLength: 63
                                minLength: 1
                                type: string
                            required:
                            - topology
                            - size
                            type: object
                          maxItems: 3
                          type: array
                        preferred:
                          description: The pods should be in one domain of this level; failing that, of a wider one.
                          maxLength: 63
                          type: string
                        required:
                          description: All pods must be in one domain of the level with this node label.
                          maxLength: 63
                          type: string
                        subGroupCount:
                          description: How many such groups there are.
                          format: int32
                          type: integer
                        subGroupIndexLabel:
                          description: The pod label that numbers groups of pods, such as the Jobs of a JobSet.
                          maxLength: 317
                          type: string
                        unconstrained:
                          description: The pods may go wherever there is room.
                          type: boolean
                      type: object
                  required:
                  - template
                  type: object
                maxItems: 18
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              preemptionGates:
                description: The Workload evicts no other until the status shows each of these as open.
                items:
                  properties:
                    name:
                      description: Identifies the gate.
                      maxLength: 63
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              priority:
                description: Higher values are admitted first and preempted last.
                format: int32
                type: integer
              priorityClassRef:
                description: The class from which the priority was taken.
                properties:
                  group:
                    description: |-
                      The class's API group.
                      - kueue.x-k8s.io: For a WorkloadPriorityClass.
                      - scheduling.k8s.io: For a PriorityClass.
                    enum:
                    - kueue.x-k8s.io
                    - scheduling.k8s.io
                    type: string
                  kind:
                    description: |-
                      The class's kind, which must belong to that group.
                      - WorkloadPriorityClass: A priority for queueing alone.
                      - PriorityClass: The priority of the pods.
                    enum:
                    - WorkloadPriorityClass
                    - PriorityClass
                    type: string
                  name:
                    description: The class's name.
                    type: string
                required:
                - group
                - kind
                - name
                type: object
              queueName:
                description: The LocalQueue in which the Workload waits. It cannot be changed while quota is reserved.
                type: string
            type: object
          status:
            description: What was granted, or why nothing was.
            properties:
              accumulatedPastExecutionTimeSeconds:
                description: How long the Workload was admitted before its present admission.
                format: int32
                type: integer
              admission:
                description: The quota that is reserved. It can be set and cleared, but not changed.
                properties:
                  clusterQueue:
                    description: The ClusterQueue that gave the quota.
                    type: string
                  podSetAssignments:
                    description: What each pod set got.
                    items:
                      properties:
                        count:
                          description: How many pods were admitted. Without it, all were.
                          format: int32
                          minimum: 0
                          type: integer
                        delayedTopologyRequest:
                          description: |-
                            Set when placement has to wait until nodes are provisioned.
                            - Pending: The pods are not placed yet.
                            - Ready: The pods are placed.
                          enum:
                          - Pending
                          - Ready
                          type: string
                        flavors:
                          additionalProperties:
                            type: string
                          description: The flavor given for each resource.
                          type: object
                        name:
                          default: main
                          description: The pod set.
                          type: string
                        resourceUsage:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                          description: The quota that all its pods take together.
                          type: object
                        topologyAssignment:
                          description: Where the pods go.
                          properties:
                            levels:
                              description: The node labels that identify a domain, from the widest to the narrowest.
                              items:
                                maxLength: 317
                                type: string
                              maxItems: 16
                              minItems: 1
                              type: array
                            slices:
                              description: The domains and their pod counts, packed into slices.
                              items:
                                properties:
                                  domainCount:
                                    description: How many domains this slice holds.
                                    format: int32
                                    minimum: 1
                                    type: integer
                                  podCounts:
                                    description: How many pods go to each domain. Set exactly one of its fields.
                                    properties:
                                      individual:
                                        description: A count for each domain.
                                        items:
                                          format: int32
                                          minimum: 1
                                          type: integer
                                        maxItems: 100000
                                        minItems: 1
                                        type: array
                                      universal:
                                        description: The count that all the domains have.
                                        format: int32
                                        minimum: 1
                                        type: integer
                                    type: object
                                  valuesPerLevel:
                                    description: For each level, the label values of those domains.
                                    items:
                                      properties:
                                        individual:
                                          description: "A value for each domain: the prefix, its root, then the suffix."
                                          properties:
                                            prefix:
                                              description: What every value starts with.
                                              maxLength: 63
                                              type: string
                                            roots:
                                              description: The rest of each value.
                                              items:
                                                maxLength: 63
                                                type: string
                                              maxItems: 100000
                                              minItems: 1
                                              type: array
                                            suffix:
                                              description: What every value ends with.
                                              maxLength: 63
                                              type: string
                                          required:
                                          - roots
                                          type: object
                                        universal:
                                          description: The value that all the domains have. Set either this or individual.
                                          maxLength: 63
                                          type: string
                                      type: object
                                    maxItems: 16
                                    minItems: 1
                                    type: array
                                required:
                                - domainCount
                                - valuesPerLevel
                                - podCounts
                                type: object
                              maxItems: 1000
                              type: array
                          required:
                          - levels
                          - slices
                          type: object
                      type: object
                    maxItems: 18
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              admissionChecks:
                description: The state of each AdmissionCheck that applies.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the state last changed.
                      format: date-time
                      type: string
                    message:
                      description: The reason for the state, for people to read.
                      maxLength: 32768
                      type: string
                    name:
                      description: The name of the AdmissionCheck.
                      maxLength: 316
                      minLength: 1
                      type: string
                    podSetUpdates:
                      description: Changes to make to the pods when the job starts. They are fixed once the state is Ready.
                      items:
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations to add to its pods.
                            type: object
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels to add to its pods.
                            type: object
                          name:
                            description: The pod set.
                            type: string
                          nodeSelector:
                            additionalProperties:
                              type: string
                            description: Entries to add to its pods' node selector.
                            type: object
                          tolerations:
                            description: Tolerations to add to its pods.
                            items:
                              description: The pod this Toleration is attached to tolerates any taint that matches the triple <key,value,effect> using the matching operator <operator>.
                              properties:
                                effect:
                                  description: Effect indicates the taint effect to match. Empty means match all taint effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                                  type: string
                                key:
                                  description: Key is the taint key that the toleration applies to. Empty means match all taint keys. If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                                  type: string
                                operator:
                                  description: Operator represents a key's relationship to the value. Valid operators are Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so that a pod can tolerate all taints of a particular category.
                                  type: string
                                tolerationSeconds:
                                  description: TolerationSeconds represents the period of time the toleration (which must be of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default, it is not set, which means tolerate the taint forever (do not evict). Zero and negative values will be treated as 0 (evict immediately) by the system.
                                  format: int64
                                  type: integer
                                value:
                                  description: Value is the taint value the toleration matches to. If the operator is Exists, the value should be empty, otherwise just a regular string.
                                  type: string
                              type: object
                            maxItems: 8
                            type: array
                        required:
                        - name
                        type: object
                      maxItems: 18
                      type: array
                    requeueAfterSeconds:
                      description: With Retry, how long after lastTransitionTime the Workload may queue again.
                      format: int32
                      minimum: 0
                      type: integer
                    retryCount:
                      description: How often this check has asked for a retry.
                      format: int32
                      minimum: 0
                      type: integer
                    state:
                      description: |-
                        The answer of the check's controller.
                        - Pending: Not decided yet.
                        - Ready: Passed.
                        - Retry: Give the quota back and queue again.
                        - Rejected: Give the quota back and deactivate the Workload.
                      enum:
                      - Pending
                      - Ready
                      - Retry
                      - Rejected
                      type: string
                  required:
                  - name
                  - state
                  - lastTransitionTime
                  - message
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              clusterName:
                description: The worker cluster that runs the Workload. Only an eviction clears it.
                maxLength: 256
                type: string
              conditions:
                description: "Where the Workload stands: QuotaReserved, Admitted, PodsReady, Evicted, Finished and others. While it waits, the message of QuotaReserved says why."
                items:
                  properties:
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people to read.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that was judged.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: Why, in one word.
                      maxLength: 1024
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What is reported.
                      maxLength: 316
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nominatedClusterNames:
                description: Worker clusters that may run the Workload. It is emptied once clusterName is set.
                items:
                  maxLength: 256
                  type: string
                maxItems: 20
                type: array
              preemptionGates:
                description: The position of each gate in the spec.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the position last changed.
                      format: date-time
                      type: string
                    name:
                      description: Identifies the gate.
                      maxLength: 63
                      minLength: 1
                      type: string
                    position:
                      description: |-
                        Whether the gate lets the Workload preempt.
                        - Closed: The Workload may not preempt.
                        - Open: The Workload may preempt.
                      enum:
                      - Closed
                      - Open
                      type: string
                  required:
                  - name
                  - position
                  - lastTransitionTime
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              reclaimablePods:
                description: Pods that are no longer needed, and whose quota is given back early.
                items:
                  properties:
                    count:
                      description: How many of its pods are no longer needed. It cannot fall while quota is reserved.
                      format: int32
                      minimum: 0
                      type: integer
                    name:
                      description: The pod set.
                      type: string
                  required:
                  - name
                  - count
                  type: object
                maxItems: 18
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              requeueState:
                description: The backoff after an eviction.
                properties:
                  count:
                    description: How often the Workload has been sent back to the queue.
                    format: int32
                    minimum: 0
                    type: integer
                  requeueAt:
                    description: When it may be admitted again.
                    format: date-time
                    type: string
                type: object
              resourceRequests:
                description: What a waiting Workload needs, after defaults and transformations.
                items:
                  properties:
                    name:
                      description: The pod set.
                      type: string
                    resources:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
                      description: What all its pods need together.
                      type: object
                  required:
                  - name
                  type: object
                maxItems: 18
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              schedulingStats:
                description: What has happened to the Workload so far.
                properties:
                  evictions:
                    description: Evictions, counted by their cause.
                    items:
                      properties:
                        count:
                          description: How many such evictions there were.
                          format: int32
                          minimum: 0
                          type: integer
                        reason:
                          description: The reason that the Evicted condition gave.
                          maxLength: 316
                          type: string
                        underlyingCause:
                          description: What lay behind that reason. It may be empty.
                          maxLength: 316
                          type: string
                      required:
                      - reason
                      - underlyingCause
                      - count
                      type: object
                    maxItems: 256
                    type: array
                    x-kubernetes-list-map-keys:
                    - reason
                    - underlyingCause
                    x-kubernetes-list-type: map
                type: object
              unhealthyNodes:
                description: Assigned nodes that have failed and need replacing.
                items:
                  properties:
                    name:
                      description: The name of the node.
                      maxLength: 63
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
        type: object
    selectableFields:
    - jsonPath: .status.admission.clusterQueue
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: workloadpriorityclasses.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  names:
    kind: WorkloadPriorityClass
    listKind: WorkloadPriorityClassList
    plural: workloadpriorityclasses
    shortNames:
    - wpc
    singular: workloadpriorityclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .value
      name: Value
      type: integer
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A priority for queueing and preemption that leaves the priority of pods alone. A job takes it with the label kueue.x-k8s.io/priority-class.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          description:
            description: Tells users when to choose this class.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          value:
            description: Higher values are admitted first and preempted last.
            format: int32
            type: integer
        required:
        - value
        type: object
    served: true
    storage: false
  - additionalPrinterColumns:
    - jsonPath: .value
      name: Value
      type: integer
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: A priority for queueing and preemption that leaves the priority of pods alone. A job takes it with the label kueue.x-k8s.io/priority-class.
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          description:
            description: Tells users when to choose this class.
            maxLength: 2048
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          value:
            description: Higher values are admitted first and preempted last.
            format: int32
            type: integer
        required:
        - value
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: reservations.scheduling.berth.dev
spec:
  group: scheduling.berth.dev
  names:
    kind: Reservation
    listKind: ReservationList
    plural: reservations
    shortNames:
    - resv
    singular: reservation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.flavor
      name: Flavor
      type: string
    - jsonPath: .spec.start
      name: Start
      type: string
    - jsonPath: .spec.duration
      name: Duration
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=='CanBeHonoured')].status
      name: Can be honoured
      type: string
    - jsonPath: .spec.localQueues
      name: LocalQueues
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "Sets room on a flavor aside for a time: for some LocalQueues or, with none, for maintenance. Other jobs start there only if they end in time, or have no time limit and can be evicted."
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of object.
            type: string
          metadata:
            type: object
          spec:
            description: What is reserved, when, and for whom.
            properties:
              duration:
                description: How long it lasts, such as 90m, 4h or 2d. Without it, it lasts until it is deleted.
                maxLength: 64
                type: string
              flavor:
                description: The ResourceFlavor.
                minLength: 1
                type: string
              localQueues:
                description: The LocalQueues that may use the room, each as namespace/name. Without any, nobody may.
                items:
                  type: string
                maxItems: 1024
                type: array
              nodeSelector:
                description: "Reserves whole nodes of the flavor: those with these labels or, with resources, as many of them as it takes."
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                    items:
                      description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
              resources:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  x-kubernetes-int-or-string: true
                description: How much is reserved. Without it, all of the flavor is, or all of the selected nodes.
                maxProperties: 64
                type: object
              start:
                description: When the reservation begins, such as 2030-01-31T09:00:00Z. Without it, it begins when it is created.
                format: date-time
                type: string
            required:
            - flavor
            type: object
          status:
            description: Whether the reservation can be honoured, and how far it has got.
            properties:
              conditions:
                description: The condition CanBeHonoured, whose message says what is in the way.
                items:
                  properties:
                    lastTransitionTime:
                      description: When it last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people to read.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that was judged.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: Why, in one word.
                      maxLength: 1024
                      pattern: ^[A-Za-z]([,:]*\w)*$
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What is reported.
                      maxLength: 316
                      pattern: ^([a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*/)?[A-Za-z0-9]([-_.]*[A-Za-z0-9])*$
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              phase:
                description: |-
                  How far the reservation has got. It has no phase while it has no effect.
                  - Upcoming: It has not begun.
                  - Clearing: It has begun, and jobs that were evicted for it have not all stopped.
                  - Active: It has begun, and no other job holds its room.
                  - Ended: It is over.
                enum:
                - Upcoming
                - Clearing
                - Active
                - Ended
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
