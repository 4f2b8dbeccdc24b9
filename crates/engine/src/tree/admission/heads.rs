//! Finds each queue's head: the first pending Workload that can be admitted, with or without preemption.

use std::sync::Arc;

use smallvec::SmallVec;

use super::flavors::{FlavorAssigner, FlavorCursor};
use super::verdict::Verdict;
use crate::tree::Tree;
use crate::tree::backfill::overtaking::ReservationView;
use crate::tree::pending::exposure::Preemptor;
use crate::tree::pending::queue::PendingQueue;
use crate::tree::pending::quota_bound::QuotaBound;
use crate::tree::pending::supply::Supply;
use crate::tree::pending::{Pending, SortKey};
use crate::tree::preemption::victims::VictimPool;
use crate::tree::quota::layout::Member;
use crate::{NodeCache, Time, VictimPolicy};

pub(crate) type Candidates = SmallVec<[Arc<Pending>; 1]>;

/// Yields the pending Workloads to evaluate. Tests have a slow source that leaves none out.
pub(crate) trait CandidateSource {
    /// Starts a round, and names the queues that take part in it.
    fn queues(&mut self, tree: &mut Tree) -> Vec<Member>;
    /// Makes every pending Workload a candidate again.
    fn wake(&mut self, tree: &mut Tree);
    /// The first Workloads of a queue that is not strict, among those that have not failed since the last `wake` and
    /// whose LocalQueues have the lowest score: one of each LocalQueue that ranks its users, and one of all the others.
    fn next(&mut self, tree: &mut Tree, queue: Member) -> Candidates;
    fn pass_over(&mut self, tree: &mut Tree, pending: &Pending, is_exception: bool);
}

/// Leaves out the Workloads that exceed their queue's [`QuotaBound`].
pub(crate) struct IndexedSource;

impl CandidateSource for IndexedSource {
    fn queues(&mut self, tree: &mut Tree) -> Vec<Member> {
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

    fn next(&mut self, tree: &mut Tree, queue: Member) -> Candidates {
        if tree.pending_in[queue].all().len() < 2 {
            let is_awake = tree.pending_in[queue].all().any(|only| !only.is_exhausted());
            return is_awake.then(|| Self::next_in(tree, (queue, 0))).flatten().into_iter().collect();
        }
        let awake = tree.pending_in[queue].awake(&tree.admitted_in[queue].scores);
        let mut levels = awake.chunk_by(|(a, _), (b, _)| a.account == b.account).map(|level| {
            let put_forward =
                level.chunk_by(|(a, _), (b, _)| a.local_queue == b.local_queue).filter_map(|of_local_queue| {
                    of_local_queue.chunk_by(|(a, _), (b, _)| a.user == b.user).find_map(|equals| {
                        let candidates = equals.iter().filter_map(|(_, group)| Self::next_in(tree, (queue, *group)));
                        candidates.min_by_key(|pending| pending.key)
                    })
                });
            Candidates::from_iter(put_forward)
        });
        levels.find(|candidates| !candidates.is_empty()).unwrap_or_default()
    }

    fn pass_over(&mut self, tree: &mut Tree, pending: &Pending, is_exception: bool) {
        if let Some(pending_queue) = tree.pending_in[pending.queue].of(&pending.workload) {
            pending_queue.pass_over(pending, is_exception);
        }
    }
}

impl IndexedSource {
    fn next_in(tree: &mut Tree, (queue, pending_queue): (Member, usize)) -> Option<Arc<Pending>> {
        let Tree { layout, admitted_in, pending_in, borrowers, held, exposures, .. } = tree;
        let (layout, pending_queue) = (&**layout, pending_in[queue].at(pending_queue));
        let pool = VictimPool::new((layout, queue), &tree.preemption_budget, admitted_in, borrowers);
        let long_jobs = tree.reservations.long_job_limit(layout, queue, tree.now);
        let (supply, has_one_need) =
            (Supply::of((layout, held), queue, &pool, long_jobs.as_ref()), pending_queue.has_only_single_needs());
        let mut bound_from = |mut key: SortKey| {
            if layout.queues[queue].spec.is_shortest_first() {
                // The bound must also hold for the Workloads further down, which may be older.
                key.queued_at = Time::MIN;
            }
            let lower = || {
                Some(exposures.outside(
                    (layout, held, admitted_in),
                    tree.version,
                    queue,
                    Preemptor { priority: key.priority.0, has_one_need },
                ))
            };
            let mut bound = QuotaBound::new(layout, queue, pool, key, lower);
            bound.long_jobs = long_jobs.as_ref();
            bound
        };
        while let Some(inserted) = pending_queue.next_inserted().cloned() {
            if bound_from(inserted.key).size_filter(held, &inserted.class).passes(&inserted.min_sizes) {
                return Some(inserted);
            }
            pending_queue.pass_over(&inserted, false);
        }
        let takes_newer = pool.rules.within_queue == VictimPolicy::LowerOrNewerEqualPriority;
        pending_queue.next_within((held, supply), bound_from, takes_newer)
    }
}

impl Tree {
    pub(crate) fn evaluate(&mut self, pending: &Pending, cursor: FlavorCursor, nodes: &NodeCache) -> Verdict {
        self.assigner(pending, nodes).verdict(cursor)
    }

    pub(crate) fn assigner<'a>(&'a mut self, pending: &'a Pending, nodes: &'a NodeCache) -> FlavorAssigner<'a> {
        FlavorAssigner {
            layout: &self.layout,
            pool: VictimPool::new(
                (&self.layout, pending.queue),
                &self.preemption_budget,
                &self.admitted_in,
                &self.borrowers,
            ),
            ledger: &mut self.held,
            nodes,
            pending,
            view: ReservationView::Now(&self.reservations, self.now),
        }
    }

    pub(crate) fn victim_pool(&self, queue: Member) -> VictimPool<'_> {
        VictimPool::new((&self.layout, queue), &self.preemption_budget, &self.admitted_in, &self.borrowers)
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
            self.park_strict_heads_for_reservations(queue, nodes);
            let first = self.first_pending(queue)?.clone();
            let known =
                self.head_verdicts.get(&queue).filter(|known| (known.version, known.head) == (self.version, first.key));
            if let Some(known) = known {
                return Some((first, known.verdict.clone()));
            }
            self.park_mismatches(queue, nodes);
            let first = self.first_pending(queue)?.clone();
            let verdict = self.evaluate_beside_nominations(&first, FlavorCursor::new(), nodes);
            if !matches!(verdict, Verdict::Admissible(_)) {
                self.announce_closed_gate(&first, nodes);
            }
            self.head_verdicts
                .insert(queue, HeadVerdict { version: self.version, head: first.key, verdict: verdict.clone() });
            return Some((first, verdict));
        }
        if let Some(holder) = self.reservations.ready_holder(queue).cloned() {
            let verdict = self.evaluate_beside_nominations(&holder, FlavorCursor::new(), nodes);
            return Some((holder, verdict));
        }
        // A LocalQueue that ranks its users competes with its first admissible Workload. So each candidate is evaluated.
        let mut admissible = SmallVec::<[(Arc<Pending>, Verdict); 1]>::new();
        let nominated = Vec::from_iter(self.nominations.in_queue(queue).map(|nomination| nomination.pending.id()));
        loop {
            let candidates = source.next(self, queue);
            let count = candidates.len();
            for next in candidates {
                if admissible.iter().any(|(known, _)| known.id() == next.id()) {
                    continue;
                }
                let has_reservation =
                    self.reservations.of(queue).is_some_and(|reservation| reservation.pending.id() == next.id());
                if has_reservation || nominated.contains(&next.id()) {
                    source.pass_over(self, &next, true);
                    continue;
                }
                match self.evaluate_beside_nominations(&next, FlavorCursor::new(), nodes) {
                    verdict @ Verdict::Admissible(_) => admissible.push((next, verdict)),
                    _ if self.is_kept_out(&next, nodes) => self.park_for_reservation(next, nodes),
                    _ => {
                        self.announce_closed_gate(&next, nodes);
                        let is_exception = next.workload.is_preemption_gated
                            || next.may_clash(nodes)
                            || nodes.windows.bind(next.applicant(&self.layout));
                        source.pass_over(self, &next, is_exception);
                    }
                }
            }
            if admissible.len() >= count {
                return admissible.into_iter().min_by_key(|(pending, _)| pending.key);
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
