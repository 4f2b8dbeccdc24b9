//! Jobs whose operators make other jobs.

use super::*;

fn job_set(failure_policy: Value) -> Value {
    let workers = json!({"name": "workers", "replicas": 2, "template": {"spec": {"template": {"spec": pod_spec(1)}}}});
    queued("JobSet", "set", json!({"suspend": true, "failurePolicy": failure_policy, "replicatedJobs": [workers]}))
}

fn ray_cluster() -> Value {
    json!({"headGroupSpec": {"template": {"spec": pod_spec(1)}}, "gcsFaultToleranceOptions": {}})
}

fn child(name: &str, owner: &Value, template: &Value) -> Value {
    let running = json!({"metadata": {"labels": null}, "spec": {"suspend": false, "template": template}});
    merged(merged(job(name, 1), running), owned_by(owner))
}

impl Script {
    fn report_succeeded(&mut self, jobs: u32) {
        let statuses = json!([{"name": "workers", "succeeded": jobs}]);
        self.edit(job_kind("JobSet"), "set", json!({"status": {"replicatedJobsStatus": statuses}}));
        self.wait(10);
    }
}

#[test]
fn a_job_set_that_may_restart_keeps_the_quota_of_its_succeeded_jobs() {
    let ignoring = json!({"rules": [{"action": "RestartJobSetAndIgnoreMaxRestarts"}]});
    for (policy, cpus) in [(json!({"maxRestarts": 3}), 2), (ignoring, 2), (json!({"maxRestarts": 0}), 1)] {
        let mut script = Script::new(2);
        script.create(job_kind("JobSet"), job_set(policy));
        script.report_succeeded(1);
        assert_eq!(script.cpus_in_use(), cpus);
    }
}

#[test]
fn a_job_set_that_needs_quota_again_which_it_gave_back_is_queued_again_for_all_of_it() {
    let mut script = Script::new(2);
    script.create(job_kind("JobSet"), job_set(Value::Null));
    script.report_succeeded(1);
    script.run_job(job("rival", 1));
    script.report_succeeded(0);
    assert!(script.get(job_kind("JobSet"), "set").is_suspended() && script.cpus_in_use() == 1);

    script.edit(JOB, "rival", json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}));
    script.end_pod("rival-0");
    script.wait(10);
    assert!(!script.get(job_kind("JobSet"), "set").is_suspended() && script.cpus_in_use() == 2);
}

#[test]
fn a_child_that_its_owner_never_declared_is_charged_and_is_suspended_alone_if_it_does_not_fit() {
    for (cpus, fits) in [(5, true), (4, false)] {
        let mut script = Script::new(cpus);
        let set = script.create(job_kind("JobSet"), job_set(Value::Null));
        let template = &set["spec"]["replicatedJobs"][0]["template"]["spec"]["template"];
        for (name, template) in [("one", template), ("two", template), ("extra", &json!({"spec": pod_spec(3)}))] {
            let job = script.create(JOB, child(name, &set, template));
            script.run_pod(&format!("{name}-0"), &job, template);
        }
        script.wait(10);
        assert_eq!(script.cpus_in_use(), 5);
        assert_eq!(["one", "two", "extra"].map(|job| script.is_started(job)), [true, true, fits]);
        assert!(!script.get(job_kind("JobSet"), "set").is_suspended());
    }
}

#[test]
fn a_running_app_wrapper_that_is_applied_again_gets_its_admission_back() {
    let mut script = Script::new(1);
    let components = json!([{"template": {"apiVersion": "v1", "kind": "Pod", "spec": pod_spec(1)}}]);
    let wrapper = queued("AppWrapper", "bundle", json!({"suspend": true, "components": components}));
    let admitted = script.create(job_kind("AppWrapper"), wrapper);
    assert_eq!(admitted["spec"]["components"][0]["podSetInfos"][0]["nodeSelector"], json!({"pool": "pool"}));

    script.edit(job_kind("AppWrapper"), "bundle", json!({"spec": {"components": components}}));
    assert_eq!(script.get(job_kind("AppWrapper"), "bundle")["spec"], admitted["spec"]);
}

#[test]
fn a_launcher_from_before_its_mpi_job_was_made_smaller_is_replaced_once_it_has_caused_an_eviction() {
    let mut script = Script::new(1);
    let spec =
        json!({"runPolicy": {"suspend": true}, "mpiReplicaSpecs": {"Launcher": {"template": {"spec": pod_spec(1)}}}});
    let mpi = script.create(job_kind("MPIJob"), queued("MPIJob", "mpi", spec));
    // The operator passes labels and selectors on, and leaves the containers as they were.
    let template = merged(mpi["spec"]["mpiReplicaSpecs"]["Launcher"]["template"].clone(), json!({"spec": pod_spec(2)}));
    let launcher = script.create(JOB, child("launcher", &mpi, &template));
    script.run_pod("launcher-0", &launcher, &template);
    script.wait(4);
    assert!(!script.get(JOB, "launcher").is_null());
    script.wait(2);
    assert!(script.workload(&mpi).is("Evicted") && script.get(JOB, "launcher").is_null());

    // A webhook that enlarges each new launcher must not start a loop.
    script.create(JOB, child("launcher", &mpi, &template));
    script.wait(10);
    assert!(!script.get(JOB, "launcher").is_null());
}

#[test]
fn a_child_that_is_queued_separately_gets_a_workload() {
    let mut script = Script::new(3);
    let launcher = script.run_job(job("launcher", 1));
    let mark = json!({"metadata": {"annotations": {keys::QUEUED_SEPARATELY: launcher.uid()}}});
    script.run_job(merged(merged(job("child", 2), owned_by(&launcher)), mark));
    script.wait(10);
    assert_eq!((script.server.list(WatchedKind::Workload).count(), script.cpus_in_use()), (2, 3));
}

#[test]
fn the_redis_cleanup_of_an_evicted_ray_job_runs_on_its_quota() {
    let mut script = Script::new(2);
    let spec = json!({"suspend": true, "submissionMode": "HTTPMode", "rayClusterSpec": ray_cluster()});
    let ray_job = script.create(job_kind("RayJob"), queued("RayJob", "ray", spec));
    let cluster =
        merged(queued("RayCluster", "cluster", ray_job["spec"]["rayClusterSpec"].clone()), owned_by(&ray_job));
    let cluster = script.create(job_kind("RayCluster"), merged(cluster, json!({"metadata": {"finalizers": ["ray"]}})));
    script.edit(job_kind("RayJob"), "ray", json!({"status": {"jobDeploymentStatus": "Running"}}));
    script.create(JOB, merged(job("urgent", 2), json!({"metadata": {"labels": {keys::PRIORITY_CLASS: "urgent"}}})));
    assert!(script.get(job_kind("RayJob"), "ray").is_suspended());

    script.edit(
        job_kind("RayCluster"),
        "cluster",
        json!({"metadata": {"deletionTimestamp": script.server.timestamp()}}),
    );
    let head = &cluster["spec"]["headGroupSpec"]["template"];
    let cleanup = script.create(JOB, child("cleanup", &cluster, head));
    script.run_pod("cleanup-0", &cleanup, head);
    script.wait(60);
    assert!(script.is_started("cleanup") && !script.is_deleted("cleanup-0") && !script.is_started("urgent"));

    script.end_pod("cleanup-0");
    script.edit(job_kind("RayJob"), "ray", json!({"status": {"jobDeploymentStatus": "Suspended"}}));
    assert!(script.is_started("urgent"));
}

#[test]
fn a_configuration_without_frameworks_queues_every_kind_but_restarts_nothing() {
    let sharing = json!({"fairSharing": {"preemptionStrategies": ["LessThanInitialShare"]}});
    let mut script = Script::with(1, sharing);
    let running =
        merged(job_set(Value::Null), json!({"metadata": {"name": "from-before"}, "spec": {"suspend": false}}));
    script.create(job_kind("JobSet"), running);
    let new = script.create(job_kind("JobSet"), job_set(Value::Null));
    script.wait(10);
    assert!(!script.get(job_kind("JobSet"), "from-before").is_suspended());
    assert_eq!(script.events("NotQueued").len(), 1);
    assert!(new.is_suspended() && !script.workload(&new).is_null());
}

#[test]
fn a_child_that_is_larger_than_its_owner_declared_has_no_place_on_its_quota() {
    let mut script = Script::new(2);
    let set = script.create(job_kind("JobSet"), job_set(Value::Null));
    let larger = json!({"spec": pod_spec(5)});
    let job = script.create(JOB, child("larger", &set, &larger));
    script.run_pod("larger-0", &job, &larger);
    script.wait(6);
    assert!(!script.is_started("larger"));
}

#[test]
fn a_job_set_is_not_evicted_for_an_index_that_has_failed_for_good() {
    for (failed_indexes, is_evicted) in [("0", false), ("", true)] {
        let mut script = Script::with(9, json!({"waitForPodsReady": {"timeout": "20s"}}));
        let set = script.create(job_kind("JobSet"), job_set(Value::Null));
        let template = &set["spec"]["replicatedJobs"][0]["template"]["spec"]["template"];
        let indexed = json!({"parallelism": 2, "completions": 2, "completionMode": "Indexed"});
        for (name, status) in
            [("one", json!({"ready": 2})), ("two", json!({"ready": 1, "failedIndexes": failed_indexes}))]
        {
            script.create(JOB, merged(child(name, &set, template), json!({"spec": indexed})));
            script.edit(JOB, name, json!({"status": status}));
        }
        script.wait(25);
        assert_eq!(script.workload(&set).is("Evicted"), is_evicted);
    }
}
