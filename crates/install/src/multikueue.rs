//! The least permissions that a MultiKueue manager needs on a worker.

use berth_api::aggregated::{self, PLANS};
use berth_api::config::Settings;
use berth_api::resources::GROUP;
use berth_api::user;
use berth_model::jobs::{JOB_KINDS, JobKind};

pub struct WorkerRule {
    pub group: &'static str,
    pub resource: &'static str,
    pub verbs: &'static [&'static str],
    /// What is lost without it. None if jobs cannot be sent then.
    pub optional_for: Option<&'static str>,
}

/// The kinds that a manager with these settings sends.
pub fn dispatched_kinds(settings: &Settings) -> impl Iterator<Item = &'static JobKind> {
    JOB_KINDS.iter().copied().filter(|kind| kind.can_be_dispatched() && kind.is_followed(settings))
}

pub fn worker_rules(settings: &Settings) -> Vec<WorkerRule> {
    const OWN: &[&str] = &["create", "delete", "list", "watch"];
    const EDIT: &[&str] = &["create", "delete", "list", "patch", "watch"];
    let rule = |group, resource, verbs, optional_for| WorkerRule { group, resource, verbs, optional_for };
    let mut rules = vec![
        rule(GROUP, "workloads", EDIT, None),
        rule(GROUP, "workloads/status", &["patch", "update"], None),
        rule(GROUP, "clusterqueues", &["list", "watch"], Some("the choice of a worker by its free quota")),
        rule(GROUP, "localqueues", &["list", "watch"], Some("the choice of a worker by its free quota")),
        rule(aggregated::GROUP, PLANS, &["create"], Some("the choice of a worker by its start time")),
        rule(aggregated::GROUP, user::USERS, &[user::SET_VERB], Some("the user's name on the worker's job")),
        rule("", "pods", &["list"], Some("berth logs")),
        rule("", "pods/log", &["get"], Some("berth logs")),
    ];
    let is_edited = |kind: &JobKind| ["Job", "RayCluster", "RayService", "LeaderWorkerSet"].contains(&kind.kind);
    rules.extend(
        dispatched_kinds(settings)
            .map(|kind| rule(kind.group, kind.plural, if is_edited(kind) { EDIT } else { OWN }, None)),
    );
    rules
}
