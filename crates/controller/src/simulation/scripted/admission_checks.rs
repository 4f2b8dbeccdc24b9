//! Admission checks that answer late, and jobs that change their queue while they hold quota.

use super::*;

impl Script {
    /// The Job `checked` has quota, and waits for the check `approval`.
    fn with_check() -> (Self, Value) {
        let mut script = Self::new(2);
        let active = json!({"type": "Active", "status": "True", "reason": "Up", "message": "", "lastTransitionTime": script.server.timestamp()});
        let check = json!({"metadata": {"name": "approval"}, "spec": {"controllerName": "example.com/a"}, "status": {"conditions": [active]}});
        script.create(WatchedKind::AdmissionCheck, check);
        let checks = json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "approval"}]}});
        script.edit(WatchedKind::ClusterQueue, "main", json!({"spec": checks}));
        let job = script.create(JOB, job("checked", 1));
        assert!(script.workload(&job).is("QuotaReserved") && job.is_suspended());
        (script, job)
    }

    /// The Job ran, was told to retry, and its pod has not stopped yet.
    fn while_it_is_evicted() -> (Self, Value) {
        let (mut script, job) = Self::with_check();
        script.answer_check(&job, "Ready");
        script.edit(JOB, "checked", json!({"status": {"active": 1}}));
        script.answer_check(&job, "Retry");
        assert!(script.workload(&job).is("Evicted") && script.workload(&job).is("QuotaReserved"));
        (script, job)
    }

    fn answer_check(&mut self, job: &Value, state: &str) {
        let check =
            json!({"name": "approval", "state": state, "message": "", "lastTransitionTime": self.server.timestamp()});
        self.edit(WatchedKind::Workload, self.workload(job).name(), json!({"status": {"admissionChecks": [check]}}));
    }

    fn is_asked(&self, job: &Value) -> bool {
        let workload = self.workload(job);
        workload.is("QuotaReserved")
            && !workload.is("Evicted")
            && workload["status"]["admissionChecks"][0]["state"] == "Pending"
    }

    fn add_local_queue(&mut self, name: &str) {
        let local = json!({"metadata": {"name": name, "namespace": NAMESPACE}, "spec": {"clusterQueue": "main"}});
        self.create(WatchedKind::LocalQueue, local);
    }
}

#[test]
fn a_check_that_answers_during_an_eviction_is_asked_again_for_the_next_quota() {
    for answer in ["Retry", "Ready"] {
        let (mut script, job) = Script::while_it_is_evicted();
        script.answer_check(&job, answer);
        script.edit(JOB, "checked", json!({"status": {"active": 0}}));
        script.wait(6);
        assert!(script.is_asked(&job), "after {answer}");
    }
}

#[test]
fn a_retry_that_comes_after_the_quota_was_released_is_tried_again_too() {
    let (mut script, job) = Script::while_it_is_evicted();
    script.create(JOB, super::job("rival", 2));
    script.edit(WatchedKind::LocalQueue, "main", json!({"spec": {"stopPolicy": "Hold"}}));
    script.edit(JOB, "checked", json!({"status": {"active": 0}}));
    script.answer_check(&job, "Retry");
    script.remove(JOB, "rival");
    script.edit(WatchedKind::LocalQueue, "main", json!({"spec": {"stopPolicy": "None"}}));
    assert!(!script.is_asked(&job));
    script.wait(6);
    assert!(script.is_asked(&job));
}

#[test]
fn a_rejection_during_an_eviction_deactivates_and_does_not_outlast_a_reactivation() {
    let (mut script, job) = Script::while_it_is_evicted();
    script.answer_check(&job, "Rejected");
    script.edit(JOB, "checked", json!({"status": {"active": 0}}));
    let workload = script.workload(&job);
    assert!(workload["spec"]["active"] == false && !workload.is("QuotaReserved"));
    assert_eq!(workload.reason("Evicted"), Some("DeactivatedDueToAdmissionCheck"));
    script.edit(WatchedKind::Workload, workload.name(), json!({"spec": {"active": true}}));
    assert!(script.is_asked(&job));
}

#[test]
fn a_job_that_changes_its_queue_while_it_waits_for_a_check_moves() {
    let (mut script, job) = Script::with_check();
    script.add_local_queue("other");
    script.edit(JOB, "checked", json!({"metadata": {"labels": {keys::QUEUE: "other"}}}));
    assert!(script.workload(&job)["spec"]["queueName"] == "other" && script.is_asked(&job));
}

#[test]
fn a_running_job_that_is_suspended_and_moved_in_one_edit_resumes_in_its_new_queue() {
    let mut script = Script::new(2);
    script.add_local_queue("other");
    let job = script.create(JOB, job("mover", 1));
    script.edit(JOB, "mover", json!({"metadata": {"labels": {keys::QUEUE: "other"}}, "spec": {"suspend": true}}));
    assert!(script.workload(&job)["spec"]["queueName"] == "other" && script.is_started("mover"));
    let labels = &script.get(JOB, "mover")["spec"]["template"]["metadata"]["labels"];
    assert_eq!(labels["kueue.x-k8s.io/local-queue-name"], "other");
}
