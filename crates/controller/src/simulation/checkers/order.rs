//! A StrictFIFO queue's admissions are stored in order.
//!
//! The order is well defined between two Workloads that have only ever been pending, and have not changed, if the
//! Workload that is ahead was also created first. A controller that knows of the second then knows of the first.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::keys;
use serde_json::Value;

use crate::request::Request;
use crate::simulation::api_server::{ApiServer, Revision, route};
use crate::simulation::coverage::{Coverage, Milestone};
use crate::simulation::object_ext::ObjectExt;
use crate::simulation::scenario::Scenario;
use crate::watched_kind::WatchedKind;

/// By design, an admission that takes this many attempts no longer holds up its queue.
const MAX_ATTEMPTS: u32 = 4;

#[derive(Default)]
pub(in crate::simulation) struct OrderChecker {
    /// The names of the Workloads whose order is well defined, oldest first.
    pending: Vec<String>,
    /// The Workloads that were behind another Workload when they were created.
    followers: BTreeSet<String>,
    /// A pod group does not hold up its queue while a pod is missing.
    groups_that_lost_pods: BTreeSet<String>,
    /// By the Workload's name and version.
    attempts: BTreeMap<(String, String), u32>,
}

fn is_ahead(earlier: &Value, later: &Value) -> bool {
    let priority = |workload: &Value| workload.number("spec", "priority");
    let is_older = earlier["metadata"]["creationTimestamp"] != later["metadata"]["creationTimestamp"];
    earlier["spec"]["queueName"] == later["spec"]["queueName"]
        && (priority(earlier) > priority(later) || (priority(earlier) == priority(later) && is_older))
}

impl OrderChecker {
    pub(in crate::simulation) fn note_attempt(&mut self, request: &Request) {
        let Some((WatchedKind::Workload, name, _)) = route(&request.path) else { return };
        if !self.pending.iter().any(|pending| pending == name) {
            return;
        }
        let body = request.json();
        let version = body.get(0).map_or(body.version(), |operation| operation.text(&["value"]));
        let attempts = self.attempts.entry((name.to_owned(), version.to_owned())).or_default();
        *attempts += 1;
        if *attempts >= MAX_ATTEMPTS {
            self.exempt_target_of(request);
        }
    }

    /// The Workload that the request is about, or whose job it reads, may be overtaken.
    pub(in crate::simulation) fn exempt_target_of(&mut self, request: &Request) {
        let Some((_, target, _)) = route(&request.path) else { return };
        let is_for_job = |name: &str| !request.verb.is_write() && name.contains(&format!("-{target}-"));
        self.pending.retain(|name| name != target && !is_for_job(name));
    }

    pub(super) fn note_pod(&mut self, Revision { object: pod, .. }: &Revision) {
        if pod.is_deleting() {
            self.groups_that_lost_pods.insert(pod.label(keys::GROUP_NAME).to_owned());
        }
    }

    pub(super) fn check(
        &mut self,
        scenario: &Scenario,
        server: &ApiServer,
        revision: &Revision,
        coverage: &mut Coverage,
    ) {
        let (workload, name) = (&revision.object, revision.object.name());
        if !scenario.queues.iter().any(|queue| queue.is_strict && workload["spec"]["queueName"] == queue.quota.name) {
            return self.pending.retain(|other| other != name);
        }
        if revision.before.is_none() {
            self.pending.push(name.to_owned());
        }
        let Some(position) = self.pending.iter().position(|other| other == name) else { return };
        let earlier = self.pending[..position].iter().filter(|other| !self.groups_that_lost_pods.contains(*other));
        // A new slice is in the queue only while its predecessor runs and its job still needs it.
        let ahead = earlier
            .filter_map(|other| server.get(WatchedKind::Workload, other))
            .find(|other| other.predecessor().is_none() && is_ahead(other, workload));
        if revision.before.is_none() && ahead.is_some() {
            self.followers.insert(name.to_owned());
        }
        if revision.sets("QuotaReserved") {
            assert_eq!(ahead.map(|other| other.name()), None, "{name} overtakes in a StrictFIFO queue");
            coverage.extend(self.followers.remove(name).then_some(Milestone::StrictOrder));
        }
        if workload.number("metadata", "generation") > 1 || workload.is("QuotaReserved") || workload.is("Finished") {
            self.pending.remove(position);
        }
    }
}
