//! What the Configuration means to the engine.

use berth_api::config::{Gate, PreemptionStrategy, QuotaCheckStrategy, Settings};
use berth_engine::{FairStrategy, Policy};

use crate::sharing::usage_decay;

pub fn engine_policy(settings: &Settings) -> Policy {
    let strategy = |strategy: &PreemptionStrategy| match strategy {
        PreemptionStrategy::LessThanOrEqualToFinalShare => FairStrategy::AtMostFinalShare,
        PreemptionStrategy::LessThanInitialShare => FairStrategy::BelowInitialShare,
    };
    Policy {
        fair_sharing: settings.fair_sharing.iter().flat_map(|fair| &fair.preemption_strategies).map(strategy).collect(),
        reclaim_within_nominal: settings.gates.enabled(Gate::FairSharingPreemptWithinNominal),
        non_borrowers_first: settings.gates.enabled(Gate::FairSharingPrioritizeNonBorrowing),
        priority_across_queues: settings.gates.enabled(Gate::PrioritySortingWithinCohort),
        ignore_uncovered: settings.resources.quota_check_strategy == QuotaCheckStrategy::IgnoreUndeclared,
        one_start_at_a_time: settings.wait_for_pods_ready.as_ref().is_some_and(|wait| wait.block_admission),
        usage_decay: usage_decay(settings),
    }
}
