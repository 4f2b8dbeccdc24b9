//! Jobs in a namespace with a ResourceQuota.

use super::*;

impl Script {
    /// The namespace may request `hard` CPUs, and the queue has `cpus`.
    fn with_resource_quota(cpus: u32, hard: u32) -> Self {
        let mut script = Self::new(cpus);
        let quota = json!({"metadata": {"name": "cap", "namespace": NAMESPACE}, "spec": {"hard": {"requests.cpu": hard.to_string()}}});
        script.create(WatchedKind::ResourceQuota, quota);
        script
    }

    fn report_use(&mut self, cpus: u32) {
        self.edit(WatchedKind::ResourceQuota, "cap", json!({"status": {"used": {"requests.cpu": cpus.to_string()}}}));
    }

    fn wait_message(&mut self, job: &Value) -> String {
        self.wait(10);
        self.workload(job)["status"]["conditions"].to_string()
    }
}

fn urgent(job: Value) -> Value {
    merged(job, json!({"metadata": {"labels": {keys::PRIORITY_CLASS: "urgent"}}}))
}

#[test]
fn a_job_that_its_namespace_could_never_hold_takes_no_quota_until_the_limit_is_raised() {
    let mut script = Script::with_resource_quota(4, 1);
    let pair = script.create(JOB, job("pair", 2));
    script.restart();
    assert!(script.wait_message(&pair).contains("need 2 requests.cpu; ResourceQuota cap allows the namespace 1"));
    assert!(!script.is_started("pair") && script.cpus_in_use() == 0);
    script.edit(WatchedKind::ResourceQuota, "cap", json!({"spec": {"hard": {"requests.cpu": "2"}}}));
    assert!(script.is_started("pair"));
}

#[test]
fn jobs_take_turns_at_the_room_that_the_namespace_has() {
    let mut script = Script::with_resource_quota(9, 3);
    let first = script.create(JOB, job("first", 2));
    let second = script.create(JOB, job("second", 2));
    script.create(JOB, job("third", 2));
    assert!(script.wait_message(&second).contains("Waiting for room in ResourceQuota cap"));

    script.report_use(2);
    for name in ["first-0", "first-1"] {
        script.run_pod(name, &first, &first["spec"]["template"]);
    }
    script.create(JOB, job("small", 1));
    assert_eq!(["second", "third", "small"].map(|job| script.is_started(job)), [false, false, true]);

    script.edit(JOB, "first", json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}));
    script.end_pod("first-0");
    script.end_pod("first-1");
    script.report_use(0);
    assert_eq!(["second", "third"].map(|job| script.is_started(job)), [true, false]);
}

#[test]
fn a_job_preempts_only_if_that_leaves_it_room_in_the_namespace() {
    for (used_by_others, does_preempt) in [(0, true), (1, false)] {
        let mut script = Script::with_resource_quota(2, 2);
        script.run_job(job("victim", 2));
        script.report_use(2 + used_by_others);
        script.create(JOB, urgent(job("urgent", 2)));
        assert_eq!(script.is_started("victim"), !does_preempt);
        script.remove(WatchedKind::Pod, "victim-0");
        script.remove(WatchedKind::Pod, "victim-1");
        assert_eq!(script.is_started("urgent"), does_preempt);
    }
}

#[test]
fn a_job_that_may_start_with_fewer_pods_gets_as_many_as_its_namespace_can_hold() {
    let mut script = Script::with_resource_quota(9, 5);
    let annotations = json!({"kueue.x-k8s.io/job-min-parallelism": "2"});
    let job = script.create(JOB, merged(job("flexible", 8), json!({"metadata": {"annotations": annotations}})));
    assert!(!job.is_suspended() && job["spec"]["parallelism"] == 5);
}

#[test]
fn the_steps_of_a_job_set_that_run_one_after_the_other_are_not_added_up() {
    for (status, is_started) in [("Complete", true), ("Ready", false)] {
        let mut script = Script::with_resource_quota(9, 2);
        let step = |name| json!({"name": name, "template": {"spec": {"template": {"spec": pod_spec(2)}}}});
        let steps = [step("fetch"), merged(step("train"), json!({"dependsOn": [{"name": "fetch", "status": status}]}))];
        let set = script
            .create(job_kind("JobSet"), queued("JobSet", "set", json!({"suspend": true, "replicatedJobs": steps})));
        assert_eq!(set.is_suspended(), !is_started);
    }
}

#[test]
fn a_job_that_may_start_with_fewer_pods_takes_the_room_that_is_left() {
    let mut script = Script::with_resource_quota(9, 8);
    script.report_use(3);
    let annotations = json!({"kueue.x-k8s.io/job-min-parallelism": "2"});
    let job = script.create(JOB, merged(job("flexible", 8), json!({"metadata": {"annotations": annotations}})));
    assert!(!job.is_suspended() && job["spec"]["parallelism"] == 5);
}

#[test]
fn a_job_that_was_held_back_preempts_once_that_would_leave_it_room() {
    let mut script = Script::with_resource_quota(3, 4);
    script.run_job(job("victim", 2));
    script.report_use(4);
    script.create(JOB, urgent(job("urgent", 3)));
    assert!(script.is_started("victim"));
    script.report_use(2);
    assert!(!script.is_started("victim"));
}

#[test]
fn the_room_of_a_preemptor_is_kept_while_its_victim_stops() {
    let mut script = Script::with_resource_quota(4, 5);
    script.run_job(job("victim", 2));
    script.report_use(2);
    script.create(JOB, urgent(job("urgent", 3)));
    let small = script.create(JOB, job("small", 1));
    assert!(script.wait_message(&small).contains("Waiting for room in ResourceQuota cap"));
    script.remove(WatchedKind::Pod, "victim-0");
    script.remove(WatchedKind::Pod, "victim-1");
    script.report_use(0);
    assert!(script.is_started("urgent") && script.is_started("small"));
}

#[test]
fn a_job_without_a_demanded_limit_is_evicted_and_held_unless_a_webhook_gives_its_pods_one() {
    for gets_a_pod in [true, false] {
        let mut script = Script::with_resource_quota(2, 2);
        script.edit(WatchedKind::ResourceQuota, "cap", json!({"spec": {"hard": {"limits.memory": "1Gi"}}}));
        let job = script.create(JOB, job("unlimited", 1));
        if gets_a_pod {
            script.run_pod("unlimited-0", &job, &job["spec"]["template"]);
            script.end_pod("unlimited-0");
        }
        script.wait(25);
        script.restart();
        assert_eq!(script.wait_message(&job).contains("does not set limits.memory"), !gets_a_pod);
        assert_eq!((script.is_started("unlimited"), script.cpus_in_use()), (gets_a_pod, gets_a_pod.into()));
    }
}

#[test]
fn the_succeeded_jobs_of_a_job_set_that_may_restart_take_no_room() {
    let mut script = Script::with_resource_quota(9, 2);
    let workers = json!({"name": "workers", "replicas": 2, "template": {"spec": {"template": {"spec": pod_spec(1)}}}});
    let spec = json!({"suspend": true, "failurePolicy": {"maxRestarts": 1}, "replicatedJobs": [workers]});
    script.create(job_kind("JobSet"), queued("JobSet", "set", spec));
    script.edit(
        job_kind("JobSet"),
        "set",
        json!({"status": {"replicatedJobsStatus": [{"name": "workers", "succeeded": 1}]}}),
    );
    assert!(!script.create(JOB, job("next", 1)).is_suspended());
}
