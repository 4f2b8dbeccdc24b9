//! The job that `--for` names.

use anyhow::Context;
use serde_json::Value;

use crate::cli::names::parse_name;
use crate::cluster::client::ApiClient;
use crate::cluster::discovery::Discovery;

/// `TYPE[.VERSION][.GROUP]/NAME`
#[derive(Clone)]
pub(super) struct JobReference {
    kind: String,
    name: String,
}

impl JobReference {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').ok_or("must be a type and a name, such as job/train")?;
        Ok(Self { kind: kind.to_lowercase(), name: parse_name(name).map_err(|rule| format!("its name {rule}"))? })
    }

    /// Fetches the job. With no namespace, it returns the job of that name in each namespace.
    pub(super) fn jobs(&self, client: &ApiClient, namespace: Option<&str>) -> anyhow::Result<Vec<Value>> {
        let discovery = Discovery::read(client)?;
        let unknown = || format!("--for: the cluster has no type {:?}; kubectl api-resources lists them", self.kind);
        let resource = discovery.by_name(&self.kind).with_context(unknown)?;
        let mut jobs = match namespace {
            Some(namespace) => Vec::from_iter(client.find(&resource.object_path(namespace, &self.name)?)?),
            None => client.list_named(&resource.collection_path(None), &self.name)?,
        };
        jobs.iter_mut().for_each(|job| resource.set_type(job));
        Ok(jobs)
    }
}
