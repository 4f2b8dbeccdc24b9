//! Migration from OpenShift AI's embedded Kueue. A Berth without `--openshift` acts as the embedded controller.

use berth_api::keys;
use berth_install::manifests::{CONFIG_FILE, CONFIG_MAP, CONTROLLER};
use berth_install::openshift::NOTEBOOK;
use serde_json::{Value, json};

use crate::support::{DedicatedCluster, Job, Platform, Team, berth, berth_prints, eventually, for_openshift, job, pod};

const EMBEDDED: &str = "
apiVersion: config.kueue.x-k8s.io/v1beta1
kind: Configuration
waitForPodsReady: {enable: true, timeout: 10m, blockAdmission: false}
integrations: {frameworks: [batch/job, pod, kubeflow.org/mxjob]}
";
const STATE: &str = "/spec/components/kueue/managementState";

/// The fields of a team's jobs and pods that would change if a job were restarted.
fn fingerprint(team: &Team) -> Vec<Value> {
    let pods = team.all("v1", "pods").list("fieldSelector=status.phase=Running").into_iter();
    let pods = pods.map(|pod| json!([pod["metadata"]["uid"], pod["metadata"]["deletionTimestamp"]]));
    let jobs = team.jobs().list("").into_iter().map(|job| job["metadata"]["generation"].clone());
    pods.chain(jobs).collect()
}

/// Checks the time during the migration when no controller runs, and no webhook suspends jobs.
fn only_what_would_escape_its_queue_is_refused(team: &Team, running: &Job) {
    let (jobs, pods) = (team.jobs(), team.all("v1", "pods"));
    let owned_by = |kind: &str| {
        let owner = json!({"apiVersion": "example.com/v1", "kind": kind, "name": "a", "uid": "1", "controller": true});
        json!({"metadata": {"ownerReferences": [owner]}})
    };
    let is_refused = |outcome: Result<Value, String>| {
        outcome.inspect_err(|why| assert!(why.contains("berth openshift migrate"), "{why}")).is_err()
    };
    assert!(is_refused(jobs.dry_run(&job("new", 1).0)));
    assert!(is_refused(jobs.dry_run(&job("nightly", 1).with(owned_by("CronJob")).0)));
    assert!(is_refused(pods.dry_run(&pod("new").0)));
    assert!(is_refused(pods.dry_run(&pod("replica").with(owned_by("ReplicaSet")).0)));
    assert!(is_refused(Platform(team.cluster).all(NOTEBOOK, team.name).dry_run(&Platform::manifest(
        NOTEBOOK,
        "lab",
        json!({})
    ))));
    assert!(!is_refused(jobs.dry_run(&job("child", 1).with(owned_by("JobSet")).0)));
    assert!(!is_refused(jobs.dry_run(&job("unqueued-too", 1).without_queue().0)));
    assert!(!is_refused(team.cluster.at("/apis/batch/v1/namespaces/default/jobs").dry_run(&job("outside", 1).0)));

    let with_default = team.cluster.at("/apis/batch/v1/namespaces/with-default/jobs");
    assert!(is_refused(with_default.dry_run(&job("unlabelled", 1).without_queue().0)));
    assert!(!is_refused(with_default.dry_run(&job("child", 1).without_queue().with(owned_by("RayJob")).0)));

    let lost = running.runs(1)[0]["metadata"]["name"].take();
    team.cluster.at("/api/v1/namespaces/with-default/pods").named(lost.as_str().unwrap()).delete();
    assert_ne!(running.runs(1)[0]["metadata"]["name"], lost);
}

#[test]
fn a_migration_is_interrupted_and_resumed_and_restarts_no_job() {
    let mut cluster = DedicatedCluster::with(json!({"integrations": {"frameworks": ["batch/job", "pod"]}}));
    let (platform, team) = (Platform::install(&cluster), Team::on(&cluster, "team", 4));
    let (admin, science) = (
        &cluster.sandbox.kubeconfig().to_owned(),
        platform.activate(json!({"managementState": "Managed", "autoCreateQueues": false})),
    );
    let lease = platform.embedded_lease();
    platform
        .embedded("/api/v1", "configmaps")
        .create(json!({"metadata": {"name": CONFIG_MAP}, "data": {CONFIG_FILE: EMBEDDED}}));
    let template = json!({"metadata": {"labels": {"app": "kueue"}}, "spec": {"containers": [{"name": "manager", "image": "kueue"}]}});
    let spec = json!({"selector": {"matchLabels": {"app": "kueue"}}, "template": template});
    let deployment = platform
        .embedded("/apis/apps/v1", "deployments")
        .create(json!({"metadata": {"name": CONTROLLER}, "spec": spec}));

    let training = team.submit(job("training", 2));
    training.runs(2);
    let group = ["a", "b"].map(|name| team.submit(pod(name).in_group("pair", 2)));
    group.iter().for_each(|member| drop(member.is_running()));
    let unqueued = team.submit(job("unqueued", 1).without_queue());
    unqueued.runs(1);
    let next = team.submit(job("next", 2));
    next.waits_for_quota();
    let before = fingerprint(&team);
    Team::on(&cluster, "openshift-monitoring", 1);
    let other = Team::on(&cluster, "with-default", 1);
    other.add_local_queue("default");
    let replacing = other.submit(job("replacing", 1));
    replacing.runs(1);
    // Any user can create a Deployment with the controller's name.
    cluster
        .at("/apis/apps/v1/namespaces/default/deployments")
        .create(json!({"metadata": {"name": CONTROLLER}, "spec": spec}));

    berth_prints(
        admin,
        "openshift migrate --dry-run",
        &["kubeflow.org/mxjob", "Label namespace team", "to refuse new jobs", "Nothing was changed"],
    );
    let first_stage = berth_prints(admin, "openshift migrate -o yaml", &["timeoutSeconds: 600", "State: Removed"]);
    assert!(!first_stage.contains("State: Unmanaged"), "{first_stage}");
    assert!(first_stage.split("State: Removed").next().unwrap().contains("kind: ValidatingAdmissionPolicyBinding"));
    science.has(STATE, "Managed");
    let interrupted = berth(admin, "openshift migrate --timeout 2s").unwrap_err();
    assert!(interrupted.contains("run berth openshift migrate again"), "{interrupted}");
    assert!(interrupted.contains("still has its Deployment"), "{interrupted}");
    science.has(STATE, "Removed");

    // The platform's operator removes its controller, and the administrator installs Berth.
    cluster.without_berth();
    deployment.delete();
    lease.delete();
    only_what_would_escape_its_queue_is_refused(&team, &replacing);
    let Team { name, flavor, cluster_queue, local_queue, .. } = team;
    cluster.install(&for_openshift(), json!({}));
    let team = Team { cluster: &cluster, name, flavor, cluster_queue, local_queue };
    berth_prints(admin, "openshift migrate -o yaml", &["State: Unmanaged"]);
    cluster.berth().kill().unwrap();
    assert!(berth(admin, "openshift migrate --timeout 1s").unwrap_err().contains("failed calling webhook"));
    cluster.restart_berth();
    let output = berth(admin, "openshift migrate --timeout 90s").unwrap();
    assert!(output.contains("Berth has taken over") && !output.contains("Create"), "{output}");
    science.has(STATE, "Unmanaged");
    assert!(output.contains("openshift-monitoring belongs to the cluster"), "{output}");
    Platform(&cluster).kueue().has("/spec/config/gangScheduling/byWorkload/timeoutSeconds", 600);

    assert!(cluster.at("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies").list("").is_empty());
    eventually(|| team.jobs().dry_run(&job("last", 2).0));
    let last = team.submit(job("last", 2));
    last.waits_for_quota();
    last.delete();
    team.uses_cpus(4);
    assert_eq!(fingerprint(&team), before);
    training.finish_pods(2);
    next.runs(2);
    team.add_priority_class("urgent", 100);
    team.submit(job("urgent", 4).label(keys::PRIORITY_CLASS, "urgent")).runs(4);
}
