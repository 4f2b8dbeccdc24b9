//! The patches that start a job on its flavors' nodes, and those that stop it and undo that.

use std::collections::BTreeMap;

use berth_api::json::patch::{annotation_pointer, remove, set};
use berth_api::resources::{Admission, AdmissionCheckState, PodSetAssignment, ResourceFlavorSpec};
use berth_api::{keys, names};
use berth_engine::{Labels, Name};
use json_patch::PatchOperation;
use k8s_openapi::api::core::v1::{PodSchedulingGate, Toleration};
use serde::Serialize;

use super::SuspendMode;
use super::digest::{JobDigest, JobPodSet};
use super::topology::{PREFERRED, REQUIRED, UNCONSTRAINED};
use crate::digest::SpecDigest;
use crate::pod::{PodSetInfo, PodTemplate, toleration};

/// Where an admission is written for one pod set.
#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub(super) at: String,
    pub(super) layout: Layout,
    /// JSON patch operations that must come first.
    pub(super) scaffold: Vec<PatchOperation>,
}

#[derive(Clone, Debug)]
pub(super) enum Layout {
    /// In a pod template, or a pod.
    Template,
    /// In fields side by side, but for the gates, which go in a template beside them.
    Flat,
    /// In a list that the job's controller lays over the templates. Pod sets that share it have an entry each.
    List {
        /// The JSON patch operations that write the entries into the list at the given pointer.
        write: fn(&str, &[Entry]) -> Vec<PatchOperation>,
        /// Those that take an earlier admission's entries out. Empty if there are none.
        clearing: Vec<PatchOperation>,
    },
}

pub(super) struct Entry<'a> {
    pub(super) pod_set: &'a str,
    pub(super) added: PodSetInfo,
    /// The template's own, with what is added.
    pub(super) all: PodSetInfo,
}

/// What an admitted Workload gives to its job.
pub struct AdmittedWorkload<'a> {
    pub workload: &'a str,
    /// For an elastic job, the name of its first Workload.
    pub first_slice: Option<&'a str>,
    pub spec: &'a SpecDigest,
    pub admission: &'a Admission,
    pub checks: &'a [AdmissionCheckState],
    pub flavors: &'a BTreeMap<String, ResourceFlavorSpec>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum InjectError {
    #[error("there is no ResourceFlavor {0}")]
    MissingFlavor(String),
    #[error("its admission has nothing for pod set {0}")]
    MissingPodSet(Name),
    #[error("{origin} sets {key} to {value:?} in the pods' {field}, where it is {present:?} already")]
    Conflict { origin: String, field: &'static str, key: String, value: String, present: String },
}

/// The next step in starting a job, as JSON patch operations.
#[derive(Debug, PartialEq)]
pub enum StartStep {
    /// It stays suspended for now.
    Inject(Vec<PatchOperation>),
    Resume(Vec<PatchOperation>),
}

/// The next step in stopping a job, as JSON patch operations.
#[derive(Debug, PartialEq)]
pub enum StopStep {
    Suspend(Vec<PatchOperation>),
    /// For the status subresource.
    StartTime(Vec<PatchOperation>),
    /// Its templates cannot be restored while it is active, or about to end.
    Wait,
    Restore(Vec<PatchOperation>),
}

impl JobDigest {
    /// Unsuspends the job and sends its pods where the admission says.
    pub fn start(&self, grant: &AdmittedWorkload) -> Result<StartStep, InjectError> {
        let (mut patch, mut entries) = (Vec::new(), Vec::new());
        for pods in &self.pod_sets {
            let (assignment, all) = grant.steer(pods, pods.template.steering.clone())?;
            patch.extend(pods.changes(&all));
            if let Layout::List { .. } = pods.slot.layout {
                let (_, added) = grant.steer(pods, PodSetInfo::default())?;
                entries.push((&pods.slot, Entry { pod_set: &pods.name, added, all }));
            }
            let may_shrink =
                grant.spec.pod_set_index(&pods.name).and_then(|place| grant.spec.pod_sets[place].min_count);
            patch.extend(may_shrink.and(assignment.count).iter().flat_map(|count| pods.resize(count)));
        }
        patch.extend(write_lists(entries));
        Ok(match (self.kind.changes_at_rest, self.has_filled_lists()) {
            (true, false) => StartStep::Inject(patch),
            (true, true) => StartStep::Resume(self.suspend_patch(false)),
            (false, _) => StartStep::Resume([self.suspend_patch(false), patch].concat()),
        })
    }

    /// For a job that runs: JSON patch operations that write its admission again, if the list that held it is gone.
    /// `kubectl apply` of an unchanged AppWrapper does that, and the operator needs the list for each retry.
    pub fn reinject_patch(&self, grant: &AdmittedWorkload) -> Option<Vec<PatchOperation>> {
        let is_empty =
            |pods: &JobPodSet| matches!(&pods.slot.layout, Layout::List { clearing, .. } if clearing.is_empty());
        if self.kind.changes_at_rest || !self.pod_sets.iter().any(is_empty) {
            return None;
        }
        let (StartStep::Inject(patch) | StartStep::Resume(patch)) = self.start(grant).ok()?;
        Some(patch)
    }

    /// JSON patch operations that add to each pod set the tolerations that `wanted` gives for its template. Empty if it
    /// has them all, or if an admission is written in the job's own list already.
    pub fn tolerations_patch(&self, wanted: impl Fn(&PodTemplate) -> Vec<Toleration>) -> Vec<PatchOperation> {
        let (mut patch, mut entries, mut lacks_any) = (Vec::new(), Vec::new(), false);
        for pods in &self.pod_sets {
            let (mut added, mut all) = (PodSetInfo::default(), pods.template.steering.clone());
            added.tolerate(&wanted(&pods.template));
            all.tolerate(&added.tolerations);
            lacks_any |= all != pods.template.steering;
            patch.extend(pods.changes(&all));
            entries.push((&pods.slot, Entry { pod_set: &pods.name, added, all }));
        }
        patch.extend(write_lists(entries));
        if lacks_any && self.fault.is_none() && !self.has_filled_lists() { patch } else { Vec::new() }
    }

    /// JSON patch operations that set the suspend flag, and nothing else.
    pub fn suspend_patch(&self, is_suspended: bool) -> Vec<PatchOperation> {
        let SuspendMode::Field(flag) = self.kind.suspend_mode else { return Vec::new() };
        self.flag_scaffold.iter().cloned().chain([set(flag, is_suspended)]).collect()
    }

    /// None once the job is suspended and, as far as there is a Workload to go by, its templates are as they were.
    pub fn stop(&self, workload: Option<&SpecDigest>) -> Option<StopStep> {
        let mut restoration =
            self.restoration(workload.filter(|workload| self.is_stopping || self.has_injected_admission(workload)));
        if !self.is_suspended {
            let mut patch = self.suspend_patch(true);
            if self.kind.start_time.is_some() {
                patch.extend((!restoration.is_empty()).then(|| self.mark_as_stopping()));
            } else if !self.kind.changes_at_rest {
                patch.append(&mut restoration);
            }
            return Some(StopStep::Suspend(patch));
        }
        // The API server lets no Job end that has no start time, and the Job controller gives none to a suspended Job.
        if let Some((field, since)) = self.kind.start_time.zip(self.progress.ending_since.as_ref()) {
            return Some(if self.has_start_time {
                StopStep::Wait
            } else {
                StopStep::StartTime(vec![set(field, since)])
            });
        }
        if let Some(operations) = self.clear_start_time_patch() {
            return Some(StopStep::StartTime(operations));
        }
        if self.kind.changes_at_rest && self.progress.is_active && !restoration.is_empty() {
            return Some(StopStep::Wait);
        }
        restoration.extend(self.is_stopping.then(|| remove(annotation_pointer(keys::STOPPING))));
        (!restoration.is_empty()).then_some(StopStep::Restore(restoration))
    }

    pub fn clear_start_time_patch(&self) -> Option<Vec<PatchOperation>> {
        self.kind.start_time.filter(|_| self.has_start_time).map(|field| vec![remove(field)])
    }

    /// The JSON patch operation that says that the job is suspended, but its templates may not be restored yet.
    pub fn mark_as_stopping(&self) -> PatchOperation {
        self.annotating(&[(keys::STOPPING, "true")]).remove(0)
    }

    /// JSON patch operations that set these annotations on the job itself.
    pub(super) fn annotating(&self, annotations: &[(&str, &str)]) -> Vec<PatchOperation> {
        if !self.has_annotations {
            return vec![set("/metadata/annotations", BTreeMap::from_iter(annotations.iter().copied()))];
        }
        annotations.iter().map(|(key, value)| set(annotation_pointer(key), value)).collect()
    }

    fn restoration(&self, workload: Option<&SpecDigest>) -> Vec<PatchOperation> {
        let mut of_lists = Vec::from_iter(self.pod_sets.iter().map(|pods| pods.slot.clearing()));
        of_lists.dedup();
        let mut patch = of_lists.concat();
        let pairs = workload.into_iter().flat_map(|workload| self.pairs(workload));
        for (_, pods, asked) in pairs.filter(|(_, pods, _)| !matches!(pods.slot.layout, Layout::List { .. })) {
            let mut steering = asked.template.steering.clone();
            let is_own = |key: &str| self.kind.own_labels.contains(&key) || key == keys::JOB_NAME;
            let own = pods.template.steering.labels.iter().filter(|(key, _)| is_own(key));
            steering.labels.extend(own.map(|(key, value)| (key.clone(), value.clone())));
            // A template that could not be read is left alone.
            if steering != pods.template.steering && pods.template.containers != 0 {
                patch.extend(pods.changes(&steering));
            }
            if asked.min_count.is_some() && pods.count != asked.count {
                patch.extend(pods.resize(asked.count));
            }
        }
        patch
    }
}

impl Slot {
    pub(super) fn clearing(&self) -> &[PatchOperation] {
        if let Layout::List { clearing, .. } = &self.layout { clearing } else { &[] }
    }
}

/// The JSON patch operations that write each list once, with the entries of all the pod sets that share it.
fn write_lists(entries: Vec<(&Slot, Entry)>) -> Vec<PatchOperation> {
    let mut lists = BTreeMap::new();
    for (slot, entry) in entries {
        if let Layout::List { write, .. } = slot.layout {
            lists.entry(&slot.at).or_insert((write, Vec::new())).1.push(entry);
        }
    }
    lists.into_iter().flat_map(|(at, (write, entries))| write(at, &entries)).collect()
}

impl<'a> AdmittedWorkload<'a> {
    /// Adds to `steering` what the admission has for the pod set.
    pub(super) fn steer(
        &self,
        pods: &JobPodSet,
        mut steering: PodSetInfo,
    ) -> Result<(&'a PodSetAssignment, PodSetInfo), InjectError> {
        let assignment = self.admission.pod_set_assignments.iter().find(|assignment| *assignment.name == *pods.name);
        let assignment = assignment.ok_or_else(|| InjectError::MissingPodSet(pods.name.clone()))?;
        steering.annotations.insert(keys::POD_WORKLOAD.into(), self.workload.into());
        steering.annotations.extend(self.first_slice.map(|name| (keys::FIRST_SLICE.into(), name.into())));
        let marks = [
            (keys::POD_SET, assignment.name.as_str(), names::label_value as fn(&str) -> _),
            (keys::POD_LOCAL_QUEUE, &self.spec.queue, names::label_value),
            (keys::POD_CLUSTER_QUEUE, &self.admission.cluster_queue, names::dns_label),
        ];
        let marks = marks.into_iter().filter(|(_, value, check)| check(value).is_ok());
        steering.labels.extend(marks.map(|(key, value, _)| (key.to_owned(), value.to_owned())));
        steering.follow(assignment, self.checks, self.flavors)?;
        if assignment.topology_assignment.is_some() {
            steering.await_placement(&pods.template.steering.annotations);
        }
        Ok((assignment, steering))
    }
}

impl JobPodSet {
    pub(super) fn changes(&self, to: &PodSetInfo) -> Vec<PatchOperation> {
        let (from, Slot { at, layout, scaffold }) = (&self.template.steering, &self.slot);
        let (metadata, spec, gates) = match layout {
            Layout::Template => ("/metadata", "/spec", "/spec"),
            Layout::Flat => ("", "", "/template/spec"),
            Layout::List { .. } => return scaffold.clone(),
        };
        let changes = [
            change(format!("{at}{metadata}/labels"), &from.labels, &to.labels),
            change(format!("{at}{metadata}/annotations"), &from.annotations, &to.annotations),
            change(format!("{at}{spec}/nodeSelector"), &from.node_selector, &to.node_selector),
            change(format!("{at}{spec}/tolerations"), &from.tolerations, &to.tolerations),
            change(format!("{at}{gates}/schedulingGates"), &from.scheduling_gates, &to.scheduling_gates),
        ];
        scaffold.iter().cloned().chain(changes.into_iter().flatten()).collect()
    }

    fn resize(&self, count: impl Serialize) -> impl Iterator<Item = PatchOperation> {
        self.count_fields.iter().map(move |field| set(*field, &count))
    }
}

impl PodSetInfo {
    /// Adds what the flavors and the admission checks ask for.
    pub(crate) fn follow(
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

    /// Kueue follows a gated pod only if it has one of the topology annotations.
    fn await_placement(&mut self, own_annotations: &Labels) {
        if self.scheduling_gates.iter().all(|gate| gate.name != keys::TOPOLOGY_GATE) {
            self.scheduling_gates.push(PodSchedulingGate { name: keys::TOPOLOGY_GATE.to_owned() });
        }
        if ![REQUIRED, PREFERRED, UNCONSTRAINED].iter().any(|key| own_annotations.contains_key(*key)) {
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

/// A custom resource would keep an empty map or list that its user never wrote. The API server drops a null.
fn change<T: Default + PartialEq + Serialize>(field: String, from: &T, to: &T) -> Option<PatchOperation> {
    (from != to).then(|| set(field, Some(to).filter(|to| **to != T::default())))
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
