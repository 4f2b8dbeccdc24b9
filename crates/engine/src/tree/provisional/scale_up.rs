//! Scale-up attempts: a busy queue has no idle quota, so a pool that is scaled to zero would never see a pending pod.
//!
//! Now and then, one Workload that waits for such a pool gets free quota ahead of its queue, and keeps it for as long
//! as an autoscaler needs to add a node. Attempts are not stored: a restart ends the present attempt, and forgets
//! earlier attempts.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use crate::tree::Tree;
use crate::tree::admission::verdict::Plan;
use crate::tree::pending::Pending;
use crate::tree::quota::admitted::Admitted;
use crate::tree::quota::layout::Member;
use crate::tree::quota::ledger::Ledger;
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
pub(crate) struct ScaleUps {
    /// By queue, the unschedulable Workloads that wait for a pool without nodes.
    candidates: BTreeMap<Member, BTreeMap<WorkloadId, Arc<Pending>>>,
    attempts: BTreeMap<Member, Attempt>,
}

impl ScaleUps {
    pub(crate) fn add_candidate(&mut self, pending: Arc<Pending>) {
        self.candidates.entry(pending.queue).or_default().insert(pending.id(), pending);
    }

    pub(crate) fn remove_candidate(&mut self, queue: Member, id: WorkloadId) {
        if self.candidates.get_mut(&queue).is_some_and(|all| all.remove(&id).is_some() && all.is_empty()) {
            self.candidates.remove(&queue);
        }
    }

    pub(crate) fn protects(&self, id: WorkloadId) -> bool {
        self.attempts.values().any(|attempt| attempt.id == id && !attempt.is_over)
    }

    #[cfg(test)]
    pub(crate) fn without_candidates(&self) -> Self {
        Self { candidates: BTreeMap::new(), attempts: self.attempts.clone() }
    }
}

impl Tree {
    /// When an attempt ends, or when an attempt may be due that needs no quota to be released.
    pub(crate) fn scale_up_deadline(&self, now: Time) -> Option<Time> {
        let running = self.scale_ups.attempts.values().filter(|attempt| !attempt.is_over);
        let may_evict = !self.scale_ups.candidates.is_empty() && !self.provisional.is_empty();
        let next_tick = may_evict.then(|| last_tick(now).saturating_add(ATTEMPT));
        running.map(|attempt| attempt.began.saturating_add(ATTEMPT)).chain(next_tick).min()
    }

    pub(crate) fn end_scale_ups(&mut self, now: Time) {
        for attempt in self.scale_ups.attempts.values_mut() {
            attempt.is_over |= attempt.began.saturating_add(ATTEMPT) <= now;
        }
    }

    /// Begins the attempts that are due. Each gets a nomination, which admits the Workload as soon as its quota is
    /// free.
    pub(crate) fn begin_scale_ups(&mut self, nodes: &mut NodeCache, decisions: &mut Vec<Decision>) {
        let now = self.now;
        for queue in Vec::from_iter(self.scale_ups.candidates.keys().copied()) {
            if !self.layout.queues[queue].spec.active || self.waits_for_preemptor(queue) {
                continue;
            }
            let Some((pending, plan)) = self.next_scale_up(queue, nodes) else { continue };
            let (id, last) = (pending.id(), self.scale_ups.attempts.get(&queue));
            let newest = last.map_or(id, |last| last.newest.max(id));
            self.scale_ups.attempts.insert(queue, Attempt { id, began: now, is_over: false, newest });
            self.preempt(&pending, &plan, nodes, decisions);
            self.evict_for_nomination(id, |admitted| has_had_an_attempt(admitted, now), decisions);
        }
    }

    /// Only a Workload's first attempt may evict provisional Workloads, so they cannot evict each other for ever.
    fn next_scale_up(&self, queue: Member, nodes: &NodeCache) -> Option<(Arc<Pending>, Box<Plan>)> {
        let (candidates, last) = (self.scale_ups.candidates.get(&queue)?, self.scale_ups.attempts.get(&queue));
        let has_paused = |pause: Time| last.is_none_or(|last| last.began.saturating_add(pause) <= last_tick(self.now));
        if !has_paused(PAUSE) {
            return None;
        }
        let is_due = |pending: &&Arc<Pending>| {
            let is_outranked =
                || self.first_contender(queue, nodes).is_some_and(|first| first.key.priority < pending.key.priority);
            pending.key.queued_at.saturating_add(ATTEMPT) <= last_tick(self.now)
                && self.nominations.get(pending.id()).is_none()
                && !is_outranked()
        };
        let first_to_fit = |in_order: &mut dyn Iterator<Item = &Arc<Pending>>, may_evict: bool| {
            let mut ledger = None;
            in_order.filter(|pending| self.exceeded_limit(pending).is_none()).take(MAX_TRIED).filter(is_due).find_map(
                |pending| {
                    let ledger = ledger.get_or_insert_with(|| self.ledger_for_scale_up(may_evict));
                    Some((pending.clone(), self.plan_within(ledger, pending, nodes)?))
                },
            )
        };
        let after =
            |id: Option<WorkloadId>| candidates.range((id.map_or(Unbounded, Excluded), Unbounded)).map(|(_, d)| d);
        first_to_fit(&mut after(last.map(|last| last.newest)), true).or_else(|| {
            let last = last.filter(|_| has_paused(PAUSE_BEFORE_REPEAT))?;
            first_to_fit(&mut after(Some(last.id)).chain(after(None)), false)
        })
    }

    fn ledger_for_scale_up(&self, may_evict: bool) -> Ledger {
        let mut ledger = self.claimed.clone();
        let staying = self.provisional.all().filter(|admitted| !may_evict || !has_had_an_attempt(admitted, self.now));
        staying.for_each(|admitted| ledger.add(&self.layout, admitted.queue, &admitted.usage));
        ledger
    }
}

/// Waits are measured up to the last multiple of [`ATTEMPT`], so that one deadline serves all Workloads.
fn last_tick(now: Time) -> Time {
    now.saturating_sub(now.rem_euclid(ATTEMPT))
}

/// Whether a provisional Workload may be evicted for an attempt: it has held its quota for as long as an attempt lasts.
/// Pods that an eviction would delete are left alone.
fn has_had_an_attempt(admitted: &Admitted, now: Time) -> bool {
    admitted.workload.pod_control == PodControl::Suspend
        && admitted.rank.since.0.saturating_add(ATTEMPT) <= last_tick(now)
}
