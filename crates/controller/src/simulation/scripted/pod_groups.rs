//! Groups of pods that lose some or all of their members.

use super::*;

const GROUP: &str = "group";

/// One of a group of `size`, as the webhook leaves it.
fn member(name: &str, size: u32) -> Value {
    let metadata = json!({
        "finalizers": [keys::MANAGED],
        "labels": {keys::MANAGED: "true", keys::GROUP_NAME: GROUP},
        "annotations": {"kueue.x-k8s.io/pod-group-total-count": size.to_string(), "kueue.x-k8s.io/role-hash": "main"},
    });
    let gated = json!({"metadata": metadata, "spec": {"schedulingGates": [{"name": keys::ADMISSION_GATE}]}});
    merged(queued("Pod", name, pod_spec(1)), gated)
}

impl Script {
    /// The pods `a` and `b` run, and take all the quota.
    fn with_group() -> Self {
        let mut script = Self::new(2);
        script.create(WatchedKind::Pod, member("a", 2));
        script.create(WatchedKind::Pod, member("b", 2));
        assert!(script.is_released("a") && script.is_released("b"));
        script
    }

    /// The group has been preempted by a Job, which has finished since.
    fn with_preempted_group() -> Self {
        let mut script = Self::with_group();
        script.create(JOB, merged(job("urgent", 2), json!({"metadata": {"labels": {keys::PRIORITY_CLASS: "urgent"}}})));
        assert!(script.is_started("urgent"));
        script.edit(JOB, "urgent", json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}));
        script.wait(15);
        script
    }

    /// Deletes pods that then use their grace period.
    fn delete_slowly(&mut self, pods: &[&str]) {
        let on_node = json!({"metadata": {"finalizers": [keys::MANAGED, KUBELET]}, "spec": {"nodeName": "node"}});
        for pod in pods {
            self.edit(WatchedKind::Pod, pod, on_node.clone());
            self.stop_pod(pod, 30);
        }
    }

    fn is_released(&self, pod: &str) -> bool {
        let pod = self.get(WatchedKind::Pod, pod);
        !pod.is_null() && !pod.is_gated()
    }

    fn group_workload(&self) -> Value {
        self.get(WatchedKind::Workload, GROUP)
    }
}

#[test]
fn a_deleted_member_makes_way_for_a_pod_of_its_name() {
    let mut script = Script::with_group();
    let before = script.group_workload();
    script.edit(WatchedKind::Pod, "b", json!({"status": {"phase": "Failed"}}));
    assert!(script.get(WatchedKind::Pod, "b").has_finalizers());
    script.stop_pod("b", 0);
    assert!(script.get(WatchedKind::Pod, "b").is_null());
    script.create(WatchedKind::Pod, member("b", 2));
    assert!(script.is_released("b") && script.group_workload().uid() == before.uid());
}

#[test]
fn a_member_that_exits_well_when_it_is_deleted_is_replaced_all_the_same() {
    let mut script = Script::with_group();
    script.delete_slowly(&["b"]);
    script.end_pod("b");
    script.remove(WatchedKind::Pod, "b");
    script.create(WatchedKind::Pod, member("b", 2));
    assert!(script.is_released("b"));
}

#[test]
fn a_preempted_group_takes_no_quota_until_it_is_whole_again_and_keeps_its_place() {
    let mut script = Script::with_preempted_group();
    let before = script.group_workload();
    assert!(script.server.names(WatchedKind::Pod).is_empty() && before["metadata"]["ownerReferences"].is_null());
    script.restart();
    script.create(WatchedKind::Pod, member("a", 2));
    script.wait(15);
    assert!(!script.is_released("a") && script.cpus_in_use() == 0);

    script.create(WatchedKind::Pod, member("b", 2));
    assert!(script.is_released("a") && script.is_released("b"));
    let after = script.group_workload();
    assert_eq!(after.uid(), before.uid());
    assert!(after["metadata"]["annotations"][keys::PODS_EXPECTED_UNTIL].is_null());
}

#[test]
fn a_preempted_group_takes_no_quota_while_a_deleted_pod_lingers() {
    let mut script = Script::with_group();
    script.edit(WatchedKind::Pod, "b", json!({"metadata": {"finalizers": [keys::MANAGED, "example.com/slow"]}}));
    script.create(JOB, merged(job("urgent", 2), json!({"metadata": {"labels": {keys::PRIORITY_CLASS: "urgent"}}})));
    script.remove(JOB, "urgent");
    script.wait(60);
    assert!(script.is_deleted("b") && script.cpus_in_use() == 0);
}

#[test]
fn the_workload_of_a_preempted_group_is_deleted_after_an_hour_without_pods() {
    let mut script = Script::with_preempted_group();
    script.wait(3500);
    assert!(script.group_workload()["status"].to_string().contains("pods of its group are missing"));
    script.wait(100);
    assert!(script.group_workload().is_null());
}

#[test]
fn another_group_may_take_the_name_of_one_that_was_preempted() {
    let mut script = Script::with_preempted_group();
    script.create(WatchedKind::Pod, member("alone", 1));
    assert!(script.is_released("alone"));
    assert_eq!(script.group_workload()["spec"]["podSets"][0]["count"], 1);
}

#[test]
fn a_group_of_another_size_may_take_the_name_of_one_whose_pods_are_still_stopping() {
    let mut script = Script::with_group();
    script.delete_slowly(&["a", "b"]);
    script.create(WatchedKind::Pod, member("alone", 1));
    assert!(!script.is_released("alone"));
    for name in ["a", "b"] {
        script.end_pod(name);
    }
    script.wait(15);
    assert!(script.is_released("alone") && script.cpus_in_use() == 1);
}

#[test]
fn a_group_that_is_deleted_and_created_again_runs_even_the_pods_that_had_succeeded() {
    let mut script = Script::with_group();
    script.edit(WatchedKind::Pod, "a", json!({"status": {"phase": "Succeeded"}}));
    script.delete_slowly(&["a", "b"]);
    script.create(WatchedKind::Pod, member("c", 2));
    script.create(WatchedKind::Pod, member("d", 2));
    script.end_pod("b");
    assert!(script.is_released("c") && script.is_released("d"));
}

#[test]
fn a_waiting_group_that_loses_a_pod_does_not_start_without_it() {
    let mut script = Script::new(2);
    script.create(JOB, job("first", 2));
    script.create(WatchedKind::Pod, member("a", 2));
    script.create(WatchedKind::Pod, member("b", 2));
    script.stop_pod("b", 0);
    script.remove(JOB, "first");
    script.wait(15);
    assert!(!script.is_released("a") && script.cpus_in_use() == 0);
}

#[test]
fn a_group_that_may_not_be_retried_is_not_evicted_for_the_pod_that_it_has_lost() {
    for (is_retriable, is_evicted) in [("false", false), ("true", true)] {
        let mut script = Script::with(2, json!({"waitForPodsReady": {"timeout": "60s", "recoveryTimeout": "5s"}}));
        let annotations = json!({"kueue.x-k8s.io/retriable-in-group": is_retriable});
        for name in ["a", "b"] {
            script.create(WatchedKind::Pod, merged(member(name, 2), json!({"metadata": {"annotations": annotations}})));
        }
        for name in ["a", "b"] {
            script.edit(
                WatchedKind::Pod,
                name,
                json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
            );
        }
        script.edit(WatchedKind::Pod, "b", json!({"status": {"phase": "Failed"}}));
        script.wait(10);
        assert_eq!(script.group_workload().is("Evicted"), is_evicted);
    }
}
