//! Finds the job or the Workload that somebody asks about.

use berth_api::spelling::{nearest, suggestion};
use berth_install::openshift::children;
use berth_model::jobs::{JOB_KINDS, JobKind, POD, SuspendMode};
use berth_report::answers::JobName;

use crate::ids::{JobId, NamespacedName, WorkloadId};
use crate::lifecycle::conditions::FINISHED;
use crate::query::View;
use crate::query::names::{all_objects, deployment_of, kind_and_name};
use crate::store::{JobRecord, Store};

/// A mistyped name is compared with at most this many names, since that runs on the scheduler's thread.
const MAX_CANDIDATES: usize = 2000;

pub(in crate::query) enum Subject<'a> {
    Workload(WorkloadId),
    /// A job that has no Workload.
    Job(&'a JobRecord),
}

/// `job` is `KIND/NAME`, or a name alone.
pub(in crate::query) fn find<'a>(view: &View<'a>, namespace: &str, job: &str) -> Result<Subject<'a>, String> {
    let (kind, name) = job.split_once('/').map_or((None, job), |(kind, name)| (Some(kind), name));
    let (store, name): (_, NamespacedName) = (view.store, (namespace.into(), name.into()));
    let of_group = || view.reconcilers.pod_groups.representative(&name, store).map(|pod| of_job(pod, store));
    let workload = || store.workload_named(&name).map(|(id, _)| Subject::Workload(id)).or_else(of_group);

    let found = match kind.map(|kind| (kind, JobKind::named(kind))) {
        None => JOB_KINDS.iter().find_map(|kind| of_kind(kind, &name, store)).or_else(workload),
        Some((_, Some(kind))) if !kind.is_followed(&store.catalog.settings) => {
            return Err(format!(
                "Berth does not queue the kind {}; an administrator can add {} to the Configuration's \
                 integrations.frameworks",
                kind.kind, kind.framework
            ));
        }
        Some((_, Some(kind))) => of_kind(kind, &name, store),
        Some((kind, None)) if JobName::means_workload(kind) => workload(),
        Some((kind, None)) if let Some(whole) = children::parent_kind_named(kind) => {
            of_platform_object(whole.name, &name, store)
        }
        Some((kind, None)) => {
            let way_out = suggestion(kind, JOB_KINDS.iter().map(|kind| kind.kind).chain(["Workload"]));
            return Err(format!("{kind:?} is not a kind that Berth queues; {way_out}"));
        }
    };
    found.ok_or_else(|| not_found(&name, kind, store))
}

fn not_found((namespace, name): &NamespacedName, kind: Option<&str>, store: &Store) -> String {
    let wanted = kind.and_then(JobKind::named);
    let candidates = || all_objects(store).filter(|object| object.namespace == namespace).take(MAX_CANDIDATES);
    let of_kind =
        candidates().filter(|object| object.name == &**name || wanted.is_none_or(|wanted| wanted.kind == object.kind));
    let meant = nearest(name, of_kind.map(|object| object.name));
    let way_out = match meant.and_then(|meant| candidates().find(|object| object.name == meant)) {
        Some(object) => format!("did you mean {}?", kind_and_name(object.kind, object.name)),
        None if wanted == Some(POD) => "if the pod belongs to a job, name the job instead".to_owned(),
        None => "berth queue lists the waiting jobs".to_owned(),
    };
    // Of pods and Deployments, Berth knows only those that are queued.
    let knows_all =
        wanted.is_none_or(|kind| matches!(kind.suspend_mode, SuspendMode::Field(_) | SuspendMode::GatePodGroups));
    let (queued, kind) = (if knows_all { "" } else { "queued " }, kind.unwrap_or("job"));
    format!("there is no {queued}{kind} {name:?} in namespace {namespace}; {way_out}")
}

fn of_kind<'a>(kind: &JobKind, key @ (namespace, name): &NamespacedName, store: &'a Store) -> Option<Subject<'a>> {
    if kind.suspend_mode == SuspendMode::GateEachPod {
        let pods = store.jobs.iter().filter(|pod| pod.meta.namespace == *namespace && deployment_of(pod) == Some(name));
        let least_advanced =
            pods.min_by_key(|pod| (!pod.digest.is_suspended, pod.digest.progress.is_ready, &pod.meta.name));
        return least_advanced.map(|pod| of_job(pod, store));
    }
    let of_its_job = || store.workload_for_pods(&store.pod_named(key).filter(|_| kind == POD)?.workload()?);
    store
        .job_named(kind, key)
        .map(|job| of_job(job, store))
        .or_else(|| of_its_job().map(|(id, _)| Subject::Workload(id)))
}

/// An OpenShift AI workbench or model server is found through the StatefulSet that it owns, or by the names that the
/// platform gives its Deployments.
fn of_platform_object<'a>(kind: &str, (namespace, name): &NamespacedName, store: &'a Store) -> Option<Subject<'a>> {
    let is_owned =
        |job: &&JobRecord| job.meta.controller().is_some_and(|owner| owner.kind == kind && *owner.name == **name);
    let owned = store.jobs.iter().filter(|job| job.meta.namespace == *namespace).find(is_owned);
    owned.map(|job| of_job(job, store)).or_else(|| {
        let mut names = children::DEPLOYMENT_SUFFIXES.iter().map(|suffix| format!("{name}{suffix}"));
        names.find_map(|name| of_kind(JobKind::named("deployment")?, &(namespace.clone(), name.into()), store))
    })
}

/// Of several Workloads, one that is pending is chosen.
fn of_job<'a>(job: &'a JobRecord, store: &'a Store) -> Subject<'a> {
    let group = if let JobId::Pod(pod) = job.id { store.pod_groups.of(pod) } else { None };
    let least_advanced = |uid: &str| {
        store.workloads.owned_by(uid).min_by_key(|(id, stored)| (stored.is(FINISHED), stored.may_run(), *id))
    };
    let of_group = group.and_then(|group| store.workload_named(&group.workload));
    if let Some((id, _)) = of_group.or_else(|| least_advanced(&job.meta.uid)) {
        return Subject::Workload(id);
    }
    let Some(ancestor) = store.queued_ancestor(job).filter(|_| group.is_none()) else { return Subject::Job(job) };
    match least_advanced(&ancestor.uid) {
        Some((id, _)) => Subject::Workload(id),
        None => Subject::Job(store.jobs.with_uid(&ancestor.uid).unwrap_or(job)),
    }
}
