//! The features that are off unless their gate is switched on. They share one cluster.

use berth_api::keys;
use serde_json::{Value, json};

use crate::support::{
    Cluster, DedicatedCluster, HOSTNAME, Job, KUEUE, Team, berth_reports, eventually, job, job_with_cpus,
};
use crate::topology::with_topology;

const GATES: [&str; 9] = [
    "ConcurrentAdmission",
    "MultiKueueOrchestratedPreemption",
    "PriorityBoost",
    "ShortWorkloadNames",
    "TASBalancedPlacement",
    "TASRespectNodeAffinityPreferred",
    "UnadmittedWorkloadsExplicitStatus",
    "UnadmittedWorkloadsObservability",
    "WorkloadPriorityClassDefaulting",
];

#[test]
fn each_gate_does_what_it_says() {
    let cluster = DedicatedCluster::with(json!({"featureGates": Value::from_iter(GATES.map(|gate| (gate, true)))}));
    let shared: &Cluster = &cluster;
    std::thread::scope(|scope| {
        for case in [moves_to_a_better_flavor, boosts_and_gates, balances_and_prefers] {
            scope.spawn(move || case(shared));
        }
    });
    defaults_and_short_names(&cluster);
}

fn moves_to_a_better_flavor(cluster: &Cluster) {
    let team = Team::on(cluster, "concurrent", 0);
    let offer = |flavor: &str| {
        let spec = team.flavor.get()["spec"].clone();
        cluster
            .kueue("resourceflavors")
            .create(json!({"apiVersion": KUEUE, "kind": "ResourceFlavor", "metadata": {"name": flavor}, "spec": spec}));
        json!({"name": flavor, "resources": [{"name": "cpu", "nominalQuota": 1}]})
    };
    let spec = json!({
        "namespaceSelector": {},
        "concurrentAdmissionPolicy": {"migration": {"mode": "TryPreferredFlavors"}},
        "resourceGroups": [{"coveredResources": ["cpu"], "flavors": [offer("owned"), offer("spot")]}],
    });
    let queue = cluster
        .kueue("clusterqueues")
        .create(json!({"apiVersion": KUEUE, "kind": "ClusterQueue", "metadata": {"name": "racing"}, "spec": spec}));
    let local = json!({"apiVersion": KUEUE, "kind": "LocalQueue", "metadata": {"name": "racing"}, "spec": {"clusterQueue": "racing"}});
    team.all(KUEUE, "localqueues").create(local).is("Active");
    let runs_on = |job: &Job, flavor: &str| {
        let parents = || team.all(KUEUE, "workloads").list(&format!("labelSelector={}", keys::CONCURRENT_PARENT));
        eventually(|| {
            let mine = parents().into_iter().find(|it| it["metadata"]["ownerReferences"][0]["name"] == job.name);
            let assigned =
                mine.unwrap_or_default()["status"]["admission"]["podSetAssignments"][0]["flavors"]["cpu"].clone();
            (assigned == flavor).then_some(()).ok_or(assigned)
        });
        job.runs(1);
    };
    let submit = |name| team.submit(job(name, 1).label(keys::QUEUE, "racing"));

    let first = submit("first");
    runs_on(&first, "owned");
    let second = submit("second");
    runs_on(&second, "spot");
    queue.has("/status/admittedWorkloads", 2);
    queue.has("/status/flavorsUsage/1/resources/0/total", "1");
    first.finish_pods(1);
    runs_on(&second, "owned");
    queue.has("/status/flavorsUsage/1/resources/0/total", "0");
    queue.has("/status/pendingWorkloads", 0);
    // The first job's run, and the two runs of the second. Variants have none of their own.
    berth_reports(cluster.sandbox.kubeconfig(), "history -n concurrent", |report| {
        report["runs"].as_array().is_some_and(|runs| runs.len() == 3)
    });
}

fn boosts_and_gates(cluster: &Cluster) {
    let team = Team::on(cluster, "boosted", 1);
    let running = team.submit(job("running", 1));
    running.runs(1);
    let huge = team.submit(job("huge", 2)).workload();
    huge.until(|it| it["status"]["conditions"].to_string().contains("ExceedsMaxQuota"));
    assert_eq!(huge.condition("Admitted", "False")["reason"], "NoReservation");

    let mut spec = running.workload().get()["spec"].clone();
    spec["preemptionGates"] = json!([{"name": "example.com/ask"}]);
    let gated = team
        .all(KUEUE, "workloads")
        .create(json!({"apiVersion": KUEUE, "kind": "Workload", "metadata": {"name": "gated"}, "spec": spec}));
    gated.until(|it| it["status"]["conditions"].to_string().contains("WaitingForQuota"));
    assert!(gated.try_patch(json!({"metadata": {"annotations": {keys::PRIORITY_BOOST: "much"}}})).is_err());
    gated.annotate(keys::PRIORITY_BOOST, "5");
    assert_eq!(gated.is("BlockedOnPreemptionGates"), "PreemptionGated");
    let mut gates = gated.has("/status/preemptionGates/0/position", "Closed")["status"]["preemptionGates"].clone();
    running.runs(1);
    gates[0]["position"] = json!("Open");
    gated.patch_status(json!({"preemptionGates": gates}));
    gated.is("Admitted");
    assert_eq!(running.workload().is("Evicted"), "Preempted");
}

fn balances_and_prefers(cluster: &Cluster) {
    let team = Team::on(cluster, "balanced", 99).with_dedicated_nodes("Warn", &[("a", 2), ("b", 1)]);
    let team = with_topology(team, &["rack", HOSTNAME]);
    let wish = |level: &str| json!({"annotations": {format!("kueue.x-k8s.io/podset-{level}-topology"): HOSTNAME}});
    let term =
        json!({"weight": 1, "preference": {"matchExpressions": [{"key": "rack", "operator": "In", "values": ["b"]}]}});
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}});
    let picky =
        job_with_cpus("picky", 1, 1).pods_with(json!({"metadata": wish("required"), "spec": {"affinity": affinity}}));
    team.submit(picky).runs_on(&["b-0"]);
    let even = team.submit(job_with_cpus("even", 6, 2).pods_with(json!({"metadata": wish("preferred")})));
    even.runs_on(&["a-0", "a-0", "a-0", "a-1", "a-1", "a-1"]);
}

fn defaults_and_short_names(cluster: &Cluster) {
    let team = Team::on(cluster, "defaulted", 9);
    team.add_priority_class("default", 7);
    let workload = team.submit(job(&"long".repeat(15), 1)).workload();
    workload.has("/spec/priority", 7);
    assert_eq!(workload.name.len(), 63);
}
