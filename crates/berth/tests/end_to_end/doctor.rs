//! `berth doctor`, from a healthy cluster to one whose Berth is down.

use std::process::Command;

use berth_install::manifests::{CONTROLLER, MUTATING_CONFIGURATION, VALIDATING_CONFIGURATION};
use serde_json::json;

use crate::support::{BERTH, Cluster, DedicatedCluster, Team, berth, eventually, job};

#[track_caller]
pub(crate) fn finds(cluster: &Cluster, flags: &[&str], status: i32, words: &[&str]) {
    eventually(|| {
        let output = Command::new(BERTH)
            .arg("doctor")
            .args(flags)
            .arg("--kubeconfig")
            .arg(cluster.sandbox.kubeconfig())
            .output()
            .unwrap();
        let text = String::from_utf8(output.stdout.clone()).unwrap();
        let is_right = output.status.code() == Some(status) && words.iter().all(|word| text.contains(word));
        is_right.then_some(()).ok_or(format!("{words:?} and status {status} are not in {output:?}"))
    });
}

#[test]
fn each_fault_is_found_with_its_fix() {
    let cluster = DedicatedCluster::with(json!({}));
    finds(&cluster, &[], 0, &["ok       webhooks"]);

    let team = Team::on(&cluster, "patient", 1);
    let container = json!({"name": "main", "image": "trainer", "resources": {"limits": {"nvidia.com/gpu": "1"}}});
    team.submit(job("bare", 1).pods_with(json!({"spec": {"containers": [container]}})));
    finds(
        &cluster,
        &[],
        3,
        &["nvidia.com/gpu in flavor patient is 100, but", "patient/job/bare: pods request GPUs but no"],
    );
    team.flavor.patch(json!({"spec": {"nodeLabels": {"pool": "nowhere"}}}));
    finds(&cluster, &[], 3, &["ResourceFlavor patient matches no node", "Fix: check its nodeLabels"]);

    let mut groups = team.cluster_queue.get()["spec"]["resourceGroups"].take();
    groups[0]["flavors"][0]["name"] = "patinet".into();
    team.cluster_queue.patch(json!({"spec": {"resourceGroups": groups}}));
    finds(&cluster, &[], 1, &["ClusterQueue patient is inactive", "use patient instead"]);

    cluster.bind_manager_role("default", CONTROLLER);
    cluster.lease_like_kueues("default");
    cluster.lease_like_kueues("kueue-system");
    cluster
        .at("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations")
        .named(MUTATING_CONFIGURATION)
        .delete();
    let validating = cluster.at("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations");
    let validating = validating.named(VALIDATING_CONFIGURATION);
    let mut webhooks = validating.get()["webhooks"].take();
    webhooks.as_array_mut().unwrap().retain(|webhook| !webhook["rules"].to_string().contains("\"jobs\""));
    validating.patch(json!({"webhooks": webhooks}));
    finds(
        &cluster,
        &[],
        1,
        &["A second controller", "There is no webhook configuration", "not queued or checked: jobs"],
    );

    cluster.berth().kill().unwrap();
    finds(&cluster, &[], 1, &["Berth does not answer", "Queued jobs are refused", "skipped  queues"]);
    let administrator = cluster.sandbox.kubeconfig();
    cluster.at("/apis/apiregistration.k8s.io/v1/apiservices").named("v1.berth.dev").delete();
    for command in ["doctor", "top", "why job/bare", "dashboard"] {
        let is_clear =
            |text: &String| text.contains("apply the output of berth manifests") && text.lines().count() == 1;
        eventually(|| berth(administrator, command).err().filter(is_clear).ok_or(command));
    }
}
