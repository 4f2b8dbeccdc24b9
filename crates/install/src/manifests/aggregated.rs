//! The APIServices and the Service of the aggregated APIs, and the roles that let people use them.

use berth_api::aggregated::{GROUP, PLANS, REPORTS, VERSION, VISIBILITY_GROUP, VISIBILITY_VERSIONS};
use berth_api::config::Settings;
use berth_api::user;
use serde_json::{Value, json};

use super::controller::{COMPONENT, pod_selector};
use super::rbac::{RBAC_VERSION, READ, binding, named, rule};
use super::roles::{BATCH_ADMIN, EVERYONE, KUBERNETES_ADMIN, KUBERNETES_EDIT, KUBERNETES_VIEW, user_role};
use super::{object, with_label};

const SERVICE: &str = "kueue-visibility-server";
const EVENT_READER_ROLE: &str = "kueue-berth-reporter-role";
/// Lets the last replica that stops delete the APIServices, and the next replica that starts create them again.
const API_SERVICE_ROLE: &str = "kueue-berth-api-services-role";

pub fn api_service_names() -> Vec<String> {
    let visibility = VISIBILITY_VERSIONS.map(|version| format!("{version}.{VISIBILITY_GROUP}"));
    visibility.into_iter().chain([format!("{VERSION}.{GROUP}")]).collect()
}

pub(super) fn objects(namespace: &str) -> Vec<Value> {
    let port = Settings::default().visibility.map(|address| address.port);
    let ports = json!([{"name": "https", "port": 443, "protocol": "TCP", "targetPort": port}]);
    let service = object(
        "v1",
        "Service",
        Some(namespace),
        SERVICE,
        json!({"spec": {"selector": pod_selector(), "ports": ports}}),
    );
    let pending = |queues: &str| vec![rule(VISIBILITY_GROUP, &[&format!("{queues}/pendingworkloads")], READ)];
    let admins_and_viewers = &[BATCH_ADMIN, KUBERNETES_ADMIN, KUBERNETES_EDIT, KUBERNETES_VIEW];
    let auth_reader = ("Role", "extension-apiserver-authentication-reader");
    let api_service_rule = rule("apiregistration.k8s.io", &["apiservices"], &["create", "delete", "get", "patch"]);
    let api_service_rule = named(api_service_rule, api_service_names());
    let mut objects = vec![
        user_role("pending-workloads-cq-viewer", pending("clusterqueues"), admins_and_viewers),
        user_role("pending-workloads-lq-viewer", pending("localqueues"), EVERYONE),
        binding(Some("kube-system"), &format!("{SERVICE}-auth-reader"), auth_reader, namespace),
        with_label(service, COMPONENT, "visibility-service"),
        object(RBAC_VERSION, "ClusterRole", None, API_SERVICE_ROLE, json!({"rules": [api_service_rule]})),
        binding(None, &format!("{API_SERVICE_ROLE}binding"), ("ClusterRole", API_SERVICE_ROLE), namespace),
    ];
    objects.extend(VISIBILITY_VERSIONS.map(|version| api_service(VISIBILITY_GROUP, version, namespace)));
    objects.extend(report_api_objects(namespace));
    objects
}

/// The objects for Berth's own API group, which an installation of Kueue lacks.
pub(super) fn report_api_objects(namespace: &str) -> Vec<Value> {
    let report_rules =
        vec![rule(GROUP, &[REPORTS, &format!("{REPORTS}/log")], &["get"]), rule(GROUP, &[PLANS], &["create"])];
    // `berth why` reads Events to say why a job has no pods.
    let events = json!({"rules": [rule("events.k8s.io", &["events"], &["list"])]});
    vec![
        user_role("berth-reports-viewer", report_rules, EVERYONE),
        user_role("berth-submit-for-others", vec![rule(GROUP, &[user::USERS], &[user::SET_VERB])], &[]),
        object(RBAC_VERSION, "ClusterRole", None, EVENT_READER_ROLE, events),
        binding(None, &format!("{EVENT_READER_ROLE}binding"), ("ClusterRole", EVENT_READER_ROLE), namespace),
        api_service(GROUP, VERSION, namespace),
    ]
}

/// As with Kueue, the API server does not check this server's certificate. The server checks the API server's.
fn api_service(group: &str, version: &str, namespace: &str) -> Value {
    let spec = json!({"spec": {
        "group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": 100,
        "insecureSkipTLSVerify": true, "service": {"namespace": namespace, "name": SERVICE},
    }});
    object("apiregistration.k8s.io/v1", "APIService", None, &format!("{version}.{group}"), spec)
}
