//! What must hold in a fleet at every moment, and once its faults are over.

use std::time::Duration;

use berth_api::keys;
use jiff::Timestamp;
use serde_json::Value;

use super::site::WORKLOAD;
use super::worker::Worker;
use super::{Fleet, LOST_TIMEOUT};
use crate::lifecycle::after;
use crate::simulation::api_server::{JOB, Revision};
use crate::simulation::object_ext::ObjectExt;
use crate::watched_kind::WatchedKind;

/// How long a run that was given up may outlast the return of its worker and of the manager. Requests may be lost, and
/// time out, meanwhile.
const CLEANUP_TIME: Duration = Duration::from_secs(150);

/// Returns whether any job runs twice.
pub(super) fn one_run_at_a_time(fleet: &Fleet) -> bool {
    let mut is_any_twice = false;
    for job in fleet.manager.server.list(JOB) {
        let run_on = |worker: &'_ Worker| {
            let remote =
                worker.site.server.get(JOB, job.name()).filter(|it| {
                    it.annotation(keys::ORIGIN_UID) == job.uid() && !it.is_suspended() && !it.has_ended()
                })?;
            Some(worker.site.started.get(remote.uid()).copied().unwrap_or(fleet.now))
        };
        let runs = Vec::from_iter(fleet.workers.iter().filter_map(|worker| Some((run_on(worker)?, worker))));
        let was_given_up = |(_, worker): &&(Timestamp, &Worker)| {
            let back_at = worker.cuts.last().map(|[_, end]| (*end).max(fleet.manager_up_at));
            worker.cuts.iter().any(|[start, _]| after(*start, LOST_TIMEOUT) <= fleet.now)
                && back_at.is_some_and(|at| after(at, CLEANUP_TIME) > fleet.now)
        };
        assert!(
            runs.iter().filter(|run| !was_given_up(run)).count() <= 1,
            "{} runs on two workers that are connected",
            job.name()
        );
        is_any_twice |= runs.len() > 1;
    }
    is_any_twice
}

/// For each change on the manager.
pub(super) fn check_revision(fleet: &Fleet, revision: &Revision) {
    let (object, server) = (&revision.object, &fleet.manager.server);
    if revision.kind == JOB && revision.sets("Complete") {
        let (source, named) = (object.text(&["status", "completionTime"]), fleet.clusters_named.get(object.uid()));
        assert_eq!(
            Some(source),
            named.map(String::as_str),
            "{} has the result of a run that was given up",
            object.name()
        );
    }
    let held: u64 = server.list(WORKLOAD).filter(|it| it.holds_quota()).map(ObjectExt::reserved_pods).sum();
    assert!(held <= fleet.quota, "the manager's quota is exceeded");
}

/// What has yet to come to rest. None if all jobs have ended, no quota is held, and no worker has anything left.
pub(super) fn unsettled(fleet: &Fleet) -> Option<String> {
    let sites = || fleet.workers.iter().map(|worker| &worker.site);
    let unfinished =
        fleet.manager.server.list(JOB).find(|job| !job.has_ended()).map(|job| format!("{} has not ended", job.name()));
    let left = sites().find_map(|site| {
        let is_sent = |object: &&Value| !object.label(keys::ORIGIN).is_empty();
        let object = site.server.list(JOB).chain(site.server.list(WORKLOAD)).find(is_sent)?;
        Some(format!("{} is left on {}", object.name(), site.name))
    });
    let leaked = sites().chain([&fleet.manager]).find_map(|site| {
        let is_held =
            site.server.list(WatchedKind::ClusterQueue).any(|queue| queue.number("status", "reservingWorkloads") > 0);
        is_held.then(|| format!("quota is held on {}", site.name))
    });
    let kept = fleet
        .manager
        .server
        .list(WatchedKind::MultiKueueCluster)
        .find(|it| it.has_finalizers())
        .map(|it| format!("{} has a finalizer", it.name()));
    unfinished.or(left).or(leaked).or(kept)
}
