//! The Deployment and what it needs around it.

use serde_json::{Value, json};

use super::{CONTROLLER, Options, labels, object, with_label, yaml};
use crate::config::{self, CertManagement, Settings};
use crate::jobs::JOB_KINDS;

pub const CONFIG_MAP: &str = "kueue-manager-config";
pub const CONFIG_FILE: &str = "controller_manager_config.yaml";
pub(super) const COMPONENT: &str = "app.kubernetes.io/component";

pub(super) fn objects(options: &Options) -> [Value; 4] {
    let (namespace, certificate) = (Some(options.namespace.as_str()), CertManagement::default());
    let defaults = Settings::default();
    let mut own = configuration(&options.namespace);
    if options.uses_cert_manager {
        own["internalCertManagement"] = json!({"enable": false});
    }
    let service = json!({"spec": {
        "selector": pod_selector(),
        "ports": [{"port": 443, "protocol": "TCP", "targetPort": defaults.webhook.address.port}],
    }});
    let deployment = json!({"spec": {
        "replicas": 2,
        "selector": {"matchLabels": pod_selector()},
        "template": {
            "metadata": {"labels": labels()},
            "spec": pod(&options.image, &defaults, &certificate),
        },
    }});
    [
        object("v1", "ConfigMap", namespace, CONFIG_MAP, json!({"data": {CONFIG_FILE: yaml::document(&own)}})),
        object("v1", "Secret", namespace, &certificate.secret_name, json!({})),
        with_label(
            object("v1", "Service", namespace, &certificate.service_name, service),
            COMPONENT,
            "webhook-service",
        ),
        with_label(object("apps/v1", "Deployment", namespace, CONTROLLER, deployment), COMPONENT, "controller"),
    ]
}

/// A Deployment's selector cannot change, so this must stay as Kueue has it.
pub(super) fn pod_selector() -> Value {
    json!({"control-plane": "controller-manager"})
}

/// What Berth is installed with: every kind that needs no feature gate is queued.
pub fn configuration(namespace: &str) -> Value {
    let frameworks = Vec::from_iter(JOB_KINDS.iter().filter(|kind| kind.gate.is_none()).map(|kind| kind.framework));
    json!({
        "apiVersion": format!("{}/v1beta2", config::GROUP),
        "kind": config::KIND,
        "namespace": namespace,
        "integrations": {"frameworks": frameworks},
    })
}

fn pod(image: &str, defaults: &Settings, certificate: &CertManagement) -> Value {
    json!({
        "serviceAccountName": CONTROLLER,
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container(image, defaults)],
        "volumes": [
            {"name": "manager-config", "configMap": {"name": CONFIG_MAP}},
            // The files are read only when something else, such as cert-manager, provides the certificate.
            {"name": "cert", "secret": {"secretName": certificate.secret_name, "optional": true}},
        ],
        "topologySpreadConstraints": [{
            "labelSelector": {"matchLabels": pod_selector()},
            "topologyKey": "kubernetes.io/hostname",
            "maxSkew": 1,
            "whenUnsatisfiable": "ScheduleAnyway",
        }],
        "terminationGracePeriodSeconds": 30,
    })
}

fn container(image: &str, defaults: &Settings) -> Value {
    let health = &defaults.health;
    let port = health.address.as_ref().map(|address| address.port);
    let probe = |path: &str, period: u32| json!({"httpGet": {"path": path, "port": port}, "periodSeconds": period});
    json!({
        "name": "manager",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "args": ["controller", format!("--config=/{CONFIG_FILE}")],
        "ports": [
            {"name": "webhook-server", "containerPort": defaults.webhook.address.port, "protocol": "TCP"},
            {"name": "metrics", "containerPort": defaults.metrics.as_ref().map(|own| own.address.port), "protocol": "TCP"},
            {"name": "visibility", "containerPort": defaults.visibility.as_ref().map(|address| address.port), "protocol": "TCP"},
        ],
        "livenessProbe": probe(&health.liveness_path, 20),
        "readinessProbe": probe(&health.readiness_path, 5),
        // No limits: memory grows with the backlog, and a throttled leader would lose its lease.
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [
            {"name": "manager-config", "mountPath": format!("/{CONFIG_FILE}"), "subPath": CONFIG_FILE, "readOnly": true},
            {"name": "cert", "mountPath": defaults.webhook.cert_dir.to_string_lossy(), "readOnly": true},
        ],
    })
}
