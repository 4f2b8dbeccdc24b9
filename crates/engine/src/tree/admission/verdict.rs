//! Whether a Workload can start, with how many pods, and with which victims.

use super::flavors::{Choice, Counts, FlavorAssigner, FlavorCursor};
use super::node_fit::for_room;
use crate::node_cache::{Occupancy, PodSetRequest};
use crate::tree::backfill::overtaking::ReservationView;
use crate::tree::pending::Pending;
use crate::tree::preemption::victims::Victim;
use crate::tree::quota::layout::Member;
use crate::tree::quota::ledger::Usage;
use crate::{PodSet, WorkloadId};

/// The most combinations of flavors that one verdict looks at.
pub(crate) const MAX_SEARCHES: usize = 64;

#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) choice: Choice,
    /// Empty if it fits as things are.
    pub(crate) victims: Vec<Victim>,
    /// The pod sets that need room on nodes.
    pub(crate) requests: Vec<PodSetRequest>,
    /// Where to go on searching for flavors if other Workloads take these first.
    pub(crate) next_cursor: FlavorCursor,
}

impl Plan {
    pub(crate) fn victim_ids(&self) -> impl Iterator<Item = WorkloadId> {
        self.victims.iter().map(|victim| victim.admitted.id())
    }

    pub(crate) fn takes_from_others(&self, queue: Member) -> bool {
        self.victims.iter().any(|victim| victim.admitted.queue != queue)
    }
}

#[derive(Clone)]
pub(crate) enum Verdict {
    Admissible(Box<Plan>),
    /// The Workload is entitled to this quota, but cannot preempt for it.
    Blocked(Choice),
    NoFit,
}

impl Verdict {
    pub(crate) fn into_plan(self) -> Option<Box<Plan>> {
        if let Self::Admissible(plan) = self { Some(plan) } else { None }
    }
}

impl FlavorAssigner<'_> {
    /// Flavors are chosen greedily. If a choice leads to no plan, the search goes on from where it stopped.
    pub(crate) fn verdict(&mut self, mut cursor: FlavorCursor) -> Verdict {
        if self.pending.class.uncovered.is_some() {
            return Verdict::NoFit;
        }
        let full: Counts = self.pending.workload.pod_sets.iter().map(|pods| pods.count).collect();
        let (mut tried, mut entitled) = (Vec::new(), None);
        loop {
            let (choice, next_cursor) = self.choose(full.clone(), &cursor);
            let whole = choice.as_ref().and_then(|choice| self.plan(choice, &next_cursor));
            if let Some(plan) = whole.or_else(|| self.partial_plan(&cursor)) {
                return Verdict::Admissible(plan);
            }
            // The Workload is entitled only to the quota that every search so far has chosen.
            entitled = if tried.is_empty() {
                choice
            } else {
                entitled.zip(choice).map(|(earlier, choice)| common_part(earlier, &choice))
            };
            if next_cursor.is_empty() || tried.contains(&next_cursor) || tried.len() == MAX_SEARCHES {
                return entitled.map_or(Verdict::NoFit, Verdict::Blocked);
            }
            tried.push(std::mem::replace(&mut cursor, next_cursor));
        }
    }

    fn plan(&mut self, choice: &Choice, next_cursor: &FlavorCursor) -> Option<Box<Plan>> {
        let Pending { queue, key, workload, .. } = self.pending;
        let (spec, users) = (&self.layout.queues[*queue].spec, &self.pool.admitted_in[*queue].users);
        if users.exceeded(spec, (key.id, workload), choice.counts.iter().copied()).is_some() {
            return None;
        }
        let requests = for_room(self.pending.requests(self.layout, &choice.counts, choice.flavors()));
        let requests = self.avoiding_reserved_nodes(requests, choice.borrowing);
        let has_room = self.has_room(&requests);
        let fits = has_room && choice.contested.is_empty();
        let victims = match (fits, has_room) {
            (true, _) => Vec::new(),
            (_, true) => self.victims(&choice.usage, &choice.contested, &[]),
            (_, false) => self.victims_for_room(&choice.usage, &requests),
        };
        let is_admissible =
            (fits || !victims.is_empty()) && !self.would_delay(&choice.usage, choice.borrowing, &victims);
        is_admissible
            .then(|| Box::new(Plan { choice: choice.clone(), victims, requests, next_cursor: next_cursor.clone() }))
    }

    pub(crate) fn has_room(&self, requests: &[PodSetRequest]) -> bool {
        let (nodes, id) = (self.nodes, self.pending.id());
        if let (ReservationView::After(ended), false) = (self.view, requests.is_empty()) {
            return nodes.overlay(Occupancy::AfterTermination, Some(id)).without(ended.iter().copied()).fits(requests);
        }
        let may_fit = || nodes.is_assumed(id) || requests.iter().all(|request| nodes.may_fit(request));
        requests.is_empty() || (may_fit() && nodes.overlay(Occupancy::Now, Some(id)).fits(requests))
    }

    /// Partial admission: bisects for the fewest pods to give up, taken from all pod sets in proportion.
    fn partial_plan(&mut self, cursor: &FlavorCursor) -> Option<Box<Plan>> {
        let pod_sets = &self.pending.workload.pod_sets;
        let slack = |pods: &PodSet| u128::from(pods.count.saturating_sub(pods.min_count));
        let most = pod_sets.iter().map(slack).sum::<u128>();
        if most == 0 {
            return None;
        }
        let (mut low, mut high, mut best) = (0, most + 1, None);
        while low < high {
            let given_up = low.midpoint(high);
            let counts = pod_sets.iter().map(|pods| pods.count - (slack(pods) * given_up / most) as u32).collect();
            let (choice, next_cursor) = self.choose(counts, cursor);
            match choice.and_then(|choice| self.plan(&choice, &next_cursor)) {
                Some(plan) => (high, best) = (given_up, Some(plan)),
                None => low = given_up + 1,
            }
        }
        best
    }
}

/// The quota that both choices need.
fn common_part(mut one: Choice, other: &Choice) -> Choice {
    one.usage = one.usage.iter().map(|(slot, amount)| (slot, amount.min(other.usage.get(slot)))).collect::<Usage>();
    one.borrowing = one.borrowing.max(other.borrowing);
    one
}
