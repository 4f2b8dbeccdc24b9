//! `berth multikueue join`: gives the manager an account on a worker, and registers the worker with the manager.

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use berth_api::config::{DEFAULT_NAMESPACE, Settings};
use berth_api::json::{condition, items, put_item, text};
use berth_api::resources::{AdmissionCheck, GROUP};
use berth_install::multikueue::worker_rules;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use super::CLUSTER;
use crate::cli::names::parse_name;
use crate::cluster::client::{ApiClient, PAGE_SIZE};
use crate::cluster::connection::Connection;
use crate::cluster::mutation::Mutation;
use crate::cluster::resource::{ApiResource, cluster_scoped, kueue, namespaced};
use crate::commands::controller::installed_settings;
use crate::output::{escape, terminal};

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const SECRET: ApiResource = namespaced("v1", "Secret", "secrets");
const CONFIG: ApiResource = kueue("MultiKueueConfig", "multikueueconfigs", false);
const CHECK: ApiResource = kueue("AdmissionCheck", "admissionchecks", false);
const TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Set a cluster up as a worker of this manager; running it again brings the rights up to date
#[derive(clap::Args)]
pub(super) struct Options {
    /// The worker's name on the manager
    #[arg(value_parser = parse_name)]
    name: String,
    /// The kubeconfig's context for the worker, as a cluster administrator
    #[arg(long, value_name = "NAME", required_unless_present = "worker_kubeconfig")]
    worker_context: Option<String>,
    /// The kubeconfig for the worker [default: that for the manager]
    #[arg(long, value_name = "FILE")]
    worker_kubeconfig: Option<PathBuf>,
    /// The worker's address as the manager reaches it [default: that of its context]
    #[arg(long, value_name = "URL")]
    worker_server: Option<String>,
    /// The worker's namespace for the manager's service account
    #[arg(long, value_name = "NAME", default_value = DEFAULT_NAMESPACE, value_parser = parse_name)]
    worker_namespace: String,
    /// The MultiKueueConfig to add it to. It is created if need be, with an AdmissionCheck of the same name
    #[arg(long, value_name = "NAME", default_value = "multikueue", value_parser = parse_name)]
    multikueue_config: String,
    #[command(flatten)]
    connection: Connection,
}

fn apply(
    client: &ApiClient,
    resource: ApiResource,
    (namespace, name): (&str, &str),
    mut body: Value,
) -> anyhow::Result<Value> {
    resource.set_type(&mut body);
    body["metadata"]["name"] = name.into();
    client.write(&resource.object_path(namespace, name)?, &Mutation::Apply(body), false)
}

fn poll<T>(mut attempt: impl FnMut() -> anyhow::Result<Option<T>>) -> anyhow::Result<Option<T>> {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match attempt()? {
            None if Instant::now() < deadline => std::thread::sleep(POLL_INTERVAL),
            found => return Ok(found),
        }
    }
}

impl Options {
    /// Returns the account's token.
    fn open_account(&self, worker: &ApiClient, settings: &Settings, origin: &str) -> anyhow::Result<String> {
        let (namespace, name) =
            (&*self.worker_namespace, &format!("berth-manager-{}", origin.to_ascii_lowercase().replace('_', "-")));
        let mut rules = Vec::from_iter(
            worker_rules(settings)
                .iter()
                .map(|it| json!({"apiGroups": [it.group], "resources": [it.resource], "verbs": it.verbs})),
        );
        for framework in settings.multikueue.iter().flat_map(|it| &it.external_frameworks) {
            let served = worker
                .find::<Value>(&format!("/apis/{}/{}", framework.group, framework.version))
                .ok()
                .flatten()
                .unwrap_or_default();
            let plural = items(&served["resources"])
                .filter(|it| it["kind"] == framework.kind)
                .filter_map(|it| text(&it["name"]))
                .find(|name| !name.contains('/'));
            rules.extend(plural.map(|plural| json!({"apiGroups": [framework.group], "resources": [plural], "verbs": ["create", "delete", "list", "watch"]})));
        }
        apply(worker, namespaced("v1", "ServiceAccount", "serviceaccounts"), (namespace, name), json!({}))?;
        apply(worker, cluster_scoped(RBAC, "ClusterRole", "clusterroles"), ("", name), json!({"rules": rules}))?;
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        });
        apply(worker, cluster_scoped(RBAC, "ClusterRoleBinding", "clusterrolebindings"), ("", name), binding)?;
        let secret = json!({"type": "kubernetes.io/service-account-token", "metadata": {"annotations": {"kubernetes.io/service-account.name": name}}});
        apply(worker, SECRET, (namespace, name), secret)?;
        let token = poll(|| {
            Ok(ByteString::deserialize(&worker.get::<Value>(&SECRET.object_path(namespace, name)?)?["data"]["token"])
                .ok()
                .filter(|token| !token.0.is_empty()))
        })?;
        Ok(String::from_utf8(
            token.with_context(|| format!("Kubernetes has put no token into Secret {namespace}/{name}"))?.0,
        )?)
    }

    fn cluster_entry(&self, worker: &Connection) -> anyhow::Result<Value> {
        let config = worker.config()?;
        ensure!(
            !config.accept_invalid_certs,
            "the worker's context skips verification, which the manager never does; give it the cluster's CA"
        );
        let pem = config
            .root_cert
            .iter()
            .flatten()
            .map(|der| pem::encode(&pem::Pem::new("CERTIFICATE", der.clone())))
            .collect::<String>();
        Ok(json!({
            "server": self.worker_server.clone().unwrap_or_else(|| config.cluster_url.to_string()),
            "certificate-authority-data": (!pem.is_empty()).then(|| ByteString(pem.into())),
            "tls-server-name": config.tls_server_name,
        }))
    }

    /// Returns the name of the AdmissionCheck.
    fn add_to_config(&self, manager: &ApiClient) -> anyhow::Result<String> {
        let name = &self.multikueue_config;
        match manager.find::<Value>(&CONFIG.object_path("", name)?)? {
            Some(config) if items(&config["spec"]["clusters"]).any(|cluster| *cluster == self.name) => {}
            Some(mut config) => {
                put_item(&mut config, "/spec/clusters", json!(self.name));
                manager.write(&CONFIG.object_path("", name)?, &Mutation::Replace(config), false)?;
            }
            None => _ = apply(manager, CONFIG, ("", name), json!({"spec": {"clusters": [self.name]}}))?,
        }
        let spec = json!({"controllerName": AdmissionCheck::MULTIKUEUE, "parameters": {"apiGroup": GROUP, "kind": CONFIG.kind, "name": name}});
        let checks = manager.list(&CHECK.collection_path(None), &[], PAGE_SIZE)?;
        if let Some(check) = checks.iter().find(|check| check["spec"] == spec) {
            return Ok(berth_api::json::name_of(check).to_owned());
        }
        let check =
            json!({"apiVersion": CHECK.api_version, "kind": CHECK.kind, "metadata": {"name": name}, "spec": spec});
        manager.write(&CHECK.collection_path(None), &Mutation::Create(check), false).map(|_| name.clone())
    }
}

pub(super) fn run(options: &Options) -> anyhow::Result<()> {
    let (name, connection) =
        (&options.name, options.connection.other(options.worker_kubeconfig.as_ref(), options.worker_context.as_ref()));
    let (manager, worker) = (options.connection.open()?, connection.open()?);
    ensure!(
        manager.server() != worker.server(),
        "the manager and the worker are both {}; a manager cannot be its own worker",
        manager.server()
    );
    let settings = installed_settings(&manager)?;
    let origin =
        &settings.multikueue.as_ref().context("the manager has the feature gate MultiKueue switched off")?.origin;
    worker.get::<Value>(&format!("/apis/{}", CLUSTER.api_version)).context("the worker needs Berth or Kueue")?;
    let cluster = options.cluster_entry(&connection)?;
    let token = options.open_account(&worker, &settings, origin).context("on the worker")?;
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": token}}],
    });
    let secret = format!("berth-worker-{name}");
    apply(
        &manager,
        SECRET,
        (&settings.namespace, &secret),
        json!({"data": {"kubeconfig": ByteString(kubeconfig.to_string().into())}}),
    )?;
    apply(
        &manager,
        CLUSTER,
        ("", name),
        json!({"spec": {"clusterSource": {"kubeConfig": {"locationType": "Secret", "location": secret}}}}),
    )?;
    let (check, mut active) = (options.add_to_config(&manager)?, Value::Null);
    let connected = poll(|| {
        active = condition(&manager.get(&CLUSTER.object_path("", name)?)?, "Active").clone();
        Ok((active["status"] == "True").then_some(()))
    })?;
    if connected.is_none() {
        bail!(
            "{name} is registered, but the manager has not reached it. {} See --worker-server",
            escape(text(&active["message"]).unwrap_or_default())
        );
    }
    Ok(writeln!(
        terminal::stdout(),
        "multikueuecluster/{name} joined. ClusterQueues with the admission check {check} send jobs to it."
    )?)
}
