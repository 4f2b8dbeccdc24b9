//! Concurrent admission. A job's Workload, the *parent*, has one *variant* for each flavor of its ClusterQueue.
//!
//! The variants wait in the queue and pass the admission checks. The parent copies the admission of one, and from then
//! on holds that quota like any other Workload. If a variant for a better flavor is admitted too, the job moves to it.
//!
//! Whichever of the two is evicted first, the other follows. Then the parent gives up its admission, and then the variant.

use std::time::Duration;

use berth_api::json::patch::{label_pointer, remove, set};
use berth_api::keys;
use berth_api::resources::{ClusterQueueSpec, ConcurrentAdmissionMigrationMode, PreemptionGatePosition};
use serde_json::json;

use super::conditions::{ADMITTED, BLOCKED_ON_GATES, EVICTED, EvictionReason, FINISHED, QUOTA_RESERVED};
use super::status_builder::StatusBuilder;
use super::workload::{ObservedWorkload, WorkloadAction};
use super::{Event, StoredWorkload, after};

/// How long one variant may preempt before the next may too.
const GATE_INTERVAL: Duration = Duration::from_secs(300);

/// A parent with its variants.
pub(crate) struct Family<'a> {
    pub(crate) parent: &'a StoredWorkload,
    /// None unless the parent's ClusterQueue has concurrent admission.
    pub(crate) queue: Option<&'a ClusterQueueSpec>,
    pub(crate) variants: Vec<&'a StoredWorkload>,
    /// The variants whose admission or preemption is decided and not yet stored.
    pub(crate) undecided: Vec<&'a StoredWorkload>,
}

fn flavor_of(variant: &StoredWorkload) -> &str {
    variant.spec.allowed_flavors.iter().flat_map(|flavors| flavors.first()).next().map_or("", |flavor| flavor)
}

fn is_same(one: &StoredWorkload, other: &StoredWorkload) -> bool {
    one.meta.uid == other.meta.uid
}

fn is_rejected(variant: &StoredWorkload) -> bool {
    !variant.spec.active
        && variant.true_condition(EVICTED).is_some_and(|it| it.reason.starts_with(EvictionReason::DEACTIVATED_DUE_TO))
}

impl<'a> Family<'a> {
    fn flavors(&self) -> impl Iterator<Item = &'a String> + use<'a> {
        self.queue.into_iter().flat_map(ClusterQueueSpec::flavor_names)
    }

    /// Lower for a better flavor. None if the ClusterQueue does not have the variant's flavor.
    fn rank(&self, variant: &StoredWorkload) -> Option<usize> {
        self.flavors().position(|flavor| flavor == flavor_of(variant))
    }

    /// The variant whose admission the parent has.
    fn running(&self) -> Option<&'a StoredWorkload> {
        self.parent.admission()?;
        let is_copied = |variant: &&StoredWorkload| {
            variant.is(ADMITTED) && variant.assigned_flavors().eq(self.parent.assigned_flavors())
        };
        self.variants.iter().copied().filter(is_copied).min_by_key(|variant| (variant.is(EVICTED), self.rank(variant)))
    }

    /// Whether the parent has been evicted from this variant's admission.
    fn is_given_up(&self, variant: &StoredWorkload) -> bool {
        match self.running() {
            Some(running) => is_same(running, variant) && self.parent.is(EVICTED),
            // If the variant that the parent ran under was evicted, the others are not affected.
            None => {
                variant.is(ADMITTED)
                    && self.parent.admission().is_none()
                    && self
                        .parent
                        .true_condition(EVICTED)
                        .is_some_and(|it| it.reason != EvictionReason::VariantEvicted.as_str())
                    && self.parent.true_since(EVICTED) > variant.true_since(ADMITTED)
            }
        }
    }

    fn may_move(&self, from: &StoredWorkload, to: &StoredWorkload) -> bool {
        let Some(migration) =
            self.queue.and_then(|queue| queue.concurrent_admission_policy.as_ref()).map(|it| &it.migration)
        else {
            return false;
        };
        let last = migration.constraints.as_ref().and_then(|it| it.last_acceptable_flavor_name.as_ref());
        let last = last.and_then(|last| self.flavors().position(|flavor| flavor == last)).unwrap_or(usize::MAX);
        // Eviction deletes plain pods, and nothing would create them again.
        let is_plain_pods = self.parent.is_for_single_pod() || (self.parent.is_group && self.parent.owner().is_none());
        migration.mode == ConcurrentAdmissionMigrationMode::TryPreferredFlavors
            && !is_plain_pods
            && self.rank(to).is_some_and(|rank| rank <= last && Some(rank) < self.rank(from))
    }

    /// The admitted variant that the job is to run under.
    fn chosen(&self) -> Option<&'a StoredWorkload> {
        let is_usable =
            |it: &&StoredWorkload| it.may_run() && it.spec.active && self.rank(it).is_some() && !self.is_given_up(it);
        let running = self.running().filter(is_usable);
        let is_allowed =
            |it: &&StoredWorkload| running.is_none_or(|running| is_same(running, it) || self.may_move(running, it));
        self.variants.iter().copied().filter(is_usable).filter(is_allowed).min_by_key(|variant| self.rank(variant))
    }

    fn is_wanted(&self, variant: &StoredWorkload) -> bool {
        !self.parent.is_deactivated()
            && self.chosen().is_none_or(|chosen| is_same(chosen, variant) || self.may_move(chosen, variant))
    }

    /// A variant that the job does not run under is made again if the parent has changed, or may be started afresh.
    fn is_outdated(&self, variant: &StoredWorkload) -> bool {
        let asked = |it: &'_ StoredWorkload| {
            (
                it.spec.queue.clone(),
                it.spec.priority,
                it.spec.priority_boost,
                it.spec.pod_sets.clone(),
                it.spec.after.clone(),
            )
        };
        let is_running = || self.running().is_some_and(|running| is_same(running, variant));
        self.rank(variant).is_none()
            || (asked(variant) != asked(self.parent) && !is_running())
            || (is_rejected(variant) && !self.parent.spec.active && self.parent.admission().is_none())
    }

    /// Whether the pending variant belongs in its queue now.
    pub(crate) fn may_queue(&self, variant: &StoredWorkload) -> bool {
        let parent = self.parent;
        let is_waiting = parent.is_pending() && !parent.is_backing_off() && parent.blocking_reason().is_none();
        (is_waiting || parent.may_run()) && self.is_wanted(variant) && !self.is_outdated(variant)
    }

    /// Whether the variant's admission counts as quota of its own, and not as the parent's.
    pub(crate) fn holds_own_quota(&self, variant: &StoredWorkload) -> bool {
        let is_over =
            self.parent.is(FINISHED) || (variant.is(ADMITTED) && variant.is(EVICTED)) || self.is_given_up(variant);
        !is_over && self.running().is_none_or(|running| !is_same(running, variant))
    }

    /// Why the variant for the best flavor waits.
    pub(crate) fn first_reason(&self) -> Option<String> {
        let first =
            self.variants.iter().filter(|variant| variant.spec.active).min_by_key(|variant| self.rank(variant))?;
        Some(first.status.condition(QUOTA_RESERVED).filter(|it| it.status == "False")?.message.clone())
    }

    /// Whether an evicted Workload of the family must keep its admission for now.
    pub(super) fn must_keep_admission(&self, workload: &StoredWorkload) -> bool {
        self.running().is_some_and(|running| {
            if workload.is_variant() { is_same(running, workload) } else { !running.is(EVICTED) }
        })
    }
}

/// The changes of a parent or a variant that are not changes of its status.
pub(super) fn next_action(observed: &ObservedWorkload) -> Option<WorkloadAction> {
    let (family, workload) = (observed.family.as_ref()?, observed.workload);
    if workload.is_variant() {
        return for_variant(observed, family);
    }
    let label = label_pointer(keys::CONCURRENT_PARENT);
    if workload.concurrent.is_none() {
        let labels = (!workload.has_labels).then(|| set("/metadata/labels", json!({})));
        return Some(WorkloadAction::Patch(labels.into_iter().chain([set(label, "true")]).collect(), None));
    }
    if family.queue.is_none() && family.variants.is_empty() && workload.admission().is_none() {
        return Some(WorkloadAction::Patch(vec![remove(label)], None));
    }
    // Starting the job comes before the variants that it no longer needs.
    let may_start = workload.admission().is_none() && family.chosen().is_some();
    let missing = family.flavors().find(|flavor| family.variants.iter().all(|variant| flavor_of(variant) != *flavor));
    missing.filter(|_| !may_start).map(|flavor| WorkloadAction::CreateVariant(flavor.clone()))
}

fn for_variant(observed: &ObservedWorkload, family: &Family) -> Option<WorkloadAction> {
    let variant = observed.workload;
    if let Some(end) = family.parent.true_condition(FINISHED) {
        return Some(StatusBuilder::new(observed).finish(&end.reason, &end.message));
    }
    if family.is_outdated(variant) {
        return Some(WorkloadAction::Delete(Event::new(
            "DeletedVariant",
            "Deleted, since its parent or the flavors of its ClusterQueue have changed",
        )));
    }

    // The variant that the job leaves is evicted first, so that its condition says why.
    let is_being_left = variant.may_run() && family.running().is_some_and(|running| is_same(running, variant));
    let (is_active, reason, message) = match (variant.spec.active, family.is_wanted(variant)) {
        (true, false) if !is_being_left => {
            (false, "DeactivatedVariant", "Deactivated, since its job does not need this flavor")
        }
        (false, true) if !is_rejected(variant) && variant.admission().is_none() => {
            (true, "ActivatedVariant", "Activated, since its job may use this flavor")
        }
        _ => return None,
    };
    Some(WorkloadAction::Patch(vec![set("/spec/active", is_active)], Some(Event::new(reason, message))))
}

impl StatusBuilder<'_> {
    pub(super) fn is_parent(&self) -> bool {
        self.observed.family.is_some() && !self.workload.is_variant()
    }

    pub(super) fn follow_family(&mut self) {
        match &self.observed.family {
            Some(family) if self.workload.is_variant() => self.follow_parent(family),
            Some(family) => self.follow_variants(family),
            None => {}
        }
    }

    fn follow_variants(&mut self, family: &Family) {
        let parent = self.workload;
        if parent.admission().is_some() {
            match family.running().map(|running| running.true_condition(EVICTED)) {
                _ if self.status.is_true(EVICTED) => {}
                None => self.evict(
                    EvictionReason::ConcurrentAdmission,
                    "",
                    "Queued again, since the variant that it ran under is gone",
                ),
                Some(Some(eviction)) => self.evict(EvictionReason::VariantEvicted, "", &eviction.message),
                Some(None) => {}
            }
            return;
        }
        let is_complete = family.variants.len() >= family.flavors().count().max(1);
        if parent.is_pending() && is_complete && family.variants.iter().copied().all(is_rejected) {
            return self
                .mark_for_deactivation(EvictionReason::AdmissionCheck.as_str(), "it was rejected on every flavor");
        }
        let Some(chosen) = family.chosen().filter(|_| parent.is_pending() && !parent.is_backing_off()) else { return };
        // The job would start only to be stopped again.
        let may_change = family.undecided.iter().any(|variant| family.rank(variant) <= family.rank(chosen));
        if let Some(admission) = chosen.admission().filter(|_| !may_change) {
            self.reserve(admission);
        }
    }

    fn follow_parent(&mut self, family: &Family) {
        let variant = self.workload;
        if !variant.may_run() || self.status.is_true(EVICTED) {
            return self.open_gate_in_turn(family);
        }
        let is_running = family.running().is_some_and(|running| is_same(running, variant));
        if family.is_given_up(variant) {
            self.evict(EvictionReason::ConcurrentAdmission, "", "Its parent was evicted");
        } else if let Some(better) = family.chosen().filter(|chosen| is_running && !is_same(chosen, variant)) {
            self.evict(
                EvictionReason::FlavorMigration,
                "",
                &format!("Moving to the better flavor {}", flavor_of(better)),
            );
        }
    }

    /// One variant preempts at a time, the best first.
    fn open_gate_in_turn(&mut self, family: &Family) {
        let variant = self.workload;
        let opened_at = |it: &StoredWorkload| {
            let mut gates = it.status.preemption_gates.iter();
            let open =
                gates.find(|gate| gate.name == keys::CONCURRENT_GATE && gate.position == PreemptionGatePosition::Open);
            open.map(|gate| gate.last_transition_time.0)
        };
        let is_blocked = |it: &StoredWorkload| it.is(BLOCKED_ON_GATES) && opened_at(it).is_none();
        let waiting = || family.variants.iter().copied().filter(|it| it.is_pending() && family.may_queue(it));
        let goes_first = |it: &StoredWorkload| {
            family.rank(it) < family.rank(variant) && (is_blocked(it) || it.status.condition(QUOTA_RESERVED).is_none())
        };
        // A flavor whose variant has yet to be made may have room.
        let is_complete = family.variants.len() >= family.flavors().count() && family.undecided.is_empty();
        if !is_blocked(variant)
            || !is_complete
            || !waiting().any(|it| is_same(it, variant))
            || waiting().any(goes_first)
        {
            return;
        }
        if waiting().filter_map(opened_at).max().is_none_or(|latest| self.is_due(after(latest, GATE_INTERVAL))) {
            self.set_gate(keys::CONCURRENT_GATE, PreemptionGatePosition::Open);
            self.events.push(Event::new("PreemptionUngatedVariant", "It may now preempt other Workloads"));
        }
    }
}
