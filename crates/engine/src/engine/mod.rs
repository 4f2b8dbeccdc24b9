//! The engine's interface: it is told of queues and Workloads, and schedules the cohort trees that have changed.

mod accounts;
mod audit;
mod dependencies;
mod dirty;
mod estimate;
mod forecast;
mod placement;
mod reservations;
mod trials;
mod unschedulable;
mod what_if;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::accounts::Histories;
pub use self::accounts::{PastRun, PastUsage};
pub use self::audit::Violation;
use self::dirty::DirtyTrees;
pub use self::estimate::{Estimate, NoEstimate, Projection};
pub use self::forecast::{EstimatedStart, ExpectedRun, ExpectedStops, ReleaseCause};
pub use self::reservations::PlannedEviction;
use self::reservations::Reservations;
use self::trials::TrialEnds;
use self::unschedulable::NodeSync;
pub use self::what_if::EmptyCluster;
use crate::cluster::Root;
use crate::dependencies::DependencyGraph;
use crate::tree::{Layout, Member, SavedNomination, Tree};

use crate::{
    Allocation, Amount, Cluster, ClusterQueue, Decision, Name, NodeCache, Policy, PreemptionCause, QuotaBalance,
    Reason, ReservedStart, Synced, Time, Workload, WorkloadId,
};

#[derive(Clone)]
struct Entry {
    workload: Arc<Workload>,
    allocation: Option<Allocation>,
}

impl Entry {
    fn held(&self) -> Option<(&Workload, &Allocation)> {
        Some((&self.workload, self.allocation.as_ref()?))
    }

    fn is_starting(&self) -> bool {
        self.allocation.as_ref().is_some_and(|allocation| allocation.starting)
    }
}

/// The index of a tree, and a queue or cohort in that tree.
type MemberRef = (usize, Member);

#[derive(Clone, Default)]
pub struct Engine {
    policy: Policy,
    trees: Vec<Tree>,
    roots: Vec<Root>,
    queues: FxHashMap<Name, MemberRef>,
    cohorts: FxHashMap<Name, MemberRef>,
    entries: FxHashMap<WorkloadId, Entry>,
    dirty: DirtyTrees,
    /// For each strict queue that has changed, its head before the change.
    old_heads: BTreeMap<Name, Option<WorkloadId>>,
    starting: usize,
    nodes: NodeCache,
    synced: Synced,
    /// The trees with a flavor that checks nodes.
    node_checking: Vec<usize>,
    /// The trees whose decisions can change with time alone.
    timed: Vec<usize>,
    /// By tree, when its next nomination becomes slow.
    nomination_deadlines: BTreeMap<usize, Time>,
    histories: Histories,
    node_sync: NodeSync,
    stops: ExpectedStops,
    /// Shared with copies of the engine until either changes it.
    dependencies: Arc<DependencyGraph>,
    reservations: Reservations,
    trials: TrialEnds,
    /// The victims that have no preemptor, and have not stopped yet. Each comes with its advance reservation, if any.
    evicted_by_engine: FxHashMap<WorkloadId, Option<Name>>,
    now: Time,
}

impl Engine {
    pub fn new(policy: Policy) -> Self {
        Self { policy, ..Self::default() }
    }

    /// Replaces all queues and cohorts. Returns the queues that are new or gone, or in a cohort tree that has changed.
    pub fn configure(&mut self, cluster: &Cluster) -> FxHashSet<Name> {
        let trees = std::mem::take(&mut self.trees).into_iter().zip(std::mem::take(&mut self.dirty).into_marks());
        let mut old: BTreeMap<_, _> = std::mem::take(&mut self.roots).into_iter().zip(trees).collect();
        let mut changed = FxHashSet::default();
        (self.queues, self.cohorts) = Default::default();
        for (index, (root, spec)) in cluster.trees().into_iter().enumerate() {
            let members = (0..).map(|member| (index, member));
            self.queues.extend(spec.queues.keys().cloned().zip(members.clone()));
            self.cohorts.extend(spec.cohorts.keys().cloned().zip(members.skip(spec.queues.len())));
            let is_unchanged = old.get(&root).is_some_and(|(tree, _)| tree.layout.spec == spec);
            let (tree, is_dirty) = is_unchanged.then(|| old.remove(&root)).flatten().unwrap_or_else(|| {
                changed.extend(spec.queues.keys().cloned());
                (Tree::new(Layout::new(spec, self.policy.clone())), true)
            });
            self.trees.push(tree);
            self.roots.push(root);
            self.dirty.add_tree(is_dirty);
        }
        changed.extend(old.values().flat_map(|(tree, _)| tree.layout.spec.queues.keys().cloned()));
        self.node_checking = (0..self.trees.len()).filter(|&tree| self.trees[tree].layout.checks_nodes()).collect();
        self.timed = (0..self.trees.len()).filter(|&tree| self.trees[tree].is_timed()).collect();
        if !changed.is_empty() {
            self.forget_unranked_borrowers();
            self.nodes.invalidate();
            changed.iter().for_each(|queue| self.nodes.publish_reservation(queue, None));
            let moved = self.entries.iter().filter(|(_, entry)| changed.contains(&entry.workload.queue));
            let moved: Vec<_> = moved.map(|(id, entry)| (*id, entry.clone())).collect();
            self.assume_all(moved.iter().map(|(id, _)| *id).collect());
            moved.into_iter().for_each(|(id, entry)| self.insert_in_tree(id, entry));
            for (tree, _) in old.values() {
                for nomination in tree.nominations.saved() {
                    let preemptor = nomination.preemptor;
                    if self.restore(nomination, &tree.layout.spec).is_none() {
                        self.nodes.forget(preemptor);
                        self.track(preemptor);
                    }
                }
            }
        }
        self.configure_reservations(cluster, !changed.is_empty());
        self.nomination_deadlines.clear();
        (0..self.trees.len()).for_each(|tree| self.note_nomination_deadline(tree));
        changed
    }

    fn note_nomination_deadline(&mut self, tree: usize) {
        match self.trees[tree].nominations.deadline() {
            Some(deadline) => self.nomination_deadlines.insert(tree, deadline),
            None => self.nomination_deadlines.remove(&tree),
        };
    }

    /// Carries a nomination over into a rebuilt tree, unless the preemptor's own queue has changed.
    fn restore(&mut self, nomination: SavedNomination, before: &Cluster) -> Option<()> {
        let workload = &self.entries.get(&nomination.preemptor)?.workload;
        let &(tree, queue) = self.queues.get(&workload.queue)?;
        if before.queues.get(&workload.queue) != self.trees[tree].layout.spec.queues.get(&workload.queue) {
            return None;
        }
        let victims = nomination.victims.clone().into_iter().filter_map(|id| {
            let Entry { workload, allocation } = self.entries.get(&id)?;
            let &(_, queue) = self.queues.get(&workload.queue).filter(|insert_in_tree| insert_in_tree.0 == tree)?;
            Some((queue, id, &**workload, allocation.as_ref()?))
        });
        self.trees[tree].restore_nomination(nomination, (queue, workload), victims)
    }

    /// Adds or updates a Workload. Without an allocation it is pending. Repeating a call changes nothing.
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
                self.trees[tree].update_admitted(queue, id, (workload, before), (new.workload.clone(), after));
                self.trees[tree].classify((queue, id), (&new.workload, after), &self.nodes);
                self.dirty.mark(tree);
            }
        } else {
            self.remove(id);
            self.insert_in_tree(id, new.clone());
        }
        let holds = new.allocation.is_some();
        self.record(id, Some(new));
        if holds {
            self.assume_pods(id);
        }
        self.track(id);
    }

    pub fn remove(&mut self, id: WorkloadId) {
        let Some(Entry { workload, allocation }) = self.record(id, None) else { return };
        self.nodes.forget(id);
        self.nodes.set_expected_end(id, None);
        self.track(id);
        let Some((tree, queue)) = self.about_to_change(&workload.queue) else { return };
        match allocation {
            Some(allocation) => self.trees[tree].release(queue, id, (&workload, &allocation), &mut self.nodes),
            None => self.trees[tree].dequeue(queue, id, &workload, &mut self.nodes),
        }
    }

    /// Brings up to date what reservations and trial runs know of the Workload.
    fn track(&mut self, id: WorkloadId) {
        let Self { entries, queues, trees, nodes, trials, evicted_by_engine, .. } = self;
        let held = entries.get(&id).and_then(Entry::held);
        let is_trial = held.is_some_and(|(_, allocation)| allocation.is_trial && !allocation.evicted);
        if !evicted_by_engine.is_empty() && held.is_none_or(|(_, allocation)| !allocation.evicted) {
            evicted_by_engine.remove(&id);
        }
        if nodes.windows.is_empty() && trials.is_empty() && !is_trial {
            return;
        }
        let queue = held.and_then(|(workload, _)| queues.get(&workload.queue));
        let held = held.zip(queue.map(|&(tree, queue)| &*trees[tree].layout.queues[queue].spec));
        nodes.windows.set_holder(id, held);
        let trial_end = |((_, allocation), queue): ((_, &Allocation), &ClusterQueue)| {
            allocation.started.unwrap_or(allocation.since).saturating_add(queue.trial_run.unwrap_or(0))
        };
        trials.set(id, held.filter(|_| is_trial).map(trial_end));
    }

    /// Evicts an admitted Workload for a cause that has no preemptor.
    fn evict(&mut self, id: WorkloadId, cause: PreemptionCause, reservation: Option<&Name>) -> Decision {
        if let Some(Entry { workload, allocation: Some(allocation) }) = self.entries.get(&id).cloned() {
            self.put(id, workload, Some(Allocation { evicted: true, ..allocation }));
            self.evicted_by_engine.insert(id, reservation.cloned());
        }
        Decision::Preempt { victim: id, preemptor: id, cause }
    }

    fn insert_in_tree(&mut self, id: WorkloadId, Entry { workload, allocation }: Entry) {
        if allocation.is_none() && self.dependencies.holds_back(id) {
            return;
        }
        let Some((tree, queue)) = self.about_to_change(&workload.queue) else { return };
        match allocation {
            Some(allocation) => self.trees[tree].hold(queue, id, (workload, &allocation), &self.nodes),
            None => self.trees[tree].enqueue(queue, id, workload, &self.nodes),
        }
    }

    fn record(&mut self, id: WorkloadId, entry: Option<Entry>) -> Option<Entry> {
        self.starting += usize::from(entry.as_ref().is_some_and(Entry::is_starting));
        self.histories.record(
            &self.policy,
            [self.entries.get(&id), entry.as_ref()].map(|entry| entry?.held()),
            self.now,
        );
        let old = match entry {
            Some(entry) => self.entries.insert(id, entry),
            None => self.entries.remove(&id),
        };
        self.starting -= usize::from(old.as_ref().is_some_and(Entry::is_starting));
        old
    }

    fn about_to_change(&mut self, name: &Name) -> Option<MemberRef> {
        let &(tree, queue) = self.queues.get(name)?;
        self.remember_head((tree, queue));
        self.dirty.mark(tree);
        Some((tree, queue))
    }

    fn remember_head(&mut self, (tree, queue): MemberRef) {
        if let Some(head) = self.trees[tree].strict_head(queue) {
            self.old_heads.entry(self.trees[tree].layout.name(queue).clone()).or_insert(Some(head));
        }
    }

    /// Sets the time of the changes that are reported from here on.
    pub fn set_time(&mut self, now: Time) {
        if now != self.now {
            self.record_borrowing();
        }
        if now < self.now {
            self.histories.step_back(self.now, now);
            self.timed.iter().for_each(|&tree| self.dirty.mark(tree));
            self.nomination_deadlines.values_mut().for_each(|deadline| *deadline = now);
        }
        (self.now, self.nodes.windows.now) = (now, now);
    }

    /// When [`Self::schedule`] must be called again, even if nothing changes.
    pub fn next_deadline(&self) -> Option<Time> {
        let of_timed = self.timed.iter().filter_map(|&tree| self.trees[tree].next_deadline());
        let of_plans = self.next_planned_change();
        of_timed.chain(of_plans).chain(self.node_sync.deadline).chain(self.nomination_deadlines.values().copied()).min()
    }

    /// The part of [`Self::next_deadline`] that is due to advance reservations and trial runs.
    pub fn next_planned_change(&self) -> Option<Time> {
        self.nodes.windows.next_deadline().into_iter().chain(self.trials.next().map(|(end, _)| end)).min()
    }

    fn advance(&mut self, tree: usize) {
        if self.timed.binary_search(&tree).is_ok() {
            (0..self.trees[tree].layout.spec.queues.len()).for_each(|queue| self.remember_head((tree, queue)));
            self.trees[tree].advance(&self.histories, self.now);
        }
    }

    fn queue(&self, name: &Name) -> Option<&ClusterQueue> {
        self.queues.get(name).and_then(|&(tree, _)| self.trees[tree].layout.spec.queues.get(name)).map(|queue| &**queue)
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
                self.dirty.mark(tree);
            }
        }
        let due = self.nomination_deadlines.iter().filter(|(_, deadline)| **deadline <= now).map(|(tree, _)| *tree);
        for tree in Vec::from_iter(due) {
            self.trees[tree].mark_slow_nominations(now);
            self.note_nomination_deadline(tree);
            self.dirty.mark(tree);
        }
        let mut decisions = Vec::new();
        self.sync_with_nodes(&mut decisions);
        self.announce_dependencies(&mut decisions);
        self.enforce_reservations(&mut decisions);
        self.review_heads_for_reservations();
        self.end_trials(&mut decisions);
        while !self.is_paused()
            && let Some(tree) = self.next_dirty()
        {
            let first = decisions.len();
            self.advance(tree);
            if self.trees[tree].layout.needs <= self.synced {
                schedule(&mut self.trees[tree], &mut self.nodes, now, &mut decisions);
            }
            self.dirty.done(tree);
            self.note_scale_up_deadline(tree);
            self.note_nomination_deadline(tree);
            let trials = std::mem::take(&mut self.trees[tree].new_trials);
            decisions[first..].iter().for_each(|decision| self.apply(decision, &trials, now));
            if self.is_paused() {
                self.dirty.mark(tree);
            }
        }
        // The new admissions may have to be evicted later, which sets a deadline.
        self.enforce_reservations(&mut decisions);
        for (name, old) in std::mem::take(&mut self.old_heads) {
            let new = self.queues.get(&name).and_then(|&(tree, queue)| self.trees[tree].strict_head(queue));
            let still_waits = |id: &WorkloadId| self.entries.get(id).is_some_and(|entry| entry.allocation.is_none());
            if new != old {
                decisions.extend(old.into_iter().chain(new).filter(still_waits).map(Decision::NewReason));
            }
        }
        decisions
    }

    fn next_dirty(&mut self) -> Option<usize> {
        if self.apply_node_changes() && self.node_checking.len() > 1 {
            self.dirty.sort_by(|tree| self.trees[tree].urgency());
        }
        self.dirty.pop()
    }

    /// Brings the entries up to date with what a tree has decided.
    fn apply(&mut self, decision: &Decision, trials: &[WorkloadId], now: Time) {
        match decision {
            Decision::Admit { id, admission } => {
                let Some(entry) = self.entries.get_mut(id) else { return };
                entry.allocation =
                    Some(Allocation { is_trial: trials.contains(id), ..Allocation::new(admission.clone(), now) });
                self.histories.record(&self.policy, [None, entry.held()], now);
                self.starting += 1;
                let name = &entry.workload.queue;
                if self.queues.get(name).is_some_and(|&(tree, queue)| self.trees[tree].strict_head(queue).is_some()) {
                    self.old_heads.insert(name.clone(), None);
                }
                self.publish_expected_end(*id);
                self.review_overruled_reservations(*id);
                self.track(*id);
            }
            Decision::Preempt { victim, .. } => {
                if let Some(allocation) = self.entries.get_mut(victim).and_then(|entry| entry.allocation.as_mut()) {
                    allocation.evicted = true;
                }
                self.publish_expected_end(*victim);
                self.track(*victim);
            }
            Decision::RunsOn(_) | Decision::NewReason(_) => {}
        }
    }

    /// Why the Workload is pending, as of the last call of [`Self::schedule`]. None if it is not pending, or if its
    /// tree needs nodes or pods that are not [`Synced`] yet.
    pub fn explain(&self, id: WorkloadId) -> Option<Reason> {
        let workload = &self.entries.get(&id).filter(|entry| entry.allocation.is_none())?.workload;
        let Some(&(tree, queue)) = self.queues.get(&workload.queue) else { return Some(Reason::QueueInactive) };
        if let Some(unmet) = self.dependencies.unmet(id) {
            return Some(Reason::Dependency(Box::new(unmet)));
        }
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

    /// The Workload that the queue admits before any other: its preemptor, its strict head or its reservation's holder.
    pub fn next_to_admit(&self, queue: &str) -> Option<WorkloadId> {
        self.queues.get(queue).and_then(|&(tree, queue)| self.trees[tree].next_to_admit(queue))
    }

    /// Whether [`Self::schedule`] has a change to look at.
    pub fn is_dirty(&self) -> bool {
        !self.dirty.is_empty() && !self.is_paused()
    }

    pub fn workload(&self, id: WorkloadId) -> Option<&Arc<Workload>> {
        self.entries.get(&id).map(|entry| &entry.workload)
    }

    pub fn allocation(&self, id: WorkloadId) -> Option<&Allocation> {
        self.entries.get(&id)?.allocation.as_ref()
    }

    /// Whether a preemptor, a reservation or the end of a trial run still needs this Workload to stop.
    pub fn is_victim(&self, id: WorkloadId) -> bool {
        self.evicted_by_engine.contains_key(&id) || self.tree_of(id).is_some_and(|tree| self.trees[tree].is_victim(id))
    }

    /// Whether this Workload has preempted others, and what they free is kept for it.
    pub fn is_nominated(&self, id: WorkloadId) -> bool {
        self.tree_of(id).is_some_and(|tree| self.trees[tree].nominations.get(id).is_some())
    }

    /// The queue's dominant resource share: per mille that it borrows of what its cohort can lend, divided by its
    /// weight.
    pub fn queue_share(&self, name: &str) -> Option<f64> {
        self.queues.get(name).map(|&(tree, queue)| self.trees[tree].weighted_share(queue))
    }

    /// The quotas and the usage of a queue or, if `is_queue` is false, of a cohort.
    pub fn balances(&self, name: &str, is_queue: bool) -> Vec<QuotaBalance> {
        let insert_in_tree = if is_queue { &self.queues } else { &self.cohorts }.get(name);
        insert_in_tree.map(|&(tree, member)| self.trees[tree].balances(member)).unwrap_or_default()
    }

    pub fn cohort_share(&self, name: &str) -> Option<f64> {
        self.cohorts.get(name).map(|&(tree, cohort)| self.trees[tree].weighted_share(cohort))
    }

    fn tree_of(&self, id: WorkloadId) -> Option<usize> {
        Some(self.queues.get(&self.entries.get(&id)?.workload.queue)?.0)
    }

    /// How much more the queue can use, borrowing included. Negative if the queue or a cohort above it is over its
    /// limit. None if its tree has no quota for the resource.
    pub fn available(&self, queue: &str, flavor: &Name, resource: &Name) -> Option<Amount> {
        self.queues.get(queue).and_then(|&(tree, queue)| self.trees[tree].available(queue, flavor, resource))
    }
}

#[cfg(test)]
impl Engine {
    /// The reference scheduler: rebuilds every tree, and evaluates every Workload in every round.
    pub(crate) fn schedule_slowly(&mut self, now: Time) -> Vec<Decision> {
        self.set_time(now);
        self.sync_with_nodes(&mut Vec::new());
        self.trees.iter_mut().for_each(|tree| tree.drop_void_nominations(&mut self.nodes));
        let fresh = self.trees.iter().map(Tree::emptied).collect();
        let old = std::mem::replace(&mut self.trees, fresh);
        self.entries.clone().into_iter().for_each(|(id, entry)| self.insert_in_tree(id, entry));
        for tree in &old {
            tree.nominations.saved().for_each(|nomination| _ = self.restore(nomination, &tree.layout.spec));
        }
        self.trees.iter_mut().zip(&old).for_each(|(tree, old)| tree.restore_from(old, &mut self.nodes));
        self.schedule_by(Tree::schedule_slowly, now)
    }
}
