//! Turns a Workload's next step into a request.

use std::time::Duration;

use berth_api::json::patch::{annotation_pointer, set};
use berth_api::keys;
use berth_api::resources::{API_VERSION, Resource, Workload, WorkloadSpec, WorkloadStatus};
use berth_engine::Synced;
use berth_model::digest::requests;
use berth_model::jobs::POD;
use serde_json::json;

use super::events::ObjectEvent;
use super::exchange::Move;
use super::feeds::Feed;
use super::lanes::Lane;
use super::lodging::Upheaval;
use super::pods::PodRecord;
use super::workloads::{Standing, WorkloadRecord};
use super::{Id, State};
use crate::lifecycle::conditions::{ADMISSION_CONDITIONS, EVICTED, PREEMPTED, QUOTA_RESERVED};
use crate::lifecycle::job::priority;
use crate::lifecycle::workload::{self, ObservedPods, ObservedWorkload, SchedulerDecision, WorkloadAction};
use crate::lifecycle::{Event, StoredWorkload, after};
use crate::object::Meta;
use crate::request::{ADMISSION_MANAGER, GROUP_MANAGER, Outcome, RECLAIM_MANAGER, Request, Verb};
use crate::source::Source;

/// How long a Workload whose admission was refused leaves the quota to others.
const BENCH_TIME: Duration = Duration::from_secs(30);

impl State {
    pub(super) fn examine_workload(&mut self, id: Id, lane: Lane) -> Move {
        self.lift_what_has_lapsed(id);
        self.decide();
        self.follow_requests(id);
        let Some(record) = self.workloads.get(&id) else { return Move::Rest(None) };
        // What is being stored for its growth rests on what it holds.
        let is_base = self.successors(&record.stored).any(|(_, next)| next.assumed.is_some());
        if is_base && !self.exchanges.is_unsettled(id) {
            return Move::Rest(None);
        }
        let verdict = self.verdict(id, record);
        if let SchedulerDecision::Pending { why, .. } = &verdict {
            record.last_ground.set(why.category());
        }
        let step = workload::next_action(&ObservedWorkload {
            now: self.now,
            catalog: &self.catalog,
            workload: &record.stored,
            owner: self.owner(id, record),
            predecessor: self.predecessor(&record.stored).map(|(_, holder)| &holder.stored),
            replaced_by: self.replaced_by(record).map(|next| &*next.meta.name),
            decision: verdict,
            limit: self.limit_of(&record.stored),
            class_has_changed: record.class_has_changed,
            pods: self.node_facts(id, record),
        });
        let meta = &record.stored.meta;
        let send = if matches!(step, WorkloadAction::ApplyStatus { is_urgent: false, .. }) {
            Move::send_reason
        } else {
            Move::send
        };
        let (request, notes) = match step {
            // Its growth waits for an unanswered write. One that moves its resourceVersion rules that out.
            WorkloadAction::Idle { .. } if is_base => {
                let fence = set(annotation_pointer(keys::SETTLED), &*meta.resource_version);
                let scaffold = (!record.stored.has_annotations).then(|| set("/metadata/annotations", json!({})));
                (Request::patch(Source::Workload, meta, scaffold.into_iter().chain([fence]).collect()), Vec::new())
            }
            WorkloadAction::Idle { until } => {
                let until = until.into_iter().chain(record.benched_until).min();
                // An earlier write may yet put an outdated reason in place of the one that is seen.
                let is_in_doubt = self.exchanges.is_unsettled(id);
                self.workloads.entry(id).and_modify(|record| {
                    (record.needs_reason, record.class_has_changed) = (record.needs_reason && is_in_doubt, false);
                });
                return Move::Rest(until);
            }
            WorkloadAction::ApplyStatus { is_urgent: false, .. } if lane == Lane::Urgent => return Move::Defer,
            WorkloadAction::ApplyStatus { mut status, events: mut notes, .. } => {
                self.note_release(record, &mut status);
                notes.extend(self.size_warnings(record, &status));
                (self.status_request(id, meta, *status), notes)
            }
            WorkloadAction::ApplyReclaimablePods(pods) => {
                let conditions = Vec::from_iter(self.earlier_sizes(record));
                let mut status = json!(WorkloadStatus { conditions, ..WorkloadStatus::default() });
                status["reclaimablePods"] = json!(pods);
                (Request::apply(Source::Workload, meta, RECLAIM_MANAGER, status), Vec::new())
            }
            WorkloadAction::ApplyReplacementCondition(conditions) => {
                (Request::apply(Source::Workload, meta, GROUP_MANAGER, json!({"conditions": conditions})), Vec::new())
            }
            WorkloadAction::Patch(operations, note) => match self.status_before(id, record, &operations) {
                Some(status) => (self.status_request(id, meta, status), Vec::new()),
                None => (Request::patch(Source::Workload, meta, operations), Vec::from_iter(note)),
            },
            WorkloadAction::PatchStatus(operations) => {
                (Request::patch(Source::Workload, meta, operations).on_status(), Vec::new())
            }
            WorkloadAction::Delete(note) => (Request::delete(Source::Workload, meta), vec![note]),
            WorkloadAction::RebuildSpec => return self.rewrite(id),
            WorkloadAction::LookUpOwner => {
                let Some((kind, owner)) =
                    self.queued_kind(&record.stored).filter(|kind| *kind != POD).zip(record.stored.owner())
                else {
                    return Move::Rest(Some(record.stored.pods_are_due_at()));
                };
                (Request::get(Source::of_job(kind), &meta.namespace, &owner.name), Vec::new())
            }
        };
        send(request, &meta.resource_version, self.events_of(record, notes))
    }

    /// The Event of a preemption may bring one for the preemptor with it.
    fn events_of(&self, record: &WorkloadRecord, notes: Vec<Event>) -> Vec<ObjectEvent> {
        let is_preempted = notes.iter().any(|note| note.reason == PREEMPTED);
        let to_preemptor = record.preemption.as_ref().filter(|_| is_preempted).and_then(|preemption| {
            let (preemptor, note) = preemption.to_preemptor.as_deref()?;
            self.event(&self.workloads.get(preemptor)?.stored, note.clone())
        });
        let events = notes.into_iter().filter_map(|note| self.event(&record.stored, note));
        events.chain(to_preemptor).collect()
    }

    fn node_facts<'a>(&'a self, id: Id, record: &'a WorkloadRecord) -> ObservedPods<'a> {
        let (stored, is_known) = (&record.stored, self.engine.synced() == Synced::NodesAndPods);
        let takes_room = || {
            let queue = stored.admission().and_then(|given| self.catalog.cluster().queues.get(&*given.cluster_queue));
            stored.has_topology_assignment() || queue.is_some_and(|queue| queue.checks_room())
        };
        // Whoever else looks after a Workload knows when its pods have stopped, but not when their room is free.
        let is_own = self.queued_kind(stored).is_some_and(|kind| kind.is_suspendable());
        let remains = |pod: &PodRecord| (is_own || pod.digest.stops_by.is_some()) && self.may_run(pod);
        let has_pods = || {
            (is_own || takes_room())
                && self.feeds.is_readable(Source::Pod)
                && (self.feeds.of(Source::Pod) != Feed::Listed
                    || self.pods.of(&record.key()).any(|(_, pod)| remains(pod)))
        };
        ObservedPods {
            has_room_reserved: is_known.then(|| self.engine.node_cache().is_fully_assumed(id)),
            is_cleanup_pending: stored.is_releasing_quota()
                && (has_pods() || (stored.is(EVICTED) && self.may_have_requests(stored))),
            running_pods: self.pod_charges.running_pods(&record.key()),
            over_quota: self.pod_charges.reason_to_stop(id),
            quota_violation: self
                .resource_quotas
                .likely_refusal(id, &stored.meta.namespace)
                .filter(|_| self.feeds.is_readable(Source::Pod)),
            provisioning_requests: self.inquiries(id, stored),
        }
    }

    /// Said when a Workload is first judged, and when it gets a flavor. Where sizes are checked, its reason says it.
    fn size_warnings(&self, record: &WorkloadRecord, status: &WorkloadStatus) -> Vec<Event> {
        let (stored, given) = (&record.stored, record.assumed.as_ref().map(|assumed| &*assumed.allocation.admission));
        let is_due = match &record.standing {
            Standing::InLine(workload) if !self.catalog.checks_nodes(&workload.queue) => {
                stored.status.condition(QUOTA_RESERVED).is_none() && status.condition(QUOTA_RESERVED).is_some()
            }
            _ => given.is_some() && status.admission.is_some(),
        };
        let warnings = is_due.then(|| {
            self.adviser().on_sizes((&stored.meta.namespace, &stored.spec.queue), &stored.spec.pod_sets, given)
        });
        let about_job = self.queued_kind(stored).is_some();
        warnings
            .into_iter()
            .flatten()
            .map(|message| Event { about_job, ..Event::new("FitsNoNode", message).warning() })
            .collect()
    }

    /// Ends a time on the bench, and calls off an eviction that nobody waits for any more.
    fn lift_what_has_lapsed(&mut self, id: Id) {
        let Some(record) = self.workloads.get_mut(&id) else { return };
        let is_back = record.benched_until.take_if(|until| *until <= self.now).is_some();
        let is_spared = record.preemption.is_some() && !self.engine.is_victim(id) && !self.exchanges.is_unsettled(id);
        if is_spared {
            self.drop_preemption(id);
            self.lodging.untended.insert(id);
        }
        if is_back
            || is_spared
            || self.workloads.get(&id).is_some_and(|record| record.assumed.is_some() && self.exchanges.attempts(id) > 0)
        {
            self.place(id);
        }
    }

    fn status_request(&self, id: Id, meta: &Meta, mut status: WorkloadStatus) -> Request {
        // An apply cannot remove what another field manager owns too.
        if self.exchanges.was_in_vain(id) {
            return Request::patch(Source::Workload, meta, vec![set("/status", status)]).on_status();
        }
        status.conditions.retain(|condition| ADMISSION_CONDITIONS.contains(&condition.type_.as_str()));
        status.reclaimable_pods.clear();
        Request::apply(Source::Workload, meta, ADMISSION_MANAGER, status)
    }

    fn verdict(&self, id: Id, record: &WorkloadRecord) -> SchedulerDecision {
        if let Some(assumed) = &record.assumed {
            let admission = || {
                let given = assumed.whole.as_deref().unwrap_or(&assumed.allocation.admission);
                let mut admission = record.stored.spec.admission(&assumed.workload.queue, given);
                self.catalog.mark_delayed(&mut admission);
                admission
            };
            let has_base =
                self.predecessor(&record.stored).is_none_or(|(holder, _)| !self.exchanges.is_unsettled(holder));
            return if has_base && self.may_store_admission(assumed) {
                SchedulerDecision::Admit(admission())
            } else {
                SchedulerDecision::None
            };
        }
        if let Some(preemption) = record.preemption.as_ref().filter(|preemption| self.may_store_eviction(preemption)) {
            return SchedulerDecision::Preempt { cause: preemption.cause, message: preemption.message.clone() };
        }
        if let Some(message) = self.reason_to_change_flavors(&record.stored) {
            return SchedulerDecision::EvictForFlavorMigration(message);
        }
        match self.lodging.upheavals.get(&id).zip(record.stored.admission()) {
            Some((Upheaval::Moved(moved), given)) => {
                return SchedulerDecision::Relocate(record.stored.spec.relocated(given, moved));
            }
            Some((Upheaval::Stranded(why), _)) => return SchedulerDecision::EvictForNodeFailure(why.clone()),
            None => {}
        }
        match &record.standing {
            Standing::Hindered(why) if record.needs_reason => {
                SchedulerDecision::Pending { why: (**why).clone(), requests: Vec::new() }
            }
            Standing::InLine(workload) if record.needs_reason => {
                let Some(reason) = self.engine.explain(id) else { return SchedulerDecision::None };
                SchedulerDecision::Pending {
                    why: self.unavailable_pools().wait(workload.queue.clone(), reason),
                    requests: requests(workload),
                }
            }
            _ => SchedulerDecision::None,
        }
    }

    pub(super) fn event(&self, stored: &StoredWorkload, note: Event) -> Option<ObjectEvent> {
        if note.about_job {
            let pod = || self.jobs.get(&self.gangs.of(&stored.meta.key())?.addressee()?).map(|pod| &**pod);
            return Some(self.job_of(stored).map(|(_, job)| job).or_else(pod)?.event(note));
        }
        Some(ObjectEvent::new((API_VERSION.to_owned(), Workload::KIND), &stored.meta, note))
    }

    /// Gives a waiting Workload the spec that its changed job calls for. It keeps its place in line.
    fn rewrite(&mut self, id: Id) -> Move {
        let Some(stored) = self.workloads.get(&id).map(|record| &record.stored) else { return Move::Rest(None) };
        let Some((job_id, job)) = self.job_of(stored) else { return Move::Rest(None) };
        let made = priority(&job.digest, &self.catalog)
            .map_or_else(|why| Some(Err(why)), |priority| self.workload_from(job, 0, priority));
        let Some(made) = made else { return Move::send(job.read_request(), &stored.meta.resource_version, Vec::new()) };
        let note = Event::new("UpdatedWorkload", format!("Updated Workload {} to match the job", stored.meta.name));
        match made {
            Ok(Workload { spec, .. }) => {
                let operations = vec![set("/spec", WorkloadSpec { active: stored.spec.active, ..spec })];
                Move::send(
                    Request::patch(Source::Workload, &stored.meta, operations),
                    &stored.meta.resource_version,
                    vec![job.event(note)],
                )
            }
            // A new Workload would be active, and so undo a deactivation.
            Err(why) if !stored.spec.active => self.complain(job_id, why),
            // Without a Workload, the job is told what is wrong with it, and takes no quota meanwhile.
            Err(_) => {
                Move::send(Request::delete(Source::Workload, &stored.meta), &stored.meta.resource_version, Vec::new())
            }
        }
    }

    pub(super) fn workload_answered(&mut self, id: Id, verb: Verb, outcome: Outcome) {
        self.wake_slices(id);
        let Some(record) = self.workloads.get_mut(&id) else { return };
        let owner = record.stored.owner().map(|owner| owner.uid.clone());
        match (verb, outcome) {
            (Verb::Get, Outcome::Done(job)) if Some(&job.meta.uid) == owner.as_ref() => {
                if self.keep_source(*job) {
                    self.resume(id);
                }
            }
            (Verb::Get, Outcome::Done(_) | Outcome::NotFound) => {
                // A job that the watch still shows is about to go from there too.
                if !std::mem::replace(&mut record.owner_is_gone, true) {
                    self.resume(id);
                }
            }
            (Verb::Apply(GROUP_MANAGER), Outcome::Done(_)) if !record.is_absence_settled => {
                record.is_absence_settled = true;
                if self.exchanges.was_in_vain(id) && !self.exchanges.is_unsettled(id) {
                    self.exchanges.close(id);
                    self.resume(id);
                }
            }
            (_, Outcome::Refused(_)) if record.assumed.is_some() && !self.exchanges.is_unsettled(id) => {
                record.benched_until = Some(after(self.now, BENCH_TIME));
                self.place(id);
            }
            _ => self.note_failed_admission(id),
        }
    }
}
