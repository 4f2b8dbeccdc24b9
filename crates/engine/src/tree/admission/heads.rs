//! Finds each queue's head: the first pending Workload that can be admitted, with or without preemption.

use std::sync::Arc;

use super::flavors::{FlavorAssigner, FlavorCursor};
use super::verdict::Verdict;
use crate::tree::Tree;
use crate::tree::backfill::overtaking::ReservationView;
use crate::tree::pending::queue::PendingQueue;
use crate::tree::pending::quota_bound::{BoundCache, BoundCalculator, QuotaBound};
use crate::tree::pending::{Pending, SortKey};
use crate::tree::quota::layout::Member;
use crate::{NodeCache, Time, VictimPolicy};

/// Yields the pending Workloads to evaluate. Tests have a slow source that leaves none out.
pub(crate) trait CandidateSource {
    /// Starts a round, and names the queues that take part in it.
    fn queues(&mut self, tree: &mut Tree) -> Vec<Member>;
    /// Makes every pending Workload a candidate again.
    fn wake(&mut self, tree: &mut Tree);
    /// The first Workload of a queue that is not strict, among those that have not failed since the last `wake`.
    fn next(&mut self, tree: &mut Tree, queue: Member) -> Option<Arc<Pending>>;
    fn pass_over(&mut self, tree: &mut Tree, pending: &Pending, is_exception: bool);
}

/// Leaves out the Workloads that exceed their queue's [`QuotaBound`].
#[derive(Default)]
pub(crate) struct IndexedSource {
    cache: BoundCache,
    cached_at: u64,
}

impl CandidateSource for IndexedSource {
    fn queues(&mut self, tree: &mut Tree) -> Vec<Member> {
        if std::mem::replace(&mut self.cached_at, tree.version) != tree.version {
            self.cache = BoundCache::default();
        }
        let Tree { awake, pending_in, layout, .. } = tree;
        awake.retain(|&queue| {
            let has_front = layout.queues[queue].spec.strict || layout.queues[queue].reserves();
            !pending_in[queue].is_empty() && (has_front || !pending_in[queue].all().all(PendingQueue::is_exhausted))
        });
        awake.clone()
    }

    fn wake(&mut self, tree: &mut Tree) {
        tree.awake.clone_from(&tree.occupied);
        tree.awake.iter().for_each(|&queue| tree.pending_in[queue].wake());
    }

    fn next(&mut self, tree: &mut Tree, queue: Member) -> Option<Arc<Pending>> {
        let awake = tree.pending_in[queue].awake(&tree.admitted_in[queue].scores);
        awake.chunk_by(|a, b| a.0 == b.0).find_map(|level| {
            level
                .iter()
                .filter_map(|&(_, pending_queue)| self.next_in(tree, (queue, pending_queue)))
                .min_by_key(|pending| pending.key)
        })
    }

    fn pass_over(&mut self, tree: &mut Tree, pending: &Pending, is_exception: bool) {
        if let Some(pending_queue) = tree.pending_in[pending.queue].of(&pending.workload) {
            pending_queue.pass_over(pending, is_exception);
        }
    }
}

impl IndexedSource {
    fn next_in(&mut self, tree: &mut Tree, (queue, pending_queue): (Member, usize)) -> Option<Arc<Pending>> {
        while let Some(next_inserted) = tree.pending_in[queue].at(pending_queue).next_inserted().cloned() {
            let bound = self.bound(tree, queue, next_inserted.key);
            if bound.size_filter(&tree.layout, queue, &next_inserted.class).passes(&next_inserted.min_sizes) {
                return Some(next_inserted);
            }
            tree.pending_in[queue].at(pending_queue).pass_over(&next_inserted, false);
        }
        let rules = tree.layout.queues[queue].spec.preemption;
        let mut from =
            tree.pending_in[queue].at(pending_queue).first_untried().map_or(SortKey::FRONT, |first| first.key);
        loop {
            let bound = self.bound(tree, queue, from);
            let found = tree.pending_in[queue].at(pending_queue).skip_to(&bound, &tree.layout, queue)?;
            // The bound shrinks further down the queue, as fewer admitted Workloads can be preempted.
            let has_same_bound = found.key == from
                || !rules.allows_any()
                || (found.key.priority == from.priority
                    && rules.within_queue != VictimPolicy::LowerOrNewerEqualPriority);
            if has_same_bound {
                return Some(found);
            }
            from = found.key;
        }
    }

    fn bound(&mut self, tree: &Tree, queue: Member, mut key: SortKey) -> QuotaBound {
        let Tree { layout, admitted_in, held, preemption_budget, .. } = tree;
        if layout.queues[queue].spec.is_shortest_first() {
            // The bound must also hold for the Workloads further down, which may be older.
            key.queued_at = Time::MIN;
        }
        BoundCalculator { layout, admitted_in, ledger: held, cache: &mut self.cache }.bound(
            queue,
            key,
            preemption_budget.blocks(queue),
        )
    }
}

impl Tree {
    pub(crate) fn evaluate(&mut self, pending: &Pending, cursor: FlavorCursor, nodes: &NodeCache) -> Verdict {
        self.assigner(pending, nodes).verdict(cursor)
    }

    pub(crate) fn assigner<'a>(&'a mut self, pending: &'a Pending, nodes: &'a NodeCache) -> FlavorAssigner<'a> {
        let is_reclaim_blocked = self.preemption_budget.blocks(pending.queue);
        let view = ReservationView::Now(self.reservations.all(), self.now);
        FlavorAssigner {
            layout: &self.layout,
            admitted_in: &self.admitted_in,
            pending_victims: None,
            ledger: &mut self.held,
            nodes,
            pending,
            is_reclaim_blocked,
            view,
        }
    }

    /// In a strict queue, the first Workload, whatever its verdict. In other queues, the reservation's holder if it is
    /// ready, and otherwise the first admissible Workload.
    pub(crate) fn head(
        &mut self,
        queue: Member,
        source: &mut impl CandidateSource,
        nodes: &mut NodeCache,
    ) -> Option<(Arc<Pending>, Verdict)> {
        if self.is_strict(queue) {
            let first = self.first_pending(queue)?.clone();
            let known =
                self.head_verdicts.get(&queue).filter(|known| (known.version, known.head) == (self.version, first.key));
            if let Some(known) = known {
                return Some((first, known.verdict.clone()));
            }
            self.park_mismatches(queue, nodes);
            let first = self.first_pending(queue)?.clone();
            let verdict = self.evaluate_beside_nominations(&first, FlavorCursor::new(), nodes);
            self.head_verdicts
                .insert(queue, HeadVerdict { version: self.version, head: first.key, verdict: verdict.clone() });
            return Some((first, verdict));
        }
        if let Some(holder) = self.reservations.ready_holder(queue).cloned() {
            let verdict = self.evaluate_beside_nominations(&holder, FlavorCursor::new(), nodes);
            return Some((holder, verdict));
        }
        let has_nominations = self.nominations.in_queue(queue).next().is_some();
        loop {
            let next = source.next(self, queue)?;
            let has_reservation =
                self.reservations.of(queue).is_some_and(|reservation| reservation.pending.id() == next.id());
            if has_reservation || (has_nominations && self.nominations.get(next.id()).is_some()) {
                source.pass_over(self, &next, true);
                continue;
            }
            match self.evaluate_beside_nominations(&next, FlavorCursor::new(), nodes) {
                verdict @ Verdict::Admissible(_) => return Some((next, verdict)),
                _ => source.pass_over(self, &next, next.may_clash(nodes)),
            }
        }
    }
}

/// The verdict on the head of a strict queue, kept until the tree or the head changes.
#[derive(Clone)]
pub(crate) struct HeadVerdict {
    pub(crate) version: u64,
    pub(crate) head: SortKey,
    pub(crate) verdict: Verdict,
}
