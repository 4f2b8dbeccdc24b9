//! Decisions that are made but not stored yet.
//!
//! Quota is taken in memory at once. A decision that rests on another is written only after that one is stored.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use berth_engine::{self as engine, Allocation, Decision, Name, PreemptionCause};
use berth_report::messages::preemption_message;
use rustc_hash::FxHashMap;

use super::lanes::Lane;
use super::workloads::{Relatives, Standing};
use super::{Id, State};
use crate::lifecycle::Event;
use crate::lifecycle::conditions::EVICTED;

/// An admission that has failed this often no longer holds up the decisions after it.
const PATIENCE: u32 = 4;

pub(super) struct Assumed {
    serial: u64,
    /// As it was judged.
    pub(super) workload: Arc<engine::Workload>,
    pub(super) allocation: Allocation,
    /// What is to be stored, if it was judged by its growth alone.
    pub(super) whole: Option<Box<engine::Admission>>,
}

pub(super) struct Preemption {
    serial: u64,
    pub(super) cause: PreemptionCause,
    /// The preemptor's.
    pub(super) queue: Name,
    pub(super) message: String,
    /// A preemptor gets one Event for all its victims, which goes with the eviction of the first.
    pub(super) to_preemptor: Option<Box<(Id, Event)>>,
}

#[derive(Default)]
pub(super) struct Unstored {
    last_serial: u64,
    /// The admissions that later decisions wait for, by serial.
    admissions: BTreeMap<u64, Id>,
    /// The same, for each queue.
    by_queue: FxHashMap<Name, BTreeMap<u64, Id>>,
    evictions: BTreeMap<u64, Id>,
}

impl Unstored {
    pub(super) fn has_admissions_in(&self, queue: &str) -> bool {
        self.by_queue.contains_key(queue)
    }
}

impl State {
    pub(super) fn decide(&mut self) {
        if self.is_listing_workloads {
            return;
        }
        self.report_pod_list();
        self.requeue_for_resource_quotas();
        // Quota that a decision leaves unused goes to the next in line.
        while self.schedule() {}
    }

    /// Says whether a ResourceQuota has overruled a decision.
    fn schedule(&mut self) -> bool {
        let now = self.second();
        // This clock only measures; no decision depends on it.
        let started = (self.statistics.readings.is_some() && self.engine.is_dirty()).then(Instant::now);
        let mut decisions = self.engine.schedule(now);
        if let Some(started) = started {
            let has_admitted = decisions.iter().any(|own| matches!(own, Decision::Admit { .. }));
            self.statistics.note_pass(has_admitted, started.elapsed());
        }
        let overruled = self.enforce_resource_quotas(&mut decisions);
        let mut victims = FxHashMap::<Id, Vec<Id>>::default();
        for decision in &decisions {
            if let Decision::Preempt { victim, preemptor, .. } = decision {
                victims.entry(*preemptor).or_default().push(*victim);
            }
        }
        for decision in decisions {
            self.unstored.last_serial += 1;
            let serial = self.unstored.last_serial;
            match decision {
                Decision::Admit { id, admission } => {
                    self.assume(id, serial, Allocation { started: None, ..Allocation::new(admission, now) })
                }
                Decision::Preempt { victim, preemptor, cause } => {
                    let queue = self.engine.workload(preemptor).map(|own| own.queue.clone()).unwrap_or_default();
                    let message = self.preemption_message(victim, (preemptor, &queue), cause);
                    self.recount_excess_of(victim);
                    let all = self.workloads.get(&victim).and_then(|_| victims.remove(&preemptor));
                    let to_preemptor = all.map(|all| Box::new((preemptor, self.note_of_victims(preemptor, &all))));
                    let Some(record) = self.workloads.get_mut(&victim) else { continue };
                    record.preemption = Some(Preemption { serial, cause, queue, message, to_preemptor });
                    let name = record.stored.meta.key();
                    self.workload_of_gang_changed(&name);
                    self.unstored.evictions.insert(serial, victim);
                    self.lanes.push(Lane::Urgent, victim, self.now);
                }
                Decision::NewReason(id) => {
                    self.workloads.entry(id).and_modify(|record| record.needs_reason = true);
                    self.lanes.push(Lane::Reasons, id, self.now);
                }
            }
        }
        for &id in &overruled {
            self.place(id);
            self.recount_excess_of(id);
            self.lanes.push(Lane::Reasons, id, self.now);
        }
        !overruled.is_empty()
    }

    fn assume(&mut self, id: Id, serial: u64, allocation: Allocation) {
        let whole = self.workloads.get(&id).and_then(|record| {
            let (stored, base) = (&record.stored, self.base(&self.predecessor(&record.stored)?.1.stored)?);
            let whole =
                self.catalog.pod_sets(&stored.meta.namespace, &stored.spec, &stored.status.reclaimable_pods).ok()?;
            Some(Box::new(base.grown(&whole, &allocation.admission)))
        });
        let Some(record) = self.workloads.get_mut(&id) else { return };
        let Standing::InLine(workload) = std::mem::take(&mut record.standing) else { return };
        self.unstored.admissions.insert(serial, id);
        self.unstored.by_queue.entry(workload.queue.clone()).or_default().insert(serial, id);
        // Should it be called off, it has used nothing.
        if self.catalog.settings.admission_fair_sharing.is_some() {
            self.engine.put(id, workload.clone(), Some(allocation.clone()));
        }
        record.assumed = Some(Assumed { serial, workload, allocation, whole });
        self.resource_quotas.follow(id, &record.stored, true);
        self.lanes.push(Lane::Urgent, id, self.now);
    }

    /// The preemptor is named only to its own namespace.
    fn preemption_message(&self, victim: Id, (preemptor, queue): (Id, &str), cause: PreemptionCause) -> String {
        let Some((victim, preemptor)) = self.workloads.get(&victim).zip(self.workloads.get(&preemptor)) else {
            return String::new();
        };
        let meta = &preemptor.stored.meta;
        let who = if meta.namespace == victim.stored.meta.namespace {
            format!("Workload {}", meta.name)
        } else {
            "a Workload".into()
        };
        preemption_message((&who, &meta.uid), queue, cause)
    }

    /// Victims are named only to their own namespace.
    fn note_of_victims(&self, preemptor: Id, victims: &[Id]) -> Event {
        let namespace = self.workloads.get(&preemptor).map(|record| &record.stored.meta.namespace);
        let victims = Vec::from_iter(victims.iter().filter_map(|id| Some(&self.workloads.get(id)?.stored.meta)));
        let visible = victims.iter().filter(|victim| Some(&victim.namespace) == namespace);
        let mut names = Vec::from_iter(visible.map(|victim| victim.name.to_string()));
        let hidden = victims.len() - names.len();
        let and = if names.is_empty() { "" } else { "and " };
        names.extend((hidden > 0).then(|| format!("{and}{hidden} in other namespaces")));
        let noun = if victims.len() == 1 { "Workload" } else { "Workloads" };
        Event::new("PreemptedWorkload", format!("Preempted {} {noun}: {}", victims.len(), names.join(", ")))
    }

    /// Drops the intents that a newly observed version has fulfilled or overtaken.
    pub(super) fn review_intents(&mut self, id: Id, spec_has_changed: bool) {
        let Some(record) = self.workloads.get(&id) else { return };
        let holds = record.stored.admission().is_some();
        let is_still_assumed = record.assumed.is_some() && !holds && !spec_has_changed;
        let is_still_to_evict = is_still_assumed || (holds && !record.stored.is(EVICTED));
        if !is_still_assumed {
            self.drop_assumption(id);
        }
        if !is_still_to_evict {
            self.drop_preemption(id);
        }
    }

    pub(super) fn drop_intents(&mut self, id: Id) {
        self.drop_assumption(id);
        self.drop_preemption(id);
    }

    fn drop_assumption(&mut self, id: Id) {
        // Last first, so that none of them has followers of its own.
        for follower in self.followers(id).into_iter().rev() {
            self.drop_intents(follower);
            self.place(follower);
            self.lanes.push(Lane::Reasons, follower, self.now);
        }
        self.stop_waiting_for(id);
        if self.workloads.get_mut(&id).and_then(|record| record.assumed.take()).is_some() {
            self.wake_slices(id);
        }
    }

    /// If it goes back into a strict line, those admitted after it must too. None of their admissions has been sent.
    fn followers(&self, id: Id) -> Vec<Id> {
        let assumed = self.workloads.get(&id).filter(|record| record.stored.is_pending());
        let Some(Assumed { serial, workload, .. }) = assumed.and_then(|record| record.assumed.as_ref()) else {
            return Vec::new();
        };
        let line = self.unstored.by_queue.get(&workload.queue);
        let line = line.filter(|line| line.contains_key(serial) && self.is_strict(&workload.queue));
        line.into_iter().flat_map(|line| line.range(serial + 1..)).map(|(_, follower)| *follower).collect()
    }

    fn is_strict(&self, queue: &str) -> bool {
        self.catalog.cluster().queues.get(queue).is_some_and(|queue| queue.strict)
    }

    pub(super) fn drop_preemption(&mut self, id: Id) {
        let Some(record) = self.workloads.get_mut(&id) else { return };
        let Some(preemption) = record.preemption.take() else { return };
        self.unstored.evictions.remove(&preemption.serial);
        let relatives = Relatives::of(&record.stored);
        self.tell(&relatives);
    }

    /// Lets the decisions go ahead that waited for this admission.
    fn stop_waiting_for(&mut self, id: Id) {
        let Some(Assumed { serial, workload, .. }) = self.workloads.get(&id).and_then(|record| record.assumed.as_ref())
        else {
            return;
        };
        let is_strict = self.is_strict(&workload.queue);
        let Unstored { admissions, by_queue, evictions, .. } = &mut self.unstored;
        let Some(line) = by_queue.get_mut(&workload.queue) else { return };
        line.remove(serial);
        admissions.remove(serial);
        let freed =
            evictions.range(..admissions.keys().next().copied().unwrap_or(u64::MAX)).filter(|(at, _)| *at > serial);
        for (_, next) in line.iter().take(is_strict.into()).chain(freed) {
            self.lanes.push(Lane::Urgent, *next, self.now);
        }
        if line.is_empty() {
            let queue = workload.queue.clone();
            by_queue.remove(&queue);
            self.touch_cluster_queue(&queue);
        }
    }

    pub(super) fn note_failed_admission(&mut self, id: Id) {
        if self.exchanges.attempts(id) >= PATIENCE {
            self.stop_waiting_for(id);
        }
    }

    /// In a strict queue, an admission follows the one before it.
    pub(super) fn may_store_admission(&self, Assumed { serial, workload, .. }: &Assumed) -> bool {
        !self.is_strict(&workload.queue)
            || self.unstored.by_queue.get(&workload.queue).is_none_or(|line| line.range(..serial).next().is_none())
    }

    /// An eviction follows every admission before it, since those may be what made it necessary.
    pub(super) fn may_store_eviction(&self, preemption: &Preemption) -> bool {
        self.unstored.admissions.range(..preemption.serial).next().is_none()
    }
}
