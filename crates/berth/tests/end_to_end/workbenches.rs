//! Workbenches and model servers on OpenShift AI.

use berth_api::keys;
use berth_install::openshift::profile::NAME_ANNOTATION;
use berth_install::openshift::{HARDWARE_PROFILE, INFERENCE_SERVICE, NOTEBOOK};
use serde_json::{Value, json};

use crate::support::{DedicatedCluster, Job, Manifest, Object, Platform, Team, berth_prints, eventually, example};

fn notebook(name: &str) -> Manifest {
    let pod = json!({"containers": [{"name": name, "image": "workbench"}]});
    Manifest(Platform::manifest(NOTEBOOK, name, json!({"template": {"spec": pod}})))
}

/// The child object that the controller of a workbench or a model server creates. It does not inherit the queue label.
fn part(team: &Team, kind: &str, whole: &Object, containers: &Value) -> Job {
    let labels = json!({"app": whole.name});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    let name = if kind == "Deployment" { format!("{}-predictor", whole.name) } else { whole.name.clone() };
    let set = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    team.submit(Manifest(set).owned_by(whole))
}

#[test]
fn workbenches_and_model_servers_wait_for_quota_through_their_pods() {
    let cluster = DedicatedCluster::on_openshift();
    let (platform, team) = (Platform::install(&cluster), Team::on(&cluster, "nlp", 3));
    let (admin, pods) = (cluster.sandbox.kubeconfig(), team.all("v1", "pods"));
    let from_before = team.submit(notebook("from-before"));
    let old_server = team.submit(example("deployment").with(json!({"spec": {"replicas": 1}})));
    let template = old_server.has("/status/readyReplicas", 1)["spec"]["template"].take();
    platform.activate(json!({"managementState": "Unmanaged", "autoCreateQueues": false}));
    platform.kueue().is("Available");
    team.opt_in();
    let refusal = platform.all(NOTEBOOK, "nlp").dry_run(&notebook("bare").0).unwrap_err();
    assert!(refusal.contains(keys::QUEUE) && refusal.contains("main"), "{refusal}");
    from_before.annotate("edited", "yes");
    from_before.delete();
    old_server.annotate("edited", "yes");
    assert_eq!(old_server.get()["spec"]["template"], template);

    let cpus = json!([{"identifier": "cpu", "minCount": 1, "defaultCount": 2, "maxCount": 3}]);
    let profile = json!({"identifiers": cpus, "scheduling": {"type": "Queue", "kueue": {"localQueueName": "main"}}});
    platform.create(HARDWARE_PROFILE, ("nlp", "small"), profile);
    let [first, second] = ["first", "second"].map(|name| {
        let whole = team.submit(notebook(name).annotation(NAME_ANNOTATION, "small"));
        let set = part(&team, "StatefulSet", &whole, &whole.get()["spec"]["template"]["spec"]["containers"]);
        set.workload();
        set
    });
    pods.named("first-0").is_running();
    second.workload().waits_because("Waiting for quota");
    berth_prints(&team.user(), "why notebook/second -n nlp", &["for quota"]);

    let smaller = json!([{"name": "first", "image": "workbench", "resources": {"requests": {"cpu": "1"}}}]);
    first.patch(json!({"spec": {"template": {"spec": {"containers": smaller}}}}));
    pods.named("second-0").is_running();
    pods.named("first-0").until(|pod| {
        pod["status"]["phase"] == "Running" && pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "1"
    });
    team.uses_cpus(3);

    let server = Manifest(Platform::manifest(INFERENCE_SERVICE, "chat", json!({"predictor": {"model": {}}})));
    let server = team.submit(server.label(keys::QUEUE, "main"));
    part(&team, "Deployment", &server, &smaller);
    team.cluster_queue.has("/status/pendingWorkloads", 1);
    berth_prints(admin, "why inferenceservice/chat -n nlp", &["for quota"]);
    second.patch(json!({"spec": {"replicas": 0}}));
    eventually(|| {
        pods.list("labelSelector=app=chat&fieldSelector=status.phase=Running").pop().ok_or("it does not run")
    });

    let astray = notebook("astray").label(keys::QUEUE, "mian");
    assert!(platform.all(NOTEBOOK, "nlp").warnings(&astray.0).contains("did you mean main?"));
    team.submit(astray);
    let doctor = std::process::Command::new(crate::support::BERTH).args(["doctor", "--kubeconfig"]).arg(admin).output();
    let findings = String::from_utf8(doctor.unwrap().stdout).unwrap();
    assert!(
        findings.contains("nlp/astray names the LocalQueue mian") && findings.contains("no default LocalQueue"),
        "{findings}"
    );
}
