//! The objects that install Berth. They have Kueue's names, so that either project can be applied over the other.

mod aggregated;
mod cert_manager;
#[cfg(test)]
mod chart;
mod controller;
pub mod dashboard;
mod flow_control;
mod metrics;
pub mod olm;
mod openshift;
mod rbac;
mod roles;
pub mod saved_api_service;
mod shadow;
#[cfg(test)]
mod tests;
mod webhooks;
mod yaml;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub use self::aggregated::api_service_names;
pub use self::controller::{
    CONFIG_FILE, CONFIG_MAP, DATABASE_URL_FILE, DEFAULT_CONFIG_MAP, DISRUPTION_BUDGET, configuration,
};
pub use self::flow_control::FLOW_CONTROL_VERSION;
pub use self::shadow::shadow;
pub use self::webhooks::{
    GuardedNamespaces, MUTATE_ANY_JOB, MUTATE_USER, MUTATING_CONFIGURATION, VALIDATE_ANY_JOB, VALIDATE_POD_EDIT,
    VALIDATING_CONFIGURATION, hand_webhooks_to_kueue, set_guarded_namespaces,
};
pub use self::yaml::document;
use berth_api::config::{DEFAULT_NAMESPACE, Platform, Settings};
use berth_api::names;
use berth_api::problem::{FieldPath, Problems};

/// The label selector for the objects that Kueue's or Berth's manifests or chart install.
pub const SELECTOR: &str = "app.kubernetes.io/name=kueue,control-plane=controller-manager";
/// The name of both the Deployment and its service account.
pub const CONTROLLER: &str = "kueue-controller-manager";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub namespace: String,
    /// The container image. Its entry point must be the `berth` binary.
    pub image: String,
    pub platform: Platform,
    pub uses_cert_manager: bool,
    /// The text of a Configuration. If it is None, the Configuration in the cluster stays in force.
    pub configuration: Option<String>,
    /// If it is None, the dashboard does not run in the cluster.
    pub dashboard: Option<dashboard::Dashboard>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            namespace: DEFAULT_NAMESPACE.into(),
            image: concat!("berth:", env!("CARGO_PKG_VERSION")).into(),
            platform: Platform::default(),
            uses_cert_manager: false,
            configuration: None,
            dashboard: None,
        }
    }
}

impl Options {
    /// Reports the problems that would otherwise make an installation fail halfway.
    pub fn validate(&self) -> Result<(), Problems> {
        let mut problems = Problems::default();
        if let Err(message) = names::dns_label(&self.namespace) {
            problems.invalid(FieldPath::new("namespace"), &self.namespace, message);
        }
        check_image(FieldPath::new("image"), &self.image, &mut problems);
        if let Some(dashboard) = &self.dashboard {
            dashboard.check(self.platform, &mut problems);
        }
        match self
            .configuration
            .as_ref()
            .map(|text| Settings::from_yaml_in(Some(&self.namespace), text, None, &berth_model::config::frameworks()))
        {
            Some(Ok(loaded)) => self.check_agreement(&loaded.settings, &mut problems),
            Some(Err(error)) => problems.add(FieldPath::new("config"), error),
            None => {}
        }
        problems.or(())
    }

    fn check_agreement(&self, settings: &Settings, problems: &mut Problems) {
        if settings.namespace != self.namespace {
            let message = format_args!("is not the namespace to install in, {}; change one of them", self.namespace);
            problems.invalid(FieldPath::new("config.namespace"), &settings.namespace, message);
        }
        if settings.internal_cert_management.is_some() && self.uses_cert_manager {
            problems.add(FieldPath::new("config.internalCertManagement.enable"), "must be false with cert-manager");
        }
    }
}

fn check_image(path: FieldPath, image: &str, problems: &mut Problems) {
    if image.is_empty() || image.contains(|c: char| !c.is_ascii_graphic()) {
        problems.invalid(path, image, "is not an image; write name:tag, without spaces");
    }
}

/// All objects of an installation, in an order in which they can be created one by one.
pub fn objects(options: &Options) -> Vec<Value> {
    let namespace = &options.namespace;
    let mut objects = vec![object("v1", "Namespace", None, namespace, json!({}))];
    objects.extend(crate::crd::definitions(namespace));
    objects.extend(rbac::objects(namespace));
    objects.extend(roles::objects());
    objects.extend(controller::objects(options));
    objects.extend(aggregated::objects(namespace));
    objects.extend(flow_control::objects(namespace));
    objects.extend(metrics::objects(namespace));
    objects.extend(webhooks::configurations(namespace));
    if options.platform == Platform::OpenShift {
        openshift::adapt(&mut objects, namespace);
    }
    if options.uses_cert_manager {
        cert_manager::adapt(&mut objects, namespace);
    }
    // The adaptations above are for the controller alone, and its Deployment must be the first.
    if let Some(settings) = &options.dashboard {
        objects.extend(dashboard::objects(options, settings));
    }
    objects
}

/// The objects that an installation of Kueue lacks: what the reports need, and the controller's API priority.
pub fn additions(namespace: &str) -> Vec<Value> {
    [aggregated::report_api_objects(namespace), flow_control::objects(namespace)].concat()
}

/// The objects as one YAML stream.
pub fn yaml(objects: &[Value]) -> String {
    objects.iter().map(yaml::document).collect()
}

/// SHA-256 in hexadecimal, as Helm's `sha256sum` gives it.
fn checksum(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The labels of Kueue's objects, by which monitors and network policies find them.
fn labels() -> Value {
    json!({"app.kubernetes.io/name": "kueue", "control-plane": "controller-manager"})
}

fn object(api_version: &str, kind: &str, namespace: Option<&str>, name: &str, mut body: Value) -> Value {
    body["apiVersion"] = api_version.into();
    body["kind"] = kind.into();
    body["metadata"] = json!({"name": name, "labels": labels()});
    if let Some(namespace) = namespace {
        body["metadata"]["namespace"] = namespace.into();
    }
    body
}

fn with_label(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["labels"][key] = value.into();
    object
}
