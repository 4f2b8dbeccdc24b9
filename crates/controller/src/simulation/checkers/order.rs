//! A strict queue's admissions are stored in order.
//!
//! That is well defined between two Workloads that have only ever waited, unchanged, if the one ahead in line was also
//! stored first: whoever knows of the second then knows of the first.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::request::Request;
use crate::simulation::coverage::{Coverage, Milestone};
use crate::simulation::scenario::Scenario;
use crate::simulation::server::{Revision, Server, route};
use crate::simulation::stored::Stored;
use crate::watched_kind::WatchedKind;

/// By design, an admission that takes this many attempts no longer holds up its queue.
const MOST_ATTEMPTS: u32 = 4;

#[derive(Default)]
pub(in crate::simulation) struct Order {
    /// The names of the Workloads that have only ever waited, oldest first.
    untouched: Vec<String>,
    /// Those that were behind another when they were created.
    followers: BTreeSet<String>,
    /// By path and version.
    attempts: BTreeMap<(String, String), u32>,
}

fn is_ahead(earlier: &Value, later: &Value) -> bool {
    let rank = |workload: &Value| workload.number("spec", "priority");
    let is_older = earlier["metadata"]["creationTimestamp"] != later["metadata"]["creationTimestamp"];
    earlier["spec"]["queueName"] == later["spec"]["queueName"]
        && (rank(earlier) > rank(later) || (rank(earlier) == rank(later) && is_older))
}

impl Order {
    pub(in crate::simulation) fn note_attempt(&mut self, request: &Request) {
        let Some((WatchedKind::Workload, name, _)) = route(&request.path) else { return };
        let body = request.json();
        let version = body.get(0).map_or(body.version(), |operation| operation.text(&["value"]));
        let attempts = self.attempts.entry((name.to_owned(), version.to_owned())).or_default();
        *attempts += 1;
        if *attempts >= MOST_ATTEMPTS {
            self.excuse(request);
        }
    }

    /// The Workload that the request is about may be overtaken.
    pub(in crate::simulation) fn excuse(&mut self, request: &Request) {
        self.untouched.retain(|name| route(&request.path).is_none_or(|(_, excused, _)| name != excused));
    }

    pub(super) fn check(&mut self, scenario: &Scenario, server: &Server, revision: &Revision, coverage: &mut Coverage) {
        let (workload, name) = (&revision.object, revision.object.name());
        if !scenario.queues.iter().any(|queue| queue.is_strict && workload["spec"]["queueName"] == queue.name) {
            return self.untouched.retain(|other| other != name);
        }
        if revision.before.is_none() {
            self.untouched.push(name.to_owned());
        }
        let Some(place) = self.untouched.iter().position(|other| other == name) else { return };
        let mut earlier = self.untouched[..place].iter().filter_map(|other| server.get(WatchedKind::Workload, other));
        let ahead = earlier.find(|other| is_ahead(other, workload));
        if revision.before.is_none() && ahead.is_some() {
            self.followers.insert(name.to_owned());
        }
        if revision.sets("QuotaReserved") {
            assert_eq!(ahead.map(|other| other.name()), None, "{name} overtakes in a strict queue");
            if self.followers.remove(name) {
                coverage.reach(Milestone::StrictOrder);
            }
        }
        if workload.number("metadata", "generation") > 1 || workload.is("QuotaReserved") || workload.is("Finished") {
            self.untouched.remove(place);
        }
    }
}
