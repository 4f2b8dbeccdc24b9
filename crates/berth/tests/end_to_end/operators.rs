//! Jobs that an operator runs.

use std::process::Command;

use berth_api::{documents, keys};
use berth_model::jobs::{JOB_KINDS, SuspendMode};
use serde_json::{Value, json};

use crate::support::{BERTH, Cluster, EXAMPLES, KUEUE, Team, block_on, eventually, example, gates, job};

#[test]
fn every_kind_has_an_example_that_is_simulated_and_admitted() {
    let mut files = Vec::from_iter(std::fs::read_dir(EXAMPLES).unwrap().map(|entry| entry.unwrap().path()));
    files.sort();
    let read = |file| documents::read(&std::fs::read_to_string(file).unwrap()).unwrap();
    let objects = Vec::from_iter(files.iter().flat_map(read).map(|document| document.value));
    let simulation = Command::new(BERTH).args(["simulate", EXAMPLES, "-o", "json"]).output().unwrap();
    let summary = &serde_json::from_slice::<Value>(&simulation.stdout).unwrap()["summary"];
    assert_eq!(summary["finished"], summary["workloads"]);

    let cluster = Cluster::with_operators();
    block_on(cluster.sandbox.apply(objects.clone())).unwrap();
    let queue = cluster.kueue("clusterqueues").named("kinds");
    // The quota is raised, since the examples would not all fit at once.
    let mut groups = queue.get()["spec"]["resourceGroups"].take();
    groups[0]["flavors"][0]["resources"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|quota| quota["nominalQuota"] = "1Ti".into());
    queue.patch(json!({"spec": {"resourceGroups": groups}}));
    queue.has("/status/admittedWorkloads", summary["workloads"].clone());
    for kind in JOB_KINDS {
        let example = objects.iter().find(|object| object["kind"] == kind.kind).expect(kind.kind);
        if let SuspendMode::Field(flag) = kind.suspend_mode {
            let jobs = cluster.at(format!("/apis/{}/namespaces/kinds/{}", kind.api_version(), kind.plural));
            jobs.named(example["metadata"]["name"].as_str().unwrap()).has(flag, false);
        }
    }
    let pods = cluster.at("/api/v1/namespaces/kinds/pods");
    eventually(|| {
        let pods = pods.list("");
        let are_released = pods.iter().all(|pod| pod["spec"]["schedulingGates"].is_null());
        (are_released && !pods.is_empty()).then_some(()).ok_or("gated")
    });
}

#[test]
fn an_evicted_job_keeps_its_quota_while_its_operator_has_pods_and_is_restored_whole() {
    let team = Team::with_operators("pytorch", 4);
    let training = team.submit(example("pytorchjob").with(json!({"spec": {"fromTheFuture": {"kept": true}}})));
    let worker = "/spec/pytorchReplicaSpecs/Worker/template/spec/nodeSelector/pool";
    training.has(worker, "east");
    training.patch_status(json!({"replicaStatuses": {"Worker": {"active": 3}}}));
    let next = team.submit(job("next", 1));
    next.waits_for_quota();

    training.workload().patch(json!({"spec": {"active": false}}));
    training.has("/spec/runPolicy/suspend", true);
    assert_eq!(training.has(worker, Value::Null)["spec"]["fromTheFuture"]["kept"], true);
    team.uses_cpus(4);
    training.patch_status(json!({"replicaStatuses": {"Worker": {"active": 0}}}));
    next.runs(1);
}

#[test]
fn a_job_set_gives_back_quota_as_its_jobs_succeed_and_they_are_not_queued_again() {
    let team = Team::with_operators("jobset", 9);
    let set = team.submit(example("jobset"));
    set.has("/spec/suspend", false);
    team.uses_cpus(9);
    let tolerant = json!({"spec": {"tolerations": [{"operator": "Exists"}]}});
    let child = team.submit(job("pretrain-driver-0", 1).pods_with(tolerant).owned_by(&set));
    child.runs(1);
    assert_eq!(team.all(KUEUE, "workloads").list("").len(), 1);

    set.patch_status(json!({"replicatedJobsStatus": [{"name": "workers", "succeeded": 1, "active": 1}]}));
    team.uses_cpus(5);
    set.patch_status(json!({"conditions": [{"type": "Completed", "status": "True"}]}));
    assert_eq!(set.workload().is("Finished"), "Succeeded");
    team.uses_cpus(0);
}

#[test]
fn the_job_that_clears_redis_loses_the_gates_of_the_head_that_it_is_copied_from() {
    let team = Team::with_operators("redis", 8);
    let cluster = team.submit(example("raycluster"));
    let mut head = cluster.has("/spec/suspend", false)["spec"]["headGroupSpec"]["template"].take();
    assert_eq!(gates(&head), [keys::ELASTIC]);
    head["metadata"]["labels"]["ray.io/node-type"] = "redis-cleanup".into();
    head["spec"]["restartPolicy"] = "Never".into();
    // KubeRay copies the head pod's labels and annotations to the Job, and gives it no queue label.
    let copy = json!({"metadata": head["metadata"], "spec": {"template": head}});
    let unqueued = json!({"metadata": {"labels": {keys::QUEUE: null}}});
    let cleanup = team.submit(job("cleanup", 1).with(copy).with(unqueued).owned_by(&cluster));
    assert!(gates(&cleanup.get()["spec"]["template"]).is_empty());
}

#[test]
fn a_job_that_cannot_be_read_is_held_and_told_why_until_it_is_mended() {
    let team = Team::with_operators("unreadable", 4);
    let workers = |count: Value| json!({"spec": {"jaxReplicaSpecs": {"Worker": {"replicas": count}}}});
    let odd = team.submit(example("jaxjob").with(workers("two".into())));
    team.sees_event(&odd, "FailedCreateWorkload");
    assert_eq!(odd.get()["spec"]["runPolicy"]["suspend"], true);
    odd.patch(workers(2.into()));
    odd.has("/spec/runPolicy/suspend", false);
}

#[test]
fn a_train_job_waits_for_its_runtime() {
    let team = Team::with_operators("trainjob", 4);
    let training = team.submit(example("trainjob"));
    team.sees_event(&training, "FailedCreateWorkload");
    let text = std::fs::read_to_string(format!("{EXAMPLES}/trainjob.yaml")).unwrap();
    let mut runtime = documents::read(&text).unwrap().remove(0).value;
    runtime["metadata"]["namespace"] = team.name.into();
    block_on(team.cluster.sandbox.apply(vec![runtime])).unwrap();
    let patches = training.has("/spec/suspend", false)["spec"]["runtimePatches"].to_string();
    assert!(patches.contains(r#""nodeSelector":{"pool":"east"}"#), "{patches}");
    team.uses_cpus(4);
}

#[test]
fn a_job_runs_under_the_workload_that_was_built_for_it() {
    let team = Team::new("prebuilt", 2);
    let waiting = team.submit(job("train", 2).label("kueue.x-k8s.io/prebuilt-workload-name", "ready-made"));
    team.sees_event(&waiting, "FailedCreateWorkload");
    let pods = json!({"name": "main", "count": 2, "template": waiting.get()["spec"]["template"]});
    let spec = json!({"queueName": "main", "podSets": [pods]});
    let made = json!({"apiVersion": KUEUE, "kind": "Workload", "metadata": {"name": "ready-made"}, "spec": spec});
    let workload = team.all(KUEUE, "workloads").create(made);
    waiting.runs(2);
    assert_eq!(workload.get()["metadata"]["labels"][keys::JOB_UID], waiting.get()["metadata"]["uid"]);
    waiting.finish_pods(2);
    workload.is("Finished");
}
