//! Makes the Workload for a job.

use berth_api::resources::{Resource, Workload};
use berth_model::catalog::Priority;
use berth_model::intake::workload_for;
use berth_model::jobs::Predecessor;

use crate::lifecycle::job::cannot_be_queued;
use crate::lifecycle::{Event, StoredWorkload};
use crate::queue::{Action, CREATED_WORKLOAD};
use crate::reconcilers::Context;
use crate::request::{Request, Verb};
use crate::store::{JobRecord, Store};
use crate::watched_kind::WatchedKind;

/// The request that reads the whole job, which the store does not always keep.
pub(crate) fn read_job(job: &JobRecord) -> Request {
    Request::get(job.watched_kind(), &job.meta.namespace, &job.meta.name)
}

/// The Workload for the job, or for one `group` of a set. None if the job must be read first.
pub(crate) fn build_workload(
    job: &JobRecord,
    group: u32,
    priority: Priority,
    store: &Store,
) -> Result<Option<Workload>, Event> {
    let Some(manifest) = job.manifest() else { return Ok(None) };
    if let Some(problems) = &job.digest.fault {
        return Err(cannot_be_queued(problems));
    }
    workload_for(job.digest.kind, (&manifest, group), priority, &store.catalog).map(Some).map_err(cannot_be_queued)
}

/// Creates the Workload, and tells the job so.
pub(crate) fn send_workload(workload: &Workload, job: &JobRecord) -> Action {
    let request = Request::new(Verb::Create, WatchedKind::Workload.collection(&job.meta.namespace), workload);
    let event = Event::new(CREATED_WORKLOAD, format!("Held until its Workload {} is admitted", workload.name()));
    Action::send(request, &job.meta).with_events([job.event(event)])
}

/// `outgrown` is the present Workload of an elastic job that has grown.
pub(super) fn create_workload(
    job: &JobRecord,
    group: u32,
    priority: Priority,
    outgrown: Option<&StoredWorkload>,
    cx: &mut Context,
) -> Action {
    let mut workload = match build_workload(job, group, priority, cx.store) {
        Ok(Some(workload)) => workload,
        Ok(None) => return Action::send(read_job(job), &job.meta),
        Err(event) => return cx.warn(job, event),
    };
    let predecessor = outgrown.and_then(|stored| {
        Some(Predecessor { name: &stored.meta.name, first_slice: &stored.slice.as_ref()?.first, spec: &stored.spec })
    });
    let is_taken = |name: &str| cx.store.workload_named(&(job.meta.namespace.clone(), name.into())).is_some();
    job.digest.slice(&mut workload, (predecessor, &cx.store.catalog.settings), is_taken);
    send_workload(&workload, job)
}
