//! Finds the Workloads that a word on the command line means: one by its own name, or those of a job.
//!
//! It lists with the user's rights, so that it works while the controller is down. Only for what no Workload names as
//! its owner, such as a JobSet's Job or a workbench, it asks the controller as `berth why` does.

use std::collections::BTreeSet;

use anyhow::ensure;
use berth_api::jobs::{JobKind, SuspendMode};
use berth_api::openshift::parts::whole_named;
use serde_json::Value;

use super::pods::selector_of;
use super::workloads::Status;
use crate::noun::{self, DEPLOYMENT, Fields, POD, WORKLOAD, page};
use crate::session::{Reason, Session};
use crate::why;

const WORKLOAD_NAMES: [&str; 3] = ["workload", "workloads", "wl"];

/// `NAME` or `KIND/NAME`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Target {
    kind: Option<String>,
    name: String,
    /// Whether a child, such as a Job's pod, stands for the job that is queued.
    may_be_child: bool,
}

/// No Workload belongs to the job that was named.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct NoWorkload(String);

fn is_workload(kind: &str) -> bool {
    let word = kind.split('.').next().unwrap_or(kind);
    WORKLOAD_NAMES.iter().chain(&noun::WORKLOAD_ALIASES).any(|name| name.eq_ignore_ascii_case(word))
}

/// Whether the word names Workloads, a kind of job, a workbench or a model server.
pub(crate) fn is_job_kind(word: &str) -> bool {
    JobKind::named(word).is_some() || whole_named(word).is_some() || is_workload(word)
}

impl Target {
    /// For clap.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').map_or((None, text), |(kind, name)| (Some(kind), name));
        if let Some(kind) = kind.filter(|kind| !is_job_kind(kind)) {
            return Err(format!("{kind:?} is not a kind that Berth queues; write, for example, job/{name}"));
        }
        Ok(Self { kind: kind.map(str::to_owned), name: noun::name(name)?, may_be_child: true })
    }

    /// For a deletion: whoever names one pod does not mean to delete its whole job.
    pub(super) fn parse_without_children(text: &str) -> Result<Self, String> {
        Ok(Self { may_be_child: false, ..Self::parse(text)? })
    }

    pub(super) fn has_kind(&self) -> bool {
        self.kind.is_some()
    }

    /// The names of the Workloads. A name alone that means nothing is returned as it is, for the server to refuse.
    pub(super) fn workloads(&self, session: &Session) -> anyhow::Result<Vec<String>> {
        let as_given = vec![self.name.clone()];
        let Some(kind) = &self.kind else {
            let is_absent = |error: &anyhow::Error| Reason::of(error) == Some(Reason::NoSuchObject);
            let found = session.get::<Value>(&WORKLOAD.one(session.namespace(), &self.name)?);
            if !found.is_err_and(|error| is_absent(&error)) {
                return Ok(as_given);
            }
            return match self.of_job(session, None) {
                Err(error) if error.is::<NoWorkload>() || Reason::of(&error).is_some() => Ok(as_given),
                found => found,
            };
        };
        if is_workload(kind) { Ok(as_given) } else { self.of_job(session, Some(kind)) }
    }

    fn of_job(&self, session: &Session, kind: Option<&str>) -> anyhow::Result<Vec<String>> {
        let (name, namespace) = (&self.name, session.namespace());
        let all = session.list(&WORKLOAD.all(Some(namespace)), &[], page()?)?;
        let wanted = kind.map(JobKind::named);
        let is_meant = |owner: &Value| {
            owner["name"] == **name
                && wanted.is_none_or(|wanted| wanted.is_some() && JobKind::of_object(owner) == wanted)
        };
        let owners = all.iter().flat_map(Value::owners).filter(|owner| is_meant(owner));
        let jobs = Vec::from_iter(BTreeSet::from_iter(owners.map(title)));
        ensure!(jobs.len() < 2, "{name} may mean {}; write one of those", jobs.join(" or "));
        let mut found = owned(&all, is_meant);
        if found.is_empty()
            && wanted.is_none_or(|wanted| wanted.is_some_and(|wanted| wanted.suspend_mode == SuspendMode::GateEachPod))
        {
            let pods = pods_of_deployment(session, name)?;
            found = owned(&all, |owner| pods.contains(owner.text("/uid")));
            ensure!(
                found.is_empty() || self.may_be_child,
                "Deployment {name} would make its pods and their Workloads again; use kubectl delete deployment"
            );
        }
        if !found.is_empty() {
            return Ok(found);
        }
        let job = kind.map_or(name.clone(), |kind| format!("{kind}/{name}"));
        let lacking = |cause: String| NoWorkload(format!("{job} has no Workload in namespace {namespace}: {cause}"));
        let answer = why::ask(session, namespace, job.clone()).map_err(|error| lacking(format!("{error:#}")))?;
        let workload = answer.workload.ok_or_else(|| lacking(answer.diagnosis.cause))?;
        ensure!(self.may_be_child, "{job} belongs to {}; name that to delete all of it", answer.job);
        let of_ancestor = owned(&all, |owner| title(owner) == answer.job);
        Ok(if of_ancestor.is_empty() { vec![workload.to_string()] } else { of_ancestor })
    }
}

/// As `kind/name`.
fn title(owner: &Value) -> String {
    format!("{}/{}", owner.text("/kind").to_lowercase(), owner.text("/name"))
}

/// The names of the Workloads with such an owner. Finished ones count only if there are no others.
fn owned(workloads: &[Value], is_meant: impl Fn(&Value) -> bool) -> Vec<String> {
    let owned = workloads.iter().filter(|workload| workload.owners().iter().any(&is_meant));
    let (finished, live): (Vec<_>, Vec<_>) = owned.partition(|workload| Status::of(workload) == Status::Finished);
    let chosen = if live.is_empty() { finished } else { live };
    chosen.into_iter().map(|workload| workload.name().to_owned()).collect()
}

/// Their UIDs. Each pod of a Deployment owns its Workload. Empty if there is none, or the user may not read it.
fn pods_of_deployment(session: &Session, name: &str) -> anyhow::Result<BTreeSet<String>> {
    let read = || {
        let deployment = session.find::<Value>(&DEPLOYMENT.one(session.namespace(), name)?)?;
        let Some(labels) = deployment.as_ref().and_then(selector_of) else { return Ok(Vec::new()) };
        session.list(&POD.all(Some(session.namespace())), &[("labelSelector", &labels)], page()?)
    };
    let is_its_own = |pod: &&Value| {
        let replica_sets = pod.owners().iter().filter(|owner| owner["kind"] == "ReplicaSet");
        replica_sets.filter_map(|owner| owner.text("/name").rsplit_once('-')).any(|(deployment, _)| deployment == name)
    };
    match read() {
        Err(error) if Reason::of(&error) == Some(Reason::Forbidden) => Ok(BTreeSet::new()),
        pods => Ok(pods?.iter().filter(is_its_own).map(|pod| pod.text("/metadata/uid").to_owned()).collect()),
    }
}
