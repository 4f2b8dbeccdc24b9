//! Writes each Workload's status: its admission, its eviction, its end, or the reason why it is pending.

mod decision;
mod earlier_runs;
mod owner;
mod request;
mod variant;

use berth_api::resources::CheckState;
use berth_model::pending::PendingCategory;
use berth_report::pod_diagnosis::FAILED_UPDATE;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use self::request::WorkloadContext;
use super::Context;
use super::multikueue::MultiKueue;
use super::pod_group::PodGroupReconciler;
use super::provisioning::ProvisioningReconciler;
use crate::change::{Change, Reconfiguration};
use crate::ids::{JobId, Key, WorkloadId};
use crate::lifecycle::conditions::QUOTA_RESERVED;
use crate::lifecycle::workload::{ObservedWorkload, SchedulerDecision, WorkloadAction, next_action};
use crate::lifecycle::{Event, StoredWorkload};
use crate::queue::{Action, Debounce, Lane, ObjectEvent, Response, Versions};
use crate::request::{Outcome, Verb};
use crate::scheduler::{QueueState, Scheduler, engine_input};
use crate::store::Store;

#[derive(Default)]
struct Record {
    /// Whether the reason why it is pending must be worked out again. A mere change in the use of quota does not count.
    needs_reason: bool,
    /// The category of the reason that was last worked out.
    last_category: PendingCategory,
    /// Whether its WorkloadPriorityClass has changed since it was last up to date.
    has_new_priority: bool,
    /// Whether its job or its pods are known to be gone, and not merely not yet seen.
    is_owner_gone: bool,
    /// What its job was last told of its pending admission checks.
    check_messages: Option<Box<str>>,
}

#[derive(Default)]
pub(crate) struct WorkloadReconciler {
    records: FxHashMap<WorkloadId, Record>,
    /// Paces the renewal of all reasons after the nodes have changed.
    after_node_change: Debounce,
}

impl WorkloadReconciler {
    pub(crate) fn last_category(&self, id: WorkloadId) -> PendingCategory {
        self.records.get(&id).map(|record| record.last_category).unwrap_or_default()
    }

    pub(super) fn on_change(&mut self, change: &Change, cx: &mut Context) {
        let store = cx.store;
        match change {
            Change::Workload { id, old } => self.on_update(*id, old.as_deref(), cx),
            Change::WorkloadDeleted { id, old } => {
                self.records.remove(id);
                cx.queue.add_all(store.related_slices([&**old]));
                cx.queue.add_all(store.relatives(old));
            }

            // Its job, its pods and its ProvisioningRequests.
            Change::Job(job) => add_workloads_that_depend_on(job.id, job.has_new_readiness, cx),
            Change::JobDependency(id) => add_workloads_that_depend_on(*id, false, cx),
            Change::JobWriteSettled(id) => {
                store.jobs.get(*id).into_iter().for_each(|job| add_owned_by(&job.meta.uid, cx))
            }
            Change::JobSetup(id) => {
                for (id, _) in store.jobs.get(*id).into_iter().flat_map(|job| store.workloads.owned_by(&job.meta.uid)) {
                    cx.queue.in_flight.cancel_read(id);
                    cx.queue.add_for_reason(id);
                }
            }
            Change::JobDeleted { uid, .. } => {
                store.workloads.owned_by(uid).for_each(|(id, _)| self.edit(id, |record| record.is_owner_gone = true));
                add_owned_by(uid, cx);
            }
            Change::WorkloadLostPods(id) => {
                self.edit(*id, |record| record.is_owner_gone = true);
                cx.queue.add(*id);
            }
            Change::WorkloadPods(name) => {
                let releasing = store.workload_for_pods(name).filter(|(_, stored)| stored.is_releasing_quota());
                cx.queue.add_all(releasing.map(|(id, _)| id));
            }
            Change::WorkloadInputs(id) | Change::ProvisioningRequest { workload: Some(id), .. } => cx.queue.add(*id),

            // The scheduler.
            Change::Decision(id)
            | Change::PodsMayHaveStopped(id)
            | Change::RunsStored(id)
            | Change::MustStop(Key::Workload(id)) => cx.queue.add(*id),
            Change::AssumptionEnded(id) => add_related_slices(*id, cx),
            Change::QueueState(id) => self.edit(*id, |record| record.needs_reason = true),
            Change::PendingReason(id) => {
                self.edit(*id, |record| record.needs_reason = true);
                cx.queue.add_for_reason(*id);
            }
            Change::Reconfigured(reconfiguration) => self.on_reconfigured(reconfiguration, cx),

            // What the controller knows of the cluster.
            Change::WatchState | Change::NodeCacheSynced => add_those_with_checks_or_evictions(cx),
            Change::Elected | Change::Readability | Change::HistoryFailing(true) => {
                cx.queue.add_all(store.workloads.select(|_| true))
            }
            _ => {}
        }
    }

    fn edit(&mut self, id: WorkloadId, edit: impl FnOnce(&mut Record)) {
        self.records.entry(id).and_modify(edit);
    }

    fn on_update(&mut self, id: WorkloadId, old: Option<&StoredWorkload>, cx: &mut Context) {
        let Some(new) = cx.store.workloads.get(id) else { return };
        let record = self.records.entry(id).or_default();
        let is_alike = old.is_some_and(|old| {
            old.meta.generation == new.meta.generation && old.admission().is_some() == new.admission().is_some()
        });
        record.needs_reason |= !is_alike || new.status.condition(QUOTA_RESERVED).is_none();
        let [old_owner, new_owner] = [old, Some(new)].map(|stored| Some(&stored?.owner()?.uid));
        record.is_owner_gone &= old_owner == new_owner;
        cx.queue.add_all(cx.store.related_slices(old.into_iter().chain([new])));
        let relatives = cx.store.relatives(new);
        if let Some(parent) = relatives.last().filter(|_| old.is_none() && new.is_variant()) {
            cx.queue.in_flight.settle_creation(*parent);
        }
        cx.queue.add_all(relatives);
        cx.queue.add(id);
    }

    fn on_reconfigured(&mut self, Reconfiguration { catalog, workloads, .. }: &Reconfiguration, cx: &mut Context) {
        if catalog.checks {
            add_those_with_checks_or_evictions(cx);
        }
        for &id in workloads {
            let (Some(stored), Some(record)) = (cx.store.workloads.get(id), self.records.get_mut(&id)) else {
                continue;
            };
            record.needs_reason = true;
            record.has_new_priority |= catalog.has_new_priority_for(stored);
            // It may have to be evicted, or be let back into its queue.
            if stored.admission().is_some() || stored.is_backing_off() {
                cx.queue.add(id);
            } else {
                cx.queue.add_for_reason(id);
            }
        }
    }

    /// Has the reasons of pending Workloads renewed if the nodes have changed, but not too often.
    pub(crate) fn follow_nodes(&mut self, cx: &mut Context) {
        let (store, scheduler) = (cx.store, cx.scheduler);
        let versions = node_versions(store, scheduler);
        let Some(versions) = versions.filter(|versions| self.after_node_change.is_due(*versions, store.now)) else {
            return;
        };
        let mut affected = Vec::new();
        for (id, record) in &mut self.records {
            let QueueState::Queued(workload) = &scheduler.entry(*id).state else { continue };
            // A reason may still be missing, since the engine gives none in a cohort whose nodes it does not know yet.
            record.needs_reason |= store.catalog.checks_nodes(&workload.queue);
            affected.extend(record.needs_reason.then_some(*id));
        }
        affected.sort_unstable();
        self.after_node_change.record(versions, affected.len(), store.now);
        affected.into_iter().for_each(|id| cx.queue.add_for_reason(id));
    }

    pub(crate) fn next_deadline(&self, store: &Store, scheduler: &Scheduler) -> Option<Timestamp> {
        self.after_node_change.due_at(node_versions(store, scheduler)?)
    }

    pub(super) fn reconcile(
        &mut self,
        id: WorkloadId,
        lane: Lane,
        pod_groups: &PodGroupReconciler,
        (provisioning, multikueue): (&ProvisioningReconciler, &mut MultiKueue),
        cx: &mut Context,
    ) -> Action {
        let (store, scheduler) = (cx.store, cx.scheduler);
        let (Some(stored), Some(record)) = (store.workloads.get(id), self.records.get_mut(&id)) else {
            return Action::Done;
        };
        let is_unsettled = cx.queue.in_flight.is_unsettled(id);
        // The admission of a new slice is worked out from this Workload's, which must not change until that is stored.
        let has_assumed_successor = store.successors(stored).any(|(next, _)| scheduler.entry(next).assumed.is_some());
        if has_assumed_successor && !is_unsettled {
            return Action::Done;
        }
        let decision = decision::for_workload(id, stored, record.needs_reason, cx);
        if let SchedulerDecision::Pending { why, .. } = &decision {
            record.last_category = why.category();
        }
        let dispatch = multikueue.dispatch(id, stored, &decision, store);
        let mut pods = decision::observed_pods(id, stored, provisioning, store, scheduler);
        pods.is_cleanup_pending |= dispatch.as_ref().is_some_and(|dispatch| dispatch.may_still_run);
        let dispatch_due_at = dispatch.as_ref().and_then(|dispatch| dispatch.until);
        let action = next_action(&ObservedWorkload {
            dispatch,
            now: store.now,
            catalog: &store.catalog,
            workload: stored,
            owner: owner::find(id, stored, record.is_owner_gone, pod_groups, &cx.queue.in_flight, store),
            predecessor: store.predecessor(stored).map(|(_, predecessor)| predecessor),
            replaced_by: store.admitted_successor(stored).map(|next| &*next.meta.name),
            family: decision::family(stored, store, scheduler),
            decision,
            limit: engine_input::time_limit(store, stored),
            dependencies: scheduler.dependencies.status(id, scheduler.engine()),
            class_has_changed: record.has_new_priority,
            awaits_history: !stored.is_variant() && scheduler.cache.runs.awaits(id, stored, store),
            pods,
        });
        let workload = WorkloadContext { id, stored, pod_groups };
        match action {
            WorkloadAction::Idle { .. } if has_assumed_successor => workload.cancel_unsettled_write(),
            WorkloadAction::Idle { until } => {
                // An earlier write may yet put an outdated reason in place of the one that is stored now.
                record.needs_reason &= is_unsettled;
                record.has_new_priority = false;
                relay_check_messages(stored, &mut record.check_messages, pod_groups, cx);
                Action::wait_until(
                    until
                        .into_iter()
                        .chain(scheduler.entry(id).backoff_until)
                        .chain(dispatch_due_at.filter(|due| *due > store.now))
                        .min(),
                )
            }
            WorkloadAction::ApplyStatus { is_urgent: false, .. } if lane == Lane::Urgent => Action::Defer,
            action => workload.request(action, cx),
        }
    }

    pub(super) fn on_response(&mut self, id: WorkloadId, response: &Response, cx: &mut Context) {
        let (Some(stored), Some(record)) = (cx.store.workloads.get(id), self.records.get_mut(&id)) else { return };
        if let Some(why) = response.refusal_to_report() {
            let event = Event::new(FAILED_UPDATE, format!("The Workload cannot be updated: {why}")).warning();
            cx.queue.record_event(ObjectEvent::about_workload(&stored.meta, event));
        }
        add_related_slices(id, cx);
        // The only thing that is read for a Workload is its job.
        match (response.verb, &response.outcome) {
            (Verb::Get, Outcome::Done(job)) if stored.owner().is_some_and(|owner| owner.uid == job.meta.uid) => {
                if cx.store.jobs.is_current(&job.meta) {
                    cx.queue.retry_now(id.into());
                }
            }
            (Verb::Get, Outcome::Done(_) | Outcome::NotFound) => {
                // If it was known to be gone already, the watch still shows the job, and is about to show its deletion.
                if !std::mem::replace(&mut record.is_owner_gone, true) {
                    cx.queue.retry_now(id.into());
                }
            }
            (_, outcome) => {
                cx.report(Change::WorkloadRequestEnded { id, is_refused: matches!(outcome, Outcome::Refused(_)) })
            }
        }
    }
}

/// Repeats on the job what its pending admission checks say, such as an autoscaler's estimate.
fn relay_check_messages(
    stored: &StoredWorkload,
    told: &mut Option<Box<str>>,
    pod_groups: &PodGroupReconciler,
    cx: &mut Context,
) {
    let pending = stored
        .status
        .admission_checks
        .iter()
        .filter(|check| check.state == CheckState::Pending && !check.message.is_empty());
    let messages = Vec::from_iter(
        pending.filter(|_| stored.awaits_checks()).map(|check| format!("{}: {}", check.name, check.message)),
    );
    let new = (!messages.is_empty()).then(|| Box::from(messages.join("; ")));
    let job = || cx.store.job_of(stored).or_else(|| pod_groups.representative(&stored.meta.key(), cx.store));
    if let Some((message, job)) = new.as_deref().filter(|_| new != *told).and_then(|message| Some((message, job()?))) {
        cx.queue.record_event(job.event(Event::new("UpdatedAdmissionCheck", message)));
    }
    *told = new;
}

/// None until the nodes are known.
fn node_versions(store: &Store, scheduler: &Scheduler) -> Option<Versions> {
    Some((scheduler.node_generation(store)?, store.nodes.version))
}

fn add_owned_by(job_uid: &str, cx: &mut Context) {
    for (id, _) in cx.store.workloads.owned_by(job_uid) {
        cx.queue.in_flight.cancel_read(id);
        cx.queue.add(id);
    }
}

/// The job's own Workloads, the prebuilt Workload that it names and, if its readiness has changed, its ancestor's.
fn add_workloads_that_depend_on(job: JobId, has_new_readiness: bool, cx: &mut Context) {
    let Some(job) = cx.store.jobs.get(job) else { return };
    cx.queue.add_all(cx.store.adoptable_workload(job));
    for group in (0..job.digest.progress.groups).take_while(|_| job.digest.origin_uid.is_some()) {
        let name = cx.store.workload_name_for(&job.meta, job.digest.kind.group_name(job.identity_of_groups(), group));
        cx.queue.add_all(cx.store.workload_named(&(job.meta.namespace.clone(), name.into())).map(|(id, _)| id));
    }
    add_owned_by(&job.meta.uid, cx);
    if let Some(ancestor) = has_new_readiness.then(|| cx.store.queued_ancestor(job)).flatten() {
        add_owned_by(&ancestor.uid, cx);
    }
}

fn add_related_slices(id: WorkloadId, cx: &mut Context) {
    let related = cx.store.related_slices(cx.store.workloads.get(id));
    let relatives = cx.store.workloads.get(id).into_iter().flat_map(|stored| cx.store.relatives(stored));
    cx.queue.add_all(related.into_iter().chain(relatives).filter(|other| *other != id));
}

/// Their next step depends on what is known of ProvisioningRequests, pods and nodes.
fn add_those_with_checks_or_evictions(cx: &mut Context) {
    cx.queue.add_all(cx.store.workloads.select(|stored| {
        stored.admission().is_some() && (stored.is_releasing_quota() || !stored.status.admission_checks.is_empty())
    }));
}
