//! What must hold at every revision. The checkers go by stored objects alone, never by what the controller believes.

mod dependencies;
mod history;
mod jobs;
mod order;
mod placement;
mod pods;
mod quota;
mod usage_record;
mod users;

use super::api_server::{ApiServer, Revision};
use super::coverage::{Coverage, EVICTIONS, Milestone, PREEMPTIONS};
use super::kinds::Kind;
use super::object_ext::{ObjectExt, items};
use super::scenario::Scenario;
use super::world::Author;
use crate::watched_kind::WatchedKind;
use berth_api::keys;

#[derive(Default)]
pub(super) struct Checkers {
    dependencies: dependencies::DependencyChecker,
    jobs: jobs::JobChecker,
    placement: placement::PlacementChecker,
    pub(super) order: order::OrderChecker,
    pub(super) history: history::HistoryChecker,
    pub(super) pods: pods::PodCounter,
    pub(super) usage_record: usage_record::UsageRecordChecker,
}

impl Checkers {
    pub(super) fn check(
        &mut self,
        scenario: &Scenario,
        server: &ApiServer,
        author: Author,
        revision: &Revision,
        coverage: &mut Coverage,
    ) {
        if scenario.places_pods() {
            self.placement.check(scenario, server, revision, coverage);
        }
        if self.pods.update(server, revision) {
            quota::check(scenario, &self.pods.usage(coverage), coverage);
        }
        self.dependencies.check(revision, coverage);
        match revision.kind {
            WatchedKind::Workload => {
                self.usage_record.update(server, revision);
                self.history.update(revision);
                users::check(server, revision, coverage);
                self.jobs.check_workload(server, revision);
                self.order.check(scenario, server, revision, coverage);
                note_progress(revision, coverage);
            }
            WatchedKind::History => self.history.note_page(revision),
            WatchedKind::Job(_) => self.jobs.check_job(server, author, revision, coverage),
            WatchedKind::Pod => {
                jobs::check_queued_pod(server, revision, coverage);
                self.order.note_pod(revision);
                coverage.extend(
                    (!revision.object.annotation(keys::EVICTION_AT).is_empty()).then_some(Milestone::NoticeGiven),
                );
            }
            _ => {}
        }
    }
}

fn note_progress(revision: &Revision, coverage: &mut Coverage) {
    let (workload, kind) = (&revision.object, Kind::of_workload(&revision.object));
    let gives = |type_, reason| revision.sets(type_) && workload.reason(type_) == Some(reason);
    coverage.extend(EVICTIONS.into_iter().filter(|reason| gives("Evicted", *reason)).map(Milestone::Eviction));
    coverage.extend(PREEMPTIONS.into_iter().filter(|reason| gives("Preempted", *reason)).map(Milestone::Preemption));
    let count = |workload: &serde_json::Value| workload["spec"]["podSets"][0]["count"].as_u64();
    let is_partial = kind == Kind::Job
        && count(workload) > Some(workload.reserved_pods())
        && items(&workload["status"]["reclaimablePods"]).is_empty();
    let reached = [
        (revision.sets("Admitted"), Milestone::Admitted(kind)),
        (gives("Evicted", "Preempted"), Milestone::Preempted(kind)),
        (gives("Finished", "Succeeded"), Milestone::Succeeded(kind)),
        (revision.sets("QuotaReserved") && is_partial, Milestone::PartialAdmission),
        (gives("Finished", "WorkloadSliceReplaced"), Milestone::ScaledUp),
        (workload.holds_quota() && count(workload) < count(revision.previous()), Milestone::ScaledDown),
    ];
    coverage.extend(reached.into_iter().filter_map(|(is_reached, milestone)| is_reached.then_some(milestone)));
}
