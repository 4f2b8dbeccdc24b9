//! The Service and the ClusterRole with which Prometheus scrapes the metrics.

use berth_api::config::Settings;
use serde_json::{Value, json};

use super::controller::{COMPONENT, pod_selector};
use super::rbac::RBAC_VERSION;
use super::{CONTROLLER, object, with_label};

pub(super) fn objects(namespace: &str) -> [Value; 2] {
    let port = Settings::default().metrics.map(|metrics| metrics.address.port);
    let ports = json!([{"name": "https", "port": port, "protocol": "TCP", "targetPort": port}]);
    let body = json!({"spec": {"selector": pod_selector(), "ports": ports}});
    let service = object("v1", "Service", Some(namespace), &format!("{CONTROLLER}-metrics-service"), body);
    let rules = json!({"rules": [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]});
    [
        object(RBAC_VERSION, "ClusterRole", None, "kueue-metrics-reader", rules),
        with_label(service, COMPONENT, "metrics-service"),
    ]
}
