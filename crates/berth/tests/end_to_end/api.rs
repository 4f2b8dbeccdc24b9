//! CRD conversion and validation, through the API server.

use berth_api::keys;
use serde_json::json;

use crate::support::{Cluster, KUEUE, Team, job};

const OLD: &str = "kueue.x-k8s.io/v1beta1";

#[test]
fn queues_written_in_v1beta1_admit_jobs_and_read_back_in_both_versions() {
    let team = Team::new("old-version", 1);
    let groups = &team.cluster_queue.get()["spec"]["resourceGroups"];
    let spec = json!({"cohort": "elders", "namespaceSelector": {}, "resourceGroups": groups});
    let queue = json!({"apiVersion": OLD, "kind": "ClusterQueue", "metadata": {"name": "elder"}, "spec": spec});
    let queue = team.cluster.at(format!("/apis/{OLD}/clusterqueues")).create(queue);
    let spec = json!({"clusterQueue": "elder"});
    let local = json!({"apiVersion": OLD, "kind": "LocalQueue", "metadata": {"name": "elder"}, "spec": spec});
    team.all(OLD, "localqueues").create(local);
    team.add_priority_class("senior", 5);

    let senior = team.submit(job("senior", 1).label(keys::QUEUE, "elder").label(keys::PRIORITY_CLASS, "senior"));
    senior.runs(1);
    team.all(OLD, "workloads").named(&senior.workload().name).has("/spec/priorityClassName", "senior");
    team.cluster.kueue("clusterqueues").named("elder").has("/spec/cohortName", "elders");
    assert_eq!(queue.has("/status/admittedWorkloads", 1)["spec"]["cohort"], "elders");
}

#[track_caller]
fn assert_mentions(refusal: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| refusal.contains(part)), "{refusal}");
}

fn refusal_of_queue(quota: serde_json::Value) -> String {
    let groups = json!([{"coveredResources": ["cpu"], "flavors": [{"name": "any", "resources": [quota]}]}]);
    let spec = json!({"resourceGroups": groups});
    let queue = json!({"apiVersion": KUEUE, "kind": "ClusterQueue", "metadata": {"name": "bad"}, "spec": spec});
    Cluster::shared().kueue("clusterqueues").dry_run(&queue).unwrap_err()
}

#[test]
fn a_quota_that_is_no_quantity_is_refused_with_its_field_and_value() {
    let refusal = refusal_of_queue(json!({"name": "cpu", "nominalQuota": "4 cores"}));
    assert_mentions(&refusal, &["spec.resourceGroups[0].flavors[0].resources[0].nominalQuota", "4 cores"]);
}

#[test]
fn a_queue_is_refused_with_all_of_its_problems() {
    let refusal = refusal_of_queue(json!({"name": "cpu", "nominalQuota": "-4", "borrowingLimit": "-7"}));
    assert_mentions(&refusal, &["nominalQuota", "-4", "borrowingLimit", "-7"]);
}

#[test]
fn a_topology_that_repeats_a_level_is_invalid_as_if_its_schema_said_so() {
    let spec = json!({"levels": [{"nodeLabel": "rack"}, {"nodeLabel": "rack"}]});
    let topology = json!({"apiVersion": KUEUE, "kind": "Topology", "metadata": {"name": "bad"}, "spec": spec});
    assert_eq!(Cluster::shared().kueue("topologies").refusal_code(&topology), 422);
}

#[test]
fn a_job_is_refused_with_all_of_its_problems() {
    let bad = job("bad", 1).label(keys::QUEUE, "Main_Queue").label(keys::TIME_LIMIT, "2h");
    let refusal = Team::new("refusal", 1).jobs().dry_run(&bad.0).unwrap_err();
    assert_mentions(&refusal, &[keys::QUEUE, "Main_Queue", keys::TIME_LIMIT, "2h"]);
}
