//! Shadow mode: follows what Kueue decides, and reports where Berth would decide otherwise. It sends no request.

mod dry_run;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use berth_api::config::Settings;
use berth_engine::Name;
use berth_report::answers::Difference;
use jiff::Timestamp;

use self::dry_run::{DryRun, ObservedDecision};
use crate::controller::Controller;
use crate::ids::WorkloadId;
use crate::lifecycle::after;
use crate::query::View;
use crate::watched_kind::{Observation, WatchedKind};

/// Watches of different kinds are not ordered, so the cause of a decision may arrive this much later than the decision.
const WATCH_LAG: Duration = Duration::from_secs(1);
/// How long a ClusterQueue must admit nothing before Kueue counts as unwilling to admit, and not merely busy.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// How often the pending Workloads are checked for any that Berth would admit.
const REVIEW_PERIOD: Duration = Duration::from_secs(2);

/// How many of Kueue's decisions have been compared.
#[derive(Clone, Copy, Default)]
pub(crate) struct Compared {
    pub(crate) admissions: u64,
    pub(crate) preemptions: u64,
}

/// A Workload that Berth would admit.
struct Candidate {
    queue: Name,
    /// When it is reported, unless Kueue admits it first. None once it has been reported.
    report_at: Option<Timestamp>,
}

pub(crate) struct Shadow {
    /// It never leads, so it decides nothing by itself.
    pub(crate) controller: Controller,
    pub(crate) compared: Compared,
    /// Changes to Workloads that the controller has not been given yet, each with the time at which it must be.
    delayed: VecDeque<(Timestamp, Observation)>,
    /// How Berth differs about the first of the delayed changes.
    difference: Option<Difference>,
    /// Kept for as long as it agrees with Kueue, since a new dry run costs a copy of the engine.
    dry_run: Option<DryRun>,
    candidates: BTreeMap<WorkloadId, Candidate>,
    next_review: Timestamp,
}

/// None until the controller knows the cluster well enough for a comparison.
pub(crate) fn complete_view(controller: &Controller) -> Option<View<'_>> {
    controller.view().filter(|view| !view.store.watches.is_listing(WatchedKind::Workload))
}

impl Shadow {
    pub(crate) fn new(settings: Arc<Settings>, now: Timestamp) -> Self {
        Self {
            controller: Controller::new(settings, String::new(), now),
            compared: Compared::default(),
            delayed: VecDeque::new(),
            difference: None,
            dry_run: None,
            candidates: BTreeMap::new(),
            next_review: now,
        }
    }

    pub(crate) fn observe(&mut self, kind: WatchedKind, observation: Observation, now: Timestamp) {
        if kind == WatchedKind::Workload {
            self.delayed.push_back((after(now, WATCH_LAG), observation));
        } else {
            self.controller.observe(kind, observation);
        }
    }

    pub(crate) fn advance(&mut self, now: Timestamp) -> Vec<Difference> {
        let mut found = Vec::new();
        self.controller.advance(now);
        while let Some((deadline, observation)) = self.delayed.pop_front() {
            if let Observation::Present(object) = &observation
                && let Some(decision) =
                    complete_view(&self.controller).and_then(|view| ObservedDecision::of(&view, object))
            {
                self.compare(&decision, now);
                if self.difference.is_some() && now < deadline {
                    self.delayed.push_front((deadline, observation));
                    return found;
                }
                found.extend(self.difference.take());
                self.count(&decision, now);
            }
            self.controller.observe(WatchedKind::Workload, observation);
        }
        self.controller.advance(now);
        found.extend(self.review_pending(now));
        // There are no webhooks to take these.
        self.controller.take_namespace_policies();
        self.controller.take_full_pod_sets();
        found
    }

    /// A difference keeps its first wording, since a later wording may blame the Workload's own new pods.
    fn compare(&mut self, decision: &ObservedDecision, now: Timestamp) {
        if self.dry_run.as_ref().is_some_and(|dry_run| dry_run.agrees_with(decision)) {
            self.difference = None;
            return;
        }
        self.controller.advance(now);
        let Some(view) = self.controller.view() else { return };
        let latest = self.dry_run.insert(DryRun::of(&view)).difference_from(decision, &view);
        self.difference = latest.map(|latest| self.difference.take().unwrap_or(latest));
    }

    fn count(&mut self, decision: &ObservedDecision, now: Timestamp) {
        match decision.admission {
            Some(_) => self.compared.admissions += 1,
            None => self.compared.preemptions += 1,
        }
        for candidate in self.candidates.values_mut().filter(|candidate| candidate.queue == decision.cluster_queue) {
            candidate.report_at = candidate.report_at.and(Some(after(now, IDLE_TIMEOUT)));
        }
    }

    fn review_pending(&mut self, now: Timestamp) -> Vec<Difference> {
        let Some(view) = complete_view(&self.controller).filter(|_| now >= self.next_review) else { return Vec::new() };
        self.next_review = after(now, REVIEW_PERIOD);
        let (dry_run, mut before) = (self.dry_run.insert(DryRun::of(&view)), std::mem::take(&mut self.candidates));
        let mut found = Vec::new();
        for (id, queue) in dry_run.admissible() {
            let new = || Candidate { queue: queue.clone(), report_at: Some(after(now, IDLE_TIMEOUT)) };
            let mut candidate = before.remove(&id).unwrap_or_else(new);
            if candidate.report_at.take_if(|time| *time <= now).is_some() {
                found.extend(dry_run.missed_admission(id, &view));
            }
            self.candidates.insert(id, candidate);
        }
        found
    }
}
