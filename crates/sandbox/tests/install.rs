//! Installing a controller's manifests.
#![cfg(test)]

use berth_sandbox::Sandbox;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Secret},
};
use kube::{Api, Client, api::ListParams, config::Kubeconfig};
use serde_json::{Value, json};

fn manifests() -> Vec<Value> {
    let (rbac, metadata) = ("rbac.authorization.k8s.io/v1", json!({"namespace": "system", "name": "manager"}));
    vec![
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "system"}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({"apiVersion": rbac, "kind": "Role", "metadata": metadata,
            "rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]}),
        json!({"apiVersion": rbac, "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"kind": "Role", "name": "manager"}, "subjects": [{"kind": "ServiceAccount", "name": "manager"}]}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
            "spec": {"template": {"spec": {"serviceAccountName": "manager"}}}}),
    ]
}

#[tokio::test]
async fn the_controller_gets_its_service_accounts_rights_and_no_deployment() {
    let mut sandbox = Sandbox::start().await.unwrap();
    let installation = sandbox.install(manifests()).await.unwrap();
    let client = Client::try_from(Kubeconfig::read_from(&installation.kubeconfig).unwrap()).unwrap();
    let all = ListParams::default();
    Api::<ConfigMap>::default_namespaced(client.clone()).list(&all).await.unwrap();
    let refusal = Api::<Secret>::default_namespaced(client).list(&all).await.unwrap_err();
    assert!(matches!(refusal, kube::Error::Api(status) if status.is_forbidden()));
    assert!(Api::<Deployment>::all(sandbox.client()).list(&all).await.unwrap().items.is_empty());
    assert!(installation.cert_dir.join("tls.key").exists());
}
