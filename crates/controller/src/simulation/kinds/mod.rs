//! The kinds of jobs. Each file plays the users of one kind and, if it has one, its controller.
//!
//! Objects are created as Berth's webhooks would leave them. Every pod requests one CPU.

pub(super) mod elastic_job;
pub(super) mod job;
pub(super) mod job_set;
mod pod;
pub(super) mod pod_group;

use berth_api::keys;
use serde_json::{Value, json};

use super::api_server::{ApiServer, JOB, NAMESPACE, job_kind};
use super::nodes::{GRACE_SECONDS, RACK};
use super::object_ext::ObjectExt;
use super::scenario::PRIORITIES;
use super::world::{Author, World};
use crate::watched_kind::WatchedKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Job,
    ElasticJob,
    JobSet,
    Pod,
    PodGroup,
}

impl Kind {
    pub(super) const ALL: [Self; 5] = [Self::Job, Self::ElasticJob, Self::JobSet, Self::Pod, Self::PodGroup];

    pub(super) fn of_workload(workload: &Value) -> Self {
        match workload["metadata"]["ownerReferences"][0].text(&["kind"]) {
            "Job" if workload.annotation(keys::ELASTIC) == "true" => Self::ElasticJob,
            "Job" => Self::Job,
            "JobSet" => Self::JobSet,
            _ if workload.annotation(keys::IS_GROUP) == "true" => Self::PodGroup,
            _ => Self::Pod,
        }
    }

    /// The kind of the object that the user creates.
    pub(super) fn watched_kind(self) -> WatchedKind {
        match self {
            Self::Job | Self::ElasticJob => JOB,
            Self::JobSet => job_kind("JobSet"),
            Self::Pod | Self::PodGroup => WatchedKind::Pod,
        }
    }
}

/// A job as its user first asked for it.
#[derive(Clone, Debug)]
pub(super) struct Submission {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) queue: &'static str,
    pub(super) user: Option<&'static str>,
    pub(super) priority: &'static str,
    /// A single pod ignores this.
    pub(super) pods: u64,
    pub(super) requires_rack: bool,
    /// The Job that must end first.
    pub(super) after: Option<String>,
}

impl Submission {
    pub(super) fn create(&self, world: &mut World) {
        let manifest = match self.kind {
            Kind::Job => job::manifest(self, &mut world.rng),
            Kind::ElasticJob => elastic_job::manifest(self, &mut world.rng),
            Kind::JobSet => job_set::manifest(self),
            Kind::Pod => pod::manifest(self, &self.name),
            Kind::PodGroup => return pod_group::sync(world, &self.name),
        };
        world.create(Author::User, self.kind.watched_kind(), manifest);
    }

    /// Makes a random change. The job must not have ended.
    pub(super) fn edit(&self, world: &mut World) {
        match self.kind {
            Kind::Job => job::edit(self, world),
            Kind::ElasticJob => elastic_job::resize(world, &self.name),
            Kind::JobSet | Kind::Pod => self.change_priority(world),
            Kind::PodGroup => pod_group::delete_member(self, world),
        }
    }

    pub(super) fn delete(&self, world: &mut World) {
        world.jobs.remove(&self.name);
        match self.kind {
            Kind::PodGroup => pod_group::delete(self, world),
            _ => world.delete(Author::User, self.kind.watched_kind(), &self.name),
        }
    }

    pub(super) fn has_ended(&self, server: &ApiServer) -> bool {
        match self.kind {
            Kind::Pod => pod::has_ended(self, server),
            Kind::PodGroup => pod_group::has_succeeded(self, server),
            _ => server.get(self.kind.watched_kind(), &self.name).unwrap().has_ended(),
        }
    }

    fn change_priority(&self, world: &mut World) {
        let patch = json!({"metadata": {"labels": {keys::PRIORITY_CLASS: world.rng.pick(&PRIORITIES)}}});
        world.patch(Author::User, self.kind.watched_kind(), &self.name, &patch);
    }

    fn metadata(&self) -> Value {
        let labels = json!({keys::QUEUE: self.queue, keys::PRIORITY_CLASS: self.priority});
        let mut metadata = json!({"name": self.name, "namespace": NAMESPACE, "labels": labels});
        self.user.into_iter().for_each(|user| metadata["annotations"] = json!({keys::USER: user}));
        self.after.iter().for_each(|job| metadata["annotations"][keys::AFTER] = format!("job/{job}:ended").into());
        metadata
    }

    fn pod_template(&self) -> Value {
        let container = json!({"name": "main", "image": "work", "resources": {"requests": {"cpu": "1"}}});
        let mut template = json!({"spec": {"containers": [container], "terminationGracePeriodSeconds": GRACE_SECONDS}});
        if self.requires_rack {
            template["metadata"] = json!({"annotations": {"kueue.x-k8s.io/podset-required-topology": RACK}});
        }
        template
    }
}
