//! Flavors for jobs that ask for nothing of a resource, or for no pods yet.

use serde_json::{Value, json};

use crate::support::{KUEUE, Team, job};

const GPU: &str = "nvidia.com/gpu";

fn offer(flavor: &str, resource: &str, quota: u32) -> Value {
    json!({"name": flavor, "resources": [{"name": resource, "nominalQuota": quota}]})
}

/// Adds a flavor that matches no node and whose nodes are not checked, and gives the queue these resource groups.
fn set_groups(team: &Team, nowhere: &str, groups: &[(&str, Vec<Value>)]) {
    let metadata = json!({"name": nowhere, "annotations": {berth_api::keys::CAPACITY_CHECK: "Off"}});
    let spec = json!({"nodeLabels": {"accelerator": nowhere}});
    let flavor = json!({"apiVersion": KUEUE, "kind": "ResourceFlavor", "metadata": metadata, "spec": spec});
    team.cluster.kueue("resourceflavors").create(flavor);
    let group = |(resource, flavors): &(&str, _)| json!({"coveredResources": [resource], "flavors": flavors});
    team.cluster_queue.patch(json!({"spec": {"resourceGroups": Vec::from_iter(groups.iter().map(group))}}));
    team.cluster_queue.has("/status/flavorsUsage/0/name", nowhere);
    team.cluster_queue.is("Active");
}

#[test]
fn a_limit_of_zero_gpus_takes_no_gpu_flavor() {
    let team = Team::new("no-gpus", 2);
    let (gpus, cpus) = (offer("a-gpu-pool", GPU, 4), offer(team.name, "cpu", 2));
    set_groups(&team, "a-gpu-pool", &[(GPU, vec![gpus]), ("cpu", vec![cpus])]);
    let container = json!({"name": "main", "image": "trainer", "resources": {"limits": {"cpu": "1", GPU: "0"}}});
    let plain = team.submit(job("plain", 1).pods_with(json!({"spec": {"containers": [container]}})));
    assert_eq!(plain.runs(1)[0]["spec"]["nodeSelector"], json!({"pool": "east"}));
    plain.workload().has("/status/admission/podSetAssignments/0/flavors", json!({"cpu": team.name}));
}

#[test]
fn a_job_grows_from_no_pods_on_a_flavor_that_can_hold_it() {
    // With no quota, the first flavor is skipped. With too little, the job moves to another flavor when it grows.
    for (name, first, quota, evictions) in [
        ("from-zero", "an-empty-pool", 0, vec![]),
        ("outgrows-zero", "a-small-pool", 1, vec![json!("FlavorMigration")]),
    ] {
        let team = Team::new(name, 4);
        set_groups(&team, first, &[("cpu", vec![offer(first, "cpu", quota), offer(name, "cpu", 4)])]);
        let elastic = team.submit(job("elastic", 0).elastic().with(json!({"spec": {"completions": 100}})));
        elastic.has("/spec/suspend", false);
        elastic.patch(json!({"spec": {"parallelism": 3}}));
        assert_eq!(elastic.runs(3)[0]["spec"]["nodeSelector"], json!({"pool": "east"}));
        let workloads = team.all(KUEUE, "workloads").list("");
        let counts =
            workloads.iter().filter_map(|workload| workload["status"]["schedulingStats"]["evictions"].as_array());
        assert_eq!(Vec::from_iter(counts.flatten().map(|count| count["reason"].clone())), evictions);
    }
}
