//! Finds the job that somebody asks about, and names jobs to those who may know them.

use std::sync::Arc;

use berth_api::spelling::{nearest, suggestion};
use berth_install::openshift::children;
use berth_model::jobs::{JOB_KINDS, JobKind, POD, SuspendMode};

use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::FINISHED;
use crate::source::Source;
use crate::state::ancestry::Ancestry;
use crate::state::directory::Key;
use crate::state::jobs::JobRecord;
use crate::state::{Id, State};

const WORKLOAD: [&str; 6] = ["workload", "workloads", "wl", "kwl", "kueueworkload", "kueueworkloads"];

/// A typo is held against this many names at most, since the thread that decides does it.
const MAX_CANDIDATES: usize = 2000;

pub(super) enum Subject<'a> {
    Workload(Id),
    /// It has no Workload.
    Job(&'a JobRecord),
}

pub(super) fn kind_and_name(kind: &str, name: &str) -> String {
    format!("{}/{name}", kind.to_ascii_lowercase())
}

impl StoredWorkload {
    /// As `kind/name`.
    pub(super) fn job_name(&self) -> Option<String> {
        self.owner().map(|owner| kind_and_name(&owner.kind, &owner.name))
    }

    /// Its job's name or, without one, its own.
    pub(super) fn title(&self) -> String {
        self.job_name().unwrap_or_else(|| kind_and_name(WORKLOAD[0], &self.meta.name))
    }
}

impl JobRecord {
    pub(super) fn title(&self) -> String {
        kind_and_name(self.digest.kind.kind, &self.meta.name)
    }

    /// For a pod.
    fn deployment(&self) -> Option<&str> {
        let owner = self.meta.controller().filter(|owner| owner.kind == "ReplicaSet")?;
        Some(owner.name.rsplit_once('-')?.0)
    }
}

impl State {
    /// As `namespace/kind/name`. None if it is not in the one namespace that is `known`.
    pub(super) fn visible_name(&self, id: Id, known: Option<&str>) -> Option<String> {
        if let Some(((namespace, name), stored)) = self.excess_with_id(id) {
            let title = stored.map_or_else(|| kind_and_name(WORKLOAD[0], name), StoredWorkload::title);
            return known
                .is_none_or(|known| known == &**namespace)
                .then(|| format!("the remaining pods of {namespace}/{title}"));
        }
        let stored = &self.workloads.get(&id)?.stored;
        let namespace = Some(&*stored.meta.namespace).filter(|own| known.is_none_or(|known| known == *own))?;
        Some(format!("{namespace}/{}", stored.title()))
    }

    /// The namespace, kind and name of every job and Workload. A Deployment comes once for each of its queued pods.
    pub(super) fn titles(&self) -> impl Iterator<Item = (&Arc<str>, &str, &str)> {
        let jobs = self.jobs.values().flat_map(|job| {
            let deployment = job.deployment().map(|name| (&job.meta.namespace, "Deployment", name));
            deployment.into_iter().chain([(&job.meta.namespace, job.digest.kind.kind, &*job.meta.name)])
        });
        jobs.chain(self.workloads.values().map(|own| (&own.stored.meta.namespace, "Workload", &*own.stored.meta.name)))
    }

    /// `job` is `KIND/NAME`, or a name alone.
    pub(super) fn subject(&self, namespace: &str, job: &str) -> Result<Subject<'_>, String> {
        let (kind, name) = job.split_once('/').map_or((None, job), |(kind, name)| (Some(kind), name));
        let key: Key = (namespace.into(), name.into());
        let of_group = || self.jobs.get(&self.gangs.of(&key)?.addressee()?).map(|pod| self.subject_of(pod));
        let workload = || self.directory.find(Source::Workload, &key).map(Subject::Workload).or_else(of_group);
        let is_workload =
            |kind: &str| WORKLOAD.iter().any(|own| kind.split('.').next().unwrap_or(kind).eq_ignore_ascii_case(own));
        let found = match kind.map(|kind| (kind, JobKind::named(kind))) {
            None => JOB_KINDS.iter().find_map(|kind| self.subject_of_kind(kind, &key)).or_else(workload),
            Some((_, Some(kind))) if !kind.is_followed(&self.catalog.settings) => {
                let JobKind { kind, framework, .. } = kind;
                return Err(format!(
                    "Berth does not queue the kind {kind}; an administrator can add {framework} to the Configuration's \
                     integrations.frameworks"
                ));
            }
            Some((_, Some(kind))) => self.subject_of_kind(kind, &key),
            Some((kind, None)) if is_workload(kind) => workload(),
            Some((kind, None)) if let Some(whole) = children::parent_kind_named(kind) => {
                self.subject_of_whole(whole.name, &key)
            }
            Some((kind, None)) => {
                let way_out = suggestion(kind, JOB_KINDS.iter().map(|own| own.kind).chain(["Workload"]));
                return Err(format!("{kind:?} is not a kind that Berth queues; {way_out}"));
            }
        };
        found.ok_or_else(|| self.absence(&key, kind))
    }

    fn absence(&self, (namespace, name): &Key, kind: Option<&str>) -> String {
        let wanted = kind.and_then(JobKind::named);
        let neighbours = || self.titles().filter(|own| own.0 == namespace).take(MAX_CANDIDATES);
        let of_kind = neighbours().filter(|own| own.2 == &**name || wanted.is_none_or(|wanted| wanted.kind == own.1));
        let meant = nearest(name, of_kind.map(|own| own.2));
        let way_out = match meant.and_then(|meant| neighbours().find(|own| own.2 == meant)) {
            Some((_, kind, name)) => format!("did you mean {}?", kind_and_name(kind, name)),
            None if wanted == Some(POD) => "if it belongs to a job, ask about that".to_owned(),
            None => "berth queue lists those that wait".to_owned(),
        };
        let is_watched =
            wanted.is_none_or(|kind| matches!(kind.suspend_mode, SuspendMode::Field(_) | SuspendMode::GatePodGroups));
        let (queued, kind) = (if is_watched { "" } else { "queued " }, kind.unwrap_or("job"));
        format!("there is no {queued}{kind} {name:?} in namespace {namespace}; {way_out}")
    }

    fn subject_of_kind(&self, kind: &JobKind, key: &Key) -> Option<Subject<'_>> {
        if kind.suspend_mode == SuspendMode::GateEachPod {
            let pods = self.jobs.values().filter(|pod| pod.meta.namespace == key.0 && pod.deployment() == Some(&key.1));
            let neediest =
                pods.min_by_key(|pod| (!pod.digest.is_suspended, pod.digest.progress.is_ready, &pod.meta.name));
            return neediest.map(|pod| self.subject_of(pod));
        }
        let id = self.directory.find(Source::of_job(kind), key)?;
        let of_job = || self.holder_of(&self.pods.records.get(&id)?.workload()?).map(Subject::Workload);
        self.jobs.get(&id).map(|job| self.subject_of(job)).or_else(of_job)
    }

    /// A workbench or a model server, through the set that it owns. Deployments are known by their names alone.
    fn subject_of_whole(&self, kind: &str, key: &Key) -> Option<Subject<'_>> {
        let owns = |set: &&JobRecord| set.meta.controller().is_some_and(|own| own.kind == kind && *own.name == *key.1);
        let set = self.jobs.values().map(|own| &**own).filter(|own| own.meta.namespace == key.0).find(owns);
        set.map(|set| self.subject_of(set)).or_else(|| {
            let mut names = children::DEPLOYMENT_SUFFIXES.iter().map(|suffix| format!("{}{suffix}", key.1));
            names.find_map(|name| self.subject_of_kind(JobKind::named("deployment")?, &(key.0.clone(), name.into())))
        })
    }

    /// Of several Workloads, it is one that waits.
    fn subject_of<'a>(&'a self, job: &'a JobRecord) -> Subject<'a> {
        let gang = job.membership.as_ref().and_then(|own| self.gangs.key_of(own));
        let neediest = |uid: &str| {
            let ranked = self.workloads_of(uid).map(|(id, own)| (own.stored.is(FINISHED), own.stored.may_run(), id));
            ranked.min().map(|(.., id)| id)
        };
        let own = gang.and_then(|key| self.directory.find(Source::Workload, key)).or_else(|| neediest(&job.meta.uid));
        match (own, self.ancestry(job)) {
            (Some(id), _) => Subject::Workload(id),
            (None, Ancestry::Queued(ancestor)) if gang.is_none() => neediest(&ancestor.uid)
                .map_or_else(|| Subject::Job(self.job_with(&ancestor.uid).unwrap_or(job)), Subject::Workload),
            _ => Subject::Job(job),
        }
    }
}
