//! What the Configuration means to the engine and to validation.

use berth_engine::{FairStrategy, Policy};

use crate::admission::Rules;
use crate::config::{Gate, PreemptionStrategy, QuotaCheckStrategy, Settings};

impl Settings {
    pub fn policy(&self) -> Policy {
        let strategy = |strategy: &PreemptionStrategy| match strategy {
            PreemptionStrategy::LessThanOrEqualToFinalShare => FairStrategy::AtMostFinalShare,
            PreemptionStrategy::LessThanInitialShare => FairStrategy::BelowInitialShare,
        };
        Policy {
            fair_sharing: self.fair_sharing.iter().flat_map(|fair| &fair.preemption_strategies).map(strategy).collect(),
            reclaim_within_nominal: self.gates.enabled(Gate::FairSharingPreemptWithinNominal),
            non_borrowers_first: self.gates.enabled(Gate::FairSharingPrioritizeNonBorrowing),
            priority_across_queues: self.gates.enabled(Gate::PrioritySortingWithinCohort),
            ignore_uncovered: self.resources.quota_check_strategy == QuotaCheckStrategy::IgnoreUndeclared,
            one_start_at_a_time: self.wait_for_pods_ready.as_ref().is_some_and(|wait| wait.block_admission),
            usage_decay: self.memory(),
        }
    }

    pub fn rules(&self) -> Rules {
        Rules {
            admission_gated_by: self.gates.enabled(Gate::AdmissionGatedBy),
            concurrent_admission: self.gates.enabled(Gate::ConcurrentAdmission),
            elastic_jobs: self.gates.enabled(Gate::ElasticJobsViaWorkloadSlices),
            partial_admission: self.gates.enabled(Gate::PartialAdmission),
            pod_set_metadata: self.gates.enabled(Gate::WorkloadValidationForPodSetMetadata),
            priority_boost: self.gates.enabled(Gate::PriorityBoost),
            slice_size: self.gates.enabled(Gate::TASValidateWorkloadSliceSize),
            topology_aware_scheduling: self.gates.enabled(Gate::TopologyAwareScheduling),
        }
    }
}
