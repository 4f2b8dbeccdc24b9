//! Turns the next action of a Workload's lifecycle into a request.

use berth_api::json::patch::{annotation_pointer, set};
use berth_api::keys;
use berth_api::resources::{Workload, WorkloadSpec, WorkloadStatus};
use berth_model::jobs::POD;
use berth_report::warnings::Adviser;
use serde_json::json;

use super::earlier_runs::EarlierRuns;
use super::owner::pods_due_at;
use crate::change::Change;
use crate::ids::WorkloadId;
use crate::lifecycle::conditions::{ADMISSION_CONDITIONS, PREEMPTED, QUOTA_RESERVED};
use crate::lifecycle::job::priority;
use crate::lifecycle::workload::WorkloadAction;
use crate::lifecycle::{Event, StoredWorkload};
use crate::queue::{Action, ObjectEvent};
use crate::reconcilers::Context;
use crate::reconcilers::job::new_workload::{build_workload, read_job};
use crate::reconcilers::pod_group::PodGroupReconciler;
use crate::request::{ADMISSION_MANAGER, GROUP_MANAGER, RECLAIM_MANAGER, Request};
use crate::scheduler::QueueState;
use crate::watched_kind::WatchedKind;

const KIND: WatchedKind = WatchedKind::Workload;

pub(super) struct WorkloadContext<'a> {
    pub(super) id: WorkloadId,
    pub(super) stored: &'a StoredWorkload,
    pub(super) pod_groups: &'a PodGroupReconciler,
}

impl WorkloadContext<'_> {
    pub(super) fn request(&self, action: WorkloadAction, cx: &mut Context) -> Action {
        let (meta, runs) = (&self.stored.meta, EarlierRuns::of(self.id, self.stored, cx.store, cx.scheduler));
        let is_only_reason = matches!(action, WorkloadAction::ApplyStatus { is_urgent: false, .. });
        let (request, events) = match action {
            WorkloadAction::Idle { until } => return Action::wait_until(until),
            WorkloadAction::ApplyStatus { mut status, mut events, .. } => {
                runs.add_if_released(&mut status);
                events.extend(self.size_warnings(&status, cx));
                (self.status_request(*status, cx), events)
            }
            WorkloadAction::ApplyReclaimablePods(pods) => {
                let conditions = Vec::from_iter(runs.earlier_sizes());
                let mut status = json!(WorkloadStatus { conditions, ..WorkloadStatus::default() });
                // An empty list must be sent too, and the type would leave it out.
                status["reclaimablePods"] = json!(pods);
                (Request::apply(KIND, meta, RECLAIM_MANAGER, status), Vec::new())
            }
            WorkloadAction::ApplyReplacementCondition(conditions) => {
                (Request::apply(KIND, meta, GROUP_MANAGER, json!({"conditions": conditions})), Vec::new())
            }
            WorkloadAction::Patch(operations, event) => {
                let is_first_try = cx.queue.in_flight.attempts(self.id) == 0;
                match runs.status_before_patch(&operations).filter(|_| is_first_try) {
                    Some(status) => (self.status_request(status, cx), Vec::new()),
                    None => (Request::patch(KIND, meta, operations), Vec::from_iter(event)),
                }
            }
            WorkloadAction::PatchStatus(operations) => (Request::patch(KIND, meta, operations).on_status(), Vec::new()),
            WorkloadAction::Delete(event) => (Request::delete(KIND, meta), vec![event]),
            WorkloadAction::CreateVariant(flavor) => return super::variant::create(self.stored, &flavor, cx.store),
            WorkloadAction::RebuildSpec => return self.rebuild_spec(cx),
            WorkloadAction::AwaitHistory { is_urgent } => {
                cx.report(Change::WorkloadOver { id: self.id, is_urgent });
                return Action::Done;
            }
            WorkloadAction::LookUpOwner => {
                let kind = cx.store.queued_kind(self.stored).filter(|kind| *kind != POD);
                let Some((kind, owner)) = kind.zip(self.stored.owner()) else {
                    return Action::RequeueAt(pods_due_at(self.stored));
                };
                (Request::get(WatchedKind::of_job(kind), &meta.namespace, &owner.name), Vec::new())
            }
        };
        Action::send(request, meta).with_events(self.address(events, cx)).only_reason(is_only_reason)
    }

    /// A write that changes nothing but the resourceVersion, so that an earlier write without a response can no longer
    /// take effect.
    pub(super) fn cancel_unsettled_write(&self) -> Action {
        let meta = &self.stored.meta;
        let add_annotations = (!self.stored.has_annotations).then(|| set("/metadata/annotations", json!({})));
        let operations =
            add_annotations.into_iter().chain([set(annotation_pointer(keys::SETTLED), &*meta.resource_version)]);
        Action::send(Request::patch(KIND, meta, operations.collect()), meta)
    }

    fn status_request(&self, mut status: WorkloadStatus, cx: &Context) -> Request {
        // An apply cannot remove a field that another field manager owns too, and then has no effect.
        if cx.queue.in_flight.had_no_effect(self.id) {
            return Request::patch(KIND, &self.stored.meta, vec![set("/status", status)]).on_status();
        }
        status.conditions.retain(|condition| ADMISSION_CONDITIONS.contains(&condition.type_.as_str()));
        status.reclaimable_pods.clear();
        Request::apply(KIND, &self.stored.meta, ADMISSION_MANAGER, status)
    }

    /// Gives each Event its object. The Event of a preemption may bring one for the preemptor with it.
    fn address(&self, events: Vec<Event>, cx: &Context) -> Vec<ObjectEvent> {
        let (store, is_preempted) = (cx.store, events.iter().any(|event| event.reason == PREEMPTED));
        let preemption = cx.scheduler.entry(self.id).preemption.as_ref().filter(|_| is_preempted);
        let to_preemptor = preemption.and_then(|preemption| {
            let (preemptor, event) = preemption.preemptor_event.as_deref()?;
            Some(ObjectEvent::about_workload(&store.workloads.get(*preemptor)?.meta, event.clone()))
        });
        let job =
            || store.job_of(self.stored).or_else(|| self.pod_groups.representative(&self.stored.meta.key(), store));
        let addressed = events.into_iter().filter_map(|event| match event.about_job {
            true => job().map(|job| job.event(event)),
            false => Some(ObjectEvent::about_workload(&self.stored.meta, event)),
        });
        addressed.chain(to_preemptor).collect()
    }

    /// Warns of pods that fit no node: when the Workload is first evaluated, and when it gets its flavors. In a queue
    /// that checks the sizes of nodes, the reason why the Workload is pending says so instead.
    fn size_warnings(&self, status: &WorkloadStatus, cx: &Context) -> Vec<Event> {
        let (stored, entry, catalog) = (self.stored, cx.scheduler.entry(self.id), &cx.store.catalog);
        let admission = entry.assumed.as_ref().map(|assumed| &*assumed.allocation.admission);
        let is_due = match &entry.state {
            QueueState::Queued(workload) if !catalog.checks_nodes(&workload.queue) => {
                stored.status.condition(QUOTA_RESERVED).is_none() && status.condition(QUOTA_RESERVED).is_some()
            }
            _ => admission.is_some() && status.admission.is_some(),
        };
        if !is_due {
            return Vec::new();
        }
        let adviser = Adviser { catalog, nodes: cx.scheduler.engine().node_cache().nodes() };
        let messages = adviser.on_sizes((&stored.meta.namespace, &stored.spec.queue), &stored.spec.pod_sets, admission);
        let about_job = cx.store.queued_kind(stored).is_some();
        messages.into_iter().map(|message| Event { about_job, ..Event::new("FitsNoNode", message).warning() }).collect()
    }

    /// Gives a pending Workload the spec that its changed job calls for. It keeps its position in the queue.
    fn rebuild_spec(&self, cx: &mut Context) -> Action {
        let (store, meta) = (cx.store, &self.stored.meta);
        let Some(job) = store.job_of(self.stored) else { return Action::Done };
        let built = priority(&job.digest, &store.catalog).and_then(|priority| build_workload(job, 0, priority, store));
        match built {
            Ok(None) => Action::send(read_job(job), meta),
            Ok(Some(Workload { spec, .. })) => {
                let operations = vec![set("/spec", WorkloadSpec { active: self.stored.spec.active, ..spec })];
                let event = Event::new("UpdatedWorkload", format!("Updated Workload {} to match the job", meta.name));
                Action::send(Request::patch(KIND, meta, operations), meta).with_events([job.event(event)])
            }
            // A new Workload would be active, and so would undo the deactivation.
            Err(why) if !self.stored.spec.active => cx.warn(job, why),
            // Without a Workload, the job is told what is wrong with it, and takes no quota meanwhile.
            Err(_) => Action::send(Request::delete(KIND, meta), meta),
        }
    }
}
