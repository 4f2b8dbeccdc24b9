//! Kinds of job other than batch Job. Their CRDs are stubs without a schema, and the tests act as their operators.

use std::sync::Once;

use berth_api::{documents, keys};
use berth_install::openshift::DATA_SCIENCE_CLUSTER;
use berth_model::jobs::{JOB_KINDS, RUNTIME_GROUP, RUNTIME_VERSION};
use serde_json::{Value, json};

use super::team::Manifest;
use super::{Cluster, Object, Team, block_on, job};

pub(crate) const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/kinds");

pub(crate) fn every_kind() -> Value {
    let frameworks = Vec::from_iter(JOB_KINDS.iter().map(|kind| kind.framework));
    json!({"integrations": {"frameworks": frameworks}, "featureGates": {"SparkApplicationIntegration": true}})
}

pub(super) fn plural(kind: &str) -> String {
    format!("{}s", kind.to_lowercase())
}

/// The last object in a file of `examples/kinds`, without its namespace.
pub(crate) fn example(name: &str) -> Manifest {
    let text = std::fs::read_to_string(format!("{EXAMPLES}/{name}.yaml")).unwrap();
    Manifest(documents::read(&text).unwrap().pop().unwrap().value).with(json!({"metadata": {"namespace": null}}))
}

/// A pod for the LocalQueue `main`. It requests one CPU, and runs until the test ends it.
pub(crate) fn pod(name: &str) -> Manifest {
    let mut job = job(name, 1).0;
    Manifest(
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": job["metadata"].take(), "spec": job["spec"]["template"]["spec"]}),
    )
}

pub(crate) fn gates(pod: &Value) -> Vec<&str> {
    pod["spec"]["schedulingGates"].as_array().into_iter().flatten().filter_map(|gate| gate["name"].as_str()).collect()
}

/// A CRD that keeps every field.
pub(crate) fn stub_crd(api_version: &str, kind: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{group}", plural(kind)), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": group,
            "scope": if kind == DATA_SCIENCE_CLUSTER.name { "Cluster" } else { "Namespaced" },
            "names": {"kind": kind, "plural": plural(kind)},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}],
        },
    })
}

impl Cluster {
    pub(crate) fn install_kinds(&self, kinds: &[(&str, &str)]) {
        block_on(self.sandbox.apply(kinds.iter().map(|(version, kind)| stub_crd(version, kind)).collect())).unwrap();
    }

    /// The shared cluster, with the operators' CRDs. They are installed while Berth is already running.
    pub(crate) fn with_operators() -> &'static Self {
        static INSTALLATION: Once = Once::new();
        INSTALLATION.call_once(|| {
            let kinds = JOB_KINDS.iter().filter(|kind| !kind.is_built_in()).map(|kind| (kind.api_version(), kind.kind));
            let kinds =
                Vec::from_iter(kinds.chain([(format!("{RUNTIME_GROUP}/{RUNTIME_VERSION}"), "TrainingRuntime")]));
            Self::shared().install_kinds(&Vec::from_iter(kinds.iter().map(|(version, kind)| (&**version, *kind))));
        });
        Self::shared()
    }
}

impl Team<'static> {
    pub(crate) fn with_operators(name: &'static str, cpus: u32) -> Self {
        let team = Team::on(Cluster::with_operators(), name, cpus);
        // The examples ask for GPUs, which the nodes lack.
        team.flavor.patch(json!({"metadata": {"annotations": {berth_api::keys::CAPACITY_CHECK: "Off"}}}));
        team
    }
}

impl Object {
    pub(crate) fn as_owner(&self) -> Value {
        let stored = self.get();
        json!({"apiVersion": stored["apiVersion"], "kind": stored["kind"], "name": self.name, "uid": stored["metadata"]["uid"], "controller": true})
    }

    /// Waits until this pod is running.
    #[track_caller]
    pub(crate) fn is_running(&self) -> Value {
        self.has("/status/phase", "Running")
    }
}

impl Manifest {
    pub(crate) fn owned_by(self, owner: &Object) -> Self {
        self.with(json!({"metadata": {"ownerReferences": [owner.as_owner()]}}))
    }

    pub(crate) fn in_group(self, name: &str, size: usize) -> Self {
        self.label("kueue.x-k8s.io/pod-group-name", name)
            .annotation("kueue.x-k8s.io/pod-group-total-count", &size.to_string())
    }

    pub(crate) fn elastic(self) -> Self {
        self.annotation(keys::ELASTIC, "true")
    }
}
