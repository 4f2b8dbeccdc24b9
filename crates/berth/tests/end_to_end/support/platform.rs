//! OpenShift AI's resources, as stub CRDs without a schema. The tests act as the platform's operators.

use berth_api::config::LEASE_NAME;
use berth_api::keys::OPENSHIFT_MANAGED_LABEL;
use berth_install::manifests::Options;
use berth_install::openshift::{self, DATA_SCIENCE_CLUSTER, KUEUE_NAME, OptionalKind};
use serde_json::{Value, json};

use super::{Cluster, Collection, DedicatedCluster, Object, Team, eventually, merged};

/// The namespace of OpenShift AI's dashboard and of an embedded Kueue.
const APPLICATIONS: &str = "opendatahub";

pub(crate) fn for_openshift() -> Options {
    Options { platform: berth_api::config::Platform::OpenShift, ..Options::default() }
}

impl DedicatedCluster {
    pub(crate) fn on_openshift() -> Self {
        Self::installed(&for_openshift(), json!({}))
    }
}

pub(crate) struct Platform<'a>(pub(crate) &'a Cluster);

impl<'a> Platform<'a> {
    /// Installs the platform's CRDs while Berth is already running.
    pub(crate) fn install(cluster: &'a Cluster) -> Self {
        let kinds =
            [DATA_SCIENCE_CLUSTER, openshift::DASHBOARD_CONFIG, openshift::HARDWARE_PROFILE, openshift::NOTEBOOK];
        let kinds = kinds.into_iter().chain([openshift::INFERENCE_SERVICE]).map(|kind| (kind.api_version(), kind.name));
        let kinds = Vec::from_iter(kinds);
        cluster.install_kinds(&Vec::from_iter(kinds.iter().map(|(version, kind)| (&**version, *kind))));
        cluster.at("/api/v1/namespaces").create(json!({"metadata": {"name": APPLICATIONS}}));
        Self(cluster)
    }

    pub(crate) fn all(&self, kind: OptionalKind, namespace: &str) -> Collection {
        self.0.at(&kind.collections(namespace)[0])
    }

    pub(crate) fn manifest(kind: OptionalKind, name: &str, spec: Value) -> Value {
        merged(
            json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": {"name": name}}),
            json!({"spec": spec}),
        )
    }

    pub(crate) fn create(&self, kind: OptionalKind, (namespace, name): (&str, &str), spec: Value) -> Object {
        self.all(kind, namespace).create(Self::manifest(kind, name, spec))
    }

    /// Creates a DataScienceCluster with `kueue` as its `spec.components.kueue`.
    pub(crate) fn activate(&self, kueue: Value) -> Object {
        self.create(DATA_SCIENCE_CLUSTER, ("", "default-dsc"), json!({"components": {"kueue": kueue}}))
    }

    pub(crate) fn dashboard(&self) -> Object {
        self.create(openshift::DASHBOARD_CONFIG, (APPLICATIONS, "odh-dashboard-config"), json!({"dashboardConfig": {}}))
    }

    pub(crate) fn kueue(&self) -> Object {
        self.all(openshift::KUEUE, "").named(KUEUE_NAME)
    }

    /// Changes `spec.config` of the `Kueue` resource, and waits until Berth has observed that generation.
    #[track_caller]
    pub(crate) fn configure(&self, config: Value) {
        let spec = json!({"config": config});
        if self.kueue().get().is_null() {
            self.create(openshift::KUEUE, ("", KUEUE_NAME), spec);
        } else {
            self.kueue().patch(json!({"spec": spec}));
        }
        self.kueue().until(|kueue| kueue["status"]["observedGeneration"] == kueue["metadata"]["generation"]);
    }

    /// A collection in the namespace of the embedded Kueue.
    pub(crate) fn embedded(&self, api: &str, plural: &str) -> Collection {
        self.0.at(format!("{api}/namespaces/{APPLICATIONS}/{plural}"))
    }

    /// Creates the embedded Kueue's Lease, which outlasts any test.
    pub(crate) fn embedded_lease(&self) -> Object {
        self.0.lease_like_kueues(APPLICATIONS)
    }
}

impl Cluster {
    /// Creates a Lease with the name of Kueue's. It outlasts any test, and its holder is a pod named `manager`.
    pub(crate) fn lease_like_kueues(&self, namespace: &str) -> Object {
        let now = format!("{:.6}", jiff::Timestamp::now());
        let spec = json!({"holderIdentity": "manager_1234", "leaseDurationSeconds": 3600, "renewTime": now});
        self.at(format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"))
            .create(json!({"metadata": {"name": LEASE_NAME}, "spec": spec}))
    }

    /// Gives a service account the rights of a controller, as only an administrator can.
    pub(crate) fn bind_manager_role(&self, namespace: &str, account: &str) {
        let role =
            json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "kueue-manager-role"});
        let subjects = json!([{"kind": "ServiceAccount", "name": account, "namespace": namespace}]);
        self.at("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings")
            .create(json!({"metadata": {"name": namespace}, "roleRef": role, "subjects": subjects}));
    }
}

impl Team<'_> {
    /// Labels the team's namespace as managed, and waits until its jobs are queued.
    pub(crate) fn opt_in(&self) {
        let labels = json!({"metadata": {"labels": {OPENSHIFT_MANAGED_LABEL: "true"}}});
        self.cluster.at("/api/v1/namespaces").named(self.name).patch(labels);
        let probe = super::job("probe", 1).0;
        eventually(|| {
            self.jobs()
                .dry_run(&probe)
                .and_then(|job| (job["spec"]["suspend"] == true).then_some(()).ok_or(job.to_string()))
        });
    }
}
