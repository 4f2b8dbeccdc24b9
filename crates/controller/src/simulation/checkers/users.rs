//! No user gets more jobs in a LocalQueue than its limit allows.

use std::collections::BTreeSet;

use berth_api::keys;
use serde_json::Value;

use crate::simulation::api_server::{ApiServer, Revision};
use crate::simulation::coverage::{Coverage, Milestone};
use crate::simulation::object_ext::ObjectExt;
use crate::simulation::scenario::MAX_JOBS_OF_USER;
use crate::watched_kind::WatchedKind;

pub(super) fn check(server: &ApiServer, revision: &Revision, coverage: &mut Coverage) {
    let (admitted, user) = (&revision.object, revision.object.annotation(keys::USER));
    if user.is_empty() || !revision.sets("QuotaReserved") {
        return;
    }
    let is_alike = |other: &&Value| {
        other.annotation(keys::USER) == user && other["spec"]["queueName"] == admitted["spec"]["queueName"]
    };
    let holding = server.list(WatchedKind::Workload).filter(is_alike).filter(|other| other.holds_quota());
    // The slices of an elastic job are one job.
    let jobs = BTreeSet::from_iter(
        holding.map(|other| if other.annotation(keys::ELASTIC) == "true" { other.owner() } else { other.uid() }),
    );
    assert!(jobs.len() <= MAX_JOBS_OF_USER, "user {user} holds quota for {jobs:?}");
    coverage.extend((jobs.len() == MAX_JOBS_OF_USER).then_some(Milestone::UserAtLimit));
}
