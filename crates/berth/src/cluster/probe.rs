//! Tests admission by creating objects as a dry run. Nothing is stored.

use berth_api::finding::{Check, Finding};
use berth_api::keys;
use berth_api::resources::API_VERSION;
use serde_json::{Value, json};

use crate::cluster::client::{ApiClient, ApiErrorExt, ApiErrorKind, SuppressWarnings};
use crate::cluster::mutation::Mutation;
use crate::cluster::resource::FLAVOR;

fn create(client: &ApiClient, path: &str, object: Value) -> anyhow::Result<()> {
    let (request, body) = Mutation::Create(object).request(path, true)?;
    client.call::<Value>(request.extension(SuppressWarnings), body).map(drop)
}

/// Tries to create a queued Job whose name starts with `prefix`.
pub(crate) fn job(client: &ApiClient, namespace: &str, prefix: &str) -> anyhow::Result<()> {
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "probe", "image": "probe"}]}});
    let job =
        json!({"metadata": {"generateName": prefix, "labels": {keys::QUEUE: "probe"}}, "spec": {"template": pod}});
    create(client, &format!("/apis/batch/v1/namespaces/{namespace}/jobs"), job)
}

/// Has the API server call Berth's webhooks for a ResourceFlavor, or for a Job if the user may not create flavors.
pub(crate) fn webhooks(client: &ApiClient) -> anyhow::Result<Option<Finding>> {
    const PREFIX: &str = "berth-doctor-";
    let flavor = json!({"apiVersion": API_VERSION, "kind": FLAVOR.kind, "metadata": {"generateName": PREFIX}});
    let outcome = match create(client, &FLAVOR.collection_path(None), flavor) {
        Err(error) if error.is_forbidden() => job(client, client.namespace(), PREFIX),
        outcome => outcome,
    };
    let Err(error) = outcome else { return Ok(None) };
    let text = error.to_string();
    Ok(Some(if text.contains("x509") {
        let fix = "restart Berth so that it injects its CA again, or find out why cert-manager has not injected it";
        Check::Certificates.problem(format!("The API server does not trust the webhooks: {text}"), fix)
    } else if text.contains("failed calling webhook") {
        let fix = "check that Berth's pods are ready, and that the API server can reach their port 9443";
        Check::Webhooks.problem(format!("Queued jobs are refused: {text}"), fix)
    } else if error.api_kind() == Some(ApiErrorKind::Other) {
        let fix = "check the admission policy that the message names";
        Check::Webhooks.warning(format!("A test object (a dry run) was refused: {text}"), fix)
    } else {
        return Err(error);
    }))
}
