//! The controller's Deployment, with its ConfigMaps, Secret, webhook Service and PodDisruptionBudget.

use berth_api::config::{self, CertManagement, Settings};
use berth_model::jobs::JobKind;
use serde_json::{Value, json};

use super::{CONTROLLER, Options, checksum, labels, object, with_label, yaml};

/// The ConfigMap with the administrator's Configuration. The manifests include it only if its text is given, because
/// applying a default would undo the administrator's settings.
pub const CONFIG_MAP: &str = "kueue-manager-config";
/// The ConfigMap that the controller falls back to if [`CONFIG_MAP`] does not exist.
pub const DEFAULT_CONFIG_MAP: &str = "berth-default-config";
pub const DISRUPTION_BUDGET: &str = "kueue-manager-pdb";
pub const CONFIG_FILE: &str = "controller_manager_config.yaml";
/// If this Secret exists, the history is copied to the PostgreSQL database that its key `url` names.
const DATABASE_SECRET: &str = "berth-history-database";
pub const DATABASE_URL_FILE: &str = "/etc/berth/history/url";
pub(super) const COMPONENT: &str = "app.kubernetes.io/component";

pub(super) fn objects(options: &Options) -> Vec<Value> {
    let (namespace, certificate) = (Some(options.namespace.as_str()), CertManagement::default());
    let defaults = Settings::default();
    let mut default_config = configuration(&options.namespace);
    if options.uses_cert_manager {
        default_config["internalCertManagement"] = json!({"enable": false});
    }
    let service = json!({"spec": {
        "selector": pod_selector(),
        "ports": [{"port": 443, "protocol": "TCP", "targetPort": defaults.webhook.address.port}],
    }});
    let mut deployment = json!({"spec": {
        "replicas": 2,
        "selector": {"matchLabels": pod_selector()},
        "template": {
            "metadata": {"labels": labels()},
            "spec": pod(&options.image, &defaults, &certificate),
        },
    }});
    // The controller reads the file only at startup, so a changed file must roll the pods.
    if let Some(text) = &options.configuration {
        deployment["spec"]["template"]["metadata"]["annotations"] =
            json!({"berth.dev/config-checksum": checksum(text)});
    }
    let budget = json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": pod_selector()}}});
    let config_map =
        |name, text: &str| object("v1", "ConfigMap", namespace, name, json!({"data": {CONFIG_FILE: text}}));
    let mut objects = Vec::from_iter(options.configuration.as_ref().map(|text| config_map(CONFIG_MAP, text)));
    objects.extend([
        config_map(DEFAULT_CONFIG_MAP, &yaml::document(&default_config)),
        object("v1", "Secret", namespace, &certificate.secret_name, json!({})),
        with_label(
            object("v1", "Service", namespace, &certificate.service_name, service),
            COMPONENT,
            "webhook-service",
        ),
        with_label(object("apps/v1", "Deployment", namespace, CONTROLLER, deployment), COMPONENT, "controller"),
        object("policy/v1", "PodDisruptionBudget", namespace, DISRUPTION_BUDGET, budget),
    ]);
    objects
}

/// A Deployment's selector cannot change, so this must stay as Kueue has it.
pub(super) fn pod_selector() -> Value {
    json!({"control-plane": "controller-manager"})
}

/// The kinds of job that need no feature gate.
pub(super) fn default_kinds() -> Vec<&'static JobKind> {
    berth_model::jobs::JOB_KINDS.iter().copied().filter(|kind| kind.gate.is_none()).collect()
}

/// The default Configuration of an installation.
pub fn configuration(namespace: &str) -> Value {
    let frameworks = Vec::from_iter(default_kinds().iter().map(|kind| kind.framework));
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
        "securityContext": pod_security(),
        "containers": [container(image, defaults)],
        "volumes": [
            {"name": "manager-config", "configMap": {"name": CONFIG_MAP, "optional": true}},
            // Optional, so that Kueue's pods start even if this volume outlives a swap back.
            {"name": "default-config", "configMap": {"name": DEFAULT_CONFIG_MAP, "optional": true}},
            // The files are read only when something else, such as cert-manager, provides the certificate.
            {"name": "cert", "secret": {"secretName": certificate.secret_name, "optional": true}},
            {"name": "history-database", "secret": {"secretName": DATABASE_SECRET, "optional": true}},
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
        "args": [
            "controller",
            format!("--config=/etc/kueue/config/{CONFIG_FILE}"),
            format!("--config-fallback=/etc/kueue/defaults/{CONFIG_FILE}"),
        ],
        "ports": [
            {"name": "webhook-server", "containerPort": defaults.webhook.address.port, "protocol": "TCP"},
            {"name": "metrics", "containerPort": defaults.metrics.as_ref().map(|metrics| metrics.address.port), "protocol": "TCP"},
            {"name": "visibility", "containerPort": defaults.visibility.as_ref().map(|address| address.port), "protocol": "TCP"},
        ],
        "livenessProbe": probe(&health.liveness_path, 20),
        "readinessProbe": probe(&health.readiness_path, 5),
        "resources": requests(),
        "securityContext": container_security(),
        "volumeMounts": [
            {"name": "manager-config", "mountPath": "/etc/kueue/config", "readOnly": true},
            {"name": "default-config", "mountPath": "/etc/kueue/defaults", "readOnly": true},
            {"name": "cert", "mountPath": defaults.webhook.cert_dir.to_string_lossy(), "readOnly": true},
            {"name": "history-database", "mountPath": DATABASE_URL_FILE.strip_suffix("/url"), "readOnly": true},
        ],
    })
}

/// No limits: memory grows with the backlog, and a throttled leader would lose its lease.
pub(super) fn requests() -> Value {
    json!({"requests": {"cpu": "100m", "memory": "128Mi"}})
}

pub(super) fn pod_security() -> Value {
    json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}})
}

pub(super) fn container_security() -> Value {
    json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}})
}
