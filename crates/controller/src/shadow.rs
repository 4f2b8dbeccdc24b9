//! Shadow mode: follows what another controller decides, and notes where Berth would differ. It makes no request.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use berth_api::config::Settings;
use berth_engine::{Name, WorkloadId};
use berth_report::answers::Difference;
use jiff::Timestamp;

use crate::lifecycle::after;
use crate::source::Source;
use crate::state::{Observation, Opinion, Ruling, State};

/// Watches of different kinds are not ordered, so what prompted a decision may arrive this much later than it.
const GRACE: Duration = Duration::from_secs(1);
/// How long a ClusterQueue must admit nothing before its controller counts as unwilling, not just busy.
const PATIENCE: Duration = Duration::from_secs(10);
const REVIEW_PERIOD: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default)]
pub(crate) struct Score {
    pub(crate) admissions: u64,
    pub(crate) preemptions: u64,
}

/// A Workload that Berth would admit.
struct Candidate {
    queue: Name,
    /// None once it has been reported.
    due: Option<Timestamp>,
}

pub(crate) struct Shadow {
    pub(crate) state: State,
    pub(crate) score: Score,
    /// Changes to Workloads that are not applied yet, each with the end of its grace.
    unapplied: VecDeque<(Timestamp, Observation)>,
    /// The objection to the first of those.
    objection: Option<Difference>,
    /// Kept for as long as it agrees, since a new one costs a copy of the engine.
    opinion: Option<Opinion>,
    candidates: BTreeMap<WorkloadId, Candidate>,
    next_review: Timestamp,
}

impl Shadow {
    pub(crate) fn new(settings: Arc<Settings>, now: Timestamp) -> Self {
        Self {
            state: State::new(settings, String::new(), now),
            score: Score::default(),
            unapplied: VecDeque::new(),
            objection: None,
            opinion: None,
            candidates: BTreeMap::new(),
            next_review: now,
        }
    }

    pub(crate) fn observe(&mut self, source: Source, observation: Observation, now: Timestamp) {
        if source == Source::Workload {
            self.unapplied.push_back((after(now, GRACE), observation));
        } else {
            self.state.observe(source, observation);
        }
    }

    pub(crate) fn advance(&mut self, now: Timestamp) -> Vec<Difference> {
        let mut found = Vec::new();
        self.state.advance(now);
        while let Some((deadline, observation)) = self.unapplied.pop_front() {
            if let Observation::Present(object) = &observation
                && self.state.is_in_step()
                && let Some(ruling) = self.state.ruling(object)
            {
                self.judge(&ruling, now);
                if self.objection.is_some() && now < deadline {
                    self.unapplied.push_front((deadline, observation));
                    return found;
                }
                found.extend(self.objection.take());
                self.count(&ruling, now);
            }
            self.state.observe(Source::Workload, observation);
        }
        self.state.advance(now);
        if self.state.is_in_step() && now >= self.next_review {
            self.next_review = after(now, REVIEW_PERIOD);
            found.extend(self.review_waiting(now));
        }
        self.state.take_tenancies();
        self.state.take_full_pod_sets();
        found
    }

    /// An objection keeps its first wording: later ones may blame the Workload's own new pods.
    fn judge(&mut self, ruling: &Ruling, now: Timestamp) {
        if self.opinion.as_ref().is_some_and(|opinion| opinion.upholds(ruling, &self.state)) {
            self.objection = None;
            return;
        }
        self.state.advance(now);
        let dispute = self.state.dispute(ruling, self.opinion.insert(self.state.opinion()));
        self.objection = dispute.map(|latest| self.objection.take().unwrap_or(latest));
    }

    fn count(&mut self, ruling: &Ruling, now: Timestamp) {
        *if ruling.is_preemption { &mut self.score.preemptions } else { &mut self.score.admissions } += 1;
        let in_queue = self.candidates.values_mut().filter(|own| Some(&*own.queue) == ruling.cluster_queue());
        in_queue.filter_map(|own| own.due.as_mut()).for_each(|due| *due = after(now, PATIENCE));
    }

    fn review_waiting(&mut self, now: Timestamp) -> Vec<Difference> {
        let (opinion, mut before) = (self.opinion.insert(self.state.opinion()), std::mem::take(&mut self.candidates));
        let mut found = Vec::new();
        for (id, queue) in opinion.admissible() {
            let new = || Candidate { queue: queue.clone(), due: Some(after(now, PATIENCE)) };
            let mut candidate = before.remove(&id).unwrap_or_else(new);
            found.extend(candidate.due.take_if(|due| *due <= now).and_then(|_| self.state.plea(id, opinion)));
            self.candidates.insert(id, candidate);
        }
        found
    }
}
