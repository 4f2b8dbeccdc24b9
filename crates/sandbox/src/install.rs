//! Installs a controller's manifests so that the controller can run outside the cluster.

use std::{collections::HashMap, fs, path::PathBuf, time::Duration};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
    discovery::{Scope, pinned_kind},
    runtime::wait::{Condition, conditions::is_crd_established},
};
use serde_json::{Value, json};

use crate::{
    Error, Result, Sandbox,
    error::During,
    sandbox::base64,
    wait::{Attempts, TIMEOUT},
};

/// These kinds are not applied: the controller runs outside the cluster, where no Service can reach it.
const SKIPPED_KINDS: [&str; 3] = ["APIService", "Deployment", "Service"];

/// How long a kind may take to be served after its CRD was created.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(20);

/// The settings that the controller needs for the installed manifests.
#[derive(Clone, Debug)]
pub struct Installation {
    /// A kubeconfig for the Deployment's service account.
    pub kubeconfig: PathBuf,
    /// The Deployment's namespace.
    pub namespace: String,
    /// The flags of the Deployment's container, except those that start with `--config`.
    pub flags: Vec<String>,
    /// The port on 127.0.0.1 at which the API server calls every webhook.
    pub webhook_port: u16,
    /// A reserved port for the health probes.
    pub health_port: u16,
    /// A reserved port for the metrics.
    pub metrics_port: u16,
    /// The port on 127.0.0.1 at which the API server calls the aggregated APIs.
    pub aggregated_port: u16,
    /// The objects that register the aggregated APIs. They are applied once a controller serves those APIs.
    pub(crate) api_services: Vec<Value>,
    /// Holds `tls.crt` and `tls.key`, which the API server trusts for webhooks.
    pub cert_dir: PathBuf,
}

impl Sandbox {
    /// Applies the manifests of a controller, except its Deployment, Services and APIServices, with every webhook
    /// sent to loopback.
    pub async fn install(&mut self, manifests: Vec<Value>) -> Result<Installation> {
        self.install_by(manifests, Self::apply).await
    }

    /// Like [`Sandbox::install`], but leaves it to `apply` to store the objects.
    pub async fn install_by(
        &mut self,
        mut manifests: Vec<Value>,
        apply: impl AsyncFnOnce(&Self, Vec<Value>) -> Result<()>,
    ) -> Result<Installation> {
        let (namespace, account) = service_account(&manifests)
            .ok_or_else(|| Error::Manifest("they have no Deployment whose service account could be used".into()))?;
        let (webhook_port, health_port) = (self.reserve_port()?, self.reserve_port()?);
        let cert_dir = self.folder().join(format!("webhook-{webhook_port}"));
        fs::create_dir(&cert_dir).during(format!("make {}", cert_dir.display()))?;
        self.authority.loopback_server()?.save(&cert_dir, "tls")?;

        let (metrics_port, aggregated_port) = (self.reserve_port()?, self.reserve_port()?);
        let api_services = on_loopback(&manifests, aggregated_port);
        let flags = flags(&manifests);
        manifests.retain(|object| !SKIPPED_KINDS.iter().any(|kind| object["kind"] == *kind));
        let ca_bundle = base64(&self.authority.pem());
        for object in &mut manifests {
            redirect_webhooks(object, webhook_port, &ca_bundle);
        }
        apply(self, manifests).await?;
        let kubeconfig = self.service_account_kubeconfig(&namespace, &account).await?;
        Ok(Installation {
            kubeconfig,
            namespace,
            flags,
            webhook_port,
            health_port,
            metrics_port,
            aggregated_port,
            api_services,
            cert_dir,
        })
    }

    /// Applies objects in order, over whatever is there, and waits for the CRDs among them to be established.
    pub async fn apply(&self, objects: Vec<Value>) -> Result<()> {
        let mut kinds = HashMap::new();
        let mut definitions = Vec::new();
        for (index, object) in objects.into_iter().enumerate() {
            let malformed = |cause: String| Error::Manifest(format!("object {}: {cause}", index + 1));
            let object: DynamicObject = serde_json::from_value(object).map_err(|error| malformed(error.to_string()))?;
            let types = object.types.as_ref().ok_or_else(|| malformed("it needs an apiVersion and a kind".into()))?;
            let kind = GroupVersionKind::try_from(types).map_err(|error| malformed(error.to_string()))?;
            let (resource, scope) = match kinds.get(&kind) {
                Some(known) => Clone::clone(known),
                None => discover(&self.client(), &kind).await?,
            };
            let api = match scope {
                Scope::Cluster => Api::<DynamicObject>::all_with(self.client(), &resource),
                Scope::Namespaced => Api::namespaced_with(
                    self.client(),
                    object.metadata.namespace.as_deref().unwrap_or("default"),
                    &resource,
                ),
            };
            let name = object.name_any();
            let applied = api.patch(&name, &PatchParams::apply("sandbox").force(), &Patch::Apply(&object)).await;
            applied.during(format!("apply {} {name}", kind.kind))?;
            if kind.kind == "CustomResourceDefinition" {
                definitions.push(name);
            }
            kinds.insert(kind, (resource, scope));
        }
        for name in definitions {
            wait_established(self.client(), &name).await?;
        }
        Ok(())
    }
}

fn service_account(manifests: &[Value]) -> Option<(String, String)> {
    let deployment = manifests.iter().find(|object| object["kind"] == "Deployment")?;
    let text = |pointer| deployment.pointer(pointer).and_then(Value::as_str).unwrap_or("default").to_owned();
    Some((text("/metadata/namespace"), text("/spec/template/spec/serviceAccountName")))
}

fn flags(manifests: &[Value]) -> Vec<String> {
    let arguments =
        manifests.iter().find_map(|object| object.pointer("/spec/template/spec/containers/0/args")?.as_array());
    let arguments = arguments.into_iter().flatten().filter_map(Value::as_str);
    arguments
        .filter(|argument| argument.starts_with("--") && !argument.starts_with("--config"))
        .map(str::to_owned)
        .collect()
}

/// The APIServices, pointed at an ExternalName Service for `localhost`. Unlike a webhook, an APIService takes no URL.
fn on_loopback(manifests: &[Value], port: u16) -> Vec<Value> {
    let (name, spec) = ("loopback", json!({"type": "ExternalName", "externalName": "localhost"}));
    let redirected = manifests.iter().filter(|object| object["kind"] == "APIService").cloned().map(|mut object| {
        object["spec"]["service"] = json!({"namespace": "default", "name": name, "port": port});
        object
    });
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec});
    std::iter::once(service).chain(redirected).collect()
}

fn redirect_webhooks(object: &mut Value, port: u16, ca_bundle: &Value) {
    let redirect = |webhook: &mut Value| {
        let Some(config) = webhook.get_mut("clientConfig") else { return };
        let url = config["url"].as_str().and_then(|url| url.parse::<http::Uri>().ok());
        let path = config["service"]["path"].as_str().or(url.as_ref().map(http::Uri::path)).unwrap_or("/");
        *config = json!({"url": format!("https://127.0.0.1:{port}{path}"), "caBundle": ca_bundle});
    };
    object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten().for_each(redirect);
    object.pointer_mut("/spec/conversion/webhook").into_iter().for_each(redirect);
}

async fn discover(client: &Client, kind: &GroupVersionKind) -> Result<(ApiResource, Scope)> {
    let attempts = Attempts::within(DISCOVERY_TIMEOUT);
    loop {
        let found = pinned_kind(client, kind).await;
        if found.is_ok() || !attempts.again().await {
            let action = format!("find the kind {} in {}", kind.kind, kind.api_version());
            return found.map(|(resource, capabilities)| (resource, capabilities.scope)).during(action);
        }
    }
}

async fn wait_established(client: Client, name: &str) -> Result<()> {
    let definitions = Api::<CustomResourceDefinition>::all(client);
    let attempts = Attempts::within(TIMEOUT);
    loop {
        let definition = definitions.get(name).await.during(format!("read CustomResourceDefinition {name}"))?;
        if is_crd_established().matches_object(Some(&definition)) {
            return Ok(());
        }
        if !attempts.again().await {
            return Err(Error::Manifest(format!("CustomResourceDefinition {name} was not established in {TIMEOUT:?}")));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn admission_webhooks_keep_their_paths_on_loopback() {
        let mut object = json!({"webhooks": [
            {"clientConfig": {"service": {"name": "hooks", "path": "/mutate"}}},
            {"clientConfig": {"url": "https://hooks.example/validate"}},
        ]});
        redirect_webhooks(&mut object, 9443, &json!("Q0E="));
        let expected = json!({"webhooks": [
            {"clientConfig": {"url": "https://127.0.0.1:9443/mutate", "caBundle": "Q0E="}},
            {"clientConfig": {"url": "https://127.0.0.1:9443/validate", "caBundle": "Q0E="}},
        ]});
        assert_eq!(object, expected);
    }

    #[test]
    fn conversion_webhooks_go_to_loopback_too() {
        let mut object =
            json!({"spec": {"conversion": {"webhook": {"clientConfig": {"service": {"path": "/convert"}}}}}});
        redirect_webhooks(&mut object, 9443, &json!("Q0E="));
        let expected = json!({"url": "https://127.0.0.1:9443/convert", "caBundle": "Q0E="});
        assert_eq!(object["spec"]["conversion"]["webhook"]["clientConfig"], expected);
    }
}
