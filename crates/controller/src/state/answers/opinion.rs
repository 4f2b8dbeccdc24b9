//! What Berth would decide now, held against what another controller stores.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::{Admission, Decision, Engine, Name};
use berth_model::amounts::{flavors_in_words, several, some_of};
use berth_model::pending::PendingReason;
use berth_report::answers::{Difference, ShadowDecision};
use berth_report::messages::IN_BACKOFF;

use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{EVICTED, EvictionReason, QUOTA_RESERVED};
use crate::object::Object;
use crate::source::Source;
use crate::state::workloads::Standing;
use crate::state::{Id, State};

/// A copy of the engine that has decided all it can.
pub(crate) struct Opinion {
    engine: Engine,
    admitted: BTreeMap<Id, Arc<Admission>>,
    /// Each victim's preemptor.
    victims: BTreeMap<Id, Id>,
}

/// A decision of the other controller that the state does not know yet.
pub(crate) struct Ruling {
    id: Id,
    after: StoredWorkload,
    pub(crate) is_preemption: bool,
}

impl Ruling {
    /// None for a preemption.
    fn admission(&self, state: &State) -> Option<(Name, Admission)> {
        let given = self.after.admission().filter(|_| !self.is_preemption)?;
        let done = state.catalog.effective_reclaimable(&self.after.status.reclaimable_pods);
        Some((given.cluster_queue.as_str().into(), self.after.spec.held(given, done)))
    }

    pub(crate) fn cluster_queue(&self) -> Option<&str> {
        self.after.admission().map(|given| &*given.cluster_queue)
    }
}

fn given_in_words(admission: &Admission) -> String {
    match flavors_in_words(admission) {
        flavors if flavors.is_empty() => several(admission.pods(), "pod"),
        flavors => format!("{} on {flavors}", several(admission.pods(), "pod")),
    }
}

impl Opinion {
    pub(crate) fn upholds(&self, ruling: &Ruling, state: &State) -> bool {
        let Some((_, given)) = ruling.admission(state) else { return self.victims.contains_key(&ruling.id) };
        // Growth is judged by the added pods alone.
        let is_as_large = |own: &Admission| own.pods() == given.pods() || ruling.after.slice.is_some();
        self.admitted
            .get(&ruling.id)
            .is_some_and(|own| is_as_large(own) && flavors_in_words(own) == flavors_in_words(&given))
    }

    /// With their ClusterQueues.
    pub(crate) fn admissible(&self) -> impl Iterator<Item = (Id, &Name)> {
        self.admitted.keys().filter_map(|id| Some((*id, &self.engine.workload(*id)?.queue)))
    }
}

impl State {
    /// Whether it knows the cluster well enough for an opinion.
    pub(crate) fn is_in_step(&self) -> bool {
        self.is_informed && !self.is_listing_workloads
    }

    pub(crate) fn opinion(&self) -> Opinion {
        let (mut engine, mut admitted, mut victims) = (self.engine.clone(), BTreeMap::new(), BTreeMap::new());
        for decision in engine.run_until_idle() {
            match decision {
                // A victim's next admission is no opinion on the present.
                Decision::Admit { id, admission } if self.engine.allocation(id).is_none() => {
                    admitted.entry(id).or_insert(admission);
                }
                Decision::Preempt { victim, preemptor, .. } => _ = victims.insert(victim, preemptor),
                Decision::Admit { .. } | Decision::NewReason(_) => {}
            }
        }
        Opinion { engine, admitted, victims }
    }

    /// None if this version of a Workload brings neither an admission nor a preemption.
    pub(crate) fn ruling(&self, object: &Object) -> Option<Ruling> {
        let id = self.directory.find(Source::Workload, &object.meta.key())?;
        let before = &self.workloads.get(&id).filter(|known| known.stored.meta.uid == object.meta.uid)?.stored;
        let after = StoredWorkload::read(object.clone(), Some(before), &self.catalog.settings);
        let is_preempted =
            after.true_condition(EVICTED).is_some_and(|eviction| eviction.reason == EvictionReason::Preempted);
        let is_preemption = before.admission().is_some() && !before.is(EVICTED) && is_preempted;
        let is_admission = before.is_pending() && after.admission().is_some();
        (is_admission || is_preemption).then_some(Ruling { id, after, is_preemption })
    }

    /// None if Berth agrees, or knows too little to say.
    pub(crate) fn dispute(&self, ruling: &Ruling, opinion: &Opinion) -> Option<Difference> {
        if opinion.upholds(ruling, self) {
            return None;
        }
        let Some((queue, given)) = ruling.admission(self) else { return self.dispute_preemption(ruling, opinion) };
        let (id, stored) = (ruling.id, &ruling.after);
        let (dissent, instead) = match opinion.admitted.get(&id) {
            Some(_) => (ShadowDecision::Reassign, None),
            None => {
                let rivals = opinion.admissible().filter(|(_, own)| **own == queue).map(|(id, _)| id);
                (ShadowDecision::Hold, self.names(rivals).map(|names| format!(". It would admit {names} instead")))
            }
        };
        let berth = format!("Berth would {}{}", self.stance(id, opinion)?, instead.unwrap_or_default());
        let kueue = format!("Kueue admitted {} in ClusterQueue {queue}", given_in_words(&given));
        Some(self.difference(stored, dissent, kueue, berth))
    }

    fn dispute_preemption(&self, Ruling { after, .. }: &Ruling, opinion: &Opinion) -> Option<Difference> {
        let message = &after.true_condition(EVICTED)?.message;
        let preemptor = self.workloads.iter().find(|(_, own)| message.contains(&*own.stored.meta.uid));
        let (kueue, berth) = match preemptor.and_then(|(id, _)| Some((*id, self.visible_name(*id, None)?))) {
            Some((id, name)) => (
                format!("Kueue preempted it for {name}"),
                format!("Berth would let it run. As for {name}, it would {}", self.stance(id, opinion)?),
            ),
            None => (format!("Kueue preempted it: {message}"), "Berth would let it run".to_owned()),
        };
        Some(self.difference(after, ShadowDecision::Spare, kueue, berth))
    }

    /// For one of [`Opinion::admissible`].
    pub(crate) fn plea(&self, id: Id, opinion: &Opinion) -> Option<Difference> {
        let stored = &self.workloads.get(&id)?.stored;
        let reason = stored.status.condition(QUOTA_RESERVED).map(|condition| format!(": {}", condition.message));
        let kueue = format!("Kueue keeps it waiting{}", reason.unwrap_or_default());
        Some(self.difference(
            stored,
            ShadowDecision::Admit,
            kueue,
            format!("Berth would {}", self.stance(id, opinion)?),
        ))
    }

    /// What Berth would do about a waiting Workload.
    fn stance(&self, id: Id, opinion: &Opinion) -> Option<String> {
        if let Some(admission) = opinion.admitted.get(&id) {
            let victims = opinion.victims.iter().filter(|(_, preemptor)| **preemptor == id).map(|(victim, _)| *victim);
            let means = self.names(victims).map(|names| format!("by preempting {names}"));
            return Some(format!(
                "admit {}, {}",
                given_in_words(admission),
                means.as_deref().unwrap_or("in free quota")
            ));
        }
        let record = self.workloads.get(&id)?;
        let reason = match &record.standing {
            Standing::InLine(own) => {
                PendingReason::InQueue { queue: own.queue.clone(), reason: opinion.engine.explain(id)? }.to_string()
            }
            Standing::Hindered(wait) => wait.to_string(),
            Standing::Aside => record.stored.is_backing_off().then_some(IN_BACKOFF)?.to_owned(),
        };
        Some(format!("hold it: {reason}"))
    }

    /// None if there is nobody.
    fn names(&self, ids: impl Iterator<Item = Id>) -> Option<String> {
        some_of(ids.filter_map(|id| self.visible_name(id, None)))
    }

    fn difference(
        &self,
        stored: &StoredWorkload,
        berth_would: ShadowDecision,
        kueue: String,
        berth: String,
    ) -> Difference {
        let (namespace, workload) = stored.meta.key();
        Difference { at: self.now, berth_would, namespace, job: stored.title(), workload, kueue, berth }
    }
}
