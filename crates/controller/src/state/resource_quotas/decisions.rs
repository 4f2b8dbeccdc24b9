//! Overrules the engine where a ResourceQuota has no room for a job's pods, and puts the job back in line once it has.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::Decision;
use berth_model::resource_quota::{
    QuotaPods, QuotaViolation, ResourceQuotaDigest, largest_counts, limit_counts, violation_matching,
};
use rustc_hash::FxHashMap;

use super::Restriction;
use crate::state::lanes::Lane;
use crate::state::{Id, State};

fn lack_of_room(quotas: &[ResourceQuotaDigest], pods: &[QuotaPods]) -> Option<QuotaViolation> {
    violation_matching(quotas, pods, |violation| !violation.is_unstated())
}

impl State {
    /// The namespace's ResourceQuotas once the pods of these Workloads are gone.
    fn without_victims<'a>(
        &self,
        quotas: &'a [ResourceQuotaDigest],
        namespace: &str,
        victims: &[Id],
    ) -> Cow<'a, [ResourceQuotaDigest]> {
        let mut quotas = Cow::Borrowed(quotas);
        for &victim in victims.iter().filter(|victim| self.engine.allocation(**victim).is_some()) {
            let stored = self.workloads.get(&victim).map(|record| &record.stored);
            let Some(stored) = stored.filter(|stored| *stored.meta.namespace == *namespace) else { continue };
            let freed = self.first_pods(stored, &self.unfinished_counts(victim, stored));
            quotas.to_mut().iter_mut().for_each(|quota| quota.remove(&freed));
        }
        quotas
    }

    /// Puts the Workloads back in line that were held back and fit now.
    pub(in crate::state) fn requeue_for_resource_quotas(&mut self) {
        let overtaken = self.resource_quotas.preemptors.extract_if(.., |id, _| !self.engine.is_nominated(*id));
        for (_, namespace) in Vec::from_iter(overtaken) {
            self.resource_quotas.note_change(&namespace);
        }
        while let Some(name) = self.resource_quotas.changed.pop_first() {
            let quotas = self.expected_use(&name);
            let restrictions =
                self.resource_quotas.namespaces.get(&name).into_iter().flat_map(|known| &known.restrictions);
            let fitting = restrictions.filter(|(_, (_, restriction))| match restriction {
                Restriction::HeldBack { pods, victims, .. } => {
                    lack_of_room(&self.without_victims(&quotas, &name, victims), pods).is_none()
                }
                Restriction::Fewer(_) => false,
            });
            for id in Vec::from_iter(fitting.map(|(id, _)| *id)) {
                self.resource_quotas.namespaces.get_mut(&name).map(|known| known.restrictions.remove(&id));
                self.place(id);
                self.lanes.push(Lane::Reasons, id, self.now);
            }
        }
    }

    /// Takes out the decisions in favour of Workloads that do not fit, and restricts those Workloads. Returns all that
    /// the engine must be told of again: those Workloads and their victims.
    pub(in crate::state) fn enforce_resource_quotas(&mut self, decisions: &mut Vec<Decision>) -> Vec<Id> {
        if self.resource_quotas.namespaces.is_empty() {
            return Vec::new();
        }
        let mut victims = BTreeMap::<Id, Vec<Id>>::new();
        for decision in &*decisions {
            if let Decision::Preempt { victim, preemptor, .. } = decision {
                victims.entry(*preemptor).or_default().push(*victim);
            }
        }
        let (mut uses, mut verdicts, mut overruled) = (FxHashMap::default(), FxHashMap::default(), Vec::new());
        decisions.retain(|decision| {
            let (id, affected) = match decision {
                Decision::Admit { id, .. } => (*id, *id),
                Decision::Preempt { victim, preemptor, .. } => (*preemptor, *victim),
                Decision::NewReason(_) => return true,
            };
            let victims = victims.get(&id).map_or(&[][..], Vec::as_slice);
            let fits = *verdicts.entry(id).or_insert_with(|| self.take_room((id, victims), &mut uses));
            overruled.extend([id, affected].into_iter().filter(|_| !fits));
            fits
        });
        overruled
    }

    /// Adds the Workload's pods to the expected use of its namespace in `uses`. If they do not all fit, even without the
    /// pods of its victims, it restricts the Workload and returns false.
    fn take_room(
        &mut self,
        (id, victims): (Id, &[Id]),
        uses: &mut FxHashMap<Arc<str>, Vec<ResourceQuotaDigest>>,
    ) -> bool {
        let Some((record, workload)) = self.workloads.get(&id).zip(self.engine.workload(id)) else { return true };
        let (stored, name) = (&record.stored, record.stored.meta.namespace.clone());
        // A preemptor was checked when it preempted, and its victims' pods may still be counted now.
        let is_new = self.resource_quotas.namespaces.get(&name).is_some_and(|known| !known.admitted.contains(&id));
        if !is_new || self.resource_quotas.preemptors.contains_key(&id) {
            return true;
        }
        let (asked, mut pod_sets) = (self.counts_in_engine(id), workload.pod_sets.clone());
        limit_counts(&mut pod_sets, &asked);
        let expected = uses.entry(name.clone()).or_insert_with(|| self.expected_use(&name));
        let quotas = self.without_victims(expected, &name, victims);
        let restriction =
            match largest_counts(&pod_sets, |counts| lack_of_room(&quotas, &self.first_pods(stored, counts))) {
                Ok(counts) => {
                    counts.iter().zip(&asked).any(|(fits, asked)| fits < asked).then_some(Restriction::Fewer(counts))
                }
                Err(violation) => {
                    let fewest = Vec::from_iter(pod_sets.iter().map(|pods| pods.min_count));
                    Some(Restriction::HeldBack {
                        pods: self.first_pods(stored, &fewest),
                        victims: victims.to_vec(),
                        violation,
                    })
                }
            };
        let (pods, generation) = (self.first_pods(stored, &asked), stored.meta.generation);
        let Some(namespace) = self.resource_quotas.namespaces.get_mut(&name) else { return true };
        if let Some(restriction) = restriction {
            namespace.restrictions.insert(id, (generation, restriction));
            return false;
        }
        namespace.on_trial.remove(&id);
        namespace.on_trial.extend(
            violation_matching(&*expected, &pods, QuotaViolation::is_unstated).map(|violation| (id, violation)),
        );
        expected.iter_mut().for_each(|quota| quota.add(&pods));
        self.resource_quotas.preemptors.extend((!victims.is_empty()).then_some((id, name)));
        true
    }
}
