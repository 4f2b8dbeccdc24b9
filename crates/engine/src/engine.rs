//! The engine's face: what it is told, and what it answers.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::forest::Root;
use crate::history::History;
use crate::tree::{Layout, Member, QuotaBalance, ReservedStart, SavedClaim, Tree};
use crate::unschedulable::Followed;
use crate::{
    Admission, Allocation, Cluster, ClusterQueue, ExpectedStops, Name, NodeCache, Policy, Reason, Synced, Time,
    Workload, WorkloadId,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The Workload holds this from now on.
    Admit { id: WorkloadId, admission: Arc<Admission> },
    /// The victim must stop. It counts as evicted, and holds its quota until the engine is told otherwise.
    Preempt { victim: WorkloadId, preemptor: WorkloadId, cause: PreemptionCause },
    /// The Workload may now wait for another reason than before.
    NewReason(WorkloadId),
}

/// The grounds for a preemption.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PreemptionCause {
    /// A Workload of the same queue is more urgent.
    Priority,
    /// The victim's queue borrows what the preemptor has title to.
    Reclaim,
    /// Both queues borrow, and the preemptor is more urgent.
    ReclaimWhileBorrowing,
    /// The victim's queue has more than its share.
    FairShare,
    /// No node could hold some of the victim's pods, and any others only wait for those.
    Unschedulable,
    /// The same, and the victim is its own preemptor: it can start on a flavor whose nodes can hold its pods.
    OtherFlavor,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) workload: Arc<Workload>,
    pub(crate) allocation: Option<Allocation>,
}

impl Entry {
    fn is_starting(&self) -> bool {
        self.allocation.as_ref().is_some_and(|allocation| allocation.starting)
    }
}

/// A tree, and a member of it.
type Seat = (usize, Member);

#[derive(Clone, Default)]
pub struct Engine {
    pub(crate) policy: Policy,
    pub(crate) trees: Vec<Tree>,
    roots: Vec<Root>,
    pub(crate) queues: FxHashMap<Name, Seat>,
    cohorts: FxHashMap<Name, Seat>,
    pub(crate) entries: FxHashMap<WorkloadId, Entry>,
    /// The trees in which something has changed, longest unscheduled first.
    stirred: VecDeque<usize>,
    is_dirty: Vec<bool>,
    /// For strict queues that have changed, who was first before.
    old_heads: BTreeMap<Name, Option<WorkloadId>>,
    starting: usize,
    pub(crate) nodes: NodeCache,
    pub(crate) synced: Synced,
    /// The trees that look at nodes.
    pub(crate) watchful: Vec<usize>,
    /// The trees in which time alone changes things.
    pub(crate) timed: Vec<usize>,
    /// By tree, when its next claim becomes slow.
    claim_deadlines: BTreeMap<usize, Time>,
    pub(crate) history: History,
    pub(crate) followed: Followed,
    pub(crate) stops: ExpectedStops,
    pub(crate) now: Time,
}

impl Engine {
    pub fn new(policy: Policy) -> Self {
        Self { history: History::new(policy.usage_decay), policy, ..Self::default() }
    }

    /// Replaces all queues and cohorts. Returns the queues that are new or gone, or in a cohort tree that has changed.
    pub fn configure(&mut self, cluster: &Cluster) -> FxHashSet<Name> {
        let trees = std::mem::take(&mut self.trees).into_iter().zip(std::mem::take(&mut self.is_dirty));
        let mut old: BTreeMap<_, _> = std::mem::take(&mut self.roots).into_iter().zip(trees).collect();
        let mut changed = FxHashSet::default();
        (self.queues, self.cohorts, self.stirred) = Default::default();
        for (index, (root, spec)) in cluster.trees().into_iter().enumerate() {
            let seats = (0..).map(|member| (index, member));
            self.queues.extend(spec.queues.keys().cloned().zip(seats.clone()));
            self.cohorts.extend(spec.cohorts.keys().cloned().zip(seats.skip(spec.queues.len())));
            let is_unchanged = old.get(&root).is_some_and(|(tree, _)| tree.layout.spec == spec);
            let (tree, is_dirty) = is_unchanged.then(|| old.remove(&root)).flatten().unwrap_or_else(|| {
                changed.extend(spec.queues.keys().cloned());
                (Tree::new(Layout::new(spec, self.policy.clone())), true)
            });
            self.trees.push(tree);
            self.roots.push(root);
            self.is_dirty.push(is_dirty);
            self.stirred.extend(is_dirty.then_some(index));
        }
        changed.extend(old.values().flat_map(|(tree, _)| tree.layout.spec.queues.keys().cloned()));
        self.watchful = (0..self.trees.len()).filter(|&tree| self.trees[tree].layout.checks_nodes()).collect();
        self.timed = (0..self.trees.len()).filter(|&tree| self.trees[tree].is_timed()).collect();
        if !changed.is_empty() {
            self.nodes.reshape();
            changed.iter().for_each(|queue| self.nodes.announce(queue, None));
            let moved = self.entries.iter().filter(|(_, entry)| changed.contains(&entry.workload.queue));
            let moved: Vec<_> = moved.map(|(id, entry)| (*id, entry.clone())).collect();
            self.house_all(moved.iter().map(|(id, _)| *id).collect());
            moved.into_iter().for_each(|(id, entry)| self.seat(id, entry));
            for (tree, _) in old.values() {
                for claim in tree.saved_claims() {
                    let preemptor = claim.preemptor;
                    if self.restore(claim, &tree.layout.spec).is_none() {
                        self.nodes.withdraw(preemptor);
                    }
                }
            }
        }
        self.claim_deadlines.clear();
        (0..self.trees.len()).for_each(|tree| self.note_claim_deadline(tree));
        changed
    }

    fn note_claim_deadline(&mut self, tree: usize) {
        match self.trees[tree].claim_deadline() {
            Some(deadline) => self.claim_deadlines.insert(tree, deadline),
            None => self.claim_deadlines.remove(&tree),
        };
    }

    /// Carries a claim over into a new tree, unless the preemptor's own queue has changed.
    fn restore(&mut self, claim: SavedClaim, before: &Cluster) -> Option<()> {
        let workload = &self.entries.get(&claim.preemptor)?.workload;
        let &(tree, queue) = self.queues.get(&workload.queue)?;
        if before.queues.get(&workload.queue) != self.trees[tree].layout.spec.queues.get(&workload.queue) {
            return None;
        }
        let victims = claim.victims.clone().into_iter().filter_map(|id| {
            let Entry { workload, allocation } = self.entries.get(&id)?;
            let &(_, queue) = self.queues.get(&workload.queue).filter(|seat| seat.0 == tree)?;
            Some((queue, id, &**workload, allocation.as_ref()?))
        });
        self.trees[tree].restore_claim(claim, (queue, workload), victims)
    }

    /// Adds or updates a Workload. It waits unless it has a holding. Saying again what is known changes nothing.
    pub fn put(&mut self, id: WorkloadId, workload: Arc<Workload>, allocation: Option<Allocation>) {
        let new = Entry { workload, allocation };
        let old = self.entries.get(&id);
        if old.is_some_and(|old| old.workload == new.workload && old.allocation == new.allocation) {
            return;
        }
        if let (Some(Entry { workload, allocation: Some(before) }), Some(after)) = (old, &new.allocation)
            && (&workload.queue, &workload.account) == (&new.workload.queue, &new.workload.account)
        {
            if let Some(&(tree, queue)) = self.queues.get(&workload.queue) {
                self.trees[tree].declassify(id);
                self.trees[tree].rehold(queue, id, (workload, before), (new.workload.clone(), after));
                self.trees[tree].classify((queue, id), (&new.workload, after), &self.nodes);
                self.stir(tree);
            }
        } else {
            self.remove(id);
            self.seat(id, new.clone());
        }
        let holds = new.allocation.is_some();
        self.record(id, Some(new));
        if holds {
            self.house(id);
        }
    }

    pub fn remove(&mut self, id: WorkloadId) {
        let Some(Entry { workload, allocation }) = self.record(id, None) else { return };
        self.nodes.withdraw(id);
        self.nodes.set_ending(id, None);
        let Some((tree, queue)) = self.about_to_change(&workload.queue) else { return };
        match allocation {
            Some(allocation) => self.trees[tree].release(queue, id, (&workload, &allocation), &mut self.nodes),
            None => self.trees[tree].dequeue(queue, id, &workload, &mut self.nodes),
        }
    }

    fn seat(&mut self, id: WorkloadId, Entry { workload, allocation }: Entry) {
        let Some((tree, queue)) = self.about_to_change(&workload.queue) else { return };
        match allocation {
            Some(allocation) => self.trees[tree].hold(queue, id, (workload, &allocation), &self.nodes),
            None => self.trees[tree].enqueue(queue, id, workload, &self.nodes),
        }
    }

    fn record(&mut self, id: WorkloadId, entry: Option<Entry>) -> Option<Entry> {
        self.starting += usize::from(entry.as_ref().is_some_and(Entry::is_starting));
        let before = self.entries.get(&id);
        if let Some(Entry { workload, .. }) = entry.as_ref().or(before) {
            self.history.follow(workload, [before, entry.as_ref()].map(|entry| entry?.allocation.as_ref()), self.now);
        }
        let old = match entry {
            Some(entry) => self.entries.insert(id, entry),
            None => self.entries.remove(&id),
        };
        self.starting -= usize::from(old.as_ref().is_some_and(Entry::is_starting));
        old
    }

    pub(crate) fn about_to_change(&mut self, name: &Name) -> Option<Seat> {
        let &(tree, queue) = self.queues.get(name)?;
        self.remember_head((tree, queue));
        self.stir(tree);
        Some((tree, queue))
    }

    fn remember_head(&mut self, (tree, queue): Seat) {
        if let Some(head) = self.trees[tree].strict_head(queue) {
            self.old_heads.entry(self.trees[tree].layout.name(queue).clone()).or_insert(Some(head));
        }
    }

    /// Dates the changes that it is told of from here on.
    pub fn set_time(&mut self, now: Time) {
        if now < self.now {
            self.history.step_back(self.now, now);
            self.timed.clone().into_iter().for_each(|tree| self.stir(tree));
            self.claim_deadlines.values_mut().for_each(|deadline| *deadline = now);
        }
        self.now = now;
    }

    /// When [`Self::schedule`] must be called again, even if nothing changes.
    pub fn next_deadline(&self) -> Option<Time> {
        let of_timed = self.timed.iter().filter_map(|&tree| self.trees[tree].next_deadline());
        of_timed.chain(self.followed.deadline).chain(self.claim_deadlines.values().copied()).min()
    }

    fn advance(&mut self, tree: usize) {
        if self.timed.binary_search(&tree).is_ok() {
            (0..self.trees[tree].layout.spec.queues.len()).for_each(|queue| self.remember_head((tree, queue)));
            self.trees[tree].advance(&self.history, self.now);
        }
    }

    pub(crate) fn queue(&self, name: &Name) -> Option<&ClusterQueue> {
        self.queues.get(name).and_then(|&(tree, _)| self.trees[tree].layout.spec.queues.get(name)).map(|queue| &**queue)
    }

    pub(crate) fn stir(&mut self, tree: usize) {
        if !std::mem::replace(&mut self.is_dirty[tree], true) {
            self.stirred.push_back(tree);
        }
    }

    fn is_paused(&self) -> bool {
        self.policy.one_start_at_a_time && self.starting > 0
    }

    /// Decides all that can be decided now.
    pub fn schedule(&mut self, now: Time) -> Vec<Decision> {
        self.schedule_by(Tree::schedule, now)
    }

    fn schedule_by(
        &mut self,
        schedule: fn(&mut Tree, &mut NodeCache, Time, &mut Vec<Decision>),
        now: Time,
    ) -> Vec<Decision> {
        self.set_time(now);
        for tree in self.timed.clone() {
            if self.trees[tree].next_deadline().is_some_and(|deadline| deadline <= now) {
                self.advance(tree);
                self.stir(tree);
            }
        }
        let due = self.claim_deadlines.iter().filter(|(_, deadline)| **deadline <= now).map(|(tree, _)| *tree);
        for tree in Vec::from_iter(due) {
            self.trees[tree].mark_slow_claims(now);
            self.note_claim_deadline(tree);
            self.stir(tree);
        }
        let mut decisions = Vec::new();
        self.follow_nodes(&mut decisions);
        while !self.is_paused()
            && let Some(tree) = self.next_stirred()
        {
            let first = decisions.len();
            self.advance(tree);
            if self.trees[tree].layout.needs <= self.synced {
                schedule(&mut self.trees[tree], &mut self.nodes, now, &mut decisions);
            }
            self.is_dirty[tree] = false;
            self.note_scale_up_deadline(tree);
            self.note_claim_deadline(tree);
            decisions[first..].iter().for_each(|decision| self.note(decision, now));
            if self.is_paused() {
                self.stir(tree);
            }
        }
        for (name, old) in std::mem::take(&mut self.old_heads) {
            let new = self.queues.get(&name).and_then(|&(tree, queue)| self.trees[tree].strict_head(queue));
            let still_waits = |id: &WorkloadId| self.entries.get(id).is_some_and(|entry| entry.allocation.is_none());
            if new != old {
                decisions.extend(old.into_iter().chain(new).filter(still_waits).map(Decision::NewReason));
            }
        }
        decisions
    }

    fn next_stirred(&mut self) -> Option<usize> {
        if self.spread_news() && self.watchful.len() > 1 {
            self.stirred.make_contiguous().sort_by_cached_key(|&tree| self.trees[tree].urgency());
        }
        self.stirred.pop_front()
    }

    /// Brings the entries up to date with what a tree has decided.
    fn note(&mut self, decision: &Decision, now: Time) {
        match decision {
            Decision::Admit { id, admission } => {
                let Some(entry) = self.entries.get_mut(id) else { return };
                entry.allocation = Some(Allocation::new(admission.clone(), now));
                self.history.follow(&entry.workload, [None, entry.allocation.as_ref()], now);
                self.starting += 1;
                let name = &entry.workload.queue;
                if self.queues.get(name).is_some_and(|&(tree, queue)| self.trees[tree].strict_head(queue).is_some()) {
                    self.old_heads.insert(name.clone(), None);
                }
                self.post_ending(*id);
            }
            Decision::Preempt { victim, .. } => {
                if let Some(allocation) = self.entries.get_mut(victim).and_then(|entry| entry.allocation.as_mut()) {
                    allocation.evicted = true;
                }
                self.post_ending(*victim);
            }
            Decision::NewReason(_) => {}
        }
    }

    /// Why the Workload waits, as of the last call of [`Self::schedule`]. None if it does not, or if the
    /// engine lacks the [`Synced`] to say.
    pub fn explain(&self, id: WorkloadId) -> Option<Reason> {
        let workload = &self.entries.get(&id).filter(|entry| entry.allocation.is_none())?.workload;
        let Some(&(tree, queue)) = self.queues.get(&workload.queue) else { return Some(Reason::QueueInactive) };
        let tree = Some(&self.trees[tree]).filter(|tree| tree.layout.needs <= self.synced)?;
        Some(match tree.explain(queue, id, workload, &self.nodes) {
            Reason::QuotaKept if self.is_paused() => Reason::AnotherIsStarting,
            reason => reason,
        })
    }

    /// The reservation of a queue that backfills, as of the last call of [`Self::schedule`].
    pub fn reservation(&self, queue: &str) -> Option<ReservedStart> {
        self.queues.get(queue).and_then(|&(tree, queue)| self.trees[tree].reservation_of(queue, self.now))
    }

    /// The Workload that the others in the queue must not hold up, if there is one.
    pub fn next_to_admit(&self, queue: &str) -> Option<WorkloadId> {
        self.queues.get(queue).and_then(|&(tree, queue)| self.trees[tree].next_to_admit(queue))
    }

    /// Whether [`Self::schedule`] has a change to look at.
    pub fn is_dirty(&self) -> bool {
        !self.stirred.is_empty() && !self.is_paused()
    }

    pub fn workload(&self, id: WorkloadId) -> Option<&Arc<Workload>> {
        self.entries.get(&id).map(|entry| &entry.workload)
    }

    pub fn allocation(&self, id: WorkloadId) -> Option<&Allocation> {
        self.entries.get(&id)?.allocation.as_ref()
    }

    /// Whether a preemptor still waits for this Workload to stop.
    pub fn is_victim(&self, id: WorkloadId) -> bool {
        let seat = self.entries.get(&id).and_then(|entry| self.queues.get(&entry.workload.queue));
        seat.is_some_and(|&(tree, _)| self.trees[tree].is_doomed(id))
    }

    /// Whether this Workload has preempted others, and what they free is kept for it.
    pub fn is_nominated(&self, id: WorkloadId) -> bool {
        let seat = self.entries.get(&id).and_then(|entry| self.queues.get(&entry.workload.queue));
        seat.is_some_and(|&(tree, _)| self.trees[tree].is_nominated(id))
    }

    /// Per mille of what its cohort can lend that the queue borrows, in the resource where that is most, by weight.
    pub fn queue_share(&self, name: &str) -> Option<f64> {
        self.queues.get(name).map(|&(tree, queue)| self.trees[tree].weighted_share(queue))
    }

    /// The quotas of a queue or, if it is not one, a cohort, with their use.
    pub fn balances(&self, name: &str, is_queue: bool) -> Vec<QuotaBalance> {
        let seat = if is_queue { &self.queues } else { &self.cohorts }.get(name);
        seat.map(|&(tree, member)| self.trees[tree].balances(member)).unwrap_or_default()
    }

    pub fn cohort_share(&self, name: &str) -> Option<f64> {
        self.cohorts.get(name).map(|&(tree, cohort)| self.trees[tree].weighted_share(cohort))
    }
}

#[cfg(test)]
impl Engine {
    /// The reference: builds every tree from nothing, and judges every Workload in every round.
    pub(crate) fn schedule_slowly(&mut self, now: Time) -> Vec<Decision> {
        self.set_time(now);
        self.follow_nodes(&mut Vec::new());
        self.trees.iter_mut().for_each(|tree| tree.drop_claims_of_holders(&mut self.nodes));
        let fresh = self.trees.iter().map(Tree::emptied).collect();
        let old = std::mem::replace(&mut self.trees, fresh);
        self.entries.clone().into_iter().for_each(|(id, entry)| self.seat(id, entry));
        for tree in &old {
            tree.saved_claims().for_each(|claim| _ = self.restore(claim, &tree.layout.spec));
        }
        self.trees.iter_mut().zip(&old).for_each(|(tree, old)| tree.recall(old, &mut self.nodes));
        self.schedule_by(Tree::schedule_slowly, now)
    }
}
