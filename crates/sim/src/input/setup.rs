//! Dispatches each object by its kind, and adds the objects that administrators set up to the catalog.

use std::sync::Arc;

use berth_api::config;
use berth_api::device_selector::STACK_BYTES;
use berth_api::keys;
use berth_api::problem::{FieldPath, Problems};
use berth_api::resources::{GROUP, RESOURCES, Reservation, Resource};
use berth_api::spelling::suggestion;
use berth_api::validation::read_reservation;
use berth_model::accounting::DAY;
use berth_model::catalog::{Catalog, StoredReservation, set};
use berth_model::devices::{DEVICE_API, Matcher, made_up};
use berth_model::jobs::{JobKind, RUNTIME_GROUP, RUNTIME_KINDS};
use k8s_openapi::api::core::v1::{LimitRange, Namespace};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::resource::v1::DeviceClass;
use k8s_openapi::api::resource::v1::ResourceSlice;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use serde_json::Value;

use super::submission::time;
use super::{Identity, Origin, Reader, Scenario, nodes};
use crate::usage_store::EPOCH;

/// The built-in kinds that affect admission, with their API versions.
pub(super) const BUILT_IN: [(&str, &str); 9] = [
    ("Namespace", "v1"),
    ("Node", "v1"),
    ("LimitRange", "v1"),
    ("RuntimeClass", "node.k8s.io/v1"),
    ("PriorityClass", "scheduling.k8s.io/v1"),
    ("DeviceClass", DEVICE_API),
    ("ResourceClaimTemplate", DEVICE_API),
    ("ResourceClaim", DEVICE_API),
    ("ResourceSlice", DEVICE_API),
];

impl Reader<'_> {
    pub(super) fn add_object(
        &mut self,
        identity: &Identity,
        mut object: Value,
        origin: Origin,
    ) -> Result<(), Problems> {
        let (kind, group) = (identity.kind.as_str(), identity.group());
        if kind.is_empty() || identity.api_version.is_empty() {
            let mut problems = Problems::default();
            let missing = FieldPath::new(if kind.is_empty() { "kind" } else { "apiVersion" });
            problems.add(missing, "is missing, so this is not a Kubernetes object; check its spelling and indentation");
            return Err(problems);
        }
        // The API server ignores the status of a new object, except for a Node's.
        if let Some(fields) = object.as_object_mut().filter(|_| kind != "Node") {
            fields.remove("status");
        }
        if group == config::GROUP {
            self.add_configuration(berth_model::config::from_value(object)?, origin)
        } else if group == GROUP {
            self.add_kueue_object(identity, object, origin)
        } else if group == Reservation::GROUP {
            self.add_reservation(identity, &object, origin)
        } else if let Some(job_kind) = JobKind::of(&identity.api_version, kind) {
            self.add_job(job_kind, identity, object, origin)
        } else if let Some(index) = RUNTIME_KINDS.iter().position(|(known, _)| *known == kind && group == RUNTIME_GROUP)
        {
            let key = (if index == 0 { identity.namespace.as_str() } else { "" }, identity.name.as_str());
            self.scenario.catalog.training_runtimes.set(key, Some(&object));
            self.define(kind, key, origin)
        } else if BUILT_IN.contains(&(kind, &identity.api_version)) {
            self.add_built_in(identity, &object, origin)
        } else {
            self.skip(identity, &object)
        }
    }

    fn add_kueue_object(&mut self, identity: &Identity, object: Value, origin: Origin) -> Result<(), Problems> {
        let Identity { kind, namespace, name, .. } = identity;
        let Some(resource) = RESOURCES.iter().find(|resource| resource.kind == kind) else {
            let advice = suggestion(kind, RESOURCES.iter().map(|resource| resource.kind));
            return Problems::refuse("kind", kind, format_args!("is not a kind of {GROUP}; {advice}"));
        };
        if kind == "Workload" {
            return self.submit_workload(identity, object, origin);
        }
        self.define(kind, (if resource.namespaced { namespace } else { "" }, name), origin)?;
        self.scenario.catalog.enter(kind, (namespace, name), object)
    }

    fn add_reservation(&mut self, identity: &Identity, object: &Value, origin: Origin) -> Result<(), Problems> {
        if identity.kind != Reservation::KIND {
            return Problems::refuse(
                "kind",
                &identity.kind,
                format_args!("is not a kind of {}; write Reservation", Reservation::GROUP),
            );
        }
        self.define(&identity.kind, ("", &identity.name), origin)?;
        let (mut reservation, mut problems) = (read_reservation(object)?, Problems::default());
        let start = match (time(object, keys::SIMULATE_AT, &mut problems), &reservation.spec.start) {
            (Some(at), _) => at,
            (None, Some(start)) => start.0.as_millisecond() - EPOCH,
            (None, None) => 0,
        };
        (reservation.spec.start, reservation.metadata.creation_timestamp) = (None, None);
        self.scenario.catalog.set_reservation(&identity.name, Some(StoredReservation::new(reservation, start)));
        problems.or(())
    }

    fn add_built_in(&mut self, identity: &Identity, object: &Value, origin: Origin) -> Result<(), Problems> {
        let Identity { kind, namespace, name, .. } = identity;
        self.define(
            kind,
            (
                if matches!(&**kind, "LimitRange" | "ResourceClaim" | "ResourceClaimTemplate") {
                    namespace
                } else {
                    ""
                },
                name,
            ),
            origin,
        )?;
        let (catalog, mut problems) = (&mut self.scenario.catalog, Problems::default());
        match kind.as_str() {
            "Namespace" => set(
                &mut catalog.namespaces,
                name,
                Some(berth_schema::read::<Namespace>(object)?.metadata.labels.unwrap_or_default()),
            ),
            "LimitRange" => catalog.set_limit_range(
                (namespace, name),
                Some(&berth_schema::read::<LimitRange>(object)?),
                &mut problems,
            ),
            "RuntimeClass" => {
                catalog.set_runtime_class(name, Some(&berth_schema::read::<RuntimeClass>(object)?), &mut problems)
            }
            "PriorityClass" => catalog.set_priority_class(name, Some(&berth_schema::read::<PriorityClass>(object)?)),
            "DeviceClass" => catalog.set_device_class(name, Some(&berth_schema::read(object)?)),
            "ResourceClaimTemplate" => {
                catalog.set_claim_template((namespace, name), Some(&berth_schema::read(object)?))
            }
            "ResourceClaim" => catalog.set_claim((namespace, name), Some(&berth_schema::read(object)?)),
            "ResourceSlice" => self.scenario.slices.set(name, Some(berth_schema::read::<ResourceSlice>(object)?.spec)),
            _ => {
                self.scenario.nodes.push(nodes::read(object, name)?);
                self.scenario.add_mig_gpus(object, name, &mut problems);
                false
            }
        };
        problems.or(())
    }
}

/// Knows only the kinds that are simulated.
pub(super) fn is_cluster_scoped(kind: &str) -> bool {
    let others = [
        Reservation::KIND,
        "Namespace",
        "Node",
        "RuntimeClass",
        "PriorityClass",
        "DeviceClass",
        "ResourceSlice",
        "ClusterTrainingRuntime",
    ];
    let is_kueue_kind = || RESOURCES.iter().any(|resource| resource.kind == kind && !resource.namespaced);
    kind == config::KIND || others.contains(&kind) || is_kueue_kind()
}

/// Adds a namespace that the input uses but does not define, and gives every namespace its name label.
pub(super) fn imply_namespace(catalog: &mut Catalog, name: &str) {
    const LABEL: &str = "kubernetes.io/metadata.name";
    if catalog.namespaces.get(name).and_then(|labels| labels.get(LABEL)).is_none_or(|known| known != name) {
        catalog.namespaces.entry(name.to_owned()).or_default().insert(LABEL.to_owned(), name.to_owned());
    }
}

impl Scenario {
    fn match_devices(&mut self) {
        if self.slices.is_empty() {
            return;
        }
        if self.has_made_up_gpus {
            for class in
                made_up::device_classes().iter().filter_map(|class| berth_schema::read::<DeviceClass>(class).ok())
            {
                let name = class.metadata.name.clone().unwrap_or_default();
                if !self.catalog.has_device_class(&name) {
                    self.catalog.set_device_class(&name, Some(&class));
                }
            }
        }
        let mut matcher = Matcher::new(&self.catalog.settings.resources.device_class_mappings);
        let (slices, queries) = (self.slices.list(), self.catalog.device_queries());
        let run = || loop {
            let index = matcher.run(&slices, &queries);
            if matcher.is_done() {
                return index;
            }
        };
        let index = std::thread::scope(|scope| {
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, run).ok()?.join().ok()
        });
        self.catalog.knows_allocations = true;
        self.catalog.set_device_index(index.map(Arc::new));
    }

    fn warn_of_reservations(&mut self) {
        if self.catalog.reservations.is_empty() {
            return;
        }
        let nodes = Vec::from_iter(self.nodes.iter().map(|digest| Arc::new(digest.node.clone())));
        let rooms = self.catalog.cluster().reserved_rooms(nodes.iter(), 0);
        let last_arrival = self.submissions.last().map_or(0, |last| last.at);
        for (name, stored) in &self.catalog.reservations {
            self.warnings.extend(
                self.catalog
                    .reservation_fault(name, &rooms)
                    .map(|fault| format!("Reservation {name} cannot be honoured. {fault}")),
            );
            if stored.span[0] > last_arrival.saturating_add(30 * DAY) {
                self.warnings.push(format!("Reservation {name} begins long after the last job arrives, since time 0 is 2024-01-01; give its start in {}", keys::SIMULATE_AT));
            }
        }
    }

    /// Adds the implied namespaces, resolves the catalog, and drops the jobs that would not be queued.
    pub(super) fn complete(&mut self) {
        self.submissions.iter().for_each(|submission| imply_namespace(&mut self.catalog, &submission.namespace));
        self.catalog.resolve();
        self.match_devices();
        self.warnings.extend(self.catalog.weight_warnings());
        self.keep_queued_work();
        self.warn_of_reservations();
        if self.nodes.is_empty() && self.catalog.cluster().queues.values().any(|queue| queue.checks_nodes()) {
            self.warnings.push("no Node is given, so capacity checks and topologies are left out".to_owned());
        }
    }
}
