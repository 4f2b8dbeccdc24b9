//! Installation through OLM. The tests act as OLM and as the platform's operator.

use berth_install::manifests::olm::{INSTALLER, installables};
use berth_install::manifests::{CONTROLLER, MUTATING_CONFIGURATION};
use berth_install::openshift::{DATA_SCIENCE_CLUSTER, KUEUE, KUEUE_NAME, PLATFORM_OWNED_ANNOTATION};
use berth_sandbox::Sandbox;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{
    BERTH, Collection, DedicatedCluster, Platform, berth, block_on, eventually, merged, outcome, second_cluster,
    stub_crd,
};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

#[test]
fn the_installer_installs_upgrades_and_leaves_the_rest_alone() {
    let printed = outcome(std::process::Command::new(BERTH).args(["olm", "bundle", "--image", "berth:1"])).unwrap();
    let [version, definition]: [Value; 2] = serde_json::from_str(&printed).unwrap();
    assert!(version["metadata"]["name"].as_str().unwrap().starts_with("kueue-operator.v1."));
    let install = &version["spec"]["install"]["spec"];
    let arguments = &install["deployments"][0]["spec"]["template"]["spec"]["initContainers"][0]["args"];
    let arguments = Vec::<String>::deserialize(arguments).unwrap().join(" ");

    // This sandbox runs no controller manager, so no pod is created and nothing else changes the objects.
    let _turn = second_cluster();
    let sandbox = block_on(Sandbox::start()).unwrap();
    let (metadata, subjects) =
        (json!({"name": INSTALLER}), json!([{"kind": "ServiceAccount", "name": INSTALLER, "namespace": "default"}]));
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": INSTALLER});
    let by_olm = vec![
        definition,
        stub_crd(&DATA_SCIENCE_CLUSTER.api_version(), DATA_SCIENCE_CLUSTER.name),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({"apiVersion": RBAC, "kind": "ClusterRole", "metadata": metadata, "rules": install["clusterPermissions"][0]["rules"]}),
        json!({"apiVersion": RBAC, "kind": "ClusterRoleBinding", "metadata": metadata, "roleRef": role, "subjects": subjects}),
    ];
    block_on(sandbox.apply(by_olm)).unwrap();
    let kubeconfig = block_on(sandbox.service_account_kubeconfig("default", INSTALLER)).unwrap();
    let at = |path: &str| Collection::of(&sandbox, path);

    let embedded = json!({"components": {"kueue": {"managementState": "Managed"}}});
    let platform = at(&DATA_SCIENCE_CLUSTER.collections("")[0]).create(Platform::manifest(
        DATA_SCIENCE_CLUSTER,
        "platform",
        embedded,
    ));
    eventually(|| {
        berth(&kubeconfig, &arguments).err().filter(|why| why.contains("openshift migrate")).ok_or("no refusal")
    });
    assert!(at("/api/v1/namespaces").named("kueue-system").get().is_null());
    platform.delete();

    // The API server would connect to an APIService's Service. So the APIServices are created first, without one.
    let objects = installables("berth:1").into_iter().map(|wanted| wanted.object);
    let api_services = objects.filter(|object| object["kind"] == "APIService");
    let local = json!({"spec": {"service": null, "insecureSkipTLSVerify": null}});
    block_on(sandbox.apply(api_services.map(|object| merged(object, local.clone())).collect())).unwrap();
    berth(&kubeconfig, &arguments).unwrap();
    let deployment = at("/apis/apps/v1/namespaces/kueue-system/deployments").named(CONTROLLER);
    let container = || deployment.get()["spec"]["template"]["spec"]["containers"][0].take();
    assert_eq!(container()["image"], "berth:1");
    assert!(container()["args"].as_array().unwrap().contains(&"--openshift".into()));

    let webhooks =
        at("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations").named(MUTATING_CONFIGURATION);
    webhooks.delete();
    deployment.patch(json!({"spec": {"replicas": 3}}));
    berth(&kubeconfig, &arguments).unwrap();
    assert!(webhooks.get().is_object());
    assert_eq!(deployment.get()["spec"]["replicas"], 3);

    berth(&kubeconfig, "olm install --image berth:2").unwrap();
    assert_eq!(container()["image"], "berth:2");

    let wanted = &install["deployments"][0];
    let installer = json!({"metadata": {"name": wanted["name"], "labels": wanted["label"]}, "spec": wanted["spec"]});
    at("/apis/apps/v1/namespaces/default/deployments").create(installer);
    for arguments in ["uninstall --dry-run", "uninstall --dry-run --to-kueue"] {
        assert!(berth(sandbox.kubeconfig(), arguments).unwrap_err().contains("delete its Subscription"));
    }
}

#[test]
fn jobs_are_queued_although_the_platform_creates_the_kueue_resource_first() {
    let cluster = DedicatedCluster::on_openshift();
    let platform = Platform(&cluster);
    let only_pods = json!({"integrations": {"frameworks": ["Pod"]}});
    let kueue = Platform::manifest(KUEUE, KUEUE_NAME, json!({"config": only_pods}));
    let kueue = platform
        .all(KUEUE, "")
        .create(merged(kueue, json!({"metadata": {"annotations": {PLATFORM_OWNED_ANNOTATION: "false"}}})));
    kueue.has("/spec/config/integrations/frameworks", json!(["BatchJob", "Pod"]));

    platform.configure(only_pods.clone());
    assert_eq!(kueue.get()["spec"]["config"], only_pods);
}
