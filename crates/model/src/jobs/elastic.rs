//! Jobs that are resized while they run.
//!
//! Their pods are gated, and let through as far as quota is held. Shrinking lowers the counts of the Workload. Growth
//! makes a second Workload, a *slice*, which takes over once it is admitted.

use berth_api::config::Settings;
use berth_api::json::patch::set;
use berth_api::json::{annotation, at, has_gate, put, put_gate};
use berth_api::keys;
use berth_api::resources::{ReclaimablePod, Workload};
use berth_api::validation::ValidationRules;
use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::reading::{PodSource, Reading};
use super::topology::UNCONSTRAINED;
use super::{Elasticity, JobDigest, JobKind, workload_name};
use crate::digest::SpecDigest;

/// What Kueue notes on a job that is resized through its child.
const SIZES: &str = "kueue.x-k8s.io/raycluster-podset-replica-sizes";
const CHILD_GENERATION: &str = "kueue.x-k8s.io/raycluster-generation";

#[derive(Clone, Debug)]
pub(super) struct Elastic {
    generation: i64,
    child: Option<Child>,
}

#[derive(Clone, Debug)]
struct Child {
    name: String,
    own_counts: Vec<u32>,
    /// Empty while there is no child.
    generation: String,
    /// The values of [`SIZES`] and [`CHILD_GENERATION`].
    noted: [Option<String>; 2],
}

/// The Workload that holds quota for a job that has grown.
pub struct Predecessor<'a> {
    pub name: &'a str,
    pub first_slice: &'a str,
    pub spec: &'a SpecDigest,
}

pub(super) fn is_asked_for(job: &Value, rules: ValidationRules) -> bool {
    rules.elastic_jobs && annotation(job, keys::ELASTIC) == Some("true")
}

impl JobKind {
    fn gates_its_templates(&self) -> bool {
        matches!(self.elasticity, Elasticity::Own | Elasticity::ThroughChild { is_gated: true, .. })
    }
}

pub(super) fn gate_templates(kind: &JobKind, job: &mut Value, rules: ValidationRules) {
    if kind.gates_its_templates() && is_asked_for(job, rules) {
        let sources = (kind.pod_sets)(&mut Reading::alone(job)).into_iter();
        let templates: Vec<_> =
            sources.filter(|pods| pods.template["spec"].is_object()).map(|pods| pods.origin).collect();
        templates.iter().for_each(|template| put_gate(job, template, keys::ELASTIC));
    }
}

impl Elastic {
    /// None for a job whose new pods would not be gated: it is an ordinary job, whatever it asks for.
    pub(super) fn read(kind: &JobKind, job: &Value, sources: &[PodSource], settings: &Settings) -> Option<Self> {
        annotation(job, keys::ELASTIC).filter(|_| is_asked_for(job, settings.rules()))?;
        let child = match kind.elasticity {
            Elasticity::None => return None,
            Elasticity::Own => None,
            Elasticity::ThroughChild { name, .. } => Some(Child {
                name: at(job, name).as_str().unwrap_or_default().to_owned(),
                own_counts: sources.iter().map(|pods| pods.count).collect(),
                generation: String::new(),
                noted: [SIZES, CHILD_GENERATION].map(|key| annotation(job, key).map(str::to_owned)),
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

    /// The name of the child through which it is resized.
    pub fn resized_child(&self) -> Option<&str> {
        Some(&self.elastic.as_ref()?.child.as_ref()?.name)
    }

    /// Takes its counts from that child, given with its generation, or goes back to its own. KubeRay passes the job's
    /// counts on only when it starts the cluster, so those of a cluster that is not suspended say which pods there will be.
    pub fn follow_child(&mut self, found: Option<(&Self, i64)>) {
        let Some(child) = self.elastic.as_mut().and_then(|elastic| elastic.child.as_mut()) else { return };
        child.generation = found.map(|(_, generation)| generation.to_string()).unwrap_or_default();
        let theirs = found.filter(|(found, _)| !found.is_suspended).map_or(&[][..], |(found, _)| &found.pod_sets);
        for (pods, own_count) in self.pod_sets.iter_mut().zip(&child.own_counts) {
            pods.count = theirs.iter().find(|other| other.name == pods.name).map_or(*own_count, |other| other.count);
        }
    }

    /// JSON patch operations that bring the job's notes of its child up to date. Empty if they are.
    pub fn child_annotations_patch(&self) -> Vec<PatchOperation> {
        let Some(child) = self.elastic.as_ref().and_then(|elastic| elastic.child.as_ref()) else { return Vec::new() };
        let sizes =
            self.pod_sets.iter().map(|pods| format!(r#"{{"name":{},"count":{}}}"#, json!(pods.name), pods.count));
        let sizes = format!("[{}]", Vec::from_iter(sizes).join(","));
        if child.noted.each_ref().map(Option::as_ref) == [Some(&sizes), Some(&child.generation)] {
            return Vec::new();
        }
        self.annotating(&[(SIZES, &sizes), (CHILD_GENERATION, &child.generation)])
    }

    /// Whether it needs more pods than the Workload holds quota for.
    pub fn outgrows(&self, workload: &SpecDigest, done: &[ReclaimablePod]) -> bool {
        self.is_elastic() && self.pairs(workload).any(|(place, _, theirs)| self.needed(place) > theirs.unfinished(done))
    }

    /// JSON patch operations that give the Workload the job's counts. While it holds quota they can only fall, and
    /// `done` are its reclaimable pods, which are taken off them. Nor do they fall below the pods that are `running` in
    /// each of its pod sets, since the job may grow again before its controller has stopped any.
    pub fn resize_patch(
        &self,
        workload: &SpecDigest,
        done: Option<&[ReclaimablePod]>,
        running: &[u32],
    ) -> Vec<PatchOperation> {
        let resize = |(place, own, theirs): (_, &super::digest::JobPodSet, &crate::digest::PodSetDigest)| {
            let index = workload.pod_set_index(&own.name)?;
            let needed = self.needed(place).max(running.get(index).copied().unwrap_or(0));
            let least = |done| needed.saturating_add(theirs.count - theirs.unfinished(done));
            let count = done.map_or(own.count, |done| own.count.max(least(done)).min(theirs.count));
            let field = format!("/spec/podSets/{index}/count");
            (count != theirs.count).then(|| set(field, count))
        };
        self.pairs(workload).filter(|_| self.is_elastic()).filter_map(resize).collect()
    }

    /// Makes the job's Workload a slice, under a name that is not taken.
    pub fn slice(&self, workload: &mut Workload, before: Option<Predecessor>, is_taken: impl Fn(&str) -> bool) {
        let owner = workload.metadata.owner_references.iter().flatten().next();
        let Some((elastic, owner)) = self.elastic.as_ref().zip(owner) else { return };
        let child = elastic.child.as_ref().map(|child| &child.generation).filter(|generation| !generation.is_empty());
        let mut extra = child.map_or(elastic.generation.to_string(), |child| format!("{}_{child}", elastic.generation));
        let name = loop {
            match workload_name(self.kind, (&owner.name, &owner.uid), Some(&extra)) {
                name if is_taken(&name) => extra.push('+'),
                name => break name,
            }
        };
        let namespace = workload.metadata.namespace.as_deref().unwrap_or_default();
        let first = before.as_ref().map_or(name.as_str(), |before| before.first_slice);
        let replaced = before.as_ref().map(|before| (keys::REPLACES, format!("{namespace}/{}", before.name)));
        let marks =
            [(keys::ELASTIC, "true".to_owned()), (keys::FIRST_SLICE, first.to_owned())].into_iter().chain(replaced);
        workload.metadata.annotations.get_or_insert_default().extend(marks.map(|(key, value)| (key.to_owned(), value)));
        workload.metadata.name = Some(name);
        for (pods, own) in workload.spec.pod_sets.iter_mut().zip(&self.pod_sets) {
            pods.count = i32::try_from(own.count).unwrap_or(i32::MAX);
            // The job is steered by now, and must be restored to what it was before.
            let earlier =
                before.as_ref().and_then(|before| before.spec.pod_sets.get(before.spec.pod_set_index(&own.name)?));
            let Some(steering) = earlier.map(|earlier| &earlier.template.steering) else { continue };
            if let Some(request) =
                pods.topology_request.as_mut().filter(|_| !steering.annotations.contains_key(UNCONSTRAINED))
            {
                request.unconstrained = None;
            }
            pods.topology_request.take_if(|request| *request == Default::default());
            put(&mut pods.template, "/metadata/labels", json!(steering.labels));
            put(&mut pods.template, "/metadata/annotations", json!(steering.annotations));
            put(&mut pods.template, "/spec/nodeSelector", json!(steering.node_selector));
            put(&mut pods.template, "/spec/tolerations", json!(steering.tolerations));
            put(&mut pods.template, "/spec/schedulingGates", json!(steering.scheduling_gates));
        }
    }
}
