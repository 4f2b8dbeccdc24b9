//! The next request for a job, a set or a pod on one worker.

use berth_model::jobs::POD;
use berth_model::multikueue::{forwarded_changes, job_for_worker};
use json_patch::PatchOperation;
use serde_json::json;

use super::Site;
use super::queue::RemoteAction::{self, Send, Wait};
use crate::ids::NamespacedName;
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::ADMITTED;
use crate::remote::RemoteKind;
use crate::request::{Request, Verb};
use crate::store::HomeJob;

pub(super) fn reconcile(
    site @ Site { store, worker, .. }: Site,
    kind: RemoteKind,
    name: &NamespacedName,
) -> RemoteAction {
    if !worker.is_listed(kind) || !store.knows_home_jobs(kind) {
        return Wait(None);
    }
    let home = store.home_job(kind, name).filter(|home| !home.meta.is_deleting());
    let placed = home.as_ref().and_then(|home| store.placed_workload(home, &worker.name));
    let Some(remote) = worker.job(kind, name) else {
        return home.zip(placed).and_then(|(home, workload)| create(site, &home, workload)).map_or(Wait(None), Send);
    };
    let path = format!("{}/{}", worker.collection(kind, &name.0), name.1);
    let kept = match (home.filter(|home| remote.is_of(home.meta)), placed) {
        _ if remote.meta.is_deleting() => Some(Wait(None)),
        (Some(home), Some(workload)) => {
            let operations = changes(site, &home, workload);
            Some(if operations.is_empty() {
                Wait(None)
            } else {
                Send(Request::patch_at(path.clone(), &remote.meta, operations))
            })
        }
        (Some(home), None) => keep_for_now(site, &home),
        (None, _) => None,
    };
    // Its status may change at any time, so only its UID is a precondition.
    let deletion = json!({"preconditions": {"uid": remote.meta.uid}, "propagationPolicy": "Background"});
    kept.unwrap_or_else(|| Send(Request::new(Verb::Delete, path, &deletion)))
}

fn create(Site { rules, worker, .. }: Site, home: &HomeJob, workload: &StoredWorkload) -> Option<Request> {
    let copy = worker.copy(&workload.meta.key()).filter(|copy| copy.is_of(workload) && copy.may_run())?;
    let is_pod_group = workload.is_group && home.kind.job_kind() == Some(POD);
    // A job that has owned the copy has been deleted on the worker, or the watch has yet to show it.
    let has_had_job = !(copy.meta.owner_references.is_empty() || is_pod_group);
    let job = home.manifest().filter(|_| !has_had_job && !home.has_ended() && workload.is(ADMITTED))?;
    let body = job_for_worker(home.kind.job_kind(), &job, &workload.meta.name, rules);
    Some(Request::new(Verb::Create, worker.collection(home.kind, &home.meta.namespace), &body))
}

/// The edits of the job that its worker lacks.
pub(super) fn changes(
    Site { store, rules, worker, .. }: Site,
    home: &HomeJob,
    workload: &StoredWorkload,
) -> Vec<PatchOperation> {
    let changes = || {
        let (digest, remote) = (&home.record?.digest, home.on(worker)?);
        let is_covered = digest.is_elastic() && workload.may_run() && !workload.is_outgrown_by(digest, &store.catalog);
        let may_be_edited = is_covered || digest.kind.upgrades_by_second_cluster || digest.kind.gates_its_pods();
        let job = may_be_edited.then(|| home.manifest())??;
        Some(forwarded_changes(
            digest.kind,
            [&job, &remote.manifest()],
            is_covered.then_some(&workload.meta.name),
            rules,
        ))
    };
    changes().unwrap_or_default()
}

/// For a job that is not to run on this worker. None if it is to be deleted now.
fn keep_for_now(site @ Site { store, worker, .. }: Site, home: &HomeJob) -> Option<RemoteAction> {
    let workloads = Vec::from_iter(store.workloads_of_home_job(home).into_iter().map(|(_, workload)| workload));
    let copy_of = |workload: &StoredWorkload| worker.copy(&workload.meta.key()).filter(|copy| copy.is_of(workload));
    let here = || workloads.iter().filter(|workload| workload.cluster() == Some(&worker.name));
    let is_being_stopped = here().any(|workload| copy_of(workload).is_some_and(|copy| copy.holds_quota()));
    let stopped_by = here()
        .filter(|workload| workload.is_releasing_quota() && is_being_stopped)
        .map(|workload| site.gives_up_at(workload));
    let until = stopped_by
        .chain(here().filter_map(|workload| site.kept_until(workload)))
        .max()
        .filter(|until| *until > store.now);
    // It has outlived a loss of its worker, or Kueue has created it. If the worker is chosen, the job simply runs on.
    let may_be_chosen = workloads
        .iter()
        .any(|workload| workload.is_nominated_to(&worker.name) && copy_of(workload).is_some_and(|copy| copy.may_run()));
    let is_left = workloads.iter().any(|workload| site.is_left_to_other_name(workload, (home.kind, &home.meta.key())));
    (until.is_some() || may_be_chosen || is_left).then_some(Wait(until))
}
