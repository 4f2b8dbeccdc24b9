//! What registers the aggregated APIs, and lets people use them.

use serde_json::{Value, json};

use super::controller::{COMPONENT, pod_selector};
use super::rbac::{READ, binding, rule};
use super::roles::{BATCH_ADMIN, EVERYONE, KUBERNETES_ADMIN, KUBERNETES_EDIT, KUBERNETES_VIEW, titled};
use super::{object, with_label};
use crate::answers::{GROUP, PLANS, REPORTS, VERSION, VISIBILITY_GROUP, VISIBILITY_VERSIONS};
use crate::config::Settings;

const SERVICE: &str = "kueue-visibility-server";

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
    let proxy_reader = ("Role", "extension-apiserver-authentication-reader");
    let mut objects = vec![
        titled("pending-workloads-cq-viewer", pending("clusterqueues"), admins_and_viewers),
        titled("pending-workloads-lq-viewer", pending("localqueues"), EVERYONE),
        titled(
            "berth-reports-viewer",
            vec![rule(GROUP, &[REPORTS], &["get"]), rule(GROUP, &[PLANS], &["create"])],
            EVERYONE,
        ),
        binding(Some("kube-system"), &format!("{SERVICE}-auth-reader"), proxy_reader, namespace),
        with_label(service, COMPONENT, "visibility-service"),
    ];
    for (group, version) in
        VISIBILITY_VERSIONS.map(|version| (VISIBILITY_GROUP, version)).into_iter().chain([(GROUP, VERSION)])
    {
        // As with Kueue, the API server does not check this server's certificate. The server checks the API server's.
        let spec = json!({"spec": {
            "group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": 100,
            "insecureSkipTLSVerify": true, "service": {"namespace": namespace, "name": SERVICE},
        }});
        objects.push(object("apiregistration.k8s.io/v1", "APIService", None, &format!("{version}.{group}"), spec));
    }
    objects
}
