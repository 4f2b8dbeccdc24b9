//! The RBAC permissions that Berth can run without, and the feature that it loses for each. Kueue's role lacks some of
//! them.

use berth_api::config::{Gate, Settings};
use berth_api::resources::{Reservation, Resource};
use berth_model::jobs::{JOB_KINDS, SuspendMode};
use k8s_openapi::api::authorization::v1::ResourceAttributes;

/// A permission that one feature needs, but that queueing itself does not.
pub struct OptionalPermission {
    pub attributes: ResourceAttributes,
    consequence: String,
}

impl OptionalPermission {
    fn new(verb: &str, group: &str, resource: &str, consequence: impl Into<String>) -> Self {
        let [verb, group, resource] = [verb, group, resource].map(|text| Some(text.to_owned()));
        Self {
            attributes: ResourceAttributes { verb, group, resource, ..ResourceAttributes::default() },
            consequence: consequence.into(),
        }
    }

    fn in_namespace(mut self, namespace: &str, name: Option<&str>) -> Self {
        (self.attributes.namespace, self.attributes.name) = (Some(namespace.to_owned()), name.map(str::to_owned));
        self
    }

    /// Whether the role that Kueue installs grants this permission.
    pub fn is_in_kueue_role(&self) -> bool {
        !matches!(
            (self.attributes.verb.as_deref(), self.attributes.resource.as_deref()),
            (Some("list"), Some("events" | "persistentvolumes" | "resourcequotas" | "reservations" | "resourceclaims"))
        )
    }

    /// The warning to give if the permission is missing.
    pub fn missing_message(&self) -> String {
        let ResourceAttributes { verb, group, resource, namespace, .. } = &self.attributes;
        let [verb, group, resource] = [verb, group, resource].map(|text| text.as_deref().unwrap_or_default());
        let scope = namespace.as_ref().map(|name| format!(" in namespace {name}")).unwrap_or_default();
        let resource = format!("{resource}.{group}");
        format!("Berth may not {verb} {}{scope}, so {}", resource.trim_end_matches('.'), self.consequence)
    }
}

pub fn optional_permissions(settings: &Settings) -> Vec<OptionalPermission> {
    const NO_RECORD: &str = "it keeps no history and no record of usage, and budgets are reset at a restart";
    let namespace = &settings.namespace;
    let mut permissions = vec![
        OptionalPermission::new(
            "list",
            "",
            "nodes",
            "it gives no warnings about nodes, and queues that check nodes or topology admit nothing",
        ),
        OptionalPermission::new(
            "list",
            "",
            "pods",
            "it queues no pods, charges only Workloads, and queues that check room or topology admit nothing",
        ),
        OptionalPermission::new(
            "list",
            "",
            "persistentvolumes",
            "it may place a pod where its volume cannot be reached",
        ),
        OptionalPermission::new("list", "", "resourcequotas", "it admits jobs whose pods a ResourceQuota then refuses"),
        OptionalPermission::new("list", Reservation::GROUP, Reservation::PLURAL, "Reservations have no effect"),
        OptionalPermission::new("list", "", "configmaps", NO_RECORD).in_namespace(namespace, None),
        OptionalPermission::new("create", "", "configmaps", "its history and its record of usage are not stored")
            .in_namespace(namespace, None),
        OptionalPermission::new("create", "events.k8s.io", "events", "it writes no Events"),
        OptionalPermission::new(
            "list",
            "events.k8s.io",
            "events",
            "berth why cannot say why an admitted job has no pods",
        ),
        OptionalPermission::new(
            "create",
            "autoscaling.x-k8s.io",
            "provisioningrequests",
            "it cannot ask the autoscaler for nodes",
        ),
    ];
    if settings.metrics.is_some() {
        permissions.push(OptionalPermission::new(
            "create",
            "authentication.k8s.io",
            "tokenreviews",
            "its metrics cannot be read",
        ));
    }
    if settings.visibility.is_some() {
        const NO_ANSWERS: &str = "the visibility API and Berth's reports do not answer";
        permissions.push(OptionalPermission::new("create", "authorization.k8s.io", "subjectaccessreviews", NO_ANSWERS));
        let auth_config_map = Some("extension-apiserver-authentication");
        permissions.push(
            OptionalPermission::new("get", "", "configmaps", NO_ANSWERS).in_namespace("kube-system", auth_config_map),
        );
    }
    if settings.gates.enabled(Gate::KueueDRAIntegration) {
        let of_devices = [
            ("deviceclasses", "it cannot count devices by their class"),
            ("resourceslices", "it cannot check claims against nodes, or charge partitioned and shared devices"),
            ("resourceclaims", "it does not know which devices are in use, and holds jobs that name a ResourceClaim"),
        ];
        permissions.extend(
            of_devices.map(|(resource, loss)| OptionalPermission::new("list", "resource.k8s.io", resource, loss)),
        );
    }
    let kinds = JOB_KINDS.iter().filter(|kind| kind.is_followed(settings) && !kind.is_built_in());
    for kind in kinds.filter(|kind| kind.suspend_mode != SuspendMode::GateEachPod) {
        permissions.push(OptionalPermission::new(
            "list",
            kind.group,
            kind.plural,
            format!("no {} is admitted", kind.kind),
        ));
    }
    permissions
}
