//! What Berth would decide now, and how that differs from a decision that Kueue has stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::{Admission, Decision, Engine, Name};
use berth_model::amounts::{flavors_in_words, several, some_of};
use berth_model::pending::PendingReason;
use berth_report::answers::{Difference, ShadowDecision};
use berth_report::messages::IN_BACKOFF;

use crate::ids::WorkloadId;
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{EVICTED, EvictionReason, QUOTA_RESERVED};
use crate::object::Object;
use crate::query::View;
use crate::query::names::{title, visible_name};
use crate::scheduler::{QueueState, engine_input};

/// An admission or a preemption by Kueue that the store does not show yet.
pub(super) struct ObservedDecision {
    id: WorkloadId,
    workload: StoredWorkload,
    /// Empty if the Workload no longer holds quota.
    pub(super) cluster_queue: Name,
    /// None for a preemption.
    pub(super) admission: Option<Admission>,
}

impl ObservedDecision {
    /// None if this version of a Workload brings neither an admission nor a preemption.
    pub(super) fn of(view: &View, object: &Object) -> Option<Self> {
        let (id, old) =
            view.store.workload_named(&object.meta.key()).filter(|(_, old)| old.meta.uid == object.meta.uid)?;
        let new = StoredWorkload::read(object.clone(), Some(old), &view.store.catalog.settings);
        let is_preempted =
            new.true_condition(EVICTED).is_some_and(|eviction| eviction.reason == EvictionReason::Preempted);
        let admission = if old.admission().is_some() && !old.is(EVICTED) && is_preempted {
            None
        } else if old.is_pending() && new.admission().is_some() {
            engine_input::last_admission(view.store, &new)
        } else {
            return None;
        };
        let cluster_queue =
            new.admission().map(|admission| admission.cluster_queue.as_str().into()).unwrap_or_default();
        Some(Self { id, workload: new, cluster_queue, admission })
    }
}

/// A copy of the engine that has decided all that it can.
pub(super) struct DryRun {
    engine: Engine,
    admitted: BTreeMap<WorkloadId, Arc<Admission>>,
    /// Each victim's preemptor.
    victims: BTreeMap<WorkloadId, WorkloadId>,
}

impl DryRun {
    pub(super) fn of(view: &View) -> Self {
        let (mut engine, mut admitted, mut victims) = (view.engine().clone(), BTreeMap::new(), BTreeMap::new());
        for decision in engine.run_until_idle() {
            match decision {
                // A victim may be admitted again later in the dry run, which says nothing about the present.
                Decision::Admit { id, admission } if view.engine().allocation(id).is_none() => {
                    admitted.entry(id).or_insert(admission);
                }
                Decision::Preempt { victim, preemptor, .. } => _ = victims.insert(victim, preemptor),
                Decision::Admit { .. } | Decision::RunsOn(_) | Decision::NewReason(_) => {}
            }
        }
        Self { engine, admitted, victims }
    }

    pub(super) fn agrees_with(&self, decision: &ObservedDecision) -> bool {
        let Some(by_kueue) = &decision.admission else { return self.victims.contains_key(&decision.id) };
        self.admitted.get(&decision.id).is_some_and(|by_berth| {
            // Berth evaluates a slice by its added pods alone, so the counts cannot be compared.
            let is_as_large = by_berth.pods() == by_kueue.pods() || decision.workload.slice.is_some();
            is_as_large && flavors_in_words(by_berth) == flavors_in_words(by_kueue)
        })
    }

    /// The Workloads that Berth would admit, with their ClusterQueues.
    pub(super) fn admissible(&self) -> impl Iterator<Item = (WorkloadId, &Name)> {
        self.admitted.keys().filter_map(|id| Some((*id, &self.engine.workload(*id)?.queue)))
    }

    /// None if Berth agrees, or knows too little to say.
    pub(super) fn difference_from(&self, decision: &ObservedDecision, view: &View) -> Option<Difference> {
        if self.agrees_with(decision) {
            return None;
        }
        let ObservedDecision { id, workload, cluster_queue, admission } = decision;
        let Some(admission) = admission else { return self.difference_from_preemption(workload, view) };
        let mut berth = format!("Berth would {}", self.describe_decision(*id, view)?);
        let is_admitted_otherwise = self.admitted.contains_key(id);
        let others = self.admissible().filter(|(_, queue)| *queue == cluster_queue).map(|(id, _)| id);
        if let Some(names) = names(others, view).filter(|_| !is_admitted_otherwise) {
            berth += &format!(". It would admit {names} instead");
        }
        let kueue = format!("Kueue admitted {} in ClusterQueue {cluster_queue}", in_words(admission));
        Some(difference(
            workload,
            if is_admitted_otherwise { ShadowDecision::Reassign } else { ShadowDecision::Hold },
            kueue,
            berth,
            view,
        ))
    }

    fn difference_from_preemption(&self, victim: &StoredWorkload, view: &View) -> Option<Difference> {
        let message = &victim.true_condition(EVICTED)?.message;
        let preemptor = view.store.workloads.iter().find(|(_, workload)| message.contains(&*workload.meta.uid));
        let (kueue, berth) = match preemptor.and_then(|(id, _)| Some((id, visible_name(view, id, None)?))) {
            Some((id, name)) => (
                format!("Kueue preempted it for {name}"),
                format!("Berth would let it run. As for {name}, it would {}", self.describe_decision(id, view)?),
            ),
            None => (format!("Kueue preempted it: {message}"), "Berth would let it run".to_owned()),
        };
        Some(difference(victim, ShadowDecision::Spare, kueue, berth, view))
    }

    /// For a Workload of [`Self::admissible`] that Kueue keeps pending.
    pub(super) fn missed_admission(&self, id: WorkloadId, view: &View) -> Option<Difference> {
        let stored = view.store.workloads.get(id)?;
        let reason = stored.status.condition(QUOTA_RESERVED).map(|condition| format!(": {}", condition.message));
        let kueue = format!("Kueue keeps it waiting{}", reason.unwrap_or_default());
        Some(difference(
            stored,
            ShadowDecision::Admit,
            kueue,
            format!("Berth would {}", self.describe_decision(id, view)?),
            view,
        ))
    }

    /// What Berth would do about a pending Workload.
    fn describe_decision(&self, id: WorkloadId, view: &View) -> Option<String> {
        if let Some(admission) = self.admitted.get(&id) {
            let victims = self.victims.iter().filter(|(_, preemptor)| **preemptor == id).map(|(victim, _)| *victim);
            let means =
                names(victims, view).map_or("in free quota".to_owned(), |names| format!("by preempting {names}"));
            return Some(format!("admit {}, {means}", in_words(admission)));
        }
        let reason = match &view.scheduler.entry(id).state {
            QueueState::Queued(workload) => {
                PendingReason::InQueue { queue: workload.queue.clone(), reason: self.engine.explain(id)? }.to_string()
            }
            QueueState::Blocked(why) => why.to_string(),
            QueueState::NotQueued => view.store.workloads.get(id)?.is_backing_off().then_some(IN_BACKOFF)?.to_owned(),
        };
        Some(format!("hold it: {reason}"))
    }
}

fn in_words(admission: &Admission) -> String {
    match flavors_in_words(admission) {
        flavors if flavors.is_empty() => several(admission.pods(), "pod"),
        flavors => format!("{} on {flavors}", several(admission.pods(), "pod")),
    }
}

/// None if there are no ids.
fn names(ids: impl Iterator<Item = WorkloadId>, view: &View) -> Option<String> {
    some_of(ids.filter_map(|id| visible_name(view, id, None)))
}

fn difference(
    stored: &StoredWorkload,
    berth_would: ShadowDecision,
    kueue: String,
    berth: String,
    view: &View,
) -> Difference {
    let (namespace, workload) = stored.meta.key();
    Difference { at: view.store.now, berth_would, namespace, job: title(stored), workload, kueue, berth }
}
