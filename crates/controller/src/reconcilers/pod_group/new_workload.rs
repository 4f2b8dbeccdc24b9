//! Makes the Workload for a single pod or a pod group.

use berth_model::intake::{GroupIntake, GroupMember};

use crate::lifecycle::Event;
use crate::lifecycle::job::{cannot_be_queued, priority};
use crate::lifecycle::pod_group::CANNOT_COMPOSE;
use crate::queue::Action;
use crate::reconcilers::job::new_workload::{build_workload, read_job, send_workload};
use crate::store::{JobRecord, Store};

/// `first` is the oldest of the `pods`. The error is the warning for that pod.
pub(super) fn create(first: &JobRecord, pods: &[&JobRecord], store: &Store) -> Result<Action, Event> {
    let cannot_compose = |why| cannot_be_queued(why).also_as(CANNOT_COMPOSE);
    let read = |pod: &JobRecord| Ok(Action::send(read_job(pod), &pod.meta));
    let pods = Vec::from_iter(pods.iter().filter_map(|job| Some((*job, job.pod.as_deref()?))));
    let members = pods.iter().map(|(job, pod)| GroupMember { identity: job.meta.identity(), digest: &job.digest, pod });
    let group = GroupIntake::new(members.collect()).map_err(cannot_compose)?;
    let priority = priority(&first.digest, &store.catalog)?;
    if first.pod.as_ref().is_none_or(|pod| pod.group.is_none()) {
        let workload = build_workload(first, 0, priority, store)?;
        return workload.map_or_else(|| read(first), |workload| Ok(send_workload(&workload, first)));
    }
    let mut manifests = Vec::new();
    for (job, _) in group.template_pods().map(|index| pods[index]) {
        let Some(manifest) = job.manifest() else { return read(job) };
        manifests.push(manifest);
    }
    let workload = group.workload(&manifests, priority, &store.catalog).map_err(cannot_compose)?;
    Ok(send_workload(&workload, first))
}
