//! Admission against the nodes, with the real scheduler binding the pods.

use berth_api::keys;
use serde_json::{Value, json};

use crate::support::{DedicatedCluster, HOSTNAME, KUEUE, Team, eventually, job_with_cpus, merged, node_of};

const NO_ROOM: &str = "Waiting for room on the nodes";

#[test]
fn a_pod_that_no_node_could_hold_is_admitted_with_a_warning_until_shapes_are_checked() {
    let team = Team::new("warned", 30).with_dedicated_nodes("Warn", &[("a", 1)]);
    let words = "needs 12 CPUs on one node; warned nodes have 8";
    assert!(team.jobs().warnings(&job_with_cpus("wide", 1, 12).0).contains(words));
    assert_eq!(team.jobs().warnings(&job_with_cpus("narrow", 1, 8).0), "");
    let wide = team.submit(job_with_cpus("wide", 1, 12));
    wide.workload().is("Admitted");
    team.sees_event(&wide, "FitsNoNode");

    let team = team.with_dedicated_nodes("shape", &[("b", 1)]);
    let wider = team.submit(job_with_cpus("wider", 1, 13));
    wider.waits_because("cpu on one node; warned nodes have 8");
    team.flavor.patch(json!({"metadata": {"annotations": {keys::NODE_SHAPES: "cpu: 16"}}}));
    wider.workload().is("Admitted");
}

#[test]
fn a_job_that_no_node_could_hold_gives_way_and_runs_once_there_is_a_node() {
    let team = Team::new("yielding", 16).with_dedicated_nodes("Warn", &[("a", 2)]);
    let wide = team.submit(job_with_cpus("wide", 1, 12));
    wide.workload().is("Admitted");
    let modest = team.submit(job_with_cpus("modest", 1, 8));
    modest.runs(1);
    wide.waits_because("the job gets only quota that no other job can use");
    assert_eq!(wide.evictions(), ["Preempted"]);
    modest.finish_pods(1);
    wide.workload().is("Admitted");
    team.node("a-0").patch_status(json!({"capacity": {"cpu": "12"}, "allocatable": {"cpu": "12"}}));
    wide.runs_on(&["a-0"]);

    team.node("a-0").patch(json!({"metadata": {"labels": {"pool": "elsewhere"}}}));
    team.submit(job_with_cpus("later", 1, 8)).waits_for_quota();
    assert_eq!(wide.evictions(), ["Preempted"], "a running job was evicted for its node's labels");
}

#[test]
fn administrators_and_users_are_warned_of_what_will_not_work() {
    let team = Team::new("advised", 4).with_dedicated_nodes("Warn", &[("a", 2)]);
    let flavors = team.cluster.kueue("resourceflavors");
    let flavor = json!({"apiVersion": KUEUE, "kind": "ResourceFlavor", "metadata": {"name": "typo"}});
    let unknown = merged(flavor.clone(), json!({"metadata": {"annotations": {keys::CAPACITY_CHECK: "Strict"}}}));
    assert!(flavors.dry_run(&unknown).unwrap_err().contains("is not one of Off, Warn, Shape, Free"));
    let empty = merged(flavor, json!({"spec": {"nodeLabels": {"pool": "adivsed"}}}));
    assert!(flavors.warnings(&empty).contains("ResourceFlavor typo matches no node"));

    let mut queue = merged(team.cluster_queue.get(), json!({"metadata": {"name": "huge", "resourceVersion": null}}));
    for absent in [1, 2] {
        queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][absent]["nominalQuota"] = "0".into();
    }
    assert_eq!(team.cluster.kueue("clusterqueues").warnings(&queue), "");
    queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] = "100".into();
    assert!(team.cluster.kueue("clusterqueues").warnings(&queue).contains("the flavor has only 16 on 2 nodes"));

    let container = json!({"name": "main", "image": "trainer", "resources": {"limits": {"nvidia.com/gpu": "1"}}});
    let bare = job_with_cpus("bare", 1, 1).pods_with(json!({"spec": {"containers": [container]}})).0;
    assert!(team.jobs().warnings(&bare).contains("requests GPUs but no cpu or memory"));
    let defaults = json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "1", "memory": "1Gi"}}]});
    team.all("v1", "limitranges").create(json!({"metadata": {"name": "defaults"}, "spec": defaults}));
    eventually(|| {
        Some(team.jobs().warnings(&bare)).filter(|all| !all.contains("defaultRequest")).ok_or("still warned")
    });
}

#[test]
fn pods_are_packed_where_berth_planned_and_a_multi_pod_job_starts_when_an_unqueued_pod_leaves() {
    let team = Team::new("packed", 99).with_dedicated_nodes("Free", &[("a", 3)]);
    let unqueued_pod = team.unqueued_pod("a-1", 2);
    let gang = team.submit(job_with_cpus("gang", 3, 8));
    gang.waits_because(NO_ROOM);
    let small = team.submit(job_with_cpus("small", 3, 2));
    let pod = &small.runs_on(&["a-1"; 3])[0];
    assert_eq!(pod["spec"]["nodeSelector"][HOSTNAME], "packed-a-1");
    assert_eq!(pod["metadata"]["annotations"]["kueue.x-k8s.io/podset-unconstrained-topology"], "true");
    small.finish_pods(3);
    unqueued_pod.delete();
    gang.runs_on(&["a-0", "a-1", "a-2"]);
}

#[test]
fn ports_and_anti_affinity_spread_a_job_and_other_rules_leave_it_to_the_scheduler() {
    let team = Team::new("apart", 99).with_dedicated_nodes("Free", &[("a", 2)]);
    let pods_of = |name: &str| json!({"matchLabels": {"job-name": name}});
    let rule = json!({"labelSelector": pods_of("shy"), "topologyKey": HOSTNAME});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}});
    team.submit(job_with_cpus("shy", 2, 1).pods_with(json!({"spec": {"affinity": affinity}}))).runs_on(&["a-0", "a-1"]);

    let container = json!({"name": "main", "image": "trainer", "ports": [{"containerPort": 29500}], "resources": {"requests": {"cpu": "1"}}});
    let listening = json!({"spec": {"hostNetwork": true, "containers": [container]}});
    team.submit(job_with_cpus("first", 2, 1).pods_with(listening.clone())).runs_on(&["a-0", "a-1"]);
    team.submit(job_with_cpus("second", 1, 1).pods_with(listening)).waits_because(NO_ROOM);

    let rule = json!({"labelSelector": pods_of("even"), "topologyKey": HOSTNAME, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"});
    let even =
        team.submit(job_with_cpus("even", 2, 1).pods_with(json!({"spec": {"topologySpreadConstraints": [rule]}})));
    assert_eq!(even.runs_on(&["a-0", "a-1"])[0]["spec"]["nodeSelector"], json!({"pool": "apart"}));
}

#[test]
fn a_job_is_queued_again_when_an_unqueued_pod_takes_its_room_or_its_node_fails() {
    let team = Team::new("moved", 99).with_dedicated_nodes("Free", &[("a", 3)]);
    let held = team.submit(
        job_with_cpus("held", 1, 8).pods_with(json!({"spec": {"schedulingGates": [{"name": "example.com/test"}]}})),
    );
    let pods = team.all("v1", "pods");
    let sent_to = |node: &str| {
        let is_sent = |pod: &Value| pod["spec"]["nodeSelector"][HOSTNAME] == team.node(node).name;
        let pod = eventually(|| pods.list("labelSelector=job-name=held").into_iter().find(is_sent).ok_or(node));
        pods.named(pod["metadata"]["name"].as_str().unwrap())
    };
    sent_to("a-0");
    team.unqueued_pod("a-0", 1);
    sent_to("a-1").patch(json!({"spec": {"schedulingGates": []}}));
    held.runs_on(&["a-1"]);
    assert_eq!(held.evictions(), ["NodeFailures"]);

    let silent = json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    team.node("a-1").patch_status(json!({"conditions": [silent]}));
    sent_to("a-2");
    assert_eq!(held.get()["status"]["failed"], Value::Null, "neither cost the job a try");
}

#[test]
fn a_later_pod_of_a_running_job_goes_round_a_cordoned_node() {
    let team = Team::new("drained", 99).with_dedicated_nodes("Free", &[("a", 2)]);
    let series = team.submit(job_with_cpus("series", 1, 8).with(json!({"spec": {"completions": 2}})));
    series.runs_on(&["a-0"]);
    team.node("a-0").patch(json!({"spec": {"unschedulable": true}}));
    team.submit(job_with_cpus("pair", 2, 8)).waits_because(NO_ROOM);
    series.finish_pods(1);
    series.runs_on(&["a-1"]);
    assert_eq!(series.evictions(), [""; 0]);
}

#[test]
fn a_running_job_waits_for_room_when_its_other_node_is_cordoned() {
    let team = Team::new("patient", 99).with_dedicated_nodes("Free", &[("a", 2)]);
    let sweep = team.submit(job_with_cpus("sweep", 2, 8).with(json!({"spec": {"completions": 9}})));
    let pods = sweep.runs_on(&["a-0", "a-1"]);
    sweep.workload().is("PodsReady");
    team.node("a-0").patch(json!({"spec": {"unschedulable": true}}));
    team.submit(job_with_cpus("witness", 1, 8)).waits_because(NO_ROOM);
    for (succeeded, node) in [(1, "a-0"), (2, "a-1")] {
        let name = pods.iter().find(|pod| node_of(pod) == node).unwrap()["metadata"]["name"].as_str().unwrap();
        team.all("v1", "pods").named(name).patch_status(json!({"phase": "Succeeded"}));
        sweep.has("/status/succeeded", succeeded);
        sweep.runs_on(&["a-1"]);
    }
    team.node("a-0").patch(json!({"spec": {"unschedulable": false}}));
    sweep.runs_on(&["a-0", "a-1"]);
    assert_eq!(sweep.evictions(), [""; 0]);
}

#[test]
fn a_pod_that_names_its_node_waits_for_that_one_and_an_unpinned_pod_is_queued_again_if_it_loses_its_room() {
    let team = Team::new("named", 99).with_dedicated_nodes("Free", &[("a", 2)]);
    let unqueued_pod = team.unqueued_pod("a-0", 1);
    let named = team.submit(job_with_cpus("named", 1, 8).pods_with(json!({"spec": {"nodeName": "named-a-0"}})));
    named.waits_because(NO_ROOM);
    unqueued_pod.delete();
    named.runs_on(&["a-0"]);

    let loose = team.submit(job_with_cpus("loose", 1, 8).pods_with(json!({"spec": {"schedulerName": "absent"}})));
    loose.has("/status/active", 1);
    team.unqueued_pod("a-1", 1);
    loose.waits_because(NO_ROOM);
}

#[test]
fn a_victim_holds_its_room_through_its_grace_period_and_a_restart_and_is_the_only_one() {
    let cluster = DedicatedCluster::with(json!({}));
    let team = Team::on(&cluster, "graceful", 99).with_dedicated_nodes("Free", &[("a", 2)]);
    team.add_priority_class("urgent", 1000);
    let bystander = team.submit(job_with_cpus("bystander", 1, 8));
    bystander.runs_on(&["a-0"]);
    let slow = json!({"spec": {"terminationGracePeriodSeconds": 3600}});
    let victim = team.submit(job_with_cpus("victim", 1, 8).annotation(keys::SIMULATE_STOP, "1h").pods_with(slow));
    let pod = team.all("v1", "pods").named(victim.runs_on(&["a-1"])[0]["metadata"]["name"].as_str().unwrap());

    let urgent = team.submit(job_with_cpus("urgent", 1, 8).label(keys::PRIORITY_CLASS, "urgent"));
    victim.has("/status/terminating", 1);
    cluster.restart_berth();
    team.submit(job_with_cpus("later", 1, 8)).waits_because(NO_ROOM);
    urgent.waits_because("Waiting for the Workloads that it preempted to stop");
    victim.workload().is("QuotaReserved");

    pod.patch_status(json!({"phase": "Failed"}));
    urgent.runs_on(&["a-1"]);
    victim.waits_because(NO_ROOM);
    assert_eq!((bystander.evictions(), victim.evictions()), (vec![], vec![json!("Preempted")]));
}
