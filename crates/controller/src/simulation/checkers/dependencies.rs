//! No Workload gets quota before the Job that it waits for has ended or is deleted.

use std::collections::BTreeSet;

use berth_api::keys;

use crate::simulation::api_server::{JOB, Revision};
use crate::simulation::coverage::{Coverage, Milestone};
use crate::simulation::object_ext::ObjectExt;
use crate::watched_kind::WatchedKind;

#[derive(Default)]
pub(super) struct DependencyChecker {
    /// As the annotation names them.
    ended: BTreeSet<String>,
}

impl DependencyChecker {
    pub(super) fn check(&mut self, revision: &Revision, coverage: &mut Coverage) {
        let (object, awaited) = (&revision.object, revision.object.annotation(keys::AFTER));
        if revision.kind == JOB && (object.has_ended() || object.is_deleting()) {
            self.ended.insert(format!("job/{}:ended", object.name()));
        }
        if revision.kind == WatchedKind::Workload && revision.sets("QuotaReserved") && !awaited.is_empty() {
            assert!(self.ended.contains(awaited), "{} gets quota before {awaited}", object.name());
            coverage.insert(Milestone::DependencyMet);
        }
    }
}
