//! Makes the Workload for a single pod or a pod group.

use std::collections::BTreeMap;

use berth_model::intake::group_workload;

use crate::lifecycle::Event;
use crate::lifecycle::job::{cannot_be_queued, priority};
use crate::queue::Action;
use crate::reconcilers::job::new_workload::{build_workload, read_job, send_workload};
use crate::store::{JobRecord, Store};

/// `first` is the oldest of the `pods`. The error is the warning for that pod.
pub(super) fn create(first: &JobRecord, pods: &[&JobRecord], store: &Store) -> Result<Action, Event> {
    let read = |pod: &JobRecord| Ok(Action::send(read_job(pod), &pod.meta));
    let mut roles = roles(pods)?;
    let priority = priority(&first.digest, &store.catalog)?;
    let Some(group) = first.pod.as_ref().and_then(|pod| pod.group.as_ref()) else {
        let workload = build_workload(first, 0, priority, store)?;
        return workload.map_or_else(|| read(first), |workload| Ok(send_workload(&workload, first)));
    };
    roles.sort_by_key(|(pod, _)| pod.id != first.id);
    if group.has_fast_admission {
        roles = vec![(first, group.size)];
    }
    let mut manifests = Vec::new();
    for (pod, count) in roles {
        let Some(manifest) = pod.manifest() else { return read(pod) };
        manifests.push((manifest, count));
    }
    let members =
        Vec::from_iter(pods.iter().filter_map(|job| Some((job.meta.identity(), &job.digest, job.pod.as_deref()?))));
    let workload = group_workload(&manifests, &members, priority, &store.catalog).map_err(cannot_be_queued)?;
    Ok(send_workload(&workload, first))
}

/// The first pod of each role, with the number of pods that have that role.
fn roles<'a>(pods: &[&'a JobRecord]) -> Result<Vec<(&'a JobRecord, u32)>, Event> {
    let mut roles = BTreeMap::new();
    for &pod in pods {
        if let Some(problems) = &pod.digest.fault {
            return Err(cannot_be_queued(problems));
        }
        let role = pod.digest.role();
        let (first, count) = roles.entry(role).or_insert((pod, 0));
        if !pod.digest.asks_the_same_as(&first.digest) {
            return Err(cannot_be_queued(format_args!(
                "Pods {} and {} have the role {role:?} but request different amounts; make them anew without the \
                 annotation kueue.x-k8s.io/role-hash",
                first.meta.name, pod.meta.name,
            )));
        }
        *count += 1;
    }
    Ok(roles.into_values().collect())
}
