//! The Ray kinds, with KubeRay played as version 1.6 behaves.

use super::*;

/// A head of one CPU, and workers of one each.
fn cluster_spec(workers: u32) -> Value {
    let group = json!({"groupName": "workers", "replicas": workers, "template": {"spec": pod_spec(1)}});
    json!({"headGroupSpec": {"template": {"spec": pod_spec(1)}}, "workerGroupSpecs": [group]})
}

/// As the webhook leaves it.
fn elastic_cluster_spec(workers: u32) -> Value {
    let mut spec = cluster_spec(workers);
    for template in ["/headGroupSpec/template", "/workerGroupSpecs/0/template"] {
        berth_model::jobs::gate_surplus_pod(spec.pointer_mut(template).unwrap());
    }
    spec
}

fn elastic(job: Value) -> Value {
    merged(job, json!({"metadata": {"annotations": {keys::ELASTIC: "true"}}}))
}

fn service(cluster: Value) -> Value {
    queued("RayService", "service", json!({"rayClusterConfig": merged(cluster, json!({"suspend": true}))}))
}

fn ray_job(mode: &str, cluster: Value) -> Value {
    queued("RayJob", "ray", json!({"suspend": true, "submissionMode": mode, "rayClusterSpec": cluster}))
}

fn urgent_job(cpus: u32) -> Value {
    merged(job("urgent", cpus), json!({"metadata": {"labels": {keys::PRIORITY_CLASS: "urgent"}}}))
}

impl Script {
    fn check_room(&mut self, is_checked: bool) {
        let check = json!({"metadata": {"annotations": {keys::CAPACITY_CHECK: is_checked.then_some("Free")}}});
        self.edit(WatchedKind::Node, "node", json!({"metadata": {"labels": {"kubernetes.io/hostname": "node"}}}));
        self.edit(WatchedKind::ResourceFlavor, "pool", check);
        self.restart();
    }

    /// Makes the service's cluster of that name from its present spec, and the head pod, which has the same name.
    fn make_cluster(&mut self, name: &str, role: &str) {
        self.edit(job_kind("RayService"), "service", json!({"status": {role: {"rayClusterName": name}}}));
        let service = self.get(job_kind("RayService"), "service");
        let cluster = queued("RayCluster", name, service["spec"]["rayClusterConfig"].clone());
        let cluster = self.create(job_kind("RayCluster"), merged(cluster, owned_by(&service)));
        if cluster.is_suspended() {
            return;
        }
        let mut head = cluster["spec"]["headGroupSpec"]["template"].clone();
        if role == "pendingServiceStatus" {
            berth_model::jobs::gate_surplus_pod(&mut head);
        }
        self.run_pod(name, &cluster, &head);
    }

    /// Its cluster is `first`.
    fn run_service(&mut self, service: Value) -> Value {
        let service = self.create(job_kind("RayService"), service);
        self.make_cluster("first", "activeServiceStatus");
        assert!(!self.get(WatchedKind::Pod, "first").is_gated());
        self.edit(WatchedKind::Pod, "first", json!({"spec": {"nodeName": "node"}}));
        self.edit(
            job_kind("RayService"),
            "service",
            json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
        );
        self.wait(2);
        service
    }

    fn is_service_suspended(&self) -> bool {
        self.get(job_kind("RayService"), "service")["spec"]["rayClusterConfig"]["suspend"] == true
    }

    fn scale(&mut self, kind: &str, name: &str, cluster: &str, workers: u32) {
        let mut job = self.get(job_kind(kind), name);
        job.pointer_mut(cluster).unwrap()["workerGroupSpecs"][0]["replicas"] = workers.into();
        self.edit(job_kind(kind), name, json!({"spec": job["spec"]}));
        self.wait(5);
    }
}

#[test]
fn a_preempted_service_gives_up_its_quota_with_its_pods_although_it_stays_ready() {
    let mut script = Script::new(1);
    script.run_service(service(cluster_spec(0)));
    script.create(JOB, urgent_job(1));
    script.edit(job_kind("RayCluster"), "first", json!({"spec": {"suspend": true}}));
    script.wait(10);
    assert!(script.is_service_suspended() && !script.is_started("urgent"));
    script.remove(WatchedKind::Pod, "first");
    assert!(script.is_started("urgent"));
}

#[test]
fn a_preempted_service_keeps_its_quota_while_its_cluster_may_still_make_pods() {
    let mut script = Script::new(1);
    script.run_service(service(cluster_spec(0)));
    script.create(JOB, urgent_job(1));
    script.remove(WatchedKind::Pod, "first");
    assert!(script.is_service_suspended() && !script.is_started("urgent"));
    script.edit(job_kind("RayCluster"), "first", json!({"spec": {"suspend": true}}));
    assert!(script.is_started("urgent"));
}

#[test]
fn a_service_whose_image_changes_loses_its_old_cluster_and_starts_with_the_new() {
    let mut script = Script::new(1);
    script.run_service(service(cluster_spec(0)));
    let mut pod = pod_spec(1);
    pod["containers"][0]["image"] = "new".into();
    let change = json!({"spec": {"rayClusterConfig": {"headGroupSpec": {"template": {"spec": pod}}}}});
    script.edit(job_kind("RayService"), "service", change);
    // KubeRay saw the change before the suspension. It has begun an upgrade, and leaves the active cluster as it is.
    script.make_cluster("second", "pendingServiceStatus");
    script.wait(4);
    assert!(script.get(job_kind("RayCluster"), "first").is_null() && script.is_service_suspended());
    script.remove(WatchedKind::Pod, "first");
    script.wait(10);
    assert!(!script.is_service_suspended() && !script.get(job_kind("RayCluster"), "second").is_null());
}

#[test]
fn a_cluster_that_was_suspended_before_its_service_began_an_upgrade_is_deleted() {
    let mut script = Script::new(1);
    script.run_service(service(cluster_spec(0)));
    script.create(JOB, urgent_job(1));
    script.wait(10);
    assert!(script.get(job_kind("RayCluster"), "first").is_suspended());
    script.make_cluster("second", "pendingServiceStatus");
    script.wait(4);
    assert_eq!(script.server.names(job_kind("RayCluster")), ["second"]);
}

#[test]
fn the_second_cluster_of_a_service_starts_once_the_queue_has_quota_to_spare() {
    for (is_elastic, is_checked) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut script = Script::new(2);
        script.check_room(is_checked);
        script.run_service(if is_elastic {
            elastic(service(elastic_cluster_spec(0)))
        } else {
            service(cluster_spec(0))
        });
        script.create(JOB, job("rival", 1));
        script.make_cluster("second", "pendingServiceStatus");
        script.wait(10);
        assert!(script.get(WatchedKind::Pod, "second").is_gated());
        script.edit(JOB, "rival", json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}));
        script.wait(10);
        assert!(!script.get(WatchedKind::Pod, "second").is_gated(), "elastic: {is_elastic}, checked: {is_checked}");
        assert_eq!((script.cpus_in_use(), script.server.names(job_kind("RayCluster")).len()), (2, 2));
    }
}

#[test]
fn an_interactive_job_that_waits_for_its_user_is_ready_and_can_be_preempted() {
    let mut script = Script::with(1, json!({"waitForPodsReady": {"timeout": "20s"}}));
    let ray = script.create(job_kind("RayJob"), ray_job("InteractiveMode", cluster_spec(0)));
    script.edit(job_kind("RayJob"), "ray", json!({"status": {"jobDeploymentStatus": "Waiting"}}));
    script.wait(30);
    assert!(script.workload(&ray).is("PodsReady") && !script.workload(&ray).is("Evicted"));

    script.create(JOB, urgent_job(1));
    assert_eq!(script.get(job_kind("RayJob"), "ray")["status"]["jobDeploymentStatus"], "Suspending");
    assert!(!script.is_started("urgent"));
    script.edit(job_kind("RayJob"), "ray", json!({"status": {"jobDeploymentStatus": "Suspended"}}));
    assert!(script.is_started("urgent"));
}

#[test]
fn an_elastic_job_holds_quota_for_the_workers_of_its_cluster_even_without_the_autoscaler() {
    let mut script = Script::new(9);
    let ray = script.create(job_kind("RayJob"), elastic(ray_job("HTTPMode", elastic_cluster_spec(1))));
    let cluster = queued("RayCluster", "cluster", ray["spec"]["rayClusterSpec"].clone());
    script.create(job_kind("RayCluster"), merged(cluster, owned_by(&ray)));
    script.edit(
        job_kind("RayJob"),
        "ray",
        json!({"status": {"jobDeploymentStatus": "Running", "rayClusterName": "cluster"}}),
    );
    // KubeRay does not pass this on.
    script.scale("RayJob", "ray", "/spec/rayClusterSpec", 5);
    assert_eq!(script.cpus_in_use(), 2);
    script.scale("RayCluster", "cluster", "/spec", 3);
    assert_eq!(script.cpus_in_use(), 4);
}

#[test]
fn an_elastic_service_that_waits_asks_for_its_own_workers_and_not_for_those_of_its_suspended_cluster() {
    let mut script = Script::new(3);
    let autoscaled = merged(elastic_cluster_spec(5), json!({"enableInTreeAutoscaling": true}));
    script.create(job_kind("RayService"), elastic(service(autoscaled)));
    script.make_cluster("first", "activeServiceStatus");
    script.scale("RayService", "service", "/spec/rayClusterConfig", 1);
    assert!(!script.is_service_suspended());
}

#[test]
fn a_cluster_that_has_grown_on_a_flavor_with_the_capacity_check_can_resume_on_one_without() {
    let mut script = Script::new(3);
    script.check_room(true);
    let spec = merged(elastic_cluster_spec(1), json!({"suspend": true}));
    script.create(job_kind("RayCluster"), elastic(queued("RayCluster", "cluster", spec)));
    script.scale("RayCluster", "cluster", "/spec", 2);
    assert_eq!(script.cpus_in_use(), 3);
    script.create(JOB, urgent_job(3));
    script.check_room(false);
    assert!(script.get(job_kind("RayCluster"), "cluster").is_suspended());
    script.edit(JOB, "urgent", json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}));
    script.wait(10);
    assert!(!script.get(job_kind("RayCluster"), "cluster").is_suspended());
}
