//! Topology-aware scheduling, with the real scheduler binding the pods.

use berth_api::resources::OLD_API_VERSION;
use serde_json::{Value, json};

use crate::support::{HOSTNAME, Job, KUEUE, Team, example, job_with_cpus, node_of};

const REQUIRED: &str = "kueue.x-k8s.io/podset-required-topology";

pub(crate) fn with_topology<'a>(team: Team<'a>, levels: &[&str]) -> Team<'a> {
    team.flavor.patch(json!({"spec": {"topologyName": team.name}}));
    assert_eq!(team.cluster_queue.condition("Active", "False")["reason"], "TopologyNotFound");
    let levels = Value::from_iter(levels.iter().map(|level| json!({"nodeLabel": level})));
    let topology =
        json!({"apiVersion": KUEUE, "kind": "Topology", "metadata": {"name": team.name}, "spec": {"levels": levels}});
    team.cluster.kueue("topologies").create(topology).has("/metadata/finalizers/0", "kueue.x-k8s.io/resource-in-use");
    team.cluster_queue.is("Active");
    team
}

fn indexed(team: &Team, name: &str, (pods, cpus): (u32, u32), annotations: Value) -> Job {
    let job = job_with_cpus(name, pods, cpus).with(json!({"spec": {"completionMode": "Indexed"}}));
    team.submit(job.pods_with(json!({"metadata": {"annotations": annotations}})))
}

fn nodes_by_rank(mut pods: Vec<Value>) -> Vec<String> {
    pods.sort_by_key(|pod| pod["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"].to_string());
    pods.iter().map(node_of).collect()
}

#[test]
fn pods_are_bound_within_one_rack_in_the_order_of_their_ranks() {
    let team =
        with_topology(Team::new("racks", 99).with_dedicated_nodes("Warn", &[("a", 2), ("b", 3)]), &["rack", HOSTNAME]);
    let ring = indexed(&team, "ring", (6, 4), json!({REQUIRED: "rack"}));
    assert_eq!(nodes_by_rank(ring.runs(6)), ["b-0", "b-0", "b-1", "b-1", "b-2", "b-2"]);

    let hosts = json!({"individual": {"prefix": "racks-b-", "roots": ["0", "1", "2"]}});
    let slice = json!({"domainCount": 3, "valuesPerLevel": [hosts], "podCounts": {"universal": 2}});
    let at = "/status/admission/podSetAssignments/0/topologyAssignment";
    ring.workload().has(at, json!({"levels": [HOSTNAME], "slices": [slice]}));
    let domains = [0, 1, 2].map(|number| json!({"values": [format!("racks-b-{number}")], "count": 2}));
    team.all(OLD_API_VERSION, "workloads")
        .named(&ring.workload().name)
        .has(at, json!({"levels": [HOSTNAME], "domains": domains}));

    indexed(&team, "three", (3, 8), json!({REQUIRED: "rack"})).waits_because("Waiting for room on the nodes");
    indexed(&team, "four", (4, 8), json!({REQUIRED: "rack"})).waits_because("even when empty");
    indexed(&team, "zoned", (1, 1), json!({REQUIRED: "zone"})).waits_because("requests the topology level zone");
}

#[test]
fn slices_take_a_rack_each_under_a_topology_without_hostnames() {
    let team =
        with_topology(Team::new("slices", 99).with_dedicated_nodes("Warn", &[("a", 2), ("b", 1), ("c", 2)]), &["rack"]);
    let slices =
        json!({"kueue.x-k8s.io/podset-slice-required-topology": "rack", "kueue.x-k8s.io/podset-slice-size": "2"});
    let racks =
        nodes_by_rank(indexed(&team, "sliced", (4, 8), slices).runs(4)).into_iter().map(|node| node[..1].to_owned());
    assert_eq!(Vec::from_iter(racks), ["a", "a", "c", "c"]);
}

#[test]
fn a_failed_node_is_replaced_in_its_rack_and_the_job_is_queued_again_when_none_is_left() {
    let team =
        with_topology(Team::new("mended", 99).with_dedicated_nodes("Warn", &[("a", 3), ("b", 4)]), &["rack", HOSTNAME]);
    let pair = indexed(&team, "pair", (2, 8), json!({REQUIRED: "rack"}));
    let lost = pair.runs_on(&["a-0", "a-1"]).into_iter().find(|pod| node_of(pod) == "a-0").unwrap();
    team.node("a-0").delete();
    team.sees_event(&pair.workload(), "Relocated");
    // The sandbox does not collect the pods of deleted nodes.
    team.all("v1", "pods").named(lost["metadata"]["name"].as_str().unwrap()).delete();
    assert_eq!(nodes_by_rank(pair.runs_on(&["a-1", "a-2"])), ["a-2", "a-1"]);
    assert_eq!(pair.evictions(), [""; 0]);

    team.node("a-1").delete();
    pair.runs_on(&["b-0", "b-1"]);
    assert_eq!(pair.evictions(), ["NodeFailures"]);
}

#[test]
fn a_pod_runs_where_its_volume_is() {
    let team = with_topology(Team::new("volumes", 99).with_dedicated_nodes("Warn", &[("a", 3)]), &[HOSTNAME]);
    let (size, modes) = (json!({"storage": "1Gi"}), ["ReadWriteOnce"]);
    let bound_claim = |name: &str, node: &str| {
        let metadata = json!({"name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
        let spec = json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": name});
        let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec});
        let claim = team.all("v1", "persistentvolumeclaims").create(claim);
        let reach =
            json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [format!("volumes-{node}")]}]});
        let spec = json!({
            "accessModes": modes, "capacity": size, "local": {"path": "/data"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [reach]}},
            "claimRef": {"namespace": team.name, "name": name, "uid": claim.get()["metadata"]["uid"]},
        });
        let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec});
        team.cluster.at("/api/v1/persistentvolumes").create(volume).patch_status(json!({"phase": "Bound"}));
        claim.patch_status(json!({"phase": "Bound"}));
    };
    bound_claim("input", "a-1");
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "input"}}]);
    let required = json!({"metadata": {"annotations": {REQUIRED: HOSTNAME}}});
    let reader = |name| job_with_cpus(name, 1, 1).pods_with(json!({"spec": {"volumes": volumes}}));
    team.submit(reader("close-reader").pods_with(required.clone())).runs_on(&["a-1"]);
    team.submit(reader("reader")).runs_on(&["a-1"]);

    // The pod template of a StatefulSet does not show the volumes that its pods get.
    bound_claim("data-index-0", "a-2");
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": modes, "resources": {"requests": size}}});
    let set = example("statefulset").with(json!({"spec": {"replicas": 1, "volumeClaimTemplates": [claim]}}));
    team.submit(set.pods_with(required).pods_with(
        json!({"spec": {"containers": job_with_cpus("", 1, 1).0["spec"]["template"]["spec"]["containers"]}}),
    ));
    assert_eq!(node_of(&team.all("v1", "pods").named("index-0").has("/status/phase", "Running")), "a-2");
}
