//! Objects that any user can create in a project, with the same names and labels as the controller's.

use berth_install::manifests::{CONTROLLER, DEFAULT_CONFIG_MAP};
use berth_install::openshift::profile::NAME_ANNOTATION;
use berth_install::openshift::{DASHBOARD_CONFIG, HARDWARE_PROFILE, NOTEBOOK};
use serde_json::json;

use crate::support::{DedicatedCluster, Manifest, Platform, Team, berth, berth_prints, job, pod};

#[test]
fn a_lease_stops_admissions_only_if_its_holder_can_admit() {
    let cluster = DedicatedCluster::on_openshift();
    let (platform, team) = (Platform(&cluster), Team::on(&cluster, "team", 1));
    platform.configure(json!({"integrations": {"frameworks": ["BatchJob"]}}));
    team.opt_in();
    cluster.lease_like_kueues(team.name);
    // Berth reads the Lease before it becomes ready, so after a restart it has seen the Lease.
    cluster.restart_berth();
    team.submit(job("admitted", 1)).runs(1);
    platform.kueue().condition("Degraded", "False");

    // The service account is recognised by its permissions, since a Helm release gives it another name.
    team.submit(pod("manager").without_queue().with(json!({"spec": {"serviceAccountName": "other-kueue"}})));
    cluster.bind_manager_role(team.name, "other-kueue");
    assert_eq!(platform.kueue().is("Degraded"), "Conflict");
}

#[test]
fn commands_ignore_look_alike_objects_of_users() {
    let cluster = DedicatedCluster::with(json!({}));
    let (team, admin) = (Team::on(&cluster, "a-team", 1), cluster.sandbox.kubeconfig());
    let labels = json!({"app.kubernetes.io/name": "kueue", "control-plane": "controller-manager"});
    let containers = json!([{"name": "manager", "image": "mirror/kueue:v0.19.2"}]);
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    let marked = |name: &str| json!({"metadata": {"name": name, "labels": labels}});
    let objects = [
        team.all("apps/v1", "deployments").create(Manifest(marked(CONTROLLER)).with(json!({"spec": spec})).0),
        team.all("v1", "secrets").create(marked("mine")),
        team.all("v1", "configmaps").create(marked(DEFAULT_CONFIG_MAP)),
        team.all("v1", "configmaps").create(Manifest(marked("backup")).label("berth.dev/usage", "true").0),
        cluster.lease_like_kueues(team.name),
    ];
    cluster.lease_like_kueues("kueue-system");

    crate::doctor::finds(&cluster, &[], 3, &["ok       controller"]);
    crate::doctor::finds(&cluster, &["--swap"], 1, &["There is no Deployment of Kueue's controller"]);
    let plan = berth(admin, "uninstall --to-kueue --dry-run").unwrap();
    assert!(!plan.contains(team.name), "{plan}");
    berth(admin, "uninstall --yes --purge").unwrap();
    assert!(objects.iter().all(|object| !object.get().is_null()));
    assert!(cluster.at("/api/v1/namespaces/kueue-system/serviceaccounts").named(CONTROLLER).get().is_null());
}

#[test]
fn objects_in_one_project_do_not_affect_another() {
    let cluster = DedicatedCluster::on_openshift();
    let (platform, admin) = (Platform::install(&cluster), cluster.sandbox.kubeconfig());
    let (team, other) = (Team::on(&cluster, "nlp", 1), Team::on(&cluster, "a-team", 1));
    platform.activate(json!({"managementState": "Unmanaged", "autoCreateQueues": false}));
    platform.kueue().is("Available");
    team.opt_in();

    let with_profile_from = |namespace: &str| {
        let profile = json!({"scheduling": {"type": "Queue", "kueue": {"localQueueName": "main"}}});
        platform.create(HARDWARE_PROFILE, (namespace, "small"), profile);
        let notebook = Manifest(Platform::manifest(NOTEBOOK, "lab", json!({}))).annotation(NAME_ANNOTATION, "small");
        let notebook = notebook.annotation("opendatahub.io/hardware-profile-namespace", namespace);
        platform.all(NOTEBOOK, team.name).dry_run(&notebook.0)
    };
    with_profile_from("opendatahub").unwrap();
    assert!(with_profile_from(other.name).unwrap_err().contains("is not a hardware profile"));

    platform.dashboard();
    platform.create(DASHBOARD_CONFIG, (other.name, "odh-dashboard-config"), json!({"dashboardConfig": {}}));
    berth_prints(admin, "openshift enable nlp -o yaml", &["disableKueue: false", "namespace: opendatahub"]);
}
