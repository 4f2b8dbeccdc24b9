//! The bundle for the Operator Lifecycle Manager (OLM).
//!
//! A bundle can hold neither Berth's webhook configurations nor its APIServices. So OLM runs an installer, which
//! applies the manifests for OpenShift.

use std::collections::BTreeMap;

use berth_api::config::Platform;
use berth_api::json::{annotation, name_of, namespace_of, put_annotation, text};
use berth_api::paths::{collection, group_of};
use serde_json::{Value, json};

use super::controller::{container_security, pod_security};
use super::rbac::{named, rule};
use super::{Options, checksum, objects};
use crate::openshift::{DATA_SCIENCE_CLUSTER, KUEUE, KUEUE_NAME, definition};

/// The name of the installer's Deployment and of its service account.
pub const INSTALLER: &str = "berth-installer";
const CHECKSUM: &str = "berth.dev/installed-checksum";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// One object that the installer applies.
pub struct Installable {
    pub path: String,
    pub object: Value,
}

impl Installable {
    /// Whether this exact manifest was applied to the stored object. It is then not applied again, so that later edits
    /// by others stay.
    pub fn was_applied_to(&self, stored: &Value) -> bool {
        annotation(stored, CHECKSUM) == annotation(&self.object, CHECKSUM)
    }
}

/// Whether the installer applied this stored object.
pub fn was_installed(stored: &Value) -> bool {
    annotation(stored, CHECKSUM).is_some()
}

fn plural(object: &Value) -> String {
    format!("{}s", text(&object["kind"]).unwrap_or_default().to_ascii_lowercase())
}

/// The objects that the installer applies, in order. OLM itself installs the CRD of the `Kueue` resource.
pub fn installables(image: &str) -> Vec<Installable> {
    let options = Options { image: image.to_owned(), platform: Platform::OpenShift, ..Options::default() };
    let installable = |mut object: Value| {
        let checksum = checksum(&object.to_string());
        put_annotation(&mut object, "", CHECKSUM, &checksum);
        let all = collection(text(&object["apiVersion"]).unwrap_or_default(), &plural(&object), namespace_of(&object));
        Installable { path: format!("{all}/{}", name_of(&object)), object }
    };
    let applied_by_olm = definition();
    objects(&options).into_iter().filter(|object| *object != applied_by_olm).map(installable).collect()
}

/// The installer's RBAC rules. It may write only objects that have the names of Berth's objects.
fn installer_rules(image: &str) -> Vec<Value> {
    let (mut names, mut bound) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for Installable { object, .. } in installables(image) {
        let group = group_of(text(&object["apiVersion"]).unwrap_or_default()).to_owned();
        if let Some(role) = object.get("roleRef") {
            bound.entry((group.clone(), plural(role))).or_default().push(role["name"].clone());
        }
        names.entry((group, plural(&object))).or_default().push(object["metadata"]["name"].clone());
    }
    let applying = names.into_iter().map(|((group, plural), names)| {
        let verbs = ["create", "get", "patch"].into_iter().chain(plural.ends_with("roles").then_some("escalate"));
        named(rule(&group, &[&plural], &Vec::from_iter(verbs)), names)
    });
    let binding = bound.into_iter().map(|((group, plural), names)| named(rule(&group, &[&plural], &["bind"]), names));
    let platform = rule(DATA_SCIENCE_CLUSTER.group, &[DATA_SCIENCE_CLUSTER.plural], &["list"]);
    applying.chain(binding).chain([platform]).collect()
}

/// The installer's Deployment. Its pod becomes ready once Berth's objects are applied, and OLM then reports success.
fn installer(image: &str) -> Value {
    let labels = json!({"app.kubernetes.io/name": INSTALLER});
    let container = |name: &str, arguments: &[&str]| {
        json!({
            "name": name,
            "image": image,
            "args": arguments,
            "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
            "securityContext": container_security(),
            "terminationMessagePolicy": "FallbackToLogsOnError",
        })
    };
    let pod = json!({
        "serviceAccountName": INSTALLER,
        "securityContext": pod_security(),
        "initContainers": [container("install", &["olm", "install", "--image", image])],
        "containers": [container("wait", &["olm", "wait"])],
    });
    let metadata = json!({"labels": labels, "annotations": {"openshift.io/required-scc": "restricted-v2"}});
    let spec =
        json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": {"metadata": metadata, "spec": pod}});
    json!({"name": INSTALLER, "label": labels, "spec": spec})
}

/// The manifests of the bundle: the ClusterServiceVersion, and the CRD of the `Kueue` resource.
pub fn bundle(image: &str) -> [Value; 2] {
    let definition = definition();
    let frameworks = json!({"integrations": {"frameworks": ["BatchJob"]}});
    let example = json!({
        "apiVersion": KUEUE.api_version(), "kind": KUEUE.name, "metadata": {"name": KUEUE_NAME}, "spec": {"config": frameworks},
    });
    let owned = json!({
        "name": name_of(&definition), "version": KUEUE.versions[0], "kind": KUEUE.name,
        "displayName": KUEUE.name, "description": "Which kinds of job are queued, and by which policies",
    });
    let modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"]
        .map(|mode| json!({"type": mode, "supported": mode == "AllNamespaces"}));
    let permissions = json!([{"serviceAccountName": INSTALLER, "rules": installer_rules(image)}]);
    let version = json!({
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "ClusterServiceVersion",
        "metadata": {
            // OLM gives its OperatorCondition this name. Open Data Hub looks for a name that begins with
            // `kueue-operator.`, and queues TrainJobs and SparkApplications only if the rest is a version of at least
            // 1.4.0.
            "name": format!("kueue-operator.v1.4.1-berth.{VERSION}"),
            "annotations": {
                "alm-examples": json!([example]).to_string(),
                "capabilities": "Seamless Upgrades",
                "categories": "AI/Machine Learning",
                "containerImage": image,
                "features.operators.openshift.io/disconnected": "true",
                "olm.skipRange": format!(">=0.0.0 <{VERSION}"),
            },
        },
        "spec": {
            "displayName": "Berth",
            "description": "Job queueing for shared clusters, in place of the Kueue operator and Kueue.",
            "provider": {"name": "Berth"},
            "version": VERSION,
            "minKubeVersion": "1.30.0",
            "installModes": modes,
            "customresourcedefinitions": {"owned": [owned]},
            "relatedImages": [{"name": "berth", "image": image}],
            "install": {"strategy": "deployment", "spec": {"clusterPermissions": permissions, "deployments": [installer(image)]}},
        },
    });
    [version, definition]
}
