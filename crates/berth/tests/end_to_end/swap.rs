//! Berth takes over from Kueue, and hands back.

use berth_api::keys;
use berth_install::manifests::{CONFIG_FILE, CONFIG_MAP, CONTROLLER, VALIDATING_CONFIGURATION};
use serde_json::{Value, json};

use crate::support::{
    DedicatedCluster, HOSTNAME, Job, KUEUE, Object, Team, berth, berth_prints, berth_reports, condition, every_kind,
    gates, job, merged, pod, workload_of,
};
use crate::topology::with_topology;

const MISSING_PODS: &str = "WaitingForReplacementPods";
/// The role hash that Kueue computes for the pods that [`pod`] describes.
const ROLE: &str = "4b0469f7";

fn suspended(team: &Team, name: &str, pods: u32, annotations: Value) -> (Job, Object) {
    let template = json!({"metadata": {"annotations": annotations}});
    let job = team.submit(job(name, pods).with(json!({"spec": {"suspend": true, "template": template}})));
    let workload = team.kueue_stores(workload_of(&job));
    let conditions = [condition("PodsReady", false, "WaitForStart")];
    workload.apply_status("kueue-job-controller-PodsReady", json!({"conditions": conditions}));
    (job, workload)
}

/// The labels, annotations and node selection that Kueue adds to each pod that it starts.
fn injected_fields(team: &Team, workload: &str, pod_set: &str) -> Value {
    let labels = json!({keys::POD_SET: pod_set, "kueue.x-k8s.io/cluster-queue-name": team.name, "kueue.x-k8s.io/local-queue-name": "main"});
    json!({
        "metadata": {"labels": labels, "annotations": {"kueue.x-k8s.io/workload": workload}},
        "spec": {"nodeSelector": team.flavor.get()["spec"]["nodeLabels"], "tolerations": [{"key": "pool", "operator": "Exists"}]},
    })
}

fn started(team: &Team, name: &str, node: Option<&str>) -> Job {
    let annotations = node.map(|_| json!({"kueue.x-k8s.io/podset-required-topology": HOSTNAME}));
    let (job, workload) = suspended(team, name, 1, json!(annotations));
    team.kueue_admits(&workload, node);
    let gates = node.map(|_| json!([{"name": keys::TOPOLOGY_GATE}]));
    let template = merged(injected_fields(team, &workload.name, "main"), json!({"spec": {"schedulingGates": gates}}));
    job.patch(json!({"spec": {"suspend": false, "template": template}}));
    if let Some(node) = node {
        job.has("/status/active", 1);
        let pods = team.all("v1", "pods");
        let pod = pods.named(pods.list("")[0]["metadata"]["name"].as_str().unwrap());
        pod.patch(json!({"spec": {"nodeSelector": {HOSTNAME: node}, "schedulingGates": null}}));
    }
    job.runs(1);
    job
}

/// Creates a pod group of two, and returns its Workload.
fn group(team: &Team, name: &str) -> Object {
    let marks = json!({"finalizers": [keys::MANAGED], "labels": {keys::MANAGED: "true"}, "annotations": {"kueue.x-k8s.io/role-hash": ROLE}});
    let members = ["a", "b"].map(|suffix| {
        let member = pod(&format!("{name}-{suffix}")).in_group(name, 2).with(json!({"metadata": marks}));
        team.submit(member.with(injected_fields(team, name, ROLE)))
    });
    let owners = members.each_ref().map(|member| merged(member.as_owner(), json!({"controller": null})));
    let gated = merged(pod("").0["spec"].take(), json!({"schedulingGates": [{"name": keys::ADMISSION_GATE}]}));
    let workload = team.kueue_stores(json!({
        "metadata": {"name": name, "annotations": {keys::IS_GROUP: "true"}, "ownerReferences": owners},
        "spec": {"queueName": "main", "podSets": [{"name": ROLE, "count": 2, "template": {"spec": gated}}]},
    }));
    team.kueue_admits(&workload, None);
    workload.apply_status("kueue-pod-controller", json!({"conditions": [condition(MISSING_PODS, false, "PodsReady")]}));
    members.iter().for_each(|member| _ = member.is_running());
    workload
}

/// Applies the Workload's status as Kueue writes an admission: without the condition about missing pods.
fn kueue_rewrites(workload: &Object) {
    let mut status = workload.get()["status"].take();
    status["conditions"].as_array_mut().unwrap().retain(|condition| condition["type"] != MISSING_PODS);
    workload.apply_status("kueue-admission", status);
}

fn pod_uids(teams: [&Team; 2]) -> Vec<Value> {
    let pods = teams.into_iter().flat_map(|team| team.all("v1", "pods").list("fieldSelector=status.phase=Running"));
    pods.filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
        .map(|pod| pod["metadata"]["uid"].clone())
        .collect()
}

#[test]
fn what_kueue_leaves_runs_on_keeps_its_place_and_can_be_preempted() {
    let sharing = json!({"admissionFairSharing": {"usageHalfLifeTime": "168h", "usageSamplingInterval": "5m"}});
    let cluster = DedicatedCluster::with(merged(every_kind(), sharing));
    let team = Team::on(&cluster, "team", 3);
    let pinning =
        with_topology(Team::on(&cluster, "pinning", 1).with_dedicated_nodes("Warn", &[("a", 2)]), &[HOSTNAME]);
    team.add_priority_class("urgent", 10);
    team.add_local_queue("light");
    team.cluster_queue.patch(json!({"spec": {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}}}));
    cluster.without_berth();

    let (plain, pinned) = (started(&team, "plain", None), started(&pinning, "pinned", Some("pinning-a-1")));
    let pair = group(&team, "pair");
    let line = ["z-first", "a-second"].map(|name| {
        std::thread::sleep(std::time::Duration::from_secs(1));
        suspended(&team, name, 3, Value::Null)
    });
    let sample = json!({"consumedResources": {"cpu": "3"}, "lastUpdate": format!("{:.0}", jiff::Timestamp::now())});
    team.local_queue.patch_status(json!({"fairSharing": {"weightedShare": 0, "admissionFairSharingStatus": sample}}));
    let before = pod_uids([&team, &pinning]);

    cluster.bring_berth_back();
    line.iter().for_each(|(job, _)| job.waits_for_quota());
    team.uses_cpus(3);
    pinning.uses_cpus(1);
    let waiting = team.all("visibility.kueue.x-k8s.io/v1beta2", "localqueues/main/pendingworkloads").list("");
    let names = Vec::from_iter(waiting.iter().map(|workload| workload["metadata"]["name"].as_str().unwrap()));
    assert_eq!(names, line.each_ref().map(|(_, workload)| &*workload.name));
    let share = berth_reports(cluster.sandbox.kubeconfig(), "share -n team", |_| true);
    let past = share["local_queues"].as_array().unwrap().iter().find(|queue| queue["name"] == "main").unwrap();
    assert!(past["score"].as_f64().unwrap() > 0.0, "{share:#}");
    assert_eq!((before.len(), pod_uids([&team, &pinning])), (4, before));
    line.iter().for_each(|(job, _)| job.delete());

    let urgent = [(&team, 3), (&pinning, 1)]
        .map(|(team, pods)| team.submit(job("urgent", pods).label(keys::PRIORITY_CLASS, "urgent")));
    urgent[0].runs(3);
    urgent[1].runs(1);
    assert_eq!(pair.is(MISSING_PODS), "Preempted");
    let successors = ["pair-c", "pair-d"].map(|name| team.submit(pod(name).in_group("pair", 2)));
    urgent.iter().for_each(|job| job.delete());
    plain.runs(1);
    assert!(pinned.runs(1)[0]["spec"]["nodeSelector"][HOSTNAME].is_string());
    successors.iter().for_each(|member| _ = member.is_running());

    pair.condition(MISSING_PODS, "False");
    kueue_rewrites(&pair);
    pair.condition(MISSING_PODS, "False");
}

/// Kueue's Deployment as its manifests have it, but with no replicas.
fn kueues_deployment(arguments: &[&str]) -> Value {
    let labels = json!({"app.kubernetes.io/name": "kueue", "control-plane": "controller-manager"});
    let mount = json!({"name": "config", "mountPath": format!("/{CONFIG_FILE}"), "subPath": CONFIG_FILE});
    let container = json!({"name": "manager", "image": "mirror/kueue:v0.19.2", "command": ["/manager"], "args": arguments, "volumeMounts": [mount]});
    let pod = json!({"serviceAccountName": CONTROLLER, "containers": [container], "volumes": [{"name": "config", "configMap": {"name": CONFIG_MAP}}]});
    json!({
        "metadata": {"name": CONTROLLER, "labels": labels},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}

#[test]
fn the_doctor_lists_what_would_be_lost_and_the_way_back_leaves_nothing_of_berths() {
    let cluster = DedicatedCluster::with(json!({}));
    let admin = cluster.sandbox.kubeconfig();
    let text = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\nfeatureGates: {SchedulerLibraryIntegration: true}\n";
    let maps = cluster.at("/api/v1/namespaces/kueue-system/configmaps");
    maps.create(json!({"metadata": {"name": CONFIG_MAP}, "data": {CONFIG_FILE: text}}));
    let flag = format!("--config=/{CONFIG_FILE}");
    let deployment =
        cluster.at("/apis/apps/v1/namespaces/kueue-system/deployments").create(kueues_deployment(&[&flag]));
    let spec = json!({"controllerName": "kueue.x-k8s.io/multikueue"});
    let check = json!({"apiVersion": KUEUE, "kind": "AdmissionCheck", "metadata": {"name": "far-away"}, "spec": spec});
    cluster.kueue("admissionchecks").create(check);
    crate::doctor::finds(
        &cluster,
        &["--swap"],
        3,
        &["to one worker", "AdmissionCheck far-away", "SchedulerLibraryIntegration=true", "pprofBindAddress"],
    );

    deployment.patch(json!({"spec": {"replicas": 1}}));
    let refusal = berth(admin, "uninstall --yes").unwrap_err();
    assert!(refusal.contains("runs Kueue"), "{refusal}");

    deployment.has("/status/observedGeneration", deployment.get()["metadata"]["generation"].clone());
    let mut swapped = kueues_deployment(&[&flag, "--capacity-check=Free"]);
    swapped["spec"]["template"]["spec"]["containers"][0]["image"] = "mirror/berth:1".into();
    deployment.patch(swapped);
    let surplus = cluster.at("/api/v1/namespaces/default/pods").create(json!({
        "metadata": {"name": "replacement", "labels": {keys::POD_SET: "main"}},
        "spec": {"containers": [{"name": "main", "image": "trainer"}], "schedulingGates": [{"name": keys::ELASTIC}]},
    }));
    let plan = ["to mirror/kueue:v0.19.2", "Remove the scheduling gate of 1 pod", "Nothing was changed"];
    berth_prints(admin, "uninstall --to-kueue --dry-run", &plan);
    berth(admin, "uninstall --to-kueue --yes").unwrap();
    assert!(gates(&surplus.get()).is_empty());
    let container = deployment.get()["spec"]["template"]["spec"]["containers"][0].take();
    assert_eq!((&container["image"], &container["args"]), (&json!("mirror/kueue:v0.19.2"), &json!([flag])));
    cluster.at("/apis/apiregistration.k8s.io/v1/apiservices").named("v1.berth.dev").goes_away();
    let configurations = cluster.at("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations");
    let webhooks = configurations.named(VALIDATING_CONFIGURATION).get()["webhooks"].to_string();
    assert!(
        webhooks.contains("vjob.kb.io") && !webhooks.contains("berth") && !webhooks.contains("localqueue"),
        "{webhooks}"
    );
}
