//! The provisioning admission check. The tests act as the autoscaler.

use serde_json::{Value, json};

use crate::support::{HOSTNAME, Job, KUEUE, Object, Team, job_with_cpus};
use crate::topology::with_topology;

const AUTOSCALING: &str = "autoscaling.x-k8s.io";

fn add_check(team: &Team, config: Value) -> Object {
    let named = |kind: &str, spec: Value| json!({"apiVersion": KUEUE, "kind": kind, "metadata": {"name": team.name}, "spec": spec});
    let parameters = json!({"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig", "name": team.name});
    let spec = json!({"controllerName": "kueue.x-k8s.io/provisioning-request", "parameters": parameters});
    let check = team.cluster.kueue("admissionchecks").create(named("AdmissionCheck", spec));
    team.cluster_queue.patch(json!({"spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": team.name}]}}}));
    assert_eq!(check.condition("Active", "False")["reason"], "BadParametersRef");
    team.cluster_queue.condition("Active", "False");
    team.cluster.kueue("provisioningrequestconfigs").create(named("ProvisioningRequestConfig", config));
    check
}

fn install_requests(team: &Team) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema});
    let names = json!({"kind": "ProvisioningRequest", "plural": "provisioningrequests"});
    team.cluster.at("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").create(json!({
        "metadata": {"name": format!("provisioningrequests.{AUTOSCALING}")},
        "spec": {"group": AUTOSCALING, "scope": "Namespaced", "names": names, "versions": [version]},
    }));
}

fn request(team: &Team, job: &Job, attempt: u32) -> Object {
    let name = format!("{}-{}-{attempt}", job.workload().name, team.name);
    let request = team.all(&format!("{AUTOSCALING}/v1"), "provisioningrequests").named(&name);
    request.has("/metadata/name", name);
    request
}

fn answer(request: &Object, type_: &str) {
    let condition = json!({"type": type_, "status": "True", "reason": type_, "message": "so it is", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    request.patch_status(json!({"conditions": [condition], "provisioningClassDetails": {"made": "b"}}));
}

#[test]
fn berth_answers_check_capacity_itself_and_reserves_the_room() {
    let team = Team::new("answered", 99).with_dedicated_nodes("Warn", &[("a", 2)]);
    add_check(
        &team,
        json!({"provisioningClassName": format!("check-capacity.{AUTOSCALING}"), "managedResources": ["cpu"]}),
    );
    let first = team.submit(job_with_cpus("first", 2, 6));
    first.runs_on(&["a-0", "a-1"]);
    first.workload().has("/status/admissionChecks/0/state", "Ready");
    let second = team.submit(job_with_cpus("second", 1, 6));
    second.waits_because("Waiting for room on the nodes");
    first.finish_pods(1);
    second.runs(1);
}

#[test]
fn the_autoscaler_is_asked_again_after_a_failure_and_pods_are_placed_on_the_nodes_that_it_makes() {
    let team = with_topology(Team::new("scaled", 99).with_dedicated_nodes("Warn", &[("a", 1)]), &["rack", HOSTNAME]);
    let updates = json!({"nodeSelector": [{"key": "rack", "valueFromProvisioningClassDetail": "made"}]});
    let retries = json!({"backoffLimitCount": 1, "backoffBaseSeconds": 1});
    let check = add_check(
        &team,
        json!({"provisioningClassName": "example.com", "podSetUpdates": updates, "retryStrategy": retries}),
    );
    check.has("/status/conditions/0/reason", "NoProvisioningRequests");
    install_requests(&team);

    let job = team.submit(job_with_cpus("grown", 2, 8).annotation("provreq.kueue.x-k8s.io/ttl", "60"));
    let first = request(&team, &job, 1);
    let template = format!("ppt-{}-main", first.name);
    let pod_sets = json!([{"podTemplateRef": {"name": template}, "count": 2}]);
    first.has(
        "/spec",
        json!({"provisioningClassName": "example.com", "parameters": {"ttl": "60"}, "podSets": pod_sets}),
    );
    let template =
        team.all("v1", "podtemplates").named(&template).has("/metadata/ownerReferences/0/name", &*first.name);
    assert_eq!(template["template"]["spec"]["nodeSelector"], json!({"pool": "scaled"}));
    answer(&first, "Failed");
    first.goes_away();

    let second = request(&team, &job, 2);
    answer(&second, "Provisioned");
    job.workload().has("/status/admissionChecks/0/state", "Ready");
    job.workload().has("/status/admission/podSetAssignments/0/delayedTopologyRequest", "Pending");
    (0..2).for_each(|number| team.add_node("b", number));
    let annotations = &job.runs_on(&["b-0", "b-1"])[0]["metadata"]["annotations"];
    assert_eq!(annotations[format!("{AUTOSCALING}/consume-provisioning-request")], *second.name);
    answer(&second, "CapacityRevoked");
    job.workload().has("/spec/active", false);

    let hopeless = team.submit(job_with_cpus("hopeless", 1, 8));
    [1, 2].into_iter().for_each(|attempt| answer(&request(&team, &hopeless, attempt), "Failed"));
    hopeless.workload().has("/spec/active", false);
}
