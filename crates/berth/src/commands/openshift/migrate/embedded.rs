//! Finds OpenShift AI's embedded Kueue, its outdated CRDs, and any other Kueue controller.

use anyhow::bail;
use berth_api::config::LEASE_NAME;
use berth_api::json::{items, name_of, namespace_of, text};
use berth_api::resources::{GROUP, OLD_VERSION, RESOURCES, VERSION};
use berth_install::manifests::{CONFIG_MAP, CONTROLLER};
use berth_install::openshift::INITIALIZATION;
use berth_install::openshift::embedded::{is_held, namespaces};
use jiff::Timestamp;
use kube::api::DeleteParams;
use serde_json::Value;

use crate::cluster::change::print_progress;
use crate::cluster::client::{ApiClient, PAGE_SIZE};
use crate::cluster::installed::only_real_controllers;
use crate::cluster::mutation::Mutation;
use crate::commands::openshift::platform::all;

pub(super) const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

pub(super) struct Embedded {
    /// The namespaces in which the embedded Kueue may run.
    namespaces: Vec<String>,
}

/// A CRD with a stored version that Berth does not serve. Berth's CRD cannot be applied over it.
pub(super) struct OutdatedCrd {
    pub(super) name: String,
    collection: String,
}

fn is_berth(deployment: &Value) -> bool {
    let containers = items(&deployment["spec"]["template"]["spec"]["containers"]);
    containers.flat_map(|container| items(&container["args"])).any(|argument| argument == "--openshift")
}

impl Embedded {
    pub(super) fn locate(client: &ApiClient) -> anyhow::Result<Self> {
        let initializations = all(client, INITIALIZATION, "")?;
        Ok(Self { namespaces: namespaces(&initializations).into_iter().map(str::to_owned).collect() })
    }

    fn has(&self, object: &Value) -> bool {
        self.namespaces.iter().any(|namespace| namespace == namespace_of(object))
    }

    pub(super) fn config_map(&self, client: &ApiClient) -> anyhow::Result<Option<Value>> {
        let mut found = self
            .namespaces
            .iter()
            .map(|namespace| client.find(&format!("/api/v1/namespaces/{namespace}/configmaps/{CONFIG_MAP}")));
        found.find_map(Result::transpose).transpose()
    }

    /// Fails if there is another Kueue. The platform would not remove it, so it would run beside Berth.
    pub(super) fn refuse_third_controller(&self, client: &ApiClient) -> anyhow::Result<()> {
        let deployments = client.list_named("/apis/apps/v1/deployments", CONTROLLER)?;
        let deployments = only_real_controllers(client, deployments)?;
        if let Some(third) = deployments
            .iter()
            .find(|deployment| !self.has(deployment) && !is_berth(deployment) && deployment["spec"]["replicas"] != 0)
        {
            bail!(
                "Deployment {}/{CONTROLLER} is another Kueue, which would run beside Berth; uninstall it, or scale it to 0",
                namespace_of(third)
            );
        }
        Ok(())
    }

    /// Describes a remaining Deployment, Lease or pod of the embedded Kueue, which might still admit jobs.
    pub(super) fn remnant(&self, client: &ApiClient) -> anyhow::Result<Option<String>> {
        let deployments = client.list_named("/apis/apps/v1/deployments", CONTROLLER)?;
        let leases = client.list_named("/apis/coordination.k8s.io/v1/leases", LEASE_NAME)?;
        let mut left = Vec::from_iter(deployments.into_iter().map(|deployment| ("Deployment", deployment)));
        left.extend(leases.into_iter().filter(|lease| is_held(lease, Timestamp::now())).map(|lease| ("Lease", lease)));
        for namespace in &self.namespaces {
            let pods = client.list(&format!("/api/v1/namespaces/{namespace}/pods"), &[], PAGE_SIZE)?;
            let is_controller_pod = |pod: &Value| {
                name_of(pod).starts_with(CONTROLLER)
                    && !matches!(text(&pod["status"]["phase"]), Some("Succeeded" | "Failed"))
            };
            left.extend(pods.into_iter().filter(is_controller_pod).map(|pod| ("pod", pod)));
        }
        let first = left.iter().find(|(_, object)| self.has(object));
        Ok(first.map(|(kind, object)| {
            format!("the embedded Kueue still has its {kind} {}/{}", namespace_of(object), name_of(object))
        }))
    }
}

impl OutdatedCrd {
    /// Fails if an outdated CRD has objects, since deleting the CRD would delete them.
    pub(super) fn find_all(client: &ApiClient) -> anyhow::Result<Vec<Self>> {
        let mut all = Vec::new();
        for plural in RESOURCES.map(|kind| kind.plural) {
            let name = format!("{plural}.{GROUP}");
            let stored: Value = client.find(&format!("{CRDS}/{name}"))?.unwrap_or_default();
            let mut versions = items(&stored["status"]["storedVersions"]).filter_map(text);
            if let Some(version) = versions.find(|version| ![VERSION, OLD_VERSION].contains(version)) {
                let old = Self { name, collection: format!("/apis/{GROUP}/{version}/{plural}") };
                old.check_is_empty(client)?;
                all.push(old);
            }
        }
        Ok(all)
    }

    fn check_is_empty(&self, client: &ApiClient) -> anyhow::Result<()> {
        let Self { name, collection } = self;
        if let Some(object) = client.list(collection, &[], PAGE_SIZE)?.first() {
            bail!(
                "{name} has objects, such as {}, in an alpha version that Berth does not serve; save them, delete them, \
                 and create them again as {VERSION} after the migration",
                name_of(object)
            );
        }
        Ok(())
    }

    pub(super) fn delete(&self, client: &ApiClient) -> anyhow::Result<()> {
        self.check_is_empty(client)?;
        client.write(&format!("{CRDS}/{}", self.name), &Mutation::Delete(DeleteParams::default()), false)?;
        Ok(print_progress(&format!("done: Delete the CRD {}", self.name))?)
    }
}
