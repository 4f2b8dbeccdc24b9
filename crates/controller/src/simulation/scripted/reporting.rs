//! What Events, statuses and metrics say.

use super::*;

fn urgent_job(pods: u32) -> Value {
    merged(job("urgent", pods), json!({"metadata": {"labels": {keys::PRIORITY_CLASS: "urgent"}}}))
}

impl Script {
    /// The lines of that metric.
    fn series(&self, metric: &str) -> Vec<String> {
        let text = crate::query::gauges::all_metrics(&self.controller.view().unwrap()).encode("leader").unwrap();
        text.lines().filter_map(|line| line.strip_prefix(metric)).map(str::to_owned).collect()
    }
}

#[test]
fn a_preemptor_gets_one_event_that_names_all_its_victims() {
    let mut script = Script::new(2);
    let victims = ["first", "second"].map(|name| script.create(JOB, job(name, 1)));
    script.create(JOB, urgent_job(2));
    script.wait(5);
    let [event] = &script.events("PreemptedWorkload")[..] else { panic!("{:?}", script.events("PreemptedWorkload")) };
    assert!(victims.iter().all(|victim| event.contains(script.workload(victim).name())), "{event}");
}

#[test]
fn the_workload_of_a_preempted_single_pod_says_that_it_is_not_queued_again() {
    let mut script = Script::new(1);
    let marks = json!({"finalizers": [keys::MANAGED], "labels": {keys::MANAGED: "true"}});
    let gated = json!({"metadata": marks, "spec": {"schedulingGates": [{"name": keys::ADMISSION_GATE}]}});
    let pod = script.create(WatchedKind::Pod, merged(queued("Pod", "single", pod_spec(1)), gated));
    script.create(JOB, urgent_job(1));
    assert!(script.is_started("urgent"));
    let workload = script.workload(&pod);
    let conditions = workload["status"]["conditions"].as_array().unwrap();
    let requeued = conditions.iter().find(|condition| condition["type"] == "Requeued").unwrap();
    assert_eq!([requeued.text(&["status"]), requeued.text(&["reason"])], ["False", "Preempted"]);
    assert!(workload.is("Finished") && !workload.is("QuotaReserved"));
}

#[test]
fn an_idle_local_queue_has_consumed_zero_of_each_resource() {
    let sharing = json!({"usageHalfLifeTime": "1h", "usageSamplingInterval": "1m"});
    let script = Script::with(1, json!({"admissionFairSharing": sharing}));
    let status = &script.get(WatchedKind::LocalQueue, "main")["status"]["fairSharing"]["admissionFairSharingStatus"];
    assert_eq!(status["consumedResources"], json!({"cpu": "0", "memory": "0", "nvidia.com/gpu": "0"}));
}

#[test]
fn what_waits_in_a_stopped_queue_counts_as_pending_resources() {
    let mut script = Script::with(4, json!({"metrics": {"enableClusterQueueResources": true}}));
    script.edit(WatchedKind::ClusterQueue, "main", json!({"spec": {"stopPolicy": "Hold"}}));
    script.create(JOB, job("train", 3));
    let series = script.series("kueue_cluster_queue_resource_pending");
    assert!(series.iter().any(|line| line.ends_with(r#"resource="cpu"} 3"#)), "{series:?}");
}

#[test]
fn a_job_that_lacks_quota_is_active_only_in_a_strict_queue() {
    for (strategy, status) in [("StrictFIFO", "active"), ("BestEffortFIFO", "inadmissible")] {
        let mut script = Script::new(1);
        script.edit(WatchedKind::ClusterQueue, "main", json!({"spec": {"queueingStrategy": strategy}}));
        script.create(JOB, job("first", 1));
        script.create(JOB, job("second", 1));
        script.wait(5);
        let series = script.series("kueue_pending_workloads");
        assert!(series.iter().any(|line| line.ends_with(&format!(r#"status="{status}"}} 1"#))), "{series:?}");
    }
}

#[test]
fn a_job_that_waits_for_its_victims_is_active() {
    let mut script = Script::new(1);
    script.run_job(job("slow", 1));
    script.create(JOB, urgent_job(1));
    script.wait(5);
    let series = script.series("kueue_pending_workloads");
    assert!(series.iter().any(|line| line.ends_with(r#"status="active"} 1"#)), "{series:?}");
}

#[test]
fn a_cohort_that_is_only_named_as_a_parent_has_its_series() {
    let mut script = Script::new(1);
    script.create(WatchedKind::Cohort, json!({"metadata": {"name": "lab"}, "spec": {"parentName": "campus"}}));
    let series = script.series("kueue_cohort_info");
    assert!(series.iter().any(|line| line.starts_with(r#"{cohort="campus",parent_cohort="""#)), "{series:?}");

    script.edit(WatchedKind::ClusterQueue, "main", json!({"spec": {"cohortName": "lab"}}));
    script.create(JOB, job("train", 1));
    script.remove(JOB, "train");
    script.remove(WatchedKind::ClusterQueue, "main");
    let series = script.series("kueue_cohort_subtree_admitted_workloads_total");
    assert!(series.iter().any(|line| line.contains("campus") && line.ends_with(" 1")), "{series:?}");
}
