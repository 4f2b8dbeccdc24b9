//! `berth import`

use berth_api::keys;
use serde_json::json;

use crate::support::{KUEUE, Team, berth, job, pod};

#[test]
fn running_pods_come_under_quota_without_a_restart_and_can_be_preempted() {
    let team = Team::new("importing", 1);
    team.add_priority_class("after-import", 100);
    let on_east =
        json!({"spec": {"nodeSelector": {"pool": "east"}, "tolerations": [{"key": "pool", "operator": "Exists"}]}});
    let [first, second] = ["first", "second"].map(|name| team.submit(pod(name).without_queue().with(on_east.clone())));
    let uid = first.is_running()["metadata"]["uid"].clone();
    second.is_running();
    let import = |flags: &str| berth(team.cluster.sandbox.kubeconfig(), &format!("import -n importing {flags}"));
    let workloads = team.all(KUEUE, "workloads");

    let by_hand = json!({"labels": {keys::QUEUE: "main"}, "annotations": {keys::PREBUILT_WORKLOAD: "none"}});
    assert!(first.try_patch(json!({"metadata": by_hand})).is_err());
    assert!(import("--queue mian --dry-run=false").unwrap_err().contains("nothing is imported"));
    let preview = import("--queue main").unwrap();
    assert!(preview.contains("1 cpu (importing)") && preview.contains("2 pods would be imported"), "{preview}");
    assert!(workloads.list("").is_empty());

    assert!(import("--queue main --dry-run=false --add-labels from=before").unwrap().contains("Imported 2 pods."));
    team.uses_cpus(2);
    assert_eq!(first.workload().is("QuotaReserved"), "Imported");
    first.workload().has("/metadata/ownerReferences/0/uid", uid);
    assert_eq!(first.is_running()["metadata"]["labels"]["from"], "before");
    assert!(import("--queue main --dry-run=false").unwrap().contains("Imported 0 pods."));

    second.patch_status(json!({"phase": "Succeeded"}));
    team.uses_cpus(1);
    team.submit(job("urgent", 1).label(keys::PRIORITY_CLASS, "after-import")).runs(1);
    first.goes_away();
}
