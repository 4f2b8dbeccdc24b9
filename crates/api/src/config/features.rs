//! The optional behaviours that feature gates switch on, in the terms of the code that follows them.

use super::{Gate, Settings};

#[derive(Clone, Copy, Debug)]
pub struct Features {
    /// Whether a Workload's closed preemption gates keep it from preempting.
    pub enforces_preemption_gates: bool,
    /// Whether each of those gates gets an entry in the status.
    pub lists_preemption_gates: bool,
    /// Whether jobs that name no WorkloadPriorityClass get the one named `default`.
    pub default_priority_class: bool,
    pub short_workload_names: bool,
    /// Whether the conditions `QuotaReserved` and `Admitted` give fine reasons, and gauges count by those.
    pub fine_reasons: bool,
    /// Whether a Workload gets those conditions before it has been evaluated.
    pub explicit_status: bool,
    /// Whether pods that allow it are deleted by force from a node that cannot be reached.
    pub failure_recovery: bool,
    pub balanced_placement: bool,
    pub preferred_node_affinity: bool,
    /// Whether a Workload slice with a required or preferred topology is held.
    pub holds_slices_with_topology: bool,
    /// Whether a deleted RayService keeps its quota for the Job that cleans up Redis.
    pub waits_for_redis_cleanup: bool,
}

impl Settings {
    pub fn features(&self) -> Features {
        let on = |gate| self.gates.enabled(gate);
        Features {
            enforces_preemption_gates: on(Gate::ConcurrentAdmission) || on(Gate::MultiKueueOrchestratedPreemption),
            lists_preemption_gates: on(Gate::MultiKueueOrchestratedPreemption),
            default_priority_class: on(Gate::WorkloadPriorityClassDefaulting),
            short_workload_names: on(Gate::ShortWorkloadNames),
            fine_reasons: on(Gate::UnadmittedWorkloadsObservability),
            explicit_status: on(Gate::UnadmittedWorkloadsObservability) && on(Gate::UnadmittedWorkloadsExplicitStatus),
            failure_recovery: on(Gate::FailureRecoveryPolicy),
            balanced_placement: on(Gate::TASBalancedPlacement),
            preferred_node_affinity: on(Gate::TASRespectNodeAffinityPreferred),
            holds_slices_with_topology: on(Gate::ElasticJobsViaWorkloadSlicesWithTAS),
            waits_for_redis_cleanup: on(Gate::DeferRayServiceFinalizationForRedisCleanup),
        }
    }
}
