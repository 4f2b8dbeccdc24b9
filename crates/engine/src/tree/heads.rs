//! Finds each queue's head: the first Workload in line that can get anywhere.

use std::sync::Arc;

use super::Tree;
use super::demand::{Demand, Place};
use super::flavors::{Judge, Scan};
use super::layout::Member;
use super::line::Line;
use super::overtaking::Sight;
use super::reach::{Reach, Survey, Surveyor};
use super::verdict::Verdict;
use crate::{NodeCache, Time, VictimPolicy};

/// Offers the Workloads of a line for judging. Tests have a slow one that leaves nobody out.
pub(super) trait Usher {
    /// Starts a round, and names the queues that take part in it.
    fn queues(&mut self, tree: &mut Tree) -> Vec<Member>;
    /// Makes everyone worth judging again.
    fn wake(&mut self, tree: &mut Tree);
    /// The first in a queue that is not strict who has not been judged in vain since the lines were woken.
    fn next(&mut self, tree: &mut Tree, queue: Member) -> Option<Arc<Demand>>;
    fn pass_over(&mut self, tree: &mut Tree, demand: &Demand, is_special: bool);
}

/// Leaves out whoever is beyond reach.
#[derive(Default)]
pub(super) struct Selective {
    survey: Survey,
    surveyed_at: u64,
}

impl Usher for Selective {
    fn queues(&mut self, tree: &mut Tree) -> Vec<Member> {
        if std::mem::replace(&mut self.surveyed_at, tree.version) != tree.version {
            self.survey = Survey::default();
        }
        let Tree { awake, lines, layout, .. } = tree;
        awake.retain(|&queue| {
            let has_front = layout.queues[queue].spec.strict || layout.queues[queue].reserves();
            !lines[queue].is_empty() && (has_front || !lines[queue].all().all(Line::rests))
        });
        awake.clone()
    }

    fn wake(&mut self, tree: &mut Tree) {
        tree.awake.clone_from(&tree.occupied);
        tree.awake.iter().for_each(|&queue| tree.lines[queue].wake());
    }

    fn next(&mut self, tree: &mut Tree, queue: Member) -> Option<Arc<Demand>> {
        let awake = tree.lines[queue].awake(&tree.holders[queue].scores);
        awake.chunk_by(|a, b| a.0 == b.0).find_map(|level| {
            level.iter().filter_map(|&(_, line)| self.next_in(tree, (queue, line))).min_by_key(|demand| demand.place)
        })
    }

    fn pass_over(&mut self, tree: &mut Tree, demand: &Demand, is_special: bool) {
        if let Some(line) = tree.lines[demand.queue].of(&demand.workload) {
            line.pass_over(demand, is_special);
        }
    }
}

impl Selective {
    fn next_in(&mut self, tree: &mut Tree, (queue, line): (Member, usize)) -> Option<Arc<Demand>> {
        while let Some(newcomer) = tree.lines[queue].at(line).newcomer().cloned() {
            let reach = self.reach(tree, queue, newcomer.place);
            if reach.sieve(&tree.layout, queue, &newcomer.form).passes(&newcomer.least) {
                return Some(newcomer);
            }
            tree.lines[queue].at(line).pass_over(&newcomer, false);
        }
        let rules = tree.layout.queues[queue].spec.preemption;
        let mut from = tree.lines[queue].at(line).first_unjudged().map_or(Place::FRONT, |first| first.place);
        loop {
            let reach = self.reach(tree, queue, from);
            let found = tree.lines[queue].at(line).skip_to(&reach, &tree.layout, queue)?;
            // Reach shrinks along the line, as fewer holders yield.
            let has_same_reach = found.place == from
                || !rules.allows_any()
                || (found.place.priority == from.priority
                    && rules.within_queue != VictimPolicy::LowerOrNewerEqualPriority);
            if has_same_reach {
                return Some(found);
            }
            from = found.place;
        }
    }

    fn reach(&mut self, tree: &Tree, queue: Member, mut place: Place) -> Reach {
        let Tree { layout, holders, held, comebacks, .. } = tree;
        if layout.queues[queue].spec.is_shortest_first() {
            // Those behind it may be older.
            place.queued_at = Time::MIN;
        }
        Surveyor { layout, holders, ledger: held, survey: &mut self.survey }.reach(queue, place, comebacks.bars(queue))
    }
}

impl Tree {
    pub(super) fn judge(&mut self, demand: &Demand, scan: Scan, nodes: &NodeCache) -> Verdict {
        self.judge_of(demand, nodes).verdict(scan)
    }

    pub(super) fn judge_of<'a>(&'a mut self, demand: &'a Demand, nodes: &'a NodeCache) -> Judge<'a> {
        let is_barred = self.comebacks.bars(demand.queue);
        let sight = Sight::Now(self.bookings.all(), self.now);
        Judge {
            layout: &self.layout,
            holders: &self.holders,
            pending_victims: None,
            ledger: &mut self.held,
            nodes,
            demand,
            is_barred,
            sight,
        }
    }

    /// The first in a strict line, whatever its verdict. In other lines, the first who can go, and before all others
    /// the holder of the reservation.
    pub(super) fn head(
        &mut self,
        queue: Member,
        usher: &mut impl Usher,
        nodes: &mut NodeCache,
    ) -> Option<(Arc<Demand>, Verdict)> {
        if self.is_strict(queue) {
            let first = self.first_in_line(queue)?.clone();
            let known = self.standing.get(&queue).filter(|known| (known.0, known.1) == (self.version, first.place));
            if let Some((.., verdict)) = known {
                return Some((first, verdict.clone()));
            }
            self.park_misfits(queue, nodes);
            let first = self.first_in_line(queue)?.clone();
            let verdict = self.judge_beside_claims(&first, Scan::new(), nodes);
            self.standing.insert(queue, (self.version, first.place, verdict.clone()));
            return Some((first, verdict));
        }
        if let Some(holder) = self.bookings.ready_holder(queue).cloned() {
            let verdict = self.judge_beside_claims(&holder, Scan::new(), nodes);
            return Some((holder, verdict));
        }
        let has_claims = self.claims_of(queue).next().is_some();
        loop {
            let next = usher.next(self, queue)?;
            let has_reservation = self.bookings.of(queue).is_some_and(|booking| booking.demand.id() == next.id());
            if has_reservation || (has_claims && self.claim_by(next.id()).is_some()) {
                usher.pass_over(self, &next, true);
                continue;
            }
            match self.judge_beside_claims(&next, Scan::new(), nodes) {
                verdict @ Verdict::Go(_) => return Some((next, verdict)),
                _ => usher.pass_over(self, &next, next.is_special(nodes)),
            }
        }
    }
}
