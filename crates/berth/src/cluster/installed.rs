//! Finds the installed controller's Deployment. It may come from Kueue's manifests or chart, or from Berth's.

use std::collections::BTreeSet;

use anyhow::{Context, bail};
use berth_api::json::{items, name_of, namespace_of, text};
use berth_api::resources::GROUP;
use berth_install::manifests::SELECTOR;
use berth_install::other_controllers;
use serde_json::Value;

use crate::cluster::client::{ApiClient, ApiErrorExt, PAGE_SIZE};
use crate::cluster::mutation::Mutation;
use crate::cluster::resource::{CONFIG_MAP, CRD, DEPLOYMENT};

pub(crate) struct InstalledController {
    pub(crate) deployment: Value,
}

pub(crate) fn deployments(client: &ApiClient) -> anyhow::Result<Vec<Value>> {
    let mut all = client.list(&DEPLOYMENT.collection_path(None), &[("labelSelector", SELECTOR)], PAGE_SIZE)?;
    all.retain(|deployment| name_of(deployment).ends_with("controller-manager"));
    only_real_controllers(client, all)
}

/// Keeps the Deployments or Leases that belong to a controller with the permission to admit Workloads. The name alone
/// proves nothing, since any user can copy it.
pub(crate) fn only_real_controllers(client: &ApiClient, objects: Vec<Value>) -> anyhow::Result<Vec<Value>> {
    // The CRD is large, so it is read once, and only if an object's namespace does not settle the question.
    let is_in_doubt = |object: &Value| !other_controllers::is_reserved(namespace_of(object));
    let webhook_namespace = match objects.iter().any(is_in_doubt).then(|| webhook_namespace(client)).transpose() {
        // A user who may not make a check gets the objects unchecked.
        Err(error) if error.is_forbidden() => return Ok(objects),
        found => found?.flatten(),
    };
    let mut genuine = Vec::new();
    for object in objects {
        let is_trusted = !is_in_doubt(&object) || webhook_namespace.as_deref() == Some(namespace_of(&object));
        if is_trusted || may_admit(client, &object)? {
            genuine.push(object);
        }
    }
    Ok(genuine)
}

/// Whether the service account behind a Deployment or a Lease may admit Workloads. True if the user may not ask.
fn may_admit(client: &ApiClient, object: &Value) -> anyhow::Result<bool> {
    let template = &object["spec"]["template"];
    let holder = other_controllers::holder_path(object).and_then(|path| client.find::<Value>(&path).ok()?);
    let account = match template.is_null() {
        true => other_controllers::account_of(holder.as_ref()),
        false => text(&template["spec"]["serviceAccountName"]).unwrap_or("default"),
    };
    match client.write(
        other_controllers::ACCESS_REVIEWS_PATH,
        &Mutation::Create(other_controllers::access_review(namespace_of(object), account)),
        false,
    ) {
        Err(error) if error.is_forbidden() => Ok(true),
        review => Ok(review?["status"]["allowed"] == true),
    }
}

/// The namespace of the conversion webhook for ClusterQueues.
fn webhook_namespace(client: &ApiClient) -> anyhow::Result<Option<String>> {
    let definition: Value = client.find(&CRD.object_path("", &format!("clusterqueues.{GROUP}"))?)?.unwrap_or_default();
    Ok(text(&definition["spec"]["conversion"]["webhook"]["clientConfig"]["service"]["namespace"]).map(str::to_owned))
}

/// The namespaces that the controller is installed in, taken only from objects that users cannot forge.
pub(crate) struct InstallNamespaces(BTreeSet<String>);

impl InstallNamespaces {
    pub(crate) fn find(client: &ApiClient) -> anyhow::Result<Self> {
        let path = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
        let bindings = client.list(path, &[("labelSelector", SELECTOR)], PAGE_SIZE)?;
        let manager_bindings = bindings.iter().filter(|binding| name_of(binding).ends_with("manager-rolebinding"));
        let bound = manager_bindings.flat_map(|binding| items(&binding["subjects"]));
        let bound = bound.filter_map(|subject| text(&subject["namespace"]).map(str::to_owned));
        let deployed = deployments(client)?.into_iter().map(|deployment| namespace_of(&deployment).to_owned());
        // The CRDs still name the namespace after an interrupted uninstall has deleted everything else.
        Ok(Self(bound.chain(deployed).chain(webhook_namespace(client)?).collect()))
    }

    /// Drops the objects in users' namespaces. `kube-system` stays, since the installation has a RoleBinding there.
    pub(crate) fn keep(&self, mut objects: Vec<Value>) -> Vec<Value> {
        objects.retain(|object| {
            ["", "kube-system"].contains(&namespace_of(object)) || self.0.contains(namespace_of(object))
        });
        objects
    }
}

impl InstalledController {
    /// Prefers a Deployment with replicas to one that is scaled to zero. Fails if two have replicas.
    pub(crate) fn find(client: &ApiClient) -> anyhow::Result<Option<Self>> {
        let mut all = deployments(client)?;
        if all.len() > 1 {
            all.retain(|deployment| deployment["spec"]["replicas"] != 0);
        }
        if let [first, second, ..] = &all[..] {
            let [first, second] = [first, second].map(|deployment| DEPLOYMENT.title(deployment));
            bail!("there are two controllers, {first} and {second}; scale one of them to 0 replicas");
        }
        Ok(all.pop().map(|deployment| Self { deployment }))
    }

    pub(crate) fn namespace(&self) -> &str {
        namespace_of(&self.deployment)
    }

    pub(crate) fn pod(&self) -> &Value {
        &self.deployment["spec"]["template"]["spec"]
    }

    pub(crate) fn container(&self) -> &Value {
        manager_container(self.pod())
    }

    pub(crate) fn arguments(&self) -> Vec<&str> {
        let container = self.container();
        items(&container["command"]).skip(1).chain(items(&container["args"])).filter_map(Value::as_str).collect()
    }

    pub(crate) fn uses_berth_manifests(&self) -> bool {
        self.arguments().first() == Some(&"controller")
    }

    pub(crate) fn runs_kueue(&self) -> bool {
        let is_idle = self.deployment["spec"]["replicas"] == 0;
        !is_idle && !self.uses_berth_manifests() && text(&self.container()["image"]).is_some_and(is_kueue_image)
    }

    /// The text of a file that the controller's pods mount from a ConfigMap.
    pub(crate) fn file(&self, client: &ApiClient, path: &str) -> anyhow::Result<String> {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let key_in = |mount: &'_ Value| match text(&mount["subPath"]) {
            Some(key) => (mount["mountPath"] == path).then(|| key.to_owned()),
            None => (text(&mount["mountPath"])?.trim_end_matches('/') == folder).then(|| name.to_owned()),
        };
        let source = items(&self.container()["volumeMounts"]).find_map(|mount| {
            let volume = items(&self.pod()["volumes"]).find(|volume| volume["name"] == mount["name"])?;
            text(&volume["configMap"]["name"]).zip(key_in(mount))
        });
        let (map, key) = source.with_context(|| format!("{path} does not come from a ConfigMap"))?;
        let found: Value = client.get(&CONFIG_MAP.object_path(self.namespace(), map)?)?;
        Ok(found["data"][&key].as_str().with_context(|| format!("ConfigMap {map} has no key {key}"))?.to_owned())
    }
}

/// The controller's container in a pod spec.
pub(crate) fn manager_container(pod: &Value) -> &Value {
    items(&pod["containers"]).find(|container| container["name"] == "manager").unwrap_or(&pod["containers"][0])
}

/// Guesses from the image's name, which is the only evidence.
pub(crate) fn is_kueue_image(image: &str) -> bool {
    let name = image.rsplit('/').next().unwrap_or(image);
    name.contains("kueue") && !name.contains("berth")
}
