//! The client, leader election, certificates and HTTPS, tested against real API servers.
#![cfg(test)]

mod certificates;
mod client;
mod https;
mod lease;

use std::time::Duration;

use berth_controller::client::connect;
use berth_sandbox::Sandbox;
use kube::Client;
use serde_json::{Value, json};

/// Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(120);

async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(TIMEOUT, polling).await.unwrap_or_else(|_| panic!("never happened: {what}"));
}

/// A client with these rights and no others.
async fn client_allowed(sandbox: &Sandbox, rules: Value) -> Client {
    let (rbac, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "limited"}));
    let binding = json!({
        "apiVersion": rbac, "kind": "ClusterRoleBinding", "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "limited"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "limited"}],
    });
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
    let role = json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": metadata, "rules": rules});
    sandbox.apply(vec![account, role, binding]).await.unwrap();
    connect(Some(&sandbox.service_account_kubeconfig("default", "limited").await.unwrap())).await.unwrap()
}
