//! A job runs only on its own admitted Workload, starts once for each admission, and stops only for a stored reason.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::simulation::coverage::{Coverage, Milestone};
use crate::simulation::server::{JOB, Revision, Server};
use crate::simulation::stored::Stored;
use crate::simulation::world::Author;
use crate::watched_kind::WatchedKind;

/// What has happened to a job since its last admission.
#[derive(Default)]
struct Run {
    has_started: bool,
    /// By its user, since it started.
    is_resized: bool,
    is_revoked: bool,
}

/// By the job's UID.
#[derive(Default)]
pub(super) struct Runs(BTreeMap<String, Run>);

fn is_admitted(workload: &Value) -> bool {
    workload.assignment().is_some() && workload.is("Admitted")
}

pub(super) fn check_workloads(server: &Server, Revision { before, object, is_gone, .. }: &Revision) {
    let siblings = server.list(WatchedKind::Workload).filter(|other| other.owner() == object.owner());
    assert!(siblings.count() <= 1, "the job of {} has two Workloads", object.name());
    let Some(job) = server.list(JOB).find(|job| job.uid() == object.owner() && !job.has_ended()) else { return };
    assert!(!object.is("Finished"), "{} is finished before its job", object.name());
    if before.as_deref().is_some_and(is_admitted) && (*is_gone || !is_admitted(object)) {
        assert!(job.is_suspended(), "{} loses its quota while it runs", job.name());
        // A deleted Workload waits for the suspension, but not for the pods.
        assert!(*is_gone || job.number("status", "active") == 0, "{} loses its quota while it has pods", job.name());
    }
}

impl Runs {
    pub(super) fn follow_workload(&mut self, revision: &Revision) {
        let workload = &revision.object;
        let run = self.0.entry(workload.owner().to_owned()).or_default();
        if revision.sets("Admitted") {
            *run = Run::default();
        }
        run.is_revoked |= workload.is("Evicted") || workload.is_deleting();
    }

    pub(super) fn check_job(&mut self, server: &Server, author: Author, revision: &Revision, coverage: &mut Coverage) {
        let (job, Some(before)) = (&revision.object, &revision.before) else { return };
        let (name, run) = (job.name(), self.0.entry(job.uid().to_owned()).or_default());
        run.is_resized |= author == Author::User && before["spec"] != job["spec"];
        if before.is_suspended() && !job.is_suspended() {
            let own = server.list(WatchedKind::Workload).find(|workload| workload.owner() == job.uid());
            let workload = own.filter(|own| is_admitted(own)).unwrap_or_else(|| panic!("{name} starts unadmitted"));
            assert!(job.pods_wanted() <= workload.pods_held(), "{name} starts more pods than it has quota for");
            let pool = &job["spec"]["template"]["spec"]["nodeSelector"]["pool"];
            assert_eq!(*pool, workload.assignment().unwrap()["flavors"]["cpu"], "{name} starts on the wrong nodes");
            assert!(!run.has_started || run.is_resized, "{name} starts twice on one admission");
            (run.has_started, run.is_resized) = (true, false);
            coverage.reach(Milestone::Start);
        } else if !before.is_suspended() && job.is_suspended() {
            assert!(run.is_revoked || run.is_resized, "{name} is stopped for no stored reason");
            coverage.reach(Milestone::Stop);
        }
    }
}
