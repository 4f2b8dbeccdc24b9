//! Finds the job that somebody names. It needs only the user's own rights, and works while the controller is down.

use anyhow::{Context, bail};
use berth_api::json::controller_of;
use berth_api::spelling::suggestion;
use berth_model::jobs::{JOB_KINDS, JobKind};
use serde_json::Value;

use crate::cli::names::{is_workload, parse_name};
use crate::cluster::client::{ApiClient, ApiErrorExt, ApiErrorKind};
use crate::cluster::fields::JsonFields;
use crate::cluster::resource::{ApiResource, WORKLOAD, namespaced};

/// A job of a kind that Berth queues, or a Workload that has no job.
pub(crate) struct Job {
    /// None for a Workload.
    pub(crate) kind: Option<&'static JobKind>,
    pub(crate) path: String,
    pub(crate) object: Value,
}

/// Joins `KIND NAME` into `KIND/NAME`, as kubectl takes both.
pub(crate) fn joined(words: &[String]) -> Vec<String> {
    match words {
        [kind, names @ ..]
            if !names.is_empty()
                && (is_workload(kind) || JobKind::named(kind).is_some())
                && !words.concat().contains('/') =>
        {
            names.iter().map(|name| format!("{kind}/{name}")).collect()
        }
        _ => words.to_vec(),
    }
}

impl Job {
    /// None if there is no such object, or the cluster lacks the kind.
    pub(crate) fn get(client: &ApiClient, kind: Option<&'static JobKind>, name: &str) -> anyhow::Result<Option<Self>> {
        let api_version = kind.map(JobKind::api_version).unwrap_or_default();
        let resource: ApiResource = kind.map_or(WORKLOAD, |kind| namespaced(&api_version, kind.kind, kind.plural));
        let path = resource.object_path(client.namespace(), name)?;
        match client.get(&path) {
            Err(error) if matches!(error.api_kind(), Some(ApiErrorKind::NotFound | ApiErrorKind::NotServed)) => {
                Ok(None)
            }
            object => Ok(Some(Self { kind, path, object: object? })),
        }
    }

    /// `text` is `KIND/NAME`, or a name alone. A Workload stands for its job, or for a pod of its group.
    pub(crate) fn find(client: &ApiClient, text: &str) -> anyhow::Result<Self> {
        let (kind, name) = text.split_once('/').map_or((None, text), |(kind, name)| (Some(kind), name));
        parse_name(name).map_err(|rule| anyhow::anyhow!("the name {name:?} {rule}"))?;
        let found = match kind {
            None => Self::of_any_kind(client, name)?,
            Some(kind) if is_workload(kind) => Self::get(client, None, name)?,
            Some(kind) => {
                let unknown = || {
                    format!(
                        "{kind:?} is not a kind that Berth queues; {}",
                        suggestion(kind, JOB_KINDS.iter().map(|kind| kind.kind))
                    )
                };
                Self::get(client, Some(JobKind::named(kind).with_context(unknown)?), name)?
            }
        };
        let (kind, namespace) = (kind.unwrap_or("job"), client.namespace());
        let missing = || {
            format!("there is no {kind} {name:?} in namespace {namespace}; berth history lists the jobs that are gone")
        };
        found.with_context(missing)?.or_its_owner(client)
    }

    fn of_any_kind(client: &ApiClient, name: &str) -> anyhow::Result<Option<Self>> {
        let (mut found, mut refusals) = (Vec::new(), Vec::new());
        for kind in JOB_KINDS.iter().copied().map(Some).chain([None]) {
            match Self::get(client, kind, name) {
                Err(error) if error.is_forbidden() => refusals.push(error),
                job => found.extend(job?),
            }
        }
        if refusals.len() > JOB_KINDS.len() {
            return Err(refusals.swap_remove(0));
        }
        // Operators name children after their owners.
        let uids = Vec::from_iter(found.iter().map(|job| job.uid().to_owned()));
        found.retain(|job| !job.object.owners().iter().any(|owner| uids.iter().any(|uid| owner["uid"] == **uid)));
        if found.len() > 1 {
            bail!("{name} may mean {}; write one of those", Vec::from_iter(found.iter().map(Self::title)).join(" or "));
        }
        Ok(found.pop())
    }

    fn or_its_owner(self, client: &ApiClient) -> anyhow::Result<Self> {
        let mut owners = Vec::from_iter(self.object.owners().iter().filter(|_| self.kind.is_none()));
        owners.sort_by_key(|owner| (owner["controller"] != true, owner["kind"] == "Pod"));
        for owner in owners {
            let Some(kind) = JobKind::of_object(owner) else { continue };
            if let Some(job) =
                Self::get(client, Some(kind), owner.text_at("/name"))?.filter(|job| owner["uid"] == job.uid())
            {
                return Ok(job);
            }
        }
        Ok(self)
    }

    pub(crate) fn uid(&self) -> &str {
        self.object.text_at("/metadata/uid")
    }

    /// As `kind/name`.
    pub(crate) fn title(&self) -> String {
        format!("{}/{}", self.kind.map_or(WORKLOAD.kind, |kind| kind.kind).to_lowercase(), self.object.name())
    }

    /// The object that would only create this one again, as `kind/name`.
    pub(crate) fn maker(&self) -> Option<String> {
        let owner = controller_of(&self.object)?;
        let (kind, name) = (owner.text_at("/kind"), owner.text_at("/name"));
        let is_separate = berth_api::json::annotation(&self.object, berth_api::keys::QUEUED_SEPARATELY)
            .is_some_and(|uid| owner["uid"] == uid);
        match name.rsplit_once('-') {
            Some((deployment, _)) if kind == "ReplicaSet" => Some(format!("deployment/{deployment}")),
            _ if self.kind.is_none_or(JobKind::gates_its_pods)
                || (JobKind::of_object(owner).is_some() && !is_separate) =>
            {
                Some(format!("{}/{name}", kind.to_lowercase()))
            }
            _ => None,
        }
    }
}
