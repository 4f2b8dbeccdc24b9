//! Partitioned GPUs.

use serde_json::{Value, json};

use crate::{File, Report, Scenario};

const KUEUE: &str = "kueue.x-k8s.io/v1beta2";

/// Nodes with so many GPUs each, and a queue with far more quota.
fn site(check: &str, gpus: &[u32]) -> Vec<Value> {
    let flavors = json!([{"name": "mig", "resources": [{"name": "gpu-memory", "nominalQuota": "10Ti"}]}]);
    let queue = json!({
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": ["gpu-memory"], "flavors": flavors}],
    });
    let resources = json!({"deviceClassMappings": [berth_model::devices::made_up::mapping()]});
    let mut objects = vec![
        json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "resources": resources}),
        json!({"apiVersion": KUEUE, "kind": "ResourceFlavor", "metadata": {"name": "mig", "annotations": {"berth.dev/capacity-check": check}}}),
        json!({"apiVersion": KUEUE, "kind": "ClusterQueue", "metadata": {"name": "all"}, "spec": queue}),
        json!({"apiVersion": KUEUE, "kind": "LocalQueue", "metadata": {"name": "q"}, "spec": {"clusterQueue": "all"}}),
        json!({"apiVersion": KUEUE, "kind": "WorkloadPriorityClass", "metadata": {"name": "urgent"}, "value": 9}),
    ];
    objects.extend(gpus.iter().enumerate().map(|(index, gpus)| {
        let metadata =
            json!({"name": format!("n{index}"), "annotations": {"berth.dev/simulate-mig-gpus": gpus.to_string()}});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"capacity": {"cpu": "8"}}})
    }));
    objects
}

/// A Job that is submitted at that second, runs for 100, and has one pod with so many partitions.
fn job(name: &str, at: u32, (count, profile): (u32, &str)) -> [Value; 2] {
    let selector =
        json!({"cel": {"expression": format!("device.attributes['gpu.nvidia.com'].profile == '{profile}'")}});
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": "mig.nvidia.com", "count": count, "selectors": [selector]}});
    let claim = json!({"spec": {"devices": {"requests": [request]}}});
    let mut metadata = json!({
        "name": name,
        "labels": {"kueue.x-k8s.io/queue-name": "q"},
        "annotations": {"berth.dev/simulate-at": format!("{at}s"), "berth.dev/simulate-run": "100s"},
    });
    if name == "urgent" {
        metadata["labels"]["kueue.x-k8s.io/priority-class"] = name.into();
    }
    let claims = json!([{"name": "gpu", "resourceClaimTemplateName": name}]);
    let pod = json!({"restartPolicy": "Never", "resourceClaims": claims, "containers": [{"name": "main", "image": "trainer"}]});
    [
        json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate", "metadata": {"name": name}, "spec": claim}),
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod}}}),
    ]
}

fn simulate(site: Vec<Value>, jobs: &[[Value; 2]]) -> (Report, Vec<Option<i64>>) {
    let text = Vec::from_iter(site.iter().chain(jobs.iter().flatten()).map(Value::to_string)).join("\n---\n");
    let scenario = Scenario::read(&[File::new("all.yaml", text)], &Default::default(), &mut |_, _| {}).unwrap();
    let report = crate::run(scenario, &mut |_, _| {}).unwrap();
    let starts = report.workloads.iter().map(|workload| Some(workload.started_seconds?.0 / 1000)).collect();
    (report, starts)
}

fn reason(report: &Report, index: usize) -> &str {
    report.workloads[index].waited_because.as_deref().unwrap()
}

#[test]
fn seven_small_partitions_fit_a_gpu_whatever_the_quota_says() {
    let jobs = Vec::from_iter((0..8).map(|number| job(&format!("small-{number}"), 0, (1, "1g.10gb"))));
    for check in ["Free", "Warn"] {
        let (_, starts) = simulate(site(check, &[1]), &jobs);
        assert_eq!(starts, [0, 0, 0, 0, 0, 0, 0, 100].map(Some), "{check}");
    }
}

#[test]
fn a_job_is_told_which_partition_is_free() {
    let jobs = [job("a", 0, (1, "4g.40gb")), job("b", 1, (1, "1g.20gb")), job("c", 2, (1, "3g.40gb"))];
    let (report, starts) = simulate(site("Free", &[1]), &jobs);
    assert_eq!(starts, [0, 1, 100].map(Some));
    assert!(
        reason(&report, 2).ends_with("needs one 3g.40gb; the largest free partition is 1g.20gb"),
        "{}",
        reason(&report, 2)
    );
}

#[test]
fn devices_on_two_nodes_are_no_room_for_one_pod() {
    let (report, starts) =
        simulate(site("Shape", &[1, 1]), &[job("wide", 0, (3, "3g.40gb")), job("fits", 0, (2, "3g.40gb"))]);
    assert_eq!(starts, [None, Some(0)]);
    assert!(
        reason(&report, 0).contains("needs 3 × 3g.40gb on one node; mig nodes have at most 2"),
        "{}",
        reason(&report, 0)
    );
}

#[test]
fn preemption_frees_the_partition_that_is_needed() {
    let jobs = [job("left", 0, (1, "3g.40gb")), job("right", 1, (1, "3g.40gb")), job("urgent", 2, (1, "4g.40gb"))];
    let (report, starts) = simulate(site("Free", &[1]), &jobs);
    assert_eq!(Vec::from_iter(report.preemptions.iter().map(|it| &*it.victim)), ["default/left"]);
    assert_eq!(starts[2], Some(2));
}

#[test]
fn packing_keeps_whole_gpus_whole() {
    let jobs = [
        job("a", 0, (1, "2g.20gb")),
        job("b", 1, (1, "1g.10gb")),
        job("c", 2, (1, "3g.40gb")),
        job("whole", 3, (1, "7g.80gb")),
    ];
    assert_eq!(simulate(site("Free", &[1, 1]), &jobs).1, [0, 1, 2, 3].map(Some));
}
