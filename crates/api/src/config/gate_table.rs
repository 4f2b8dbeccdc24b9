//! Every feature gate of Kueue v0.19.2, with its default, its stage and Berth's support for it.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Alpha,
    Beta,
    Deprecated,
    /// The gate may be set, but only to its default.
    Locked,
}

/// How far Berth supports a gate. This decides whether setting the gate causes a warning.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Support {
    /// Berth follows the gate, whether it is on or off.
    Supported,
    /// Berth always behaves as if the gate had its default value.
    AlwaysDefault,
    /// Berth always behaves as if the gate were off.
    Unsupported,
    /// The gate tunes a part of Kueue that Berth has no counterpart to.
    NotApplicable,
}

pub(super) struct GateSpec {
    pub(super) name: &'static str,
    pub(super) default: bool,
    pub(super) stage: Stage,
    pub(super) support: Support,
}

macro_rules! gates {
    ($($name:ident: $default:literal, $stage:ident, $support:ident;)*) => {
        /// A feature gate, spelt as in Kueue.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Gate {
            $($name),*
        }

        impl Gate {
            pub(super) const ALL: &[Gate] = &[$(Gate::$name),*];

            pub(super) fn spec(self) -> GateSpec {
                match self {
                    $(Gate::$name => GateSpec {
                        name: stringify!($name),
                        default: $default,
                        stage: Stage::$stage,
                        support: Support::$support,
                    }),*
                }
            }
        }
    };
}

gates! {
    AdmissionFairSharing: true, Beta, Supported;
    AdmissionGatedBy: true, Beta, Supported;
    AssignQueueLabelsForPods: true, Beta, AlwaysDefault;
    CleanupProvisioningRequestsOnEviction: true, Beta, AlwaysDefault;
    ConcurrentAdmission: false, Alpha, Supported;
    CustomMetricLabels: false, Alpha, Supported;
    DeferRayServiceFinalizationForRedisCleanup: true, Beta, Supported;
    DisableWaitForPodsReady: false, Alpha, Supported;
    ElasticJobsViaWorkloadSlices: true, Beta, Supported;
    ElasticJobsViaWorkloadSlicesWithTAS: false, Alpha, Supported;
    FailureRecoveryPolicy: false, Alpha, Supported;
    FairSharingPreemptWithinNominal: true, Beta, Supported;
    FairSharingPrioritizeNonBorrowing: true, Beta, Supported;
    FastQuotaReleaseInPodIntegration: false, Alpha, Unsupported;
    FinishOrphanedWorkloads: true, Beta, AlwaysDefault;
    FlavorFungibility: true, Beta, Supported;
    FlavorFungibilityPreserveScanProgress: true, Beta, NotApplicable;
    HierarchicalCohorts: true, Locked, AlwaysDefault;
    KueueDRAIntegration: true, Beta, Supported;
    KueueDRAIntegrationConsumableCapacity: false, Alpha, Supported;
    KueueDRAIntegrationExtendedResource: true, Beta, Supported;
    KueueDRAIntegrationPartitionableDevices: true, Beta, Supported;
    KueueDRARejectWorkloadsWhenDRADisabled: true, Beta, Supported;
    LocalQueueMetrics: true, Beta, Supported;
    LWSImmutableGroupSize: true, Beta, AlwaysDefault;
    ManagedJobsNamespaceSelectorAlwaysRespected: true, Locked, AlwaysDefault;
    MetricForWorkloadCreationLatency: true, Beta, Supported;
    MetricsForCohorts: true, Beta, Supported;
    MultiKueue: true, Beta, Supported;
    MultiKueueAdaptersForCustomJobs: true, Beta, Supported;
    MultiKueueAllowInsecureKubeconfigs: false, Locked, Supported;
    MultiKueueClusterProfile: false, Alpha, Supported;
    MultiKueueIncrementalDispatcherConfig: true, Beta, Supported;
    MultiKueueIncrementalDispatcherRespectConfigOrder: true, Beta, Supported;
    MultiKueueKubeConfigPathValidation: false, Alpha, Supported;
    MultiKueueManagerQuotaAutomation: false, Alpha, Supported;
    MultiKueueOrchestratedPreemption: false, Alpha, Supported;
    MultiKueueRedoAdmissionOnEvictionInWorker: true, Locked, Supported;
    MultiKueueRemoteSpecSync: true, Beta, Supported;
    MultiKueueWaitForWorkloadAdmitted: true, Locked, Supported;
    ObjectRetentionPolicies: true, Locked, AlwaysDefault;
    PartialAdmission: true, Beta, Supported;
    PodIntegrationValidateGroupOwner: true, Beta, AlwaysDefault;
    PrioritizePreemptorWorkloads: false, Alpha, Unsupported;
    PriorityBoost: false, Alpha, Supported;
    PrioritySortingWithinCohort: true, Beta, Supported;
    PropagateBatchJobLabelsToWorkload: true, Locked, AlwaysDefault;
    QuotaCheckStrategy: true, Beta, Supported;
    ReclaimablePods: true, Beta, Supported;
    RecomputeAssignmentUponPreemptionTargetsOverlap: false, Alpha, Unsupported;
    RejectUpdatesToCQWithInvalidOnFlavors: false, Alpha, Unsupported;
    RemoveFinalizersWithStrictPatch: true, Beta, NotApplicable;
    SchedulerLibraryIntegration: false, Alpha, Unsupported;
    SchedulerLongRequeueInterval: false, Alpha, NotApplicable;
    SchedulerTimestampPreemptionBuffer: false, Alpha, Unsupported;
    SchedulingEquivalenceHashing: true, Beta, NotApplicable;
    ShortWorkloadNames: false, Alpha, Supported;
    SkipAncestorCheckForDeletedWorkloads: true, Beta, AlwaysDefault;
    SkipFinalizersForPodsSuspendedByParent: true, Locked, AlwaysDefault;
    SkipReassignmentForPodOwnedWorkloads: true, Beta, AlwaysDefault;
    SparkApplicationIntegration: false, Alpha, Supported;
    TASAssignmentsEncodingByHostnamePrefix: true, Beta, NotApplicable;
    TASBalancedPlacement: false, Alpha, Supported;
    TASCacheNodeMatchResults: true, Beta, NotApplicable;
    TASCacheTopologyTree: false, Alpha, NotApplicable;
    TASCachingRemainingResources: true, Beta, NotApplicable;
    TASFailedNodeReplacement: true, Beta, AlwaysDefault;
    TASFailedNodeReplacementFailFast: true, Beta, AlwaysDefault;
    TASHandleOverlappingFlavors: true, Beta, AlwaysDefault;
    TASMultiLayerTopology: true, Beta, AlwaysDefault;
    TASProfileMixed: true, Beta, AlwaysDefault;
    TASRecomputeAssignmentWithinSchedulingCycle: true, Beta, AlwaysDefault;
    TASReplaceNodeDueToNotReadyOverFixedTime: false, Deprecated, Unsupported;
    TASReplaceNodeOnNodeTaints: true, Beta, AlwaysDefault;
    TASReplaceNodeOnPodTermination: true, Beta, AlwaysDefault;
    TASRespectNodeAffinityPreferred: false, Alpha, Supported;
    TASValidateWorkloadSliceSize: true, Beta, Supported;
    TLSOptions: true, Beta, Supported;
    TopologyAwareScheduling: true, Beta, Supported;
    UnadmittedWorkloadsExplicitStatus: false, Beta, Supported;
    UnadmittedWorkloadsObservability: false, Beta, Supported;
    ValidateRayAndSparkJobUpdates: true, Beta, AlwaysDefault;
    VectorizedResourceRequests: true, Beta, NotApplicable;
    VisibilityOnDemand: true, Beta, Supported;
    WorkloadIdentifierAnnotations: true, Beta, AlwaysDefault;
    WorkloadPriorityClassDefaulting: false, Alpha, Supported;
    WorkloadRequestUseMergePatch: false, Alpha, NotApplicable;
    WorkloadValidateResourcesAreNonNegative: true, Beta, AlwaysDefault;
    WorkloadValidationForPodSetMetadata: true, Beta, Supported;
}

/// Each gate, with the gates that require it.
pub(super) const DEPENDENTS: &[(Gate, &[Gate])] = &[
    (Gate::ElasticJobsViaWorkloadSlices, &[Gate::ElasticJobsViaWorkloadSlicesWithTAS]),
    (
        Gate::KueueDRAIntegration,
        &[
            Gate::KueueDRAIntegrationConsumableCapacity,
            Gate::KueueDRAIntegrationExtendedResource,
            Gate::KueueDRAIntegrationPartitionableDevices,
        ],
    ),
    (
        Gate::TASFailedNodeReplacement,
        &[
            Gate::TASFailedNodeReplacementFailFast,
            Gate::TASReplaceNodeDueToNotReadyOverFixedTime,
            Gate::TASReplaceNodeOnPodTermination,
        ],
    ),
    (
        Gate::TopologyAwareScheduling,
        &[
            Gate::ElasticJobsViaWorkloadSlicesWithTAS,
            Gate::TASBalancedPlacement,
            Gate::TASFailedNodeReplacement,
            Gate::TASFailedNodeReplacementFailFast,
            Gate::TASHandleOverlappingFlavors,
            Gate::TASMultiLayerTopology,
            Gate::TASProfileMixed,
            Gate::TASRecomputeAssignmentWithinSchedulingCycle,
            Gate::TASReplaceNodeDueToNotReadyOverFixedTime,
            Gate::TASReplaceNodeOnNodeTaints,
            Gate::TASReplaceNodeOnPodTermination,
            Gate::TASRespectNodeAffinityPreferred,
        ],
    ),
    (Gate::UnadmittedWorkloadsObservability, &[Gate::UnadmittedWorkloadsExplicitStatus]),
];
