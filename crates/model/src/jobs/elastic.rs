//! Elastic jobs, which are resized while they run.
//!
//! Their pods are gated, and only as many are ungated as there is quota for. Scaling down lowers the counts of the
//! Workload. Scaling up creates a second Workload, a *slice*, which replaces the first once it is admitted.

use berth_api::config::Settings;
use berth_api::json::patch::set;
use berth_api::json::{annotation, at, has_gate, put, put_gate};
use berth_api::keys;
use berth_api::resources::{ReclaimablePod, Workload};
use berth_api::validation::ValidationRules;
use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::reader::{JobReader, PodSetSource};
use super::topology::UNCONSTRAINED;
use super::{Elasticity, JobDigest, JobKind, workload_name};
use crate::digest::SpecDigest;

/// Kueue writes these two annotations on a job that is resized through its child RayCluster.
const SIZES: &str = "kueue.x-k8s.io/raycluster-podset-replica-sizes";
const CHILD_GENERATION: &str = "kueue.x-k8s.io/raycluster-generation";

#[derive(Clone, Debug)]
pub(super) struct Elastic {
    generation: i64,
    child: Option<Child>,
}

/// The RayCluster through which a job is resized.
#[derive(Clone, Debug)]
struct Child {
    name: String,
    /// The pod counts in the spec of the job itself.
    job_counts: Vec<u32>,
    /// Empty while there is no child.
    generation: String,
    /// The job's current annotations [`SIZES`] and [`CHILD_GENERATION`].
    annotations: [Option<String>; 2],
}

/// The admitted slice that a new slice will replace.
pub struct Predecessor<'a> {
    pub name: &'a str,
    pub first_slice: &'a str,
    pub spec: &'a SpecDigest,
}

pub(super) fn is_requested(job: &Value, rules: ValidationRules) -> bool {
    rules.elastic_jobs && annotation(job, keys::ELASTIC) == Some("true")
}

impl JobKind {
    fn gates_its_templates(&self) -> bool {
        matches!(self.elasticity, Elasticity::Direct | Elasticity::ThroughChild { is_gated: true, .. })
    }
}

pub(super) fn gate_templates(kind: &JobKind, job: &mut Value, rules: ValidationRules) {
    if kind.gates_its_templates() && is_requested(job, rules) {
        let sources = (kind.pod_sets)(&mut JobReader::alone(job)).into_iter();
        let templates: Vec<_> =
            sources.filter(|pods| pods.template["spec"].is_object()).map(|pods| pods.origin).collect();
        templates.iter().for_each(|template| put_gate(job, template, keys::ELASTIC));
    }
}

impl Elastic {
    /// None if the job's new pods would not be gated. Such a job is not elastic, even if it has the annotation.
    pub(super) fn read(kind: &JobKind, job: &Value, sources: &[PodSetSource], settings: &Settings) -> Option<Self> {
        annotation(job, keys::ELASTIC).filter(|_| is_requested(job, settings.rules()))?;
        let child = match kind.elasticity {
            Elasticity::None => return None,
            Elasticity::Direct => None,
            Elasticity::ThroughChild { name, .. } => Some(Child {
                name: at(job, name).as_str().unwrap_or_default().to_owned(),
                job_counts: sources.iter().map(|pods| pods.count).collect(),
                generation: String::new(),
                annotations: [SIZES, CHILD_GENERATION].map(|key| annotation(job, key).map(str::to_owned)),
            }),
        };
        let is_gated =
            !kind.gates_its_templates() || sources.iter().all(|pods| has_gate(&pods.template, keys::ELASTIC));
        is_gated.then(|| Self { generation: job["metadata"]["generation"].as_i64().unwrap_or(1), child })
    }
}

impl JobDigest {
    pub fn is_elastic(&self) -> bool {
        self.elastic.is_some()
    }

    /// The name of the child through which the job is resized.
    pub fn resized_child(&self) -> Option<&str> {
        Some(&self.elastic.as_ref()?.child.as_ref()?.name)
    }

    /// Takes the job's pod counts from its child, which is given with its generation. KubeRay copies the job's counts
    /// only when it starts the cluster, so a running cluster decides which pods there will be. If the child is missing
    /// or suspended, the job's own counts apply.
    pub fn follow_child(&mut self, found: Option<(&Self, i64)>) {
        let Some(child) = self.elastic.as_mut().and_then(|elastic| elastic.child.as_mut()) else { return };
        child.generation = found.map(|(_, generation)| generation.to_string()).unwrap_or_default();
        let of_child = found.filter(|(found, _)| !found.is_suspended).map_or(&[][..], |(found, _)| &found.pod_sets);
        for (pods, own_count) in self.pod_sets.iter_mut().zip(&child.job_counts) {
            pods.count = of_child.iter().find(|other| other.name == pods.name).map_or(*own_count, |other| other.count);
        }
    }

    /// The patch that updates the job's annotations about its child. Empty if they are up to date.
    pub fn child_annotations_patch(&self) -> Vec<PatchOperation> {
        let Some(child) = self.elastic.as_ref().and_then(|elastic| elastic.child.as_ref()) else { return Vec::new() };
        let sizes =
            self.pod_sets.iter().map(|pods| format!(r#"{{"name":{},"count":{}}}"#, json!(pods.name), pods.count));
        let sizes = format!("[{}]", Vec::from_iter(sizes).join(","));
        if child.annotations.each_ref().map(Option::as_ref) == [Some(&sizes), Some(&child.generation)] {
            return Vec::new();
        }
        self.annotating(&[(SIZES, &sizes), (CHILD_GENERATION, &child.generation)])
    }

    /// Whether the job needs more pods than the Workload holds quota for.
    pub fn outgrows(&self, workload: &SpecDigest, reclaimable: &[ReclaimablePod]) -> bool {
        self.is_elastic()
            && self
                .pairs(workload)
                .any(|(job_index, _, of_workload)| self.needed(job_index) > of_workload.unfinished(reclaimable))
    }

    /// The patch that gives the Workload the job's pod counts.
    ///
    /// `reclaimable` is given if the Workload holds quota. The counts can then only fall, and still include the
    /// reclaimable pods. They do not fall below the pods that are `running` in each pod set, since the job may scale up
    /// again before its controller has stopped any.
    pub fn resize_patch(
        &self,
        workload: &SpecDigest,
        reclaimable: Option<&[ReclaimablePod]>,
        running: &[u32],
    ) -> Vec<PatchOperation> {
        let resize =
            |(job_index, of_job, of_workload): (_, &super::digest::JobPodSet, &crate::digest::PodSetDigest)| {
                let index = workload.pod_set_index(&of_job.name)?;
                let needed = self.needed(job_index).max(running.get(index).copied().unwrap_or(0));
                let minimum =
                    |reclaimable| needed.saturating_add(of_workload.count - of_workload.unfinished(reclaimable));
                let count = reclaimable
                    .map_or(of_job.count, |reclaimable| of_job.count.max(minimum(reclaimable)).min(of_workload.count));
                let field = format!("/spec/podSets/{index}/count");
                (count != of_workload.count).then(|| set(field, count))
            };
        self.pairs(workload).filter(|_| self.is_elastic()).filter_map(resize).collect()
    }

    /// Turns the job's new Workload into a slice, under a name that is not taken.
    pub fn slice(
        &self,
        workload: &mut Workload,
        (replaced_slice, settings): (Option<Predecessor>, &Settings),
        is_taken: impl Fn(&str) -> bool,
    ) {
        let owner = workload.metadata.owner_references.iter().flatten().next();
        let Some((elastic, owner)) = self.elastic.as_ref().zip(owner) else { return };
        let child = elastic.child.as_ref().map(|child| &child.generation).filter(|generation| !generation.is_empty());
        let mut extra = child.map_or(elastic.generation.to_string(), |child| format!("{}_{child}", elastic.generation));
        let name = loop {
            match super::configured_name(workload_name(self.kind, (&owner.name, &owner.uid), Some(&extra)), settings) {
                name if is_taken(&name) => extra.push('+'),
                name => break name,
            }
        };
        let namespace = workload.metadata.namespace.as_deref().unwrap_or_default();
        let first = replaced_slice.as_ref().map_or(name.as_str(), |replaced_slice| replaced_slice.first_slice);
        let replaced = replaced_slice
            .as_ref()
            .map(|replaced_slice| (keys::REPLACES, format!("{namespace}/{}", replaced_slice.name)));
        let annotations =
            [(keys::ELASTIC, "true".to_owned()), (keys::FIRST_SLICE, first.to_owned())].into_iter().chain(replaced);
        workload
            .metadata
            .annotations
            .get_or_insert_default()
            .extend(annotations.map(|(key, value)| (key.to_owned(), value)));
        workload.metadata.name = Some(name);
        for (pods, of_job) in workload.spec.pod_sets.iter_mut().zip(&self.pod_sets) {
            pods.count = i32::try_from(of_job.count).unwrap_or(i32::MAX);
            // The job's templates contain the admission by now. The slice needs the original templates, from which the
            // job is restored.
            let earlier = replaced_slice.as_ref().and_then(|replaced_slice| {
                replaced_slice.spec.pod_sets.get(replaced_slice.spec.pod_set_index(&of_job.name)?)
            });
            let Some(info) = earlier.map(|earlier| &earlier.template.info) else { continue };
            if let Some(request) =
                pods.topology_request.as_mut().filter(|_| !info.annotations.contains_key(UNCONSTRAINED))
            {
                request.unconstrained = None;
            }
            pods.topology_request.take_if(|request| *request == Default::default());
            put(&mut pods.template, "/metadata/labels", json!(info.labels));
            put(&mut pods.template, "/metadata/annotations", json!(info.annotations));
            put(&mut pods.template, "/spec/nodeSelector", json!(info.node_selector));
            put(&mut pods.template, "/spec/tolerations", json!(info.tolerations));
            put(&mut pods.template, "/spec/schedulingGates", json!(info.scheduling_gates));
        }
    }
}
