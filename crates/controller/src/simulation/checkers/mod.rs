//! What must hold at every revision. The checkers go by stored objects alone, never by what the controller believes.

mod hours;
mod jobs;
mod order;
mod pods;
mod quota;
mod room;

use super::coverage::{Coverage, EVICTIONS, Milestone, PREEMPTIONS};
use super::scenario::Scenario;
use super::server::{JOB, Revision, Server};
use super::stored::Stored;
use super::world::Author;
use crate::watched_kind::WatchedKind;

#[derive(Default)]
pub(super) struct Checkers {
    runs: jobs::Runs,
    pub(super) hours: hours::Hours,
    pub(super) order: order::Order,
    pub(super) pods: pods::Pods,
    pub(super) room: room::Room,
}

impl Checkers {
    pub(super) fn check(
        &mut self,
        scenario: &Scenario,
        server: &Server,
        (author, revision): (Author, &Revision),
        coverage: &mut Coverage,
    ) {
        if scenario.checks_room {
            self.room.check(server, revision, coverage);
        }
        if matches!(revision.source, WatchedKind::Workload | WatchedKind::Pod | WatchedKind::Node) {
            self.pods.follow(server, revision);
            quota::check(scenario, &self.pods.usage(server, coverage), coverage);
        }
        if revision.source == WatchedKind::Workload {
            self.hours.follow(server, revision);
            jobs::check_workloads(server, revision);
            self.runs.follow_workload(revision);
            self.order.check(scenario, server, revision, coverage);
            note_progress(revision, coverage);
        } else if revision.source == JOB && !revision.is_gone {
            self.runs.check_job(server, author, revision, coverage);
        }
    }
}

impl Revision {
    /// Whether it makes the condition true.
    fn sets(&self, type_: &str) -> bool {
        self.object.is(type_) && !self.before.as_ref().is_some_and(|before| before.is(type_))
    }
}

fn note_progress(revision: &Revision, coverage: &mut Coverage) {
    let workload = &revision.object;
    let gives = |type_, reason| revision.sets(type_) && workload.reason(type_) == Some(reason);
    let evictions = EVICTIONS.into_iter().filter(|reason| gives("Evicted", *reason)).map(Milestone::Eviction);
    let preemptions = PREEMPTIONS.into_iter().filter(|reason| gives("Preempted", *reason)).map(Milestone::Preemption);
    evictions.chain(preemptions).for_each(|milestone| coverage.reach(milestone));
    let is_whole = workload["spec"]["podSets"][0]["count"] == workload.pods_held();
    if revision.sets("QuotaReserved") && !is_whole && workload["status"]["reclaimablePods"][0].is_null() {
        coverage.reach(Milestone::PartialAdmission);
    }
}
