use std::{future::pending, net::SocketAddr, process::Command, time::Duration};

use axum::{Json, Router};
use berth_controller::runtime::certificates::{ManagedOptions, managed};
use berth_controller::server::certificate::ServingCertificate;
use berth_sandbox::Sandbox;
use k8s_openapi::{
    ByteString,
    api::{
        admissionregistration::v1::ValidatingWebhookConfiguration,
        core::v1::{ConfigMap, Secret},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client,
    api::{Patch, PatchParams, PostParams},
};
use rustls::version::TLS13;
use serde_json::{Value, json};

use crate::{
    client_allowed, eventually,
    https::{answers, bind},
};

const CRD: &str = "widgets.berth.test";
const REFUSAL: &str = "refused by the replica";

struct Cluster {
    sandbox: Sandbox,
    limited: Client,
}

impl Cluster {
    async fn with_secret(data: Value) -> Self {
        let sandbox = Sandbox::start().await.unwrap();
        let rule = |group, resources: &[&str], names: &[&str]| {
            let verbs = ["get", "list", "watch", "update"];
            json!({"apiGroups": [group], "resources": resources, "resourceNames": names, "verbs": verbs})
        };
        let configurations = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"];
        let rules = json!([
            rule("", &["secrets"], &["hooks"]),
            rule("admissionregistration.k8s.io", &configurations, &["hooks"]),
            rule("apiextensions.k8s.io", &["customresourcedefinitions"], &[CRD]),
        ]);
        let limited = client_allowed(&sandbox, rules).await;
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "hooks"}, "data": data});
        sandbox.apply(vec![secret]).await.unwrap();
        Self { sandbox, limited }
    }

    /// Starts a replica whose webhook refuses everything.
    async fn replica(&self) -> (ServingCertificate, SocketAddr) {
        let options = ManagedOptions {
            namespace: "default".into(),
            secret: "hooks".into(),
            dns_names: vec!["127.0.0.1".into()],
            mutating_webhook_configuration: vec!["hooks".into()],
            validating_webhook_configuration: vec!["barred".into(), "hooks".into()],
            crds: vec![CRD.into()],
            propagation: Duration::from_millis(500),
        };
        let certificate = managed(self.limited.clone(), options);
        let server = bind(certificate.clone(), &berth_api::config::Settings::default().tls).await;
        let address = server.address();
        let refuse = async |Json(mut review): Json<Value>| {
            review["response"] =
                json!({"uid": review["request"]["uid"], "allowed": false, "status": {"message": REFUSAL}});
            Json(review)
        };
        tokio::spawn(server.serve(Router::new().fallback(refuse), pending()));
        (certificate, address)
    }

    async fn register(&self, address: SocketAddr) {
        let client_config = json!({"url": format!("https://{address}/")});
        let webhooks = json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "hooks"},
            "webhooks": [{
                "name": "hooks.berth.test", "clientConfig": client_config, "sideEffects": "None",
                "admissionReviewVersions": ["v1"], "objectSelector": {"matchLabels": {"probe": "yes"}},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
            }],
        });
        let version =
            json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
        let conversion = json!({"clientConfig": client_config, "conversionReviewVersions": ["v1"]});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": CRD},
            "spec": {
                "group": "berth.test", "scope": "Cluster", "names": {"kind": "Widget", "plural": "widgets"},
                "versions": [version], "conversion": {"strategy": "Webhook", "webhook": conversion},
            },
        });
        self.sandbox.apply(vec![webhooks, definition]).await.unwrap();
    }

    fn secrets(&self) -> Api<Secret> {
        Api::default_namespaced(self.sandbox.client())
    }

    fn webhooks(&self) -> Api<ValidatingWebhookConfiguration> {
        Api::all(self.sandbox.client())
    }

    async fn stored(&self, key: &str) -> Vec<u8> {
        self.secrets().get("hooks").await.unwrap().data.unwrap_or_default().remove(key).unwrap_or_default().0
    }

    async fn injected(&self) -> Vec<u8> {
        let mut webhooks = self.webhooks().get("hooks").await.unwrap().webhooks.unwrap();
        webhooks.remove(0).client_config.ca_bundle.unwrap_or_default().0
    }

    async fn api_server_reaches_the_webhook(&self) -> bool {
        let probe = serde_json::from_value(json!({"metadata": {"name": "probe", "labels": {"probe": "yes"}}})).unwrap();
        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        let reply = Api::<ConfigMap>::default_namespaced(self.sandbox.client()).create(&dry_run, &probe).await;
        reply.is_err_and(|error| error.to_string().contains(REFUSAL))
    }
}

#[tokio::test]
async fn racing_replicas_agree_on_one_authority_and_repair_its_injection() {
    let cluster = Cluster::with_secret(json!({})).await;
    let ((first, address), (second, other_address)) = tokio::join!(cluster.replica(), cluster.replica());
    cluster.register(address).await;
    eventually("both are ready", async || first.is_ready() && second.is_ready()).await;
    eventually("the API server trusts it", async || cluster.api_server_reaches_the_webhook().await).await;
    let bundle = cluster.stored("ca.crt").await;
    assert!(answers(other_address, &bundle, &TLS13).await);
    let definitions = Api::<CustomResourceDefinition>::all(cluster.sandbox.client());
    eventually("the CRD has the bundle", async || {
        let conversion = definitions.get(CRD).await.unwrap().spec.conversion.unwrap();
        conversion.webhook.unwrap().client_config.unwrap().ca_bundle == Some(ByteString(bundle.clone()))
    })
    .await;

    let injected = cluster.webhooks().get("hooks").await.unwrap();
    let mut reapplied = injected.clone();
    reapplied.webhooks.as_mut().unwrap()[0].client_config.ca_bundle = None;
    cluster.webhooks().replace("hooks", &PostParams::default(), &reapplied).await.unwrap();
    eventually("the bundle is back", async || cluster.injected().await == bundle).await;
    assert_eq!(cluster.webhooks().get("hooks").await.unwrap().webhooks, injected.webhooks);
}

#[tokio::test]
async fn no_replica_is_distrusted_while_a_wiped_secret_gets_a_new_authority() {
    let cluster = Cluster::with_secret(json!({})).await;
    let ((first, address), (second, other_address)) = tokio::join!(cluster.replica(), cluster.replica());
    cluster.register(address).await;
    eventually("both are ready", async || first.is_ready() && second.is_ready()).await;
    eventually("the API server trusts it", async || cluster.api_server_reaches_the_webhook().await).await;
    let old = cluster.injected().await;

    cluster.secrets().patch("hooks", &PatchParams::default(), &Patch::Merge(json!({"data": null}))).await.unwrap();
    eventually("only the new authority is left", async || {
        for replica in [address, other_address] {
            // The bundle may change between reading it and connecting.
            let trusted = async || answers(replica, &cluster.injected().await, &TLS13).await;
            assert!(trusted().await || trusted().await);
        }
        let bundle = cluster.injected().await;
        !bundle.windows(old.len()).any(|part| part == old)
    })
    .await;
    assert!(cluster.api_server_reaches_the_webhook().await);
}

#[tokio::test]
async fn an_rsa_authority_like_kueues_is_kept_and_signs_the_next_certificate() {
    let folder = tempfile::tempdir().unwrap();
    for arguments in [
        "genrsa -traditional -out ca.key 2048",
        "req -x509 -key ca.key -out ca.crt -days 3650 -set_serial 0 -subj /O=kueue/CN=kueue-ca",
    ] {
        let output = Command::new("openssl").args(arguments.split(' ')).current_dir(&folder).output();
        assert!(output.expect("this test needs OpenSSL 3").status.success(), "openssl {arguments}");
    }
    let read = |name| ByteString(std::fs::read(folder.path().join(name)).unwrap());
    let cluster = Cluster::with_secret(json!({"ca.crt": read("ca.crt"), "ca.key": read("ca.key")})).await;
    let (_certificate, address) = cluster.replica().await;
    cluster.register(address).await;
    eventually("the API server trusts it", async || cluster.api_server_reaches_the_webhook().await).await;
    assert_eq!(cluster.injected().await, read("ca.crt").0);
    assert_eq!(cluster.stored("ca.key").await, read("ca.key").0);
}
