//! JobSets with real child Jobs. The fake operator keeps the Jobs while a JobSet is suspended, as the real one does.

use berth_api::keys;
use serde_json::{Value, json};

use crate::support::{DedicatedCluster, Job, KUEUE, Team, example, job};

const TEMPLATE: &str = "/spec/replicatedJobs/0/template/spec/template";

/// Submits a JobSet of one pod, and makes its Job once it is admitted.
fn start(team: &Team) -> (Job, Job) {
    let workers = json!({"name": "workers", "template": {"spec": job("workers", 1).0["spec"]}});
    let set = team.submit(example("jobset").with(json!({"spec": {"replicatedJobs": [workers]}})));
    let template = set.has("/spec/suspend", false).pointer(TEMPLATE).cloned();
    let child =
        team.submit(job("workers", 1).without_queue().with(json!({"spec": {"template": template}})).owned_by(&set));
    (set, child)
}

#[test]
fn a_job_set_resumes_on_a_flavor_with_other_labels_and_no_check_for_room() {
    let team = Team::with_operators("moving-jobset", 1);
    let checked = json!({"annotations": {keys::CAPACITY_CHECK: "Free"}});
    team.flavor.patch(json!({"metadata": checked}));
    let (set, child) = start(&team);
    child.runs(1);

    set.workload().patch(json!({"spec": {"active": false}}));
    set.has("/spec/suspend", true);
    child.patch(json!({"spec": {"suspend": true}}));
    team.uses_cpus(0);
    let anywhere =
        json!({"apiVersion": KUEUE, "kind": "ResourceFlavor", "metadata": {"name": "moving-jobset-anywhere"}});
    let anywhere = team.cluster.kueue("resourceflavors").create(anywhere);
    let mut groups = team.cluster_queue.get()["spec"]["resourceGroups"].take();
    groups[0]["flavors"][0]["name"] = anywhere.name.clone().into();
    team.cluster_queue.patch(json!({"spec": {"resourceGroups": groups}}));
    team.cluster_queue.has("/status/flavorsUsage/0/name", anywhere.name.clone());
    set.workload().patch(json!({"spec": {"active": true}}));

    // Only the template's metadata is copied to the child. The merge patch keeps the rest of the child's template.
    let template = set.has("/spec/suspend", false).pointer(TEMPLATE).cloned();
    let metadata = template.map(|mut template| template["metadata"].take());
    child.patch(json!({"spec": {"suspend": false, "template": {"metadata": metadata}}}));
    assert_eq!(child.runs(1)[0]["spec"]["nodeSelector"], Value::Null);
}

#[test]
fn the_pods_of_a_job_set_are_not_queued_again_where_jobs_are_not_queued() {
    let cluster = DedicatedCluster::with(json!({"integrations": {"frameworks": ["jobset.x-k8s.io/jobset", "pod"]}}));
    cluster.install_kinds(&[("jobset.x-k8s.io/v1alpha2", "JobSet")]);
    let team = Team::on(&cluster, "team", 1);
    team.add_local_queue(keys::DEFAULT_QUEUE);
    let (_, child) = start(&team);
    child.runs(1);
    assert_eq!(team.all(KUEUE, "workloads").list("").len(), 1);
}
