//! The patches that start a job on its flavors' nodes, and those that stop it and undo that.

use std::collections::BTreeMap;

use berth_engine::Labels;
use k8s_openapi::api::core::v1::{PodSchedulingGate, Toleration};
use serde::Serialize;
use serde_json::{Value, json};

use super::digest::{JobDigest, JobPodSet};
use super::topology::{PREFERRED, REQUIRED, UNCONSTRAINED};
use crate::digest::SpecDigest;
use crate::pod::{Steering, toleration};
use crate::resources::{Admission, AdmissionCheckState, PodSetAssignment, ResourceFlavorSpec};
use crate::{keys, names};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SteeringError {
    #[error("there is no ResourceFlavor {0}")]
    MissingFlavor(String),
    #[error("its admission has nothing for pod set {0}")]
    MissingPodSet(&'static str),
    #[error("{origin} sets {key} to {value:?} in the pods' {field}, where it is {present:?} already")]
    Conflict { origin: String, field: &'static str, key: String, value: String, present: String },
}

/// The next step in stopping a job, as JSON patch operations.
#[derive(Debug, PartialEq)]
pub enum Stop {
    Suspend(Vec<Value>),
    /// For the status subresource.
    ClearStartTime(Vec<Value>),
    Restore(Vec<Value>),
}

fn set(path: impl Into<String>, value: impl Serialize) -> Value {
    json!({"op": "add", "path": path.into(), "value": value})
}

fn stopping_pointer() -> String {
    format!("/metadata/annotations/{}", keys::STOPPING.replace('/', "~1"))
}

impl JobDigest {
    /// JSON patch operations that unsuspend the job and send its pods where the admission says.
    pub fn start(
        &self,
        (name, workload): (&str, &SpecDigest),
        admission: &Admission,
        checks: &[AdmissionCheckState],
        flavors: &BTreeMap<String, ResourceFlavorSpec>,
    ) -> Result<Vec<Value>, SteeringError> {
        let mut patch = vec![set(self.kind.suspend, false)];
        for (pods, asked) in self.pod_sets.iter().zip(workload.pod_sets.iter()) {
            let assignment = admission.pod_set_assignments.iter().find(|assignment| *assignment.name == *asked.name);
            let assignment = assignment.ok_or(SteeringError::MissingPodSet(pods.place.name))?;
            let mut steering = pods.template.steering.clone();
            steering.annotations.insert(keys::POD_WORKLOAD.into(), name.into());
            let marks = [
                (keys::POD_SET, assignment.name.as_str(), names::label_value as fn(&str) -> _),
                (keys::POD_LOCAL_QUEUE, &workload.queue, names::label_value),
                (keys::POD_CLUSTER_QUEUE, &admission.cluster_queue, names::dns_label),
            ];
            let marks = marks.into_iter().filter(|(_, value, check)| check(value).is_ok());
            steering.labels.extend(marks.map(|(key, value, _)| (key.to_owned(), value.to_owned())));
            steering.follow(assignment, checks, flavors)?;
            if assignment.topology_assignment.is_some() {
                steering.await_placement();
            }
            patch.extend(pods.changes(&steering));
            patch.extend(
                assignment.count.filter(|_| asked.min_count.is_some()).iter().flat_map(|count| pods.resize(count)),
            );
        }
        Ok(patch)
    }

    /// None once the job is suspended and, if there is a Workload to go by, its templates are as they were.
    pub fn stop(&self, workload: Option<&SpecDigest>) -> Option<Stop> {
        let steered_from = workload.filter(|workload| self.is_stopping || self.is_steered(workload));
        if !self.is_suspended {
            let mut patch = vec![set(self.kind.suspend, true)];
            if self.kind.start_time.is_none() {
                patch.extend(steered_from.map(|workload| self.restoration(workload)).unwrap_or_default());
            } else if steered_from.is_some() {
                patch.push(self.mark_as_stopping());
            }
            return Some(Stop::Suspend(patch));
        }
        if let Some(field) = self.kind.start_time.filter(|_| self.has_start_time) {
            return Some(Stop::ClearStartTime(vec![json!({"op": "remove", "path": field})]));
        }
        let mut patch = steered_from.map(|workload| self.restoration(workload)).unwrap_or_default();
        patch.extend(self.is_stopping.then(|| json!({"op": "remove", "path": stopping_pointer()})));
        (!patch.is_empty()).then_some(Stop::Restore(patch))
    }

    /// The JSON patch operation that says that the job is suspended, but its templates may not be restored yet.
    pub fn mark_as_stopping(&self) -> Value {
        if self.has_annotations {
            set(stopping_pointer(), "true")
        } else {
            set("/metadata/annotations", json!({keys::STOPPING: "true"}))
        }
    }

    fn restoration(&self, workload: &SpecDigest) -> Vec<Value> {
        let mut patch = Vec::new();
        for (pods, asked) in self.pod_sets.iter().zip(workload.pod_sets.iter()) {
            let mut steering = asked.template.steering.clone();
            let own =
                pods.template.steering.labels.iter().filter(|(key, _)| self.kind.own_labels.contains(&key.as_str()));
            steering.labels.extend(own.map(|(key, value)| (key.clone(), value.clone())));
            patch.extend(pods.changes(&steering));
            if asked.min_count.is_some() && pods.place.count != asked.count {
                patch.extend(pods.resize(asked.count));
            }
        }
        patch
    }
}

impl JobPodSet {
    fn changes(&self, to: &Steering) -> Vec<Value> {
        let (from, at) = (&self.template.steering, |field| format!("{}/{field}", self.place.template));
        let changes = [
            (!self.has_metadata).then(|| set(at("metadata"), json!({}))),
            (from.labels != to.labels).then(|| set(at("metadata/labels"), &to.labels)),
            (from.annotations != to.annotations).then(|| set(at("metadata/annotations"), &to.annotations)),
            (from.node_selector != to.node_selector).then(|| set(at("spec/nodeSelector"), &to.node_selector)),
            (from.tolerations != to.tolerations).then(|| set(at("spec/tolerations"), &to.tolerations)),
            (from.scheduling_gates != to.scheduling_gates)
                .then(|| set(at("spec/schedulingGates"), &to.scheduling_gates)),
        ];
        changes.into_iter().flatten().collect()
    }

    fn resize(&self, count: impl Serialize) -> impl Iterator<Item = Value> {
        self.place.count_fields.iter().map(move |field| set(*field, &count))
    }
}

impl Steering {
    /// Adds what the flavors and the admission checks ask for.
    pub(crate) fn follow(
        &mut self,
        assignment: &PodSetAssignment,
        checks: &[AdmissionCheckState],
        flavors: &BTreeMap<String, ResourceFlavorSpec>,
    ) -> Result<(), SteeringError> {
        for name in assignment.flavors.values() {
            let flavor = flavors.get(name).ok_or_else(|| SteeringError::MissingFlavor(name.clone()))?;
            merge(&mut self.node_selector, &flavor.node_labels, "nodeSelector", ("ResourceFlavor", name))?;
            self.tolerate(&flavor.tolerations);
        }
        for check in checks {
            let Some(update) = check.pod_set_updates.iter().find(|update| update.name == assignment.name) else {
                continue;
            };
            let origin = ("AdmissionCheck", &*check.name);
            merge(&mut self.labels, &update.labels, "labels", origin)?;
            merge(&mut self.annotations, &update.annotations, "annotations", origin)?;
            merge(&mut self.node_selector, &update.node_selector, "nodeSelector", origin)?;
            self.tolerate(&update.tolerations);
        }
        Ok(())
    }

    /// Kueue follows a gated pod only if it has one of the topology annotations.
    fn await_placement(&mut self) {
        if self.scheduling_gates.iter().all(|gate| gate.name != keys::TOPOLOGY_GATE) {
            self.scheduling_gates.push(PodSchedulingGate { name: keys::TOPOLOGY_GATE.to_owned() });
        }
        if ![REQUIRED, PREFERRED, UNCONSTRAINED].iter().any(|key| self.annotations.contains_key(*key)) {
            self.annotations.insert(UNCONSTRAINED.to_owned(), true.to_string());
        }
    }

    fn tolerate(&mut self, more: &[Toleration]) {
        for new in more {
            if !self.tolerations.iter().any(|old| toleration(old) == toleration(new)) {
                self.tolerations.push(new.clone());
            }
        }
    }
}

fn merge(
    into: &mut Labels,
    more: &Labels,
    field: &'static str,
    (kind, name): (&str, &str),
) -> Result<(), SteeringError> {
    for (key, value) in more {
        if let Some(present) = into.insert(key.clone(), value.clone()).filter(|present| present != value) {
            let origin = format!("{kind} {name}");
            return Err(SteeringError::Conflict { origin, field, key: key.clone(), value: value.clone(), present });
        }
    }
    Ok(())
}
