//! Converts ClusterQueues and cohorts to the engine's types, and works out which ClusterQueues are active.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::annotations::QueueAnnotations;
use berth_api::config::Gate;
use berth_api::problem::Problems;
use berth_api::quantity::Quantity;
use berth_api::resources::{
    BorrowWithinCohortPolicy, ClusterQueue, ClusterQueuePreemption, ClusterQueueSpec, Cohort, CohortSpec, FairSharing,
    FlavorFungibility, FlavorFungibilityPolicy, FlavorFungibilityPreference, FlavorQuotas, PreemptionPolicy,
    QueueingStrategy, ResourceGroup, ResourceQuota, StopPolicy,
};
use berth_api::spelling::suggestion;
use berth_api::validation::{ValidationRules, validate_cluster_queue, validate_cohort};
use berth_engine::{self as engine, Backfill, BorrowingPreemption, Cluster, Fungibility, Name, VictimPolicy};

use super::{Catalog, Stored};
use crate::accounting::DAY;
use crate::amounts::amount;
use crate::pending::InactiveReason;

type Flavors<'a> = BTreeMap<&'a str, Arc<engine::Flavor>>;

/// Keeps the problems that make a stored queue or cohort unusable. Problems in other fields are tolerated, since an
/// older release may have allowed them.
fn fatal(mut problems: Problems) -> Option<Problems> {
    let fields = ["spec.resourceGroups", "spec.fairSharing", "spec.namespaceSelector"];
    problems.retain(|problem| fields.iter().any(|field| problem.path.to_string().starts_with(field)));
    problems.or(()).err()
}

impl Stored<ClusterQueueSpec> {
    pub(super) fn cluster_queue(queue: &ClusterQueue, rules: ValidationRules) -> Self {
        let fault = fatal(validate_cluster_queue(queue, None, rules));
        Self { spec: queue.spec.clone(), is_deleting: queue.metadata.deletion_timestamp.is_some(), fault }
    }
}

impl Stored<CohortSpec> {
    pub(super) fn cohort(cohort: &Cohort, rules: ValidationRules) -> Self {
        Self { fault: fatal(validate_cohort(cohort, None, rules)), ..cohort.spec.clone().into() }
    }
}

impl Catalog {
    /// Works out which ClusterQueues are active, and rebuilds [`Self::cluster`]. An invalid queue or cohort has no
    /// quota.
    pub fn resolve(&mut self) {
        let flavors = Flavors::from_iter(self.flavors.iter().map(|(name, spec)| {
            let mut flavor = self.flavor(name, spec, None);
            self.check_room_for_reservations(&mut flavor);
            (&**name, Arc::new(flavor))
        }));
        let (mut cluster, mut inactive) =
            (Cluster { reservations: self.advance_reservations(&flavors), ..Cluster::default() }, BTreeMap::new());
        for (name, Stored { spec, fault, .. }) in &self.cohorts {
            let groups = if fault.is_none() { groups(&spec.resource_groups, &flavors) } else { Vec::new() };
            let cohort = engine::Cohort {
                parent: named(&spec.parent_name),
                groups,
                weight: FairSharing::weight_of(spec.fair_sharing.as_ref()),
                borrowing_half_life: self.borrowing_half_lives.get(name).copied(),
            };
            cluster.cohorts.insert(name.as_str().into(), Arc::new(cohort));
        }
        let ranking_users = self.ranking_users();
        for (name, stored @ Stored { spec, fault, .. }) in &self.cluster_queues {
            let dispatches = self.multikueue_check(name).is_some();
            let why = self.inactive_reason(stored, &cluster, dispatches);
            let annotations = self.queue_annotations.get(name).cloned().unwrap_or_default();
            let has_fungibility = self.settings.gates.enabled(Gate::FlavorFungibility);
            let mut groups = if fault.is_none() { groups(&spec.resource_groups, &flavors) } else { Vec::new() };
            self.apply_provisioning(spec, &mut groups);
            if dispatches {
                super::multikueue::ignore_nodes(&mut groups);
            }
            let queue = engine::ClusterQueue {
                cohort: named(&spec.cohort_name),
                groups,
                weight: FairSharing::weight_of(spec.fair_sharing.as_ref()),
                active: why.is_none(),
                strict: spec.queueing_strategy == QueueingStrategy::StrictFIFO && backfill(&annotations).is_none(),
                backfill: backfill(&annotations),
                default_limit: annotations.default_limit,
                preemption: preemption(&spec.preemption),
                fungibility: if has_fungibility {
                    fungibility(&spec.flavor_fungibility)
                } else {
                    Fungibility::default()
                },
                resource_weights: crate::sharing::resource_weights(&self.settings, spec),
                user_weights: ranking_users
                    .contains(name.as_str())
                    .then(|| crate::sharing::weights(&self.settings, spec)),
                user_limit: annotations.user_limit.as_ref().map(super::users::user_limit),
                min_runtime: annotations.min_runtime,
                eviction_notice: if dispatches { 0 } else { annotations.eviction_notice },
                // Admission checks take too long, and may order nodes.
                trial_run: annotations.trial_run.filter(|_| spec.check_names().next().is_none()),
            };
            cluster.queues.insert(name.as_str().into(), Arc::new(queue));
            inactive.extend(why.map(|why| (name.clone(), why)));
        }
        let checking = cluster.queues.iter().filter(|(_, queue)| queue.checks_nodes());
        self.checking = checking.map(|(name, _)| name.clone()).collect();
        (self.cluster, self.inactive) = (cluster, inactive);
    }

    /// Warns of weights for resources that no ClusterQueue covers. Gives no warning while there is no ClusterQueue.
    pub fn weight_warnings(&self) -> Vec<String> {
        let covered: BTreeSet<_> =
            self.cluster_queues.values().flat_map(|queue| queue.spec.covered_resources()).collect();
        let weighted = self.settings.admission_fair_sharing.iter().flat_map(|sharing| sharing.resource_weights.keys());
        let warning = |resource: &String| {
            let advice = suggestion(resource, covered.iter().map(|name| name.as_str()));
            format!("admissionFairSharing.resourceWeights has {resource:?}, which no ClusterQueue covers; {advice}")
        };
        weighted.filter(|resource| !covered.is_empty() && !covered.contains(resource)).map(warning).collect()
    }

    fn inactive_reason(
        &self,
        Stored { spec, is_deleting, fault }: &Stored<ClusterQueueSpec>,
        cluster: &Cluster,
        dispatches: bool,
    ) -> Option<InactiveReason> {
        let any = |names: Vec<&String>| (!names.is_empty()).then(|| names.into_iter().cloned().collect());
        let checks = |state| any(spec.check_names().filter(|name| self.checks.get(*name).copied() == state).collect());
        let flavors = || any(spec.flavor_names().filter(|name| !self.flavors.contains_key(*name)).collect());

        let cohort = || named(&spec.cohort_name).and_then(|name| Some((cluster.cohort_path(&name).err()?, name)));
        (is_deleting.then_some(InactiveReason::Terminating))
            .or_else(|| (spec.stop_policy != StopPolicy::None).then_some(InactiveReason::Stopped))
            .or_else(|| fault.clone().map(InactiveReason::Invalid))
            .or_else(|| flavors().map(InactiveReason::MissingFlavors))
            .or_else(|| checks(None).map(InactiveReason::MissingChecks))
            .or_else(|| self.multikueue_fault(spec))
            .or_else(|| checks(Some(false)).map(InactiveReason::InactiveChecks))
            .or_else(|| {
                any(self.missing_topologies(spec).filter(|_| !dispatches).collect())
                    .map(InactiveReason::MissingTopologies)
            })
            .or_else(|| cohort().map(|(fault, name)| InactiveReason::Cohort(name, fault)))
    }
}

fn named(name: &Option<String>) -> Option<Name> {
    name.as_deref().filter(|name| !name.is_empty()).map(Name::from)
}

fn backfill(annotations: &QueueAnnotations) -> Option<Backfill> {
    Some(Backfill {
        shortest_first: annotations.shortest_first?,
        overdue_after: annotations.overdue_after.unwrap_or(DAY),
    })
}

/// A flavor that does not exist keeps its quota, so that the quota is still lent to the cohort.
fn groups(groups: &[ResourceGroup], flavors: &Flavors) -> Vec<engine::ResourceGroup> {
    let group = |group: &ResourceGroup| {
        let offer = |offer: &FlavorQuotas| {
            let unknown = || Arc::new(engine::Flavor { name: offer.name.as_str().into(), ..Default::default() });
            let of = |resource: &String| offer.resources.iter().find(|quota| quota.name == *resource).map(quota);
            engine::FlavorQuotas {
                flavor: flavors.get(&*offer.name).cloned().unwrap_or_else(unknown),
                quotas: group.covered_resources.iter().map(|resource| of(resource).unwrap_or_default()).collect(),
            }
        };
        engine::ResourceGroup {
            resources: group.covered_resources.iter().map(|resource| resource.as_str().into()).collect(),
            flavors: group.flavors.iter().map(offer).collect(),
        }
    };
    groups.iter().map(group).collect()
}

fn quota(quota: &ResourceQuota) -> engine::Quota {
    let amount = |quantity: &Quantity| quantity.parse().map_or(0, |exact| amount(&quota.name, exact));
    engine::Quota {
        nominal: amount(&quota.nominal_quota),
        borrowing_limit: quota.borrowing_limit.as_ref().map(amount),
        lending_limit: quota.lending_limit.as_ref().map(amount),
    }
}

fn preemption(rules: &ClusterQueuePreemption) -> engine::Preemption {
    let victims = |policy: &PreemptionPolicy| match policy {
        PreemptionPolicy::Never => VictimPolicy::Never,
        PreemptionPolicy::LowerPriority => VictimPolicy::LowerPriority,
        PreemptionPolicy::LowerOrNewerEqualPriority => VictimPolicy::LowerOrNewerEqualPriority,
        PreemptionPolicy::Any => VictimPolicy::Any,
    };
    let borrowing = &rules.borrow_within_cohort;
    engine::Preemption {
        within_queue: victims(&rules.within_cluster_queue),
        reclaim: victims(&rules.reclaim_within_cohort),
        while_borrowing: (borrowing.policy == BorrowWithinCohortPolicy::LowerPriority)
            .then(|| BorrowingPreemption { max_victim_priority: borrowing.max_priority_threshold.map(i64::from) }),
    }
}

fn fungibility(rules: &FlavorFungibility) -> Fungibility {
    Fungibility {
        next_if_borrowing: rules.when_can_borrow == FlavorFungibilityPolicy::TryNextFlavor,
        next_if_preempting: rules.when_can_preempt == FlavorFungibilityPolicy::TryNextFlavor,
        prefer_preemption: rules.preference == Some(FlavorFungibilityPreference::PreemptionOverBorrowing),
    }
}
