//! The fields of a pod template into which an admission is injected.

use std::collections::BTreeMap;

use berth_api::resources::{AdmissionCheckState, PodSetAssignment, ResourceFlavorSpec};
use berth_engine::{Labels, Name};
use k8s_openapi::api::core::v1::{PodSchedulingGate, Toleration};

use super::toleration;

/// The fields of a pod template that an admission adds to and an eviction restores. Kueue has a type of the same name.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PodSetInfo {
    pub(crate) labels: Labels,
    pub(crate) annotations: Labels,
    pub(crate) node_selector: Labels,
    pub(crate) tolerations: Vec<Toleration>,
    pub(crate) scheduling_gates: Vec<PodSchedulingGate>,
}

/// Why an admission cannot be injected into a job.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum InjectError {
    #[error("there is no ResourceFlavor {0}")]
    MissingFlavor(String),
    #[error("its admission has nothing for pod set {0}")]
    MissingPodSet(Name),
    #[error("{origin} sets {key} to {value:?} in the pods' {field}, where it is {present:?} already")]
    Conflict { origin: String, field: &'static str, key: String, value: String, present: String },
}

impl PodSetInfo {
    /// Adds what the flavors and the admission checks ask for.
    pub(crate) fn add_assignment(
        &mut self,
        assignment: &PodSetAssignment,
        checks: &[AdmissionCheckState],
        flavors: &BTreeMap<String, ResourceFlavorSpec>,
    ) -> Result<(), InjectError> {
        for name in assignment.flavors.values() {
            let flavor = flavors.get(name).ok_or_else(|| InjectError::MissingFlavor(name.clone()))?;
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

    pub(crate) fn tolerate(&mut self, more: &[Toleration]) {
        for new in more {
            if !self.tolerations.iter().any(|old| toleration(old) == toleration(new)) {
                self.tolerations.push(new.clone());
            }
        }
    }
}

fn merge(into: &mut Labels, more: &Labels, field: &'static str, (kind, name): (&str, &str)) -> Result<(), InjectError> {
    for (key, value) in more {
        if let Some(present) = into.insert(key.clone(), value.clone()).filter(|present| present != value) {
            let origin = format!("{kind} {name}");
            return Err(InjectError::Conflict { origin, field, key: key.clone(), value: value.clone(), present });
        }
    }
    Ok(())
}
