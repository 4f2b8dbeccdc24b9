//! Resolves a name on the command line to Workloads: a Workload's own name, or a job's name to all its Workloads.
//!
//! Workloads are listed with the user's permissions, so this works while the controller is down. The controller is
//! asked, as by `berth why`, only about an object that owns no Workload, such as a JobSet's Job or a workbench.

use std::collections::BTreeSet;

use anyhow::ensure;
use berth_model::jobs::{JobKind, SuspendMode};
use serde_json::Value;

use super::page_size;

use super::workloads::WorkloadStatus;
use crate::cli::names::{is_job_kind, is_workload, parse_name};
use crate::cluster::client::{ApiClient, ApiErrorExt};
use crate::cluster::fields::JsonFields;
use crate::cluster::job_pods::selector_of;
use crate::cluster::resource::{DEPLOYMENT, POD, WORKLOAD};
use crate::commands::why;

/// A job or a Workload on the command line, as `NAME` or `KIND/NAME`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Target {
    kind: Option<String>,
    name: String,
    /// Whether naming a child, such as a Job's pod, selects the queued job that it belongs to.
    may_be_child: bool,
}

/// No Workload belongs to the job that was named.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct NoWorkload(String);

impl Target {
    /// A value parser for clap.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').map_or((None, text), |(kind, name)| (Some(kind), name));
        if let Some(kind) = kind.filter(|kind| !is_job_kind(kind)) {
            return Err(format!("{kind:?} is not a kind that Berth queues; write, for example, job/{name}"));
        }
        Ok(Self { kind: kind.map(str::to_owned), name: parse_name(name)?, may_be_child: true })
    }

    /// The value parser for `delete`: a user who names one pod does not mean to delete its whole job.
    pub(super) fn parse_without_children(text: &str) -> Result<Self, String> {
        Ok(Self { may_be_child: false, ..Self::parse(text)? })
    }

    pub(super) fn has_kind(&self) -> bool {
        self.kind.is_some()
    }

    /// Returns the names of the Workloads. A name without a kind that matches nothing is returned unchanged, so that
    /// the API server reports the error.
    pub(super) fn workloads(&self, client: &ApiClient) -> anyhow::Result<Vec<String>> {
        let as_given = vec![self.name.clone()];
        let Some(kind) = &self.kind else {
            let found = client.get::<Value>(&WORKLOAD.object_path(client.namespace(), &self.name)?);
            if !found.is_err_and(|error| error.is_not_found()) {
                return Ok(as_given);
            }
            return match self.of_job(client, None) {
                Err(error) if error.is::<NoWorkload>() || error.api_kind().is_some() => Ok(as_given),
                found => found,
            };
        };
        if is_workload(kind) { Ok(as_given) } else { self.of_job(client, Some(kind)) }
    }

    fn of_job(&self, client: &ApiClient, kind: Option<&str>) -> anyhow::Result<Vec<String>> {
        let (name, namespace) = (&self.name, client.namespace());
        let all = client.list(&WORKLOAD.collection_path(Some(namespace)), &[], page_size()?)?;
        let wanted = kind.map(JobKind::named);
        let is_match = |owner: &Value| {
            owner["name"] == **name
                && wanted.is_none_or(|wanted| wanted.is_some() && JobKind::of_object(owner) == wanted)
        };
        let owners = all.iter().flat_map(Value::owners).filter(|owner| is_match(owner));
        let jobs = Vec::from_iter(BTreeSet::from_iter(owners.map(title)));
        ensure!(jobs.len() < 2, "{name} may mean {}; write one of those", jobs.join(" or "));
        let mut found = owned(&all, is_match);
        if found.is_empty()
            && wanted.is_none_or(|wanted| wanted.is_some_and(|wanted| wanted.suspend_mode == SuspendMode::GateEachPod))
        {
            let pods = pods_of_deployment(client, name)?;
            found = owned(&all, |owner| pods.contains(owner.text_at("/uid")));
            ensure!(
                found.is_empty() || self.may_be_child,
                "Deployment {name} would create its pods and their Workloads again; use kubectl delete deployment"
            );
        }
        if !found.is_empty() {
            return Ok(found);
        }
        let job = kind.map_or(name.clone(), |kind| format!("{kind}/{name}"));
        let lacking = |cause: String| NoWorkload(format!("{job} has no Workload in namespace {namespace}: {cause}"));
        let answer = why::fetch(client, namespace, job.clone()).map_err(|error| lacking(format!("{error:#}")))?;
        let workload = answer.workload.ok_or_else(|| lacking(answer.diagnosis.cause))?;
        ensure!(self.may_be_child, "{job} belongs to {}; name that to delete all of it", answer.job);
        let of_ancestor = owned(&all, |owner| title(owner) == answer.job);
        Ok(if of_ancestor.is_empty() { vec![workload.to_string()] } else { of_ancestor })
    }
}

/// An owner reference as `kind/name`.
fn title(owner: &Value) -> String {
    format!("{}/{}", owner.text_at("/kind").to_lowercase(), owner.text_at("/name"))
}

/// The names of the Workloads that have a matching owner. Finished Workloads count only if all are finished.
fn owned(workloads: &[Value], is_match: impl Fn(&Value) -> bool) -> Vec<String> {
    let owned = workloads.iter().filter(|workload| workload.owners().iter().any(&is_match));
    let (finished, live): (Vec<_>, Vec<_>) =
        owned.partition(|workload| WorkloadStatus::of(workload) == WorkloadStatus::Finished);
    let chosen = if live.is_empty() { finished } else { live };
    chosen.into_iter().map(|workload| workload.name().to_owned()).collect()
}

/// The UIDs of a Deployment's pods, each of which owns its Workload. Empty if there is no such Deployment, or the user
/// may not read it.
fn pods_of_deployment(client: &ApiClient, name: &str) -> anyhow::Result<BTreeSet<String>> {
    let read = || {
        let deployment = client.find::<Value>(&DEPLOYMENT.object_path(client.namespace(), name)?)?;
        let Some(labels) = deployment.as_ref().and_then(selector_of) else { return Ok(Vec::new()) };
        client.list(&POD.collection_path(Some(client.namespace())), &[("labelSelector", &labels)], page_size()?)
    };
    let is_its_own = |pod: &&Value| {
        let replica_sets = pod.owners().iter().filter(|owner| owner["kind"] == "ReplicaSet");
        replica_sets
            .filter_map(|owner| owner.text_at("/name").rsplit_once('-'))
            .any(|(deployment, _)| deployment == name)
    };
    match read() {
        Err(error) if error.is_forbidden() => Ok(BTreeSet::new()),
        pods => Ok(pods?.iter().filter(is_its_own).map(|pod| pod.text_at("/metadata/uid").to_owned()).collect()),
    }
}
