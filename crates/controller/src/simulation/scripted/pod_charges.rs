//! Running pods stay within quota, whatever happens to their job and their Workload.

use super::*;

fn urgent(job: Value) -> Value {
    merged(job, json!({"metadata": {"labels": {keys::PRIORITY_CLASS: "urgent"}}}))
}

fn elastic(name: &str, pods: u32) -> Value {
    let gates = json!({"template": {"spec": {"schedulingGates": [{"name": keys::ELASTIC}]}}});
    merged(job(name, pods), json!({"metadata": {"annotations": {keys::ELASTIC: "true"}}, "spec": gates}))
}

fn requesting(requests: Value) -> Value {
    json!({"spec": {"containers": [{"name": "main", "resources": {"requests": requests}}]}})
}

impl Script {
    fn resize(&mut self, job: &str, pods: u32) {
        self.edit(JOB, job, json!({"spec": {"parallelism": pods}}));
    }

    /// The Job `mine` with two pods fills the queue, and the Job `rival` waits for both CPUs.
    fn with_rival() -> (Self, Value) {
        let mut script = Self::new(2);
        let mine = script.run_job(job("mine", 2));
        script.create(JOB, job("rival", 2));
        (script, mine)
    }

    fn eviction(&self, job: &Value) -> Option<String> {
        let evictions = &self.workload(job)["status"]["schedulingStats"]["evictions"];
        evictions[0]["reason"].as_str().map(str::to_owned)
    }
}

#[test]
fn the_pods_of_a_deleted_job_are_charged_until_they_have_stopped_even_across_a_restart() {
    let (mut script, mine) = Script::with_rival();
    let workload = script.workload(&mine);
    script.remove(JOB, "mine");
    script.remove(WatchedKind::Workload, workload.name());
    ["mine-0", "mine-1"].into_iter().for_each(|pod| script.stop_pod(pod, 600));
    script.wait(10);
    assert_eq!((script.is_started("rival"), script.cpus_in_use()), (false, 2));
    assert!(script.events("StoppingPodsCharged")[0].contains("2 cpu more than Workload job-mine-"));

    script.restart();
    script.end_pod("mine-0");
    script.wait(10);
    assert_eq!((script.is_started("rival"), script.cpus_in_use()), (false, 1));
    script.end_pod("mine-1");
    assert!(script.is_started("rival"));
}

#[test]
fn a_pod_that_overstays_its_grace_period_holds_no_quota_for_ever() {
    let (mut script, _) = Script::with_rival();
    script.remove(JOB, "mine");
    ["mine-0", "mine-1"].into_iter().for_each(|pod| script.stop_pod(pod, 20));
    script.wait(49);
    assert!(!script.is_started("rival"));
    script.wait(2);
    assert!(script.is_started("rival"));
}

#[test]
fn a_pod_on_a_dead_node_holds_no_quota_for_ever() {
    let (mut script, _) = Script::with_rival();
    script.remove(JOB, "mine");
    let unreachable = json!([{"type": "Ready", "status": "Unknown", "lastTransitionTime": script.server.timestamp()}]);
    script.edit(WatchedKind::Node, "node", json!({"status": {"conditions": unreachable}}));
    script.wait(29);
    assert!(!script.is_started("rival"));
    script.wait(2);
    assert!(script.is_started("rival"));
}

#[test]
fn orphaned_pods_run_on_and_are_charged_until_an_urgent_job_preempts_them() {
    let (mut script, _) = Script::with_rival();
    for pod in ["mine-0", "mine-1"] {
        script.edit(
            WatchedKind::Pod,
            pod,
            json!({"metadata": {"ownerReferences": null, "labels": null, "annotations": null}}),
        );
    }
    script.remove(JOB, "mine");
    script.wait(120);
    assert!(!script.is_started("rival") && !script.is_deleted("mine-0"));
    assert_eq!(script.events("ExcessPodsCharged").len(), 1);

    script.create(JOB, urgent(job("urgent", 2)));
    script.wait(1);
    assert!(script.is_deleted("mine-0") && script.is_deleted("mine-1") && !script.is_started("urgent"));
    ["mine-0", "mine-1"].into_iter().for_each(|pod| script.end_pod(pod));
    assert!(script.is_started("urgent"));
}

#[test]
fn orphaned_pods_keep_their_time_limit() {
    let mut script = Script::new(2);
    script.run_job(merged(job("mine", 1), json!({"metadata": {"labels": {keys::TIME_LIMIT: "100"}}})));
    script.wait(40);
    script.remove(JOB, "mine");
    script.wait(58);
    assert!(!script.is_deleted("mine-0"));
    script.wait(4);
    assert!(script.is_deleted("mine-0"));
}

#[test]
fn what_pods_use_after_their_workload_is_on_the_record_of_usage() {
    let mut script = Script::new(2);
    script.run_job(job("mine", 1));
    script.remove(JOB, "mine");
    script.wait(102);
    script.end_pod("mine-0");
    script.wait(120);
    let page = script.server.list(WatchedKind::UsagePage).next().unwrap();
    let page: Value = serde_json::from_str(page.text(&["data", "usage.json"])).unwrap();
    assert_eq!(page["rows"], json!([[NAMESPACE, "main", "pool", "cpu", 100.0, 0.0, "main", "", 0.0]]));
}

#[test]
fn a_finished_kubeflow_job_pays_for_the_pods_that_it_leaves_running() {
    let mut script = Script::new(2);
    let roles = json!({"Worker": {"replicas": 2, "template": {"spec": pod_spec(1)}}});
    let training = queued("PyTorchJob", "train", json!({"runPolicy": {"suspend": true}, "pytorchReplicaSpecs": roles}));
    let training = script.create(job_kind("PyTorchJob"), training);
    for pod in ["worker-0", "worker-1"] {
        script.run_pod(pod, &training, &training["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]);
    }
    script.end_pod("worker-0");
    script.edit(
        job_kind("PyTorchJob"),
        "train",
        json!({"status": {"conditions": [{"type": "Succeeded", "status": "True"}]}}),
    );
    script.create(JOB, job("wide", 2));
    script.create(JOB, job("narrow", 1));
    script.wait(60);
    assert!(script.workload(&training).is("Finished") && !script.is_deleted("worker-1"));
    assert_eq!(["wide", "narrow"].map(|job| script.is_started(job)), [false, true]);
}

#[test]
fn a_job_that_ends_normally_costs_no_more_writes_if_its_pods_are_seen_to_end_after_it() {
    let writes = |are_pods_late: bool| {
        let (mut script, _) = Script::with_rival();
        script.wait(40);
        script.sent.clear();
        let complete = json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}});
        if are_pods_late {
            script.edit(JOB, "mine", complete.clone());
            assert!(!script.is_started("rival"));
        }
        ["mine-0", "mine-1"].into_iter().for_each(|pod| script.end_pod(pod));
        script.edit(JOB, "mine", complete);
        script.wait(40);
        assert!(script.is_started("rival"));
        script.sent.len()
    };
    assert_eq!(writes(true), writes(false));
}

#[test]
fn an_elastic_job_gives_quota_back_only_as_its_pods_stop() {
    let mut script = Script::new(4);
    script.run_job(elastic("mine", 4));
    (0..4).for_each(|index| {
        script.edit(WatchedKind::Pod, &format!("mine-{index}"), json!({"spec": {"nodeName": "node"}}))
    });
    script.create(JOB, job("rival", 3));
    script.resize("mine", 1);
    script.wait(5);
    script.resize("mine", 4);
    script.wait(5);
    assert_eq!((script.server.list(WatchedKind::Workload).count(), script.is_started("rival")), (2, false));

    script.resize("mine", 1);
    (1..4).for_each(|index| script.stop_pod(&format!("mine-{index}"), 600));
    script.wait(60);
    assert!(!script.is_started("rival"));
    (1..4).for_each(|index| script.end_pod(&format!("mine-{index}")));
    assert!(script.is_started("rival"));
}

#[test]
fn a_gate_that_is_lifted_by_hand_on_a_full_queue_has_the_job_queued_again() {
    let mut script = Script::new(2);
    let mine = script.run_job(elastic("mine", 2));
    script.resize("mine", 3);
    script.run_pod("mine-2", &mine, &mine["spec"]["template"]);
    script.wait(10);
    assert!(script.get(WatchedKind::Pod, "mine-2").is_gated() && script.is_started("mine"));
    script.edit(WatchedKind::Pod, "mine-2", json!({"spec": {"schedulingGates": null}}));
    script.wait(6);
    assert_eq!((script.is_started("mine"), script.is_deleted("mine-2")), (false, false));
    assert!(script.events("EvictedDueToPodsExceedQuota")[0].contains("ClusterQueue main has no quota left"));
}

#[test]
fn a_resized_pod_is_charged_if_the_queue_has_room_and_stopped_if_not() {
    let mut script = Script::new(4);
    let mine = script.run_job(job("mine", 2));
    script.edit(WatchedKind::Pod, "mine-0", requesting(json!({"cpu": "3"})));
    script.create(JOB, job("rival", 1));
    script.wait(60);
    assert_eq!((script.is_started("rival"), script.cpus_in_use(), script.eviction(&mine)), (false, 4, None));

    script.edit(WatchedKind::Pod, "mine-1", requesting(json!({"cpu": "2"})));
    script.wait(6);
    assert_eq!(script.eviction(&mine).as_deref(), Some("PodsExceedQuota"));
}

#[test]
fn preempting_a_job_counts_on_what_its_pods_use_beyond_its_workload() {
    let mut script = Script::new(4);
    let mine = script.run_job(job("mine", 1));
    script.edit(WatchedKind::Pod, "mine-0", requesting(json!({"cpu": "3"})));
    script.create(JOB, urgent(job("urgent", 4)));
    assert_eq!(script.eviction(&mine).as_deref(), Some("Preempted"));
    script.end_pod("mine-0");
    assert!(script.is_started("urgent"));
}

#[test]
fn an_injected_sidecar_is_charged_and_never_has_its_job_stopped_but_a_gpu_does() {
    for (requests, is_stopped) in [(json!({"cpu": "3"}), false), (json!({"cpu": "1", "nvidia.com/gpu": "4"}), true)] {
        let mut script = Script::new(2);
        let mine = script.create(JOB, job("mine", 1));
        script.run_pod("mine-0", &mine, &merged(mine["spec"]["template"].clone(), requesting(requests)));
        script.wait(6);
        assert_eq!(script.eviction(&mine).is_some(), is_stopped);
        assert_eq!(script.cpus_in_use(), if is_stopped { 1 } else { 3 });
    }
}

#[test]
fn lowering_the_quota_stops_no_pod_that_was_within_it() {
    let (mut script, _) = Script::with_rival();
    script.remove(JOB, "mine");
    script.wait(10);
    let mut groups = script.get(WatchedKind::ClusterQueue, "main")["spec"]["resourceGroups"].take();
    groups[0]["flavors"][0]["resources"][0]["nominalQuota"] = 1.into();
    script.edit(WatchedKind::ClusterQueue, "main", json!({"spec": {"resourceGroups": groups}}));
    script.wait(60);
    assert!(!script.is_deleted("mine-0") && !script.is_deleted("mine-1"));
}

#[test]
fn a_pod_that_has_left_its_job_cannot_hold_up_an_eviction() {
    let mut script = Script::new(2);
    script.run_job(job("mine", 1));
    script.edit(WatchedKind::Pod, "mine-0", json!({"metadata": {"ownerReferences": null}}));
    script.create(JOB, urgent(job("urgent", 2)));
    script.wait(29);
    assert!(!script.is_deleted("mine-0"));
    script.wait(2);
    assert!(script.is_deleted("mine-0"));
}

#[test]
fn a_replacement_waits_for_the_pod_that_is_stopping_unless_there_is_quota_for_both() {
    for (cpus, waits) in [(1, true), (2, false)] {
        let mut script = Script::new(cpus);
        let mine = script.run_job(job("mine", 1));
        script.stop_pod("mine-0", 600);
        assert_eq!(Vec::from_iter(script.controller.take_full_pod_sets().into_values()), [["main".into()]]);
        let mut template = mine["spec"]["template"].clone();
        berth_model::jobs::gate_surplus_pod(&mut template);
        script.run_pod("mine-1", &mine, &template);
        script.wait(10);
        assert_eq!((script.get(WatchedKind::Pod, "mine-1").is_gated(), script.cpus_in_use()), (waits, cpus));
        script.end_pod("mine-0");
        assert!(!script.get(WatchedKind::Pod, "mine-1").is_gated() && script.is_started("mine"));
    }
}

#[test]
fn a_job_that_is_resumed_by_hand_is_stopped_and_its_pods_are_charged_meanwhile() {
    let mut script = Script::new(2);
    let conflicting = json!({"spec": {"template": {"spec": {"nodeSelector": {"zone": "a"}}}}});
    let mine = script.create(JOB, merged(job("mine", 3), conflicting));
    let failed = json!([{"type": "Finished", "status": "True", "reason": "FailedToStart", "lastTransitionTime": script.server.timestamp()}]);
    script.edit(WatchedKind::Workload, script.workload(&mine).name(), json!({"status": {"conditions": failed}}));
    script.edit(JOB, "mine", json!({"spec": {"suspend": false}}));
    assert!(!script.is_started("mine"));

    script.run_pod("mine-0", &mine, &mine["spec"]["template"]);
    script.stop_pod("mine-0", 600);
    script.create(JOB, job("rival", 2));
    assert!(!script.is_started("rival"));
    script.end_pod("mine-0");
    assert!(script.is_started("rival"));
}

#[test]
fn a_job_that_runs_again_after_it_has_finished_is_queued_again() {
    let mut script = Script::new(2);
    let mine = script.create(JOB, job("mine", 2));
    script.edit(JOB, "mine", json!({"status": {"conditions": [{"type": "Failed", "status": "True"}]}}));
    script.run_job(job("rival", 2));
    script.edit(JOB, "mine", json!({"status": {"conditions": []}}));
    script.wait(5);
    assert!(!script.is_started("mine") && !script.workload(&mine).is("Finished"));
    script.edit(JOB, "rival", json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}));
    ["rival-0", "rival-1"].into_iter().for_each(|pod| script.end_pod(pod));
    assert!(script.is_started("mine"));
}

#[test]
fn a_pod_cannot_use_up_the_quota_of_a_queue_that_its_namespace_has_no_way_to() {
    let mut script = Script::new(2);
    script.create(WatchedKind::Namespace, json!({"metadata": {"name": "other"}}));
    let labels = json!({keys::POD_SET: "main", "kueue.x-k8s.io/cluster-queue-name": "main", "kueue.x-k8s.io/local-queue-name": "main"});
    let metadata = json!({"name": "forged", "namespace": "other", "labels": labels, "annotations": {"kueue.x-k8s.io/workload": "any"}});
    script.create(
        WatchedKind::Pod,
        json!({"metadata": metadata, "spec": merged(pod_spec(2), json!({"nodeName": "node"}))}),
    );
    script.create(JOB, job("mine", 2));
    assert!(script.is_started("mine"));
}

#[test]
fn a_waiting_workload_follows_what_its_pods_request_beside_their_containers() {
    for extra in [json!({"resources": {"requests": {"cpu": "3"}}}), json!({"overhead": {"cpu": "2"}})] {
        let mut script = Script::new(3);
        script.run_job(job("rival", 3));
        script.create(JOB, job("mine", 1));
        script.edit(JOB, "mine", json!({"spec": {"template": {"spec": extra}}}));
        script.edit(JOB, "rival", json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}));
        (0..3).for_each(|index| script.end_pod(&format!("rival-{index}")));
        script.wait(10);
        assert_eq!((script.is_started("mine"), script.cpus_in_use()), (true, 3));
    }
}

fn member(name: &str, cpus: u32) -> Value {
    let marks = json!({
        "labels": {keys::MANAGED: "true", keys::GROUP_NAME: "group"},
        "annotations": {"kueue.x-k8s.io/pod-group-total-count": "2", "kueue.x-k8s.io/role-hash": "small"},
        "finalizers": [keys::MANAGED],
    });
    let gated = json!({"metadata": marks, "spec": {"schedulingGates": [{"name": keys::ADMISSION_GATE}]}});
    merged(queued("Pod", name, pod_spec(cpus)), gated)
}

#[test]
fn a_large_pod_cannot_pass_for_a_small_one_of_its_group() {
    let mut script = Script::new(2);
    script.create(WatchedKind::Pod, member("first", 1));
    script.create(WatchedKind::Pod, member("large", 8));
    script.wait(5);
    assert!(script.events("FailedCreateWorkload")[0].contains("Pods first and large have the role \"small\""));

    script.remove(WatchedKind::Pod, "large");
    assert!(!script.create(WatchedKind::Pod, member("second", 1)).is_gated());
    script.edit(WatchedKind::Pod, "second", json!({"status": {"phase": "Failed"}}));
    script.create(WatchedKind::Pod, member("replacement", 8));
    script.wait(6);
    assert!(script.get(WatchedKind::Pod, "replacement").is_null() && !script.is_deleted("first"));
}

#[test]
fn a_configuration_that_charges_more_stops_no_job_that_was_admitted_before() {
    let mut script = Script::new(2);
    let mine = script.run_job(job("mine", 2));
    let dearer = json!({"resources": {"transformations": [{"input": "cpu", "outputs": {"nvidia.com/gpu": "4"}}]}});
    script.settings = Arc::new(berth_model::config::from_value(dearer).unwrap().settings);
    script.restart();
    script.wait(60);
    assert_eq!((script.events("ExcessPodsCharged").len(), script.eviction(&mine)), (1, None));
}

#[test]
fn pods_whose_quota_another_controller_has_handed_on_survive_the_swap() {
    let mut script = Script::new(4);
    script.run_job(job("mine", 2));
    script.run_job(job("rival", 2));
    script.remove(JOB, "mine");
    let mut groups = script.get(WatchedKind::ClusterQueue, "main")["spec"]["resourceGroups"].take();
    groups[0]["flavors"][0]["resources"][0]["nominalQuota"] = 2.into();
    script.edit(WatchedKind::ClusterQueue, "main", json!({"spec": {"resourceGroups": groups}}));
    script.restart();
    script.wait(60);
    assert_eq!((script.cpus_in_use(), script.is_deleted("mine-0"), script.is_deleted("mine-1")), (4, false, false));
}

#[test]
fn pods_that_a_long_list_has_not_yet_shown_to_be_gone_have_no_job_evicted() {
    let mut script = Script::new(1);
    let mine = script.run_job(job("mine", 1));
    script.controller.observe(WatchedKind::Pod, Observation::Listing);
    script.run_pod("mine-1", &mine, &mine["spec"]["template"]);
    script.wait(20);
    script.controller.observe(WatchedKind::Pod, Observation::Listed);
    script.wait(20);
    assert_eq!((script.eviction(&mine), script.cpus_in_use()), (None, 1));
}

#[test]
fn one_pod_more_than_a_job_was_admitted_with_starts_once_the_queue_has_quota_to_spare() {
    let mut script = Script::new(2);
    let mine = script.run_job(job("mine", 1));
    script.run_job(job("other", 1));
    let mut template = mine["spec"]["template"].clone();
    berth_model::jobs::gate_surplus_pod(&mut template);
    script.run_pod("surge", &mine, &template);
    script.wait(20);
    assert!(script.get(WatchedKind::Pod, "surge").is_gated());
    script.end_pod("other-0");
    script.remove(JOB, "other");
    script.wait(10);
    assert_eq!(
        (script.get(WatchedKind::Pod, "surge").is_gated(), script.cpus_in_use(), script.eviction(&mine)),
        (false, 2, None)
    );
}

#[test]
fn a_job_that_names_a_queued_set_as_its_owner_is_charged_to_its_own_queue() {
    let mut script = Script::new(2);
    let template = json!({"metadata": {"annotations": {keys::SUSPENDING_PARENT: "statefulset"}}, "spec": pod_spec(1)});
    let set = script.create(job_kind("StatefulSet"), queued("StatefulSet", "set", json!({"template": template})));
    let free = script.create(JOB, merged(merged(job("free", 1), owned_by(&set)), json!({"spec": {"suspend": false}})));
    script.wait(1);
    script.run_pod("free-0", &free, &json!({"spec": pod_spec(5)}));
    script.wait(6);
    assert!(!script.is_started("free"));
}
