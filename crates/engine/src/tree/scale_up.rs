//! Scale-up attempts: a busy queue has no idle quota, so a pool that is scaled to zero would never see a pending pod.
//!
//! Now and then, one Workload that waits for such a pool gets free quota before the line does, and keeps it for as
//! long as an autoscaler needs to add a node. Attempts are not stored: a restart ends one, and forgets those before it.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use super::Tree;
use super::demand::Demand;
use super::holders::Holder;
use super::layout::Member;
use super::ledger::Ledger;
use super::verdict::Plan;
use crate::{Decision, NodeCache, PodControl, Time, WorkloadId};

const MINUTE: Time = 60_000;
/// How long an attempt lasts, and how long a Workload must have waited for it.
const ATTEMPT: Time = 10 * MINUTE;
/// From a queue's last attempt to the first attempt of another Workload.
const PAUSE: Time = 60 * MINUTE;
/// From a queue's last attempt to a Workload's second or later attempt.
const PAUSE_BEFORE_REPEAT: Time = 6 * PAUSE;
/// How many Workloads of a queue are looked at for one attempt.
const MAX_TRIED: usize = 32;

/// With nothing else happening, no attempt begins or ends later than this after the last admission or arrival.
pub const SCALE_UP_HORIZON: Time = PAUSE + 3 * ATTEMPT;

/// The last attempt of a queue.
#[derive(Clone, Copy)]
struct Attempt {
    id: WorkloadId,
    began: Time,
    is_over: bool,
    /// No Workload with a higher id has had an attempt.
    newest: WorkloadId,
}

#[derive(Clone, Default)]
pub(super) struct ScaleUps {
    /// By queue, the unschedulable Workloads that wait for a pool without nodes.
    candidates: BTreeMap<Member, BTreeMap<WorkloadId, Arc<Demand>>>,
    attempts: BTreeMap<Member, Attempt>,
}

impl ScaleUps {
    pub(super) fn add_candidate(&mut self, demand: Arc<Demand>) {
        self.candidates.entry(demand.queue).or_default().insert(demand.id(), demand);
    }

    pub(super) fn remove_candidate(&mut self, queue: Member, id: WorkloadId) {
        if self.candidates.get_mut(&queue).is_some_and(|all| all.remove(&id).is_some() && all.is_empty()) {
            self.candidates.remove(&queue);
        }
    }

    pub(super) fn protects(&self, id: WorkloadId) -> bool {
        self.attempts.values().any(|attempt| attempt.id == id && !attempt.is_over)
    }

    #[cfg(test)]
    pub(super) fn without_candidates(&self) -> Self {
        Self { candidates: BTreeMap::new(), attempts: self.attempts.clone() }
    }
}

impl Tree {
    /// When an attempt ends, or one may be due that needs no quota to be released.
    pub(crate) fn scale_up_deadline(&self, now: Time) -> Option<Time> {
        let running = self.scale_ups.attempts.values().filter(|attempt| !attempt.is_over);
        let may_evict = !self.scale_ups.candidates.is_empty() && !self.provisional.is_empty();
        let next_look = may_evict.then(|| last_look(now).saturating_add(ATTEMPT));
        running.map(|attempt| attempt.began.saturating_add(ATTEMPT)).chain(next_look).min()
    }

    pub(crate) fn end_scale_ups(&mut self, now: Time) {
        for attempt in self.scale_ups.attempts.values_mut() {
            attempt.is_over |= attempt.began.saturating_add(ATTEMPT) <= now;
        }
    }

    /// Begins the attempts that are due. Each gets a claim, which admits it as soon as its quota is free.
    pub(super) fn begin_scale_ups(&mut self, nodes: &mut NodeCache, decisions: &mut Vec<Decision>) {
        let now = self.now;
        for queue in Vec::from_iter(self.scale_ups.candidates.keys().copied()) {
            if !self.layout.queues[queue].spec.active || self.waits_for_preemptor(queue) {
                continue;
            }
            let Some((demand, plan)) = self.next_scale_up(queue, nodes) else { continue };
            let (id, last) = (demand.id(), self.scale_ups.attempts.get(&queue));
            let newest = last.map_or(id, |last| last.newest.max(id));
            self.scale_ups.attempts.insert(queue, Attempt { id, began: now, is_over: false, newest });
            self.preempt(&demand, &plan, nodes, decisions);
            self.evict_for_claim(id, |holder| has_had_its_time(holder, now), decisions);
        }
    }

    /// Only a Workload's first attempt may evict provisional holders, so they cannot evict each other for ever.
    fn next_scale_up(&self, queue: Member, nodes: &NodeCache) -> Option<(Arc<Demand>, Plan)> {
        let (candidates, last) = (self.scale_ups.candidates.get(&queue)?, self.scale_ups.attempts.get(&queue));
        let has_paused = |pause: Time| last.is_none_or(|last| last.began.saturating_add(pause) <= last_look(self.now));
        if !has_paused(PAUSE) {
            return None;
        }
        let is_due = |demand: &&Arc<Demand>| {
            let is_outranked =
                || self.first_contender(queue, nodes).is_some_and(|first| first.place.priority < demand.place.priority);
            demand.place.queued_at.saturating_add(ATTEMPT) <= last_look(self.now)
                && self.claim_by(demand.id()).is_none()
                && !is_outranked()
        };
        let first_to_fit = |demands: &mut dyn Iterator<Item = &Arc<Demand>>, may_evict: bool| {
            let mut ledger = None;
            demands.take(MAX_TRIED).filter(is_due).find_map(|demand| {
                let ledger = ledger.get_or_insert_with(|| self.ledger_for_scale_up(may_evict));
                Some((demand.clone(), self.plan_within(ledger, demand, nodes)?))
            })
        };
        let after =
            |id: Option<WorkloadId>| candidates.range((id.map_or(Unbounded, Excluded), Unbounded)).map(|(_, d)| d);
        first_to_fit(&mut after(last.map(|last| last.newest)), true).or_else(|| {
            let last = last.filter(|_| has_paused(PAUSE_BEFORE_REPEAT))?;
            first_to_fit(&mut after(Some(last.id)).chain(after(None)), false)
        })
    }

    fn ledger_for_scale_up(&self, may_evict: bool) -> Ledger {
        let mut ledger = self.held_and_claimed();
        let staying = self.provisional.holders().filter(|holder| !may_evict || !has_had_its_time(holder, self.now));
        staying.for_each(|holder| ledger.add(&self.layout, holder.queue, &holder.usage));
        ledger
    }
}

/// Waits are measured up to the last multiple of [`ATTEMPT`], so that one deadline serves all Workloads.
fn last_look(now: Time) -> Time {
    now.saturating_sub(now.rem_euclid(ATTEMPT))
}

/// Whether a provisional holder may be evicted for an attempt. Pods that an eviction would delete are left alone.
fn has_had_its_time(holder: &Holder, now: Time) -> bool {
    holder.workload.pod_control == PodControl::Suspend && holder.rank.since.0.saturating_add(ATTEMPT) <= last_look(now)
}
