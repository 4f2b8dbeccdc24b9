//! Charges an excess to its queue: in the engine at once, and in statuses, the record of usage and an Event if it lasts.

use std::sync::Arc;
use std::time::Duration;

use berth_engine::{Admission, Allocation, AssignedResource, Name, Time, Workload};
use berth_model::accounting::UsageMeter;
use berth_model::amounts::quantity;
use berth_model::jobs::POD;
use jiff::Timestamp;

use super::count::Count;
use super::stop::Stopping;
use crate::lifecycle::excess::{Excess, assignment};
use crate::lifecycle::{Event, after};
use crate::object::Meta;
use crate::state::directory::Key;
use crate::state::events::ObjectEvent;
use crate::state::tally::Contribution;
use crate::state::workloads::WorkloadRecord;
use crate::state::{Id, State};

/// The watch of pods may show a job's end later than the watch of jobs does. Nothing is written about an excess until
/// it has lasted this long, so that a job which ends normally costs no write for it.
const WATCH_LAG: Duration = Duration::from_secs(2);

/// How often a pod that waits beside its Workload is checked for quota that no waiting job has taken.
const GATE_RECHECK: Duration = Duration::from_secs(5);

/// An excess, and what has been done about it.
pub(super) struct Charged {
    /// The engine knows it as two Workloads: one for the running pods, and one for the stopping pods.
    pub(super) running_id: Id,
    stopping_id: Id,
    excess: Excess,
    /// The Workload to whose quota the running pods' excess is added, so that preempting it frees both.
    added_to: Option<Id>,
    /// Since when there is an excess, by the clock and as the engine counts time.
    since: Option<(Timestamp, Time)>,
    pub(super) is_reported: bool,
    /// Whether an Event has told of running pods, and of stopping pods.
    was_told: [bool; 2],
    contribution: Option<Contribution>,
    meter: UsageMeter,
    pub(super) stopping: Stopping,
}

fn admission(grants: &[AssignedResource]) -> Arc<Admission> {
    Arc::new(Admission { pod_sets: vec![assignment(grants)] })
}

impl State {
    /// The Workload's holding, with what its running pods use beyond it.
    pub(in crate::state) fn with_excess(
        &self,
        id: Id,
        record: &WorkloadRecord,
        mut allocation: Allocation,
    ) -> Allocation {
        let charges = Some(&self.pod_charges).filter(|charges| !charges.by_engine_id.is_empty());
        let charged = charges.and_then(|charges| charges.by_workload.get(&record.key())?.charged.as_ref());
        if let Some(charged) = charged.filter(|charged| charged.added_to == Some(id)) {
            Arc::make_mut(&mut allocation.admission).pod_sets.push(assignment(&charged.excess.running));
        }
        allocation
    }

    /// The name of the Workload whose excess the engine knows by this id, and that Workload if it is known.
    pub(in crate::state) fn excess_with_id(&self, id: Id) -> Option<(&Key, Option<&crate::lifecycle::StoredWorkload>)> {
        let key = self.pod_charges.by_engine_id.get(&id)?;
        Some((key, self.admitting_workload(key)))
    }

    /// One id for each Workload that has no quota in the queue, and whose pods are still charged there.
    pub(in crate::state) fn leftovers_in<'a>(&'a self, queue: &'a str) -> impl Iterator<Item = Id> {
        let charged = self.pod_charges.by_engine_id.iter().filter(move |(id, key)| {
            self.engine.workload(**id).is_some_and(|workload| *workload.queue == *queue)
                && self.stored_workload(key).is_none_or(|(_, stored)| stored.admission().is_none())
        });
        std::collections::BTreeMap::from_iter(charged.map(|(id, key)| (key, *id))).into_values()
    }

    pub(super) fn charge_excess(&mut self, key: &Key, count: &Count) {
        let waits_only_for_slices = self
            .stored_workload(key)
            .is_some_and(|(_, stored)| stored.slice.is_some() && !stored.is_upgraded_by_second_cluster());
        let gates_are_due_at = (count.has_gated_pods && !waits_only_for_slices).then(|| after(self.now, GATE_RECHECK));
        let needs_attention =
            !count.excess.is_empty() || gates_are_due_at.is_some() || self.runs_without_admission(key, count);
        let Some(entry) = self.pod_charges.by_workload.get_mut(key) else { return };
        let has_grown = std::mem::take(&mut entry.has_grown);
        let Some(mut charged) = entry.charged.take().or_else(|| needs_attention.then(|| self.new_charged(key))) else {
            return;
        };
        charged.since = charged.since.or(Some((self.now, self.second()))).filter(|_| !count.excess.is_empty());
        let reported_at = charged.since.map(|(since, _)| after(since, WATCH_LAG));
        charged.is_reported = reported_at.is_some_and(|moment| moment <= self.now);
        let counts_as_use_at = self.counts_as_use_at(&charged);

        let holder = self.stored_workload(key).map(|(id, _)| id).filter(|_| count.held.is_some());
        let added_to = holder.filter(|_| !count.excess.running.is_empty());
        let affected = [std::mem::replace(&mut charged.added_to, added_to), added_to];
        charged.excess = count.excess.clone();
        self.hold_in_engine(key, count, &charged, counts_as_use_at.is_some_and(|moment| moment <= self.now));
        self.report_excess(key, count, &mut charged);
        let ids = [charged.running_id, charged.stopping_id];
        self.pod_charges.by_workload.entry(key.clone()).and_modify(|entry| entry.charged = Some(charged));
        affected.into_iter().flatten().for_each(|workload| self.place(workload));

        let stops_at = self.stop_pods_if_due(key, count, has_grown);
        let due = [reported_at, counts_as_use_at, stops_at, gates_are_due_at]
            .into_iter()
            .flatten()
            .filter(|moment| *moment > self.now);
        self.pod_charges.timers.set(ids[0], due.min());
        if !needs_attention {
            ids.iter().for_each(|id| drop(self.pod_charges.by_engine_id.remove(id)));
            self.pod_charges.by_workload.entry(key.clone()).and_modify(|entry| entry.charged = None);
        }
    }

    fn new_charged(&mut self, key: &Key) -> Box<Charged> {
        let [running_id, stopping_id] = [self.directory.new_id(), self.directory.new_id()];
        self.pod_charges.by_engine_id.extend([running_id, stopping_id].map(|id| (id, key.clone())));
        Box::new(Charged {
            running_id,
            stopping_id,
            excess: Excess::default(),
            added_to: None,
            since: None,
            is_reported: false,
            was_told: [false; 2],
            contribution: None,
            meter: UsageMeter::default(),
            stopping: Stopping::default(),
        })
    }

    /// Admission fair sharing charges each run at least one sampling interval, which is too much for a grace period.
    /// So an excess counts there only once it has lasted that long.
    fn counts_as_use_at(&self, charged: &Charged) -> Option<Timestamp> {
        Some(after(charged.since?.0, self.catalog.settings.admission_fair_sharing.as_ref()?.usage_sampling_interval))
    }

    /// Pods that outlive their Workload keep its priority and what is left of its time limit.
    fn excess_as_workload(&self, key: &Key, (queue, local): &(Name, Name), since: Time) -> Workload {
        let Some(stored) = self.admitting_workload(key) else {
            let account = self.catalog.settings.account(&key.0, local);
            return Workload {
                queue: queue.clone(),
                account,
                priority: i32::MIN.into(),
                queued_at: since,
                ..Workload::default()
            };
        };
        let workload = self.for_engine(stored, queue.clone(), Arc::default());
        let time_used = workload.time_used.saturating_add(since.saturating_sub(stored.started_at().unwrap_or(since)));
        Workload { time_used, ..workload }
    }

    fn hold_in_engine(&mut self, key: &Key, count: &Count, charged: &Charged, counts_as_use: bool) {
        let running = if charged.added_to.is_some() { &[][..] } else { &charged.excess.running };
        // Until it is reported, the running pods may only seem to run. So a preemptor waits for them to end.
        let is_expected_to_end = !charged.is_reported || self.engine.is_victim(charged.running_id);
        let parts =
            [(charged.running_id, running, is_expected_to_end), (charged.stopping_id, &charged.excess.stopping, true)];
        for (id, grants, evicted) in parts {
            let Some((queues, (_, since))) = count.queues.as_ref().zip(charged.since).filter(|_| !grants.is_empty())
            else {
                self.engine.remove(id);
                continue;
            };
            let started = counts_as_use.then_some(since);
            let allocation = Allocation { admission: admission(grants), since, started, evicted, starting: false };
            self.engine.put(id, Arc::new(self.excess_as_workload(key, queues, since)), Some(allocation));
        }
    }

    fn report_excess(&mut self, key: &Key, count: &Count, charged: &mut Charged) {
        let Excess { running, stopping } = &count.excess;
        let reported = count.queues.as_ref().filter(|_| charged.is_reported).map(|(queue, local)| {
            (queue, (key.0.clone(), local.clone()), admission(&[&running[..], stopping].concat()))
        });
        let contribution =
            reported.clone().map(|(queue, local, used)| Contribution::of_excess(local, queue.clone(), used));
        if contribution != charged.contribution {
            let (now, before) = (self.second(), charged.meter.held().map(|(local, _)| local.clone()));
            charged.meter.close(&mut self.books.ledger, now);
            if let Some((_, local, used)) = reported.clone() {
                charged.meter.hold(&mut self.books.ledger, (local, used), [now, now]);
            }
            before
                .into_iter()
                .chain(reported.clone().map(|(_, local, _)| local))
                .for_each(|local| self.ledger_changed(local));
            self.recount(charged.contribution.as_ref(), contribution.as_ref());
            charged.contribution = contribution;
        }
        let Some((queue, ..)) = reported.filter(|_| self.is_deciding()) else { return };
        let name = &key.1;
        for (index, grants) in [running, stopping].into_iter().enumerate() {
            if grants.is_empty() || std::mem::replace(&mut charged.was_told[index], true) {
                continue;
            }
            let amounts =
                grants.iter().map(|grant| format!("{} {}", quantity(&grant.resource, grant.amount), grant.resource));
            let amounts = Vec::from_iter(amounts).join(", ");
            let charge = format!("{amounts} more than Workload {name} holds. ClusterQueue {queue} is charged for that");
            let note = match index {
                0 => Event::new(
                    "ExcessPodsCharged",
                    format!("Running pods request {charge} until they end or are deleted"),
                )
                .warning(),
                _ => Event::new(
                    "StoppingPodsCharged",
                    format!("Pods in their grace period request {charge} until they have stopped"),
                ),
            };
            self.event_about_pods(key, note).into_iter().for_each(|event| self.events.push(event, self.now));
        }
    }

    /// It goes to their job or, if that is gone, to one of them.
    fn event_about_pods(&self, key: &Key, note: Event) -> Option<ObjectEvent> {
        if let Some((_, job)) = self.stored_workload(key).and_then(|(_, stored)| self.job_of(stored)) {
            return Some(job.event(note));
        }
        let pod = self.pods.records.get(self.pod_charges.by_workload.get(key)?.pods.first()?)?;
        Some(ObjectEvent::new((POD.api_version(), POD.kind), &Meta::at(&pod.key, &pod.uid, &pod.version), note))
    }
}
