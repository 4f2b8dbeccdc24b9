//! JobSets, with a stand-in for their operator that keeps its Jobs through a suspension, as the real one does.

use super::*;
use crate::simulation::kinds::job_set::resumed_template;
use crate::simulation::object_ext::items;

fn replicated(name: &str, depends_on: Value) -> Value {
    json!({"name": name, "dependsOn": depends_on, "template": {"spec": {"template": {"spec": pod_spec(1)}}}})
}

fn after_stage(name: &str, status: &str) -> Value {
    json!([{"name": name, "status": status}])
}

fn job_set(jobs: &[Value]) -> Value {
    queued("JobSet", "set", json!({"suspend": true, "replicatedJobs": jobs}))
}

impl Script {
    /// Its first flavor, `pool`, has a toleration and checks for room. Its second, `spot`, has another label key.
    fn with_two_flavors(configuration: Value) -> Self {
        let mut script = Self::with(1, configuration);
        let tolerant = json!({"tolerations": [{"key": "reserved", "operator": "Exists"}]});
        let checked = json!({"metadata": {"annotations": {keys::CAPACITY_CHECK: "Free"}}, "spec": tolerant});
        script.edit(WatchedKind::ResourceFlavor, "pool", checked);
        script.edit(
            WatchedKind::Node,
            "node",
            json!({"metadata": {"labels": {"kubernetes.io/hostname": "node", "spot": "true"}}}),
        );
        let spot = json!({"metadata": {"name": "spot"}, "spec": {"nodeLabels": {"spot": "true"}}});
        script.create(WatchedKind::ResourceFlavor, spot);
        script.restart();
        script.offer_only("pool");
        script
    }

    fn offer_only(&mut self, flavor: &str) {
        let flavors = json!([{"name": flavor, "resources": [{"name": "cpu", "nominalQuota": 9}]}]);
        let groups = json!([{"coveredResources": ["cpu"], "flavors": flavors}]);
        self.edit(WatchedKind::ClusterQueue, "main", json!({"spec": {"resourceGroups": groups}}));
    }

    /// Evicts the job, and has it admitted again on that flavor.
    fn move_to(&mut self, flavor: &str, job: &Value, operate: impl Fn(&mut Self)) {
        let workload = self.workload(job);
        self.edit(WatchedKind::Workload, workload.name(), json!({"spec": {"active": false}}));
        operate(self);
        self.offer_only(flavor);
        self.edit(WatchedKind::Workload, workload.name(), json!({"spec": {"active": true}}));
        operate(self);
    }

    /// One pass of the operator and of the Job controller. Each replicated job has one Job, whose pod is ready at once.
    fn operate_job_set(&mut self) {
        let (set, mut statuses) = (self.get(job_kind("JobSet"), "set"), Vec::<Value>::new());
        for replicated in items(&set["spec"]["replicatedJobs"]) {
            let (name, template) = (replicated.text(&["name"]), &replicated["template"]["spec"]["template"]);
            let is_met = |dependency: &Value| {
                let status = statuses.iter().find(|status| status["name"] == dependency["name"]);
                status.is_some_and(|status| {
                    status["succeeded"] == 1 || (dependency["status"] == "Ready" && status["ready"] == 1)
                })
            };
            if self.get(JOB, name).is_null() && items(&replicated["dependsOn"]).iter().all(is_met) {
                let spec = json!({"completions": 1, "template": template});
                self.create(
                    JOB,
                    merged(merged(job(name, 1), json!({"metadata": {"labels": null}, "spec": spec})), owned_by(&set)),
                );
            }
            let mut child = self.get(JOB, name);
            if !child.is_null() && !child.has_ended() && child.is_suspended() != set.is_suspended() {
                let pods = u32::from(!set.is_suspended());
                if !set.is_suspended() {
                    child["spec"]["template"] = resumed_template(&child["spec"]["template"], template);
                }
                child["spec"]["suspend"] = set.is_suspended().into();
                child["status"] = json!({"active": pods, "ready": pods, "startTime": self.server.timestamp()});
                self.edit(JOB, name, child.clone());
            }
            let count = |field| child.number("status", field);
            statuses.push(json!({"name": name, "active": count("active"), "ready": count("ready"), "succeeded": count("succeeded")}));
        }
        self.edit(job_kind("JobSet"), "set", json!({"status": {"replicatedJobsStatus": statuses}}));
    }

    fn complete(&mut self, job: &str) {
        let conditions = json!([{"type": "Complete", "status": "True"}]);
        self.edit(JOB, job, json!({"status": {"active": 0, "ready": 0, "succeeded": 1, "conditions": conditions}}));
    }

    fn template_of(&self, job: &str) -> Value {
        self.get(JOB, job)["spec"]["template"].take()
    }

    fn writes_to(&self, job: &str) -> usize {
        self.sent.iter().filter(|request| request.path.contains(&format!("/jobs/{job}"))).count()
    }

    fn run_job_set(&mut self) -> Value {
        let set = self.create(job_kind("JobSet"), job_set(&[replicated("workers", Value::Null)]));
        self.operate_job_set();
        assert!(self.is_started("workers") && self.template_of("workers").is_gated());
        set
    }
}

#[test]
fn a_job_set_that_resumes_on_another_flavor_has_nothing_of_the_first_in_its_jobs() {
    for frameworks in [Value::Null, json!(["jobset.x-k8s.io/jobset"])] {
        let configuration = merged(json!({}), json!({"integrations": {"frameworks": frameworks}}));
        let mut script = Script::with_two_flavors(configuration);
        assert!(watched_kinds(&script.settings.clone()).any(|watched| watched == JOB));
        let set = script.run_job_set();
        script.move_to("spot", &set, Script::operate_job_set);

        let template = script.template_of("workers");
        assert!(script.is_started("workers") && !template.is_gated());
        assert_eq!(template["spec"]["nodeSelector"], json!({"spot": "true"}));
        assert_eq!(template["spec"]["tolerations"], json!([]));
        assert_eq!(
            template["metadata"]["annotations"],
            json!({"kueue.x-k8s.io/workload": script.workload(&set).name()})
        );
    }
}

#[test]
fn the_jobs_of_a_job_set_that_resumes_on_the_same_flavor_are_not_written_to() {
    let mut script = Script::with_two_flavors(json!({}));
    let set = script.run_job_set();
    script.move_to("pool", &set, Script::operate_job_set);
    assert!(script.is_started("workers"));
    assert_eq!(script.writes_to("workers"), 0);
}

#[test]
fn a_job_keeps_what_its_operator_gave_it_and_loses_what_an_admission_check_did() {
    let mut script = Script::with_two_flavors(json!({}));
    let set = script.run_job_set();
    let (exclusive, consumes) =
        ("alpha.jobset.sigs.k8s.io/namespaced-job", "autoscaling.x-k8s.io/consume-provisioning-request");
    let tolerations = json!([{"key": "alpha.jobset.sigs.k8s.io/no-schedule", "operator": "Exists"}]);
    let spec = json!({"nodeSelector": {exclusive: "team_workers", "request": "first"}, "tolerations": tolerations});
    let template = json!({"metadata": {"annotations": {consumes: "first"}}, "spec": spec});
    script.edit(JOB, "workers", json!({"spec": {"template": template}}));
    script.move_to("spot", &set, Script::operate_job_set);

    let template = script.template_of("workers");
    assert_eq!(template["spec"]["nodeSelector"], json!({exclusive: "team_workers", "spot": "true"}));
    assert_eq!(template["spec"]["tolerations"], tolerations);
    assert!(template["metadata"]["annotations"][consumes].is_null());
}

#[test]
fn a_job_set_waits_for_a_job_that_its_operator_is_slow_to_suspend() {
    let mut script = Script::with_two_flavors(json!({}));
    let set = script.run_job_set();
    script.create(
        WatchedKind::ResourceFlavor,
        json!({"metadata": {"name": "west"}, "spec": {"nodeLabels": {"pool": "west"}}}),
    );
    script.create(
        WatchedKind::ResourceFlavor,
        json!({"metadata": {"name": "east"}, "spec": {"nodeLabels": {"pool": "east"}}}),
    );
    // The first move leaves a gate to remove, and the second only a value to replace.
    for flavor in ["west", "east"] {
        script.edit(job_kind("JobSet"), "set", json!({"status": null}));
        script.move_to(flavor, &set, |_| {});
        script.restart();
        assert!(script.workload(&set).is("Admitted") && script.get(job_kind("JobSet"), "set").is_suspended());

        script.operate_job_set();
        script.operate_job_set();
        assert!(script.is_started("workers"));
        assert_eq!(script.template_of("workers")["spec"]["nodeSelector"], json!({"pool": flavor}));
    }
}

#[test]
fn the_jobs_of_a_train_job_are_cleared_too_where_job_sets_are_not_queued() {
    let mut script =
        Script::with_two_flavors(json!({"integrations": {"frameworks": ["trainer.kubeflow.org/trainjob"]}}));
    assert_eq!(
        watched_kinds(&script.settings.clone()).filter(|kind| [JOB, job_kind("JobSet")].contains(kind)).count(),
        2
    );
    let jobs = [replicated("workers", Value::Null)];
    let runtime = json!({"metadata": {"name": "plain"}, "spec": {"template": {"spec": {"replicatedJobs": jobs}}}});
    script.create(
        WatchedKind::training_runtimes().last().unwrap(),
        merged(runtime, json!({"kind": "ClusterTrainingRuntime"})),
    );
    let training = queued("TrainJob", "train", json!({"suspend": true, "runtimeRef": {"name": "plain"}}));
    let training = script.create(job_kind("TrainJob"), training);
    script.create(job_kind("JobSet"), merged(job_set(&jobs), owned_by(&training)));
    let operate = |script: &mut Script| {
        let training = script.get(job_kind("TrainJob"), "train");
        let patch =
            &training["spec"]["runtimePatches"][0]["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"][0];
        let workers = if patch.is_null() { jobs[0].clone() } else { merged(jobs[0].clone(), patch.clone()) };
        let spec = json!({"suspend": training.is_suspended(), "replicatedJobs": [workers]});
        script.edit(job_kind("JobSet"), "set", json!({"spec": spec}));
        script.operate_job_set();
    };
    operate(&mut script);
    assert_eq!(script.template_of("workers")["spec"]["nodeSelector"], json!({"pool": "pool"}));

    script.move_to("spot", &training, operate);
    assert!(script.is_started("workers"));
    assert_eq!(script.template_of("workers")["spec"]["nodeSelector"], json!({"spot": "true"}));
}

/// A TrainJob that was started 31 s ago, and its JobSet, with these changes, which Trainer has left suspended.
fn left_suspended(changes: Value) -> (Script, Value) {
    let mut script = Script::new(1);
    let jobs = [replicated("workers", Value::Null)];
    let runtime = json!({"metadata": {"name": "plain"}, "spec": {"template": {"spec": {"replicatedJobs": jobs}}}});
    script.create(
        WatchedKind::training_runtimes().last().unwrap(),
        merged(runtime, json!({"kind": "ClusterTrainingRuntime"})),
    );
    script.create(JOB, job("rival", 1));
    let training = queued("TrainJob", "train", json!({"suspend": true, "runtimeRef": {"name": "plain"}}));
    let training = script.create(job_kind("TrainJob"), training);
    let set = merged(merged(job_set(&jobs), changes), owned_by(&training));
    script.create(job_kind("JobSet"), set.clone());
    script.wait(60);
    script.edit(JOB, "rival", json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}));
    script.wait(29);
    assert!(
        !script.get(job_kind("TrainJob"), "train").is_suspended() && !script.get(job_kind("JobSet"), "set").is_null()
    );
    script.wait(2);
    (script, set)
}

#[test]
fn a_job_set_that_trainer_cannot_resume_is_deleted_once() {
    let (mut script, set) = left_suspended(json!({}));
    assert!(script.get(job_kind("JobSet"), "set").is_null());

    script.create(job_kind("JobSet"), set);
    script.wait(60);
    assert!(!script.get(job_kind("JobSet"), "set").is_null());
}

#[test]
fn a_job_set_is_never_deleted_if_its_volumes_would_go_with_it() {
    let policy = |when_deleted: &str| json!({"spec": {"volumeClaimPolicies": [{"retentionPolicy": {"whenDeleted": when_deleted}}]}});
    let (mut script, _) = left_suspended(policy("Delete"));
    script.wait(60);
    assert!(!script.get(job_kind("JobSet"), "set").is_null());
    assert_eq!(script.events("FailedToResume").len(), 1);
    assert!(left_suspended(policy("Retain")).0.get(job_kind("JobSet"), "set").is_null());
}

#[test]
fn a_topology_gate_is_lifted_from_a_pod_whose_admission_has_no_place_for_it() {
    let mut script = Script::new(1);
    let job = script.create(JOB, job("train", 1));
    let gates = json!({"spec": {"schedulingGates": [{"name": keys::TOPOLOGY_GATE}]}});
    script.run_pod("train-0", &job, &merged(job["spec"]["template"].clone(), gates));
    assert!(!script.get(WatchedKind::Pod, "train-0").is_gated());
}

fn with_stages(readiness: Value) -> (Script, Value) {
    let mut script = Script::with(3, json!({"waitForPodsReady": readiness}));
    let stages = [
        replicated("fetch", Value::Null),
        replicated("train", after_stage("fetch", "Complete")),
        replicated("watch", after_stage("train", "Ready")),
    ];
    let set = script.create(job_kind("JobSet"), job_set(&stages));
    script.operate_job_set();
    (script, set)
}

#[test]
fn a_job_set_is_ready_without_the_stages_that_wait_for_another_to_complete() {
    let (mut script, set) = with_stages(json!({"timeout": "20s"}));
    script.wait(25);
    assert!(script.workload(&set).is("PodsReady") && script.events("Stopped").is_empty());

    script.complete("fetch");
    script.operate_job_set();
    script.wait(25);
    assert!(script.is_started("watch") && script.workload(&set).is("PodsReady") && script.events("Stopped").is_empty());
}

#[test]
fn a_later_stage_has_as_long_to_start_as_the_first() {
    let (mut script, _) = with_stages(json!({"timeout": "20s", "recoveryTimeout": "5s"}));
    script.complete("fetch");
    script.edit(
        job_kind("JobSet"),
        "set",
        json!({"status": {"replicatedJobsStatus": [{"name": "fetch", "succeeded": 1}]}}),
    );
    script.wait(15);
    assert!(script.events("Stopped").is_empty());
    script.wait(10);
    assert_eq!(script.events("Stopped").len(), 1);
}
