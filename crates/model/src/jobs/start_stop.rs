//! The JSON patches that start and stop a job.
//!
//! Starting injects the admission into the job's pod templates, such as the flavors' node selectors and tolerations,
//! and resumes the job. Stopping suspends the job, and restores its templates from the Workload.

use std::collections::BTreeMap;

use berth_api::json::patch::{annotation_pointer, remove, set};
use berth_api::resources::{Admission, AdmissionCheckState, PodSetAssignment, ResourceFlavorSpec};
use berth_api::{keys, names};
use berth_engine::Labels;
use json_patch::PatchOperation;
use k8s_openapi::api::core::v1::{PodSchedulingGate, Toleration};
use serde::Serialize;

use super::SuspendMode;
use super::digest::{JobDigest, JobPodSet};
use super::topology::{PREFERRED, REQUIRED, UNCONSTRAINED};
use crate::digest::SpecDigest;
use crate::pod::{InjectError, PodSetInfo, PodTemplate};

/// Where in a job the admission of one pod set is injected.
#[derive(Clone, Debug)]
pub(super) struct InjectionSite {
    /// A JSON pointer.
    pub(super) at: String,
    pub(super) layout: Layout,
    /// Patch operations that must come first, for example to create missing parent fields.
    pub(super) setup_patch: Vec<PatchOperation>,
}

#[derive(Clone, Debug)]
pub(super) enum Layout {
    /// In a pod template, or in a pod.
    Template,
    /// In sibling fields of one object, as in Spark. Scheduling gates go into the pod template beside those fields.
    Flat,
    /// In a list of overrides that the operator applies to the templates. Each pod set that shares the list has its own
    /// entry.
    List {
        /// Makes the patch that writes the entries into the list at the given pointer.
        write: fn(&str, &[ListEntry]) -> Vec<PatchOperation>,
        /// The patch that removes the entries of an earlier admission. Empty if there are none.
        clear_patch: Vec<PatchOperation>,
    },
}

/// One pod set's entry in a [`Layout::List`].
pub(super) struct ListEntry<'a> {
    pub(super) pod_set: &'a str,
    /// What the admission adds.
    pub(super) added: PodSetInfo,
    /// The template's own values, together with what the admission adds.
    pub(super) all: PodSetInfo,
}

/// The parts of an admitted Workload that are injected into its job.
pub struct AdmittedWorkload<'a> {
    pub workload: &'a str,
    /// For an elastic job, the name of its first slice.
    pub first_slice: Option<&'a str>,
    pub spec: &'a SpecDigest,
    pub admission: &'a Admission,
    pub checks: &'a [AdmissionCheckState],
    pub flavors: &'a BTreeMap<String, ResourceFlavorSpec>,
}

/// The next step in starting a job, as JSON patch operations.
#[derive(Debug, PartialEq)]
pub enum StartStep {
    /// Injects the admission, and leaves the job suspended for now.
    Inject(Vec<PatchOperation>),
    Resume(Vec<PatchOperation>),
}

/// The next step in stopping a job, as JSON patch operations.
#[derive(Debug, PartialEq)]
pub enum StopStep {
    Suspend(Vec<PatchOperation>),
    /// Sets or clears the start time. This patch is for the status subresource.
    StartTime(Vec<PatchOperation>),
    /// The templates cannot be restored yet, because the job is still active or is about to finish.
    Wait,
    Restore(Vec<PatchOperation>),
}

impl JobDigest {
    /// The next step in injecting the admission and resuming the job.
    pub fn start(&self, admitted: &AdmittedWorkload) -> Result<StartStep, InjectError> {
        let (mut patch, mut entries) = (Vec::new(), Vec::new());
        for pods in &self.pod_sets {
            let (assignment, all) = admitted.inject(pods, pods.template.info.clone())?;
            patch.extend(pods.changes(&all));
            if let Layout::List { .. } = pods.site.layout {
                let (_, added) = admitted.inject(pods, PodSetInfo::default())?;
                entries.push((&pods.site, ListEntry { pod_set: &pods.name, added, all }));
            }
            let may_shrink =
                admitted.spec.pod_set_index(&pods.name).and_then(|index| admitted.spec.pod_sets[index].min_count);
            patch.extend(may_shrink.and(assignment.count).iter().flat_map(|count| pods.resize(count)));
        }
        patch.extend(write_lists(entries));
        Ok(match (self.kind.changes_only_while_suspended, self.has_injected_lists()) {
            (true, false) => StartStep::Inject(patch),
            (true, true) => StartStep::Resume(self.suspend_patch(false)),
            (false, _) => StartStep::Resume([self.suspend_patch(false), patch].concat()),
        })
    }

    /// The patch that injects the admission into a running job again, if its list of overrides is gone. `kubectl apply`
    /// of an unchanged AppWrapper removes the list, and the operator needs it for each retry.
    pub fn reinject_patch(&self, admitted: &AdmittedWorkload) -> Option<Vec<PatchOperation>> {
        let is_empty =
            |pods: &JobPodSet| matches!(&pods.site.layout, Layout::List { clear_patch, .. } if clear_patch.is_empty());
        if self.kind.changes_only_while_suspended || !self.pod_sets.iter().any(is_empty) {
            return None;
        }
        let (StartStep::Inject(patch) | StartStep::Resume(patch)) = self.start(admitted).ok()?;
        Some(patch)
    }

    /// The patch that adds to each pod set the tolerations that `wanted` gives for its template. Empty if the job has
    /// them all, or if its list of overrides already holds an admission.
    pub fn tolerations_patch(&self, wanted: impl Fn(&PodTemplate) -> Vec<Toleration>) -> Vec<PatchOperation> {
        let (mut patch, mut entries, mut lacks_any) = (Vec::new(), Vec::new(), false);
        for pods in &self.pod_sets {
            let (mut added, mut all) = (PodSetInfo::default(), pods.template.info.clone());
            added.tolerate(&wanted(&pods.template));
            all.tolerate(&added.tolerations);
            lacks_any |= all != pods.template.info;
            patch.extend(pods.changes(&all));
            entries.push((&pods.site, ListEntry { pod_set: &pods.name, added, all }));
        }
        patch.extend(write_lists(entries));
        if lacks_any && self.fault.is_none() && !self.has_injected_lists() { patch } else { Vec::new() }
    }

    /// The patch that sets the suspend field, and nothing else.
    pub fn suspend_patch(&self, is_suspended: bool) -> Vec<PatchOperation> {
        let SuspendMode::Field(field) = self.kind.suspend_mode else { return Vec::new() };
        self.suspend_setup.iter().cloned().chain([set(field, is_suspended)]).collect()
    }

    /// The next step in stopping the job. None once it is suspended and, if a Workload is given, its templates are
    /// restored.
    pub fn stop(&self, workload: Option<&SpecDigest>) -> Option<StopStep> {
        let mut restore_patch =
            self.restore_patch(workload.filter(|workload| self.is_stopping || self.has_injected_admission(workload)));
        if !self.is_suspended {
            let mut patch = self.suspend_patch(true);
            if self.kind.start_time.is_some() {
                patch.extend((!restore_patch.is_empty()).then(|| self.mark_as_stopping()));
            } else if !self.kind.changes_only_while_suspended {
                patch.append(&mut restore_patch);
            }
            return Some(StopStep::Suspend(patch));
        }
        // The API server does not let a Job finish without a start time, and the Job controller sets none on a
        // suspended Job.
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
        if self.kind.changes_only_while_suspended && self.progress.is_active && !restore_patch.is_empty() {
            return Some(StopStep::Wait);
        }
        restore_patch.extend(self.is_stopping.then(|| remove(annotation_pointer(keys::STOPPING))));
        (!restore_patch.is_empty()).then_some(StopStep::Restore(restore_patch))
    }

    pub fn clear_start_time_patch(&self) -> Option<Vec<PatchOperation>> {
        self.kind.start_time.filter(|_| self.has_start_time).map(|field| vec![remove(field)])
    }

    /// The patch operation that marks the job as suspended with its templates possibly not yet restored.
    pub fn mark_as_stopping(&self) -> PatchOperation {
        self.annotating(&[(keys::STOPPING, "true")]).remove(0)
    }

    /// The patch that sets these annotations on the job itself.
    pub(super) fn annotating(&self, annotations: &[(&str, &str)]) -> Vec<PatchOperation> {
        if !self.has_annotations {
            return vec![set("/metadata/annotations", BTreeMap::from_iter(annotations.iter().copied()))];
        }
        annotations.iter().map(|(key, value)| set(annotation_pointer(key), value)).collect()
    }

    fn restore_patch(&self, workload: Option<&SpecDigest>) -> Vec<PatchOperation> {
        let mut of_lists = Vec::from_iter(self.pod_sets.iter().map(|pods| pods.site.clear_patch()));
        of_lists.dedup();
        let mut patch = of_lists.concat();
        let pairs = workload.into_iter().flat_map(|workload| self.pairs(workload));
        for (_, pods, original) in pairs.filter(|(_, pods, _)| !matches!(pods.site.layout, Layout::List { .. })) {
            let mut info = original.template.info.clone();
            let is_controller_label = |key: &str| self.kind.controller_labels.contains(&key) || key == keys::JOB_NAME;
            let kept = pods.template.info.labels.iter().filter(|(key, _)| is_controller_label(key));
            info.labels.extend(kept.map(|(key, value)| (key.clone(), value.clone())));
            // A template that could not be read is left alone.
            if info != pods.template.info && pods.template.containers != 0 {
                patch.extend(pods.changes(&info));
            }
            if original.min_count.is_some() && pods.count != original.count {
                patch.extend(pods.resize(original.count));
            }
        }
        patch
    }
}

impl InjectionSite {
    pub(super) fn clear_patch(&self) -> &[PatchOperation] {
        if let Layout::List { clear_patch, .. } = &self.layout { clear_patch } else { &[] }
    }
}

/// The patch that writes each list once, with the entries of all the pod sets that share it.
fn write_lists(entries: Vec<(&InjectionSite, ListEntry)>) -> Vec<PatchOperation> {
    let mut lists = BTreeMap::new();
    for (site, entry) in entries {
        if let Layout::List { write, .. } = site.layout {
            lists.entry(&site.at).or_insert((write, Vec::new())).1.push(entry);
        }
    }
    lists.into_iter().flat_map(|(at, (write, entries))| write(at, &entries)).collect()
}

impl<'a> AdmittedWorkload<'a> {
    /// Adds the pod set's admission to `info`.
    pub(super) fn inject(
        &self,
        pods: &JobPodSet,
        mut info: PodSetInfo,
    ) -> Result<(&'a PodSetAssignment, PodSetInfo), InjectError> {
        let assignment = self.admission.pod_set_assignments.iter().find(|assignment| *assignment.name == *pods.name);
        let assignment = assignment.ok_or_else(|| InjectError::MissingPodSet(pods.name.clone()))?;
        info.annotations.insert(keys::POD_WORKLOAD.into(), self.workload.into());
        info.annotations.remove(keys::USER);
        info.annotations.extend(self.spec.user.as_ref().map(|user| (keys::USER.into(), user.to_string())));
        info.annotations.extend(self.first_slice.map(|name| (keys::FIRST_SLICE.into(), name.into())));
        let labels = [
            (keys::POD_SET, assignment.name.as_str(), names::label_value as fn(&str) -> _),
            (keys::POD_LOCAL_QUEUE, &self.spec.queue, names::label_value),
            (keys::POD_CLUSTER_QUEUE, &self.admission.cluster_queue, names::dns_label),
        ];
        let labels = labels.into_iter().filter(|(_, value, check)| check(value).is_ok());
        info.labels.extend(labels.map(|(key, value, _)| (key.to_owned(), value.to_owned())));
        info.labels.extend(self.spec.is_from_manager.then(|| (keys::WORKER_POD.into(), true.to_string())));
        info.add_assignment(assignment, self.checks, self.flavors)?;
        if assignment.topology_assignment.is_some() {
            add_topology_gate(&mut info, &pods.template.info.annotations);
        }
        Ok((assignment, info))
    }
}

impl JobPodSet {
    /// The patch that changes the template's [`PodSetInfo`] to `to`.
    pub(super) fn changes(&self, to: &PodSetInfo) -> Vec<PatchOperation> {
        let (from, InjectionSite { at, layout, setup_patch }) = (&self.template.info, &self.site);
        let (metadata, spec, gates) = match layout {
            Layout::Template => ("/metadata", "/spec", "/spec"),
            Layout::Flat => ("", "", "/template/spec"),
            Layout::List { .. } => return setup_patch.clone(),
        };
        let changes = [
            change(format!("{at}{metadata}/labels"), &from.labels, &to.labels),
            change(format!("{at}{metadata}/annotations"), &from.annotations, &to.annotations),
            change(format!("{at}{spec}/nodeSelector"), &from.node_selector, &to.node_selector),
            change(format!("{at}{spec}/tolerations"), &from.tolerations, &to.tolerations),
            change(format!("{at}{gates}/schedulingGates"), &from.scheduling_gates, &to.scheduling_gates),
        ];
        setup_patch.iter().cloned().chain(changes.into_iter().flatten()).collect()
    }

    fn resize(&self, count: impl Serialize) -> impl Iterator<Item = PatchOperation> {
        self.count_fields.iter().map(move |field| set(*field, &count))
    }
}

/// The patch operation that changes a field, if it differs. An empty value is written as null, which the API server
/// drops. A custom resource would keep an empty map or list that its user never wrote.
fn change<T: Default + PartialEq + Serialize>(field: String, from: &T, to: &T) -> Option<PatchOperation> {
    (from != to).then(|| set(field, Some(to).filter(|to| **to != T::default())))
}

/// Adds the topology gate. Kueue ungates only pods that have one of the topology annotations, so one is added if it
/// is missing.
fn add_topology_gate(info: &mut PodSetInfo, template_annotations: &Labels) {
    if info.scheduling_gates.iter().all(|gate| gate.name != keys::TOPOLOGY_GATE) {
        info.scheduling_gates.push(PodSchedulingGate { name: keys::TOPOLOGY_GATE.to_owned() });
    }
    if ![REQUIRED, PREFERRED, UNCONSTRAINED].iter().any(|key| template_annotations.contains_key(*key)) {
        info.annotations.insert(UNCONSTRAINED.to_owned(), true.to_string());
    }
}
