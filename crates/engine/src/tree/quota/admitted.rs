//! The Workloads that hold quota in a queue, in the order in which they would be preempted.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::layout::{Layout, Member, Slot};
use super::ledger::Usage;
use super::user_usage::UserUsage;
use crate::expected_end::ExpectedEnd;
use crate::sorted_map::{Iter, SortedMap};
use crate::tree::pending::SortKey;
use crate::tree::pending::scores::Scores;
use crate::{Admission, Allocation, MAX_REQUEST, Time, VictimPolicy, Workload, WorkloadId};

/// Workloads that are stopping anyway go first, then the lowest priority, then the most recently admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct VictimRank {
    pub(crate) running: bool,
    pub(crate) priority: i64,
    pub(crate) since: Reverse<Time>,
    id: Reverse<WorkloadId>,
}

impl VictimRank {
    pub(crate) fn of(id: WorkloadId, workload: &Workload, allocation: &Allocation) -> Self {
        Self {
            running: !allocation.evicted,
            priority: workload.priority,
            since: Reverse(allocation.since),
            id: Reverse(id),
        }
    }

    fn first(running: bool, priority: i64) -> Self {
        Self { running, priority, since: Reverse(Time::MAX), id: Reverse(WorkloadId(u64::MAX)) }
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct Admitted {
    pub(crate) rank: VictimRank,
    pub(crate) queue: Member,
    pub(crate) workload: Arc<Workload>,
    pub(crate) usage: Usage,
    protected_until: Option<Time>,
    by_limit: ExpectedEnd,
}

impl Admitted {
    pub(crate) fn new(
        layout: &Layout,
        (queue, id): (Member, WorkloadId),
        workload: Arc<Workload>,
        allocation: &Allocation,
    ) -> Self {
        let (rank, usage) = (VictimRank::of(id, &workload, allocation), usage_of(layout, &allocation.admission));
        let min_runtime = Some(layout.queues[queue].spec.min_runtime).filter(|time| *time > 0);
        let protected_until =
            min_runtime.map(|time| allocation.started.unwrap_or(allocation.since).saturating_add(time));
        let by_limit = ExpectedEnd::of(id, &layout.queues[queue].spec, &workload, allocation);
        Self { rank, queue, workload, usage, protected_until, by_limit }
    }

    pub(crate) fn expected_end(&self) -> ExpectedEnd {
        if self.rank.running { self.by_limit } else { self.by_limit.overdue() }
    }

    /// Until when its minimum run time protects it from preemption.
    pub(crate) fn safe_until(&self) -> Option<Time> {
        self.protection().map(|(end, _)| end.min(self.by_limit.at))
    }

    fn protection(&self) -> Option<Protection> {
        self.protected_until.filter(|_| self.rank.running).map(|end| (end, self.id()))
    }

    pub(crate) fn id(&self) -> WorkloadId {
        self.rank.id.0
    }

    fn yields_to(&self, preemptor: SortKey, victims: VictimPolicy) -> bool {
        let (priority, other) = (self.rank.priority, preemptor.priority.0);
        match victims {
            VictimPolicy::Never => false,
            VictimPolicy::LowerPriority => priority < other,
            VictimPolicy::LowerOrNewerEqualPriority => {
                priority < other || priority == other && self.workload.queued_at > preemptor.queued_at
            }
            VictimPolicy::Any => true,
        }
    }
}

/// What an admission takes of the tree's quotas. A resource that no member of the tree has a quota for is left out.
pub(crate) fn usage_of(layout: &Layout, admission: &Admission) -> Usage {
    let resources = admission.resources();
    resources.filter_map(|g| Some((layout.slot(&g.flavor, &g.resource)?, g.amount.clamp(0, MAX_REQUEST)))).collect()
}

/// The victims that nominations wait for.
pub(crate) type PendingVictims = FxHashMap<WorkloadId, Arc<Admitted>>;

/// The end of a Workload's minimum run time, and that Workload.
type Protection = (Time, WorkloadId);

/// The admitted Workloads of one priority, summed.
#[derive(Clone, Default)]
struct Level {
    admitted_in: usize,
    usage: Usage,
    /// An upper bound on when these Workloads were queued.
    latest: Option<Time>,
}

#[derive(Clone, Default)]
pub(crate) struct AdmittedSet {
    ranked: SortedMap<VictimRank, Arc<Admitted>>,
    len: usize,
    levels: Arc<BTreeMap<i64, Level>>,
    protections: SortedMap<Protection, ()>,
    /// Victims are ordered by their accounts' scores before their priorities.
    pub(crate) scores: Scores,
    /// Unlike the other fields, this covers provisional admissions and nominations too.
    pub(crate) users: UserUsage,
    /// Rises whenever a Workload comes, goes or loses its protection.
    pub(crate) version: u64,
}

impl AdmittedSet {
    pub(crate) fn insert(&mut self, admitted: Arc<Admitted>) {
        let level = Arc::make_mut(&mut self.levels).entry(admitted.rank.priority).or_default();
        level.admitted_in += 1;
        level.latest = level.latest.max(Some(admitted.workload.queued_at));
        admitted.usage.iter().for_each(|(slot, amount)| level.usage.add(slot, amount));
        admitted.protection().inspect(|protection| self.protections.insert(*protection, ()));
        self.ranked.insert(admitted.rank, admitted);
        self.len += 1;
        self.version += 1;
    }

    pub(crate) fn remove(&mut self, rank: &VictimRank) -> Option<Arc<Admitted>> {
        let admitted = self.ranked.remove(rank)?;
        self.len -= 1;
        self.version += 1;
        admitted.protection().and_then(|protection| self.protections.remove(&protection));
        let levels = Arc::make_mut(&mut self.levels);
        let level = levels.get_mut(&rank.priority)?;
        level.admitted_in -= 1;
        admitted.usage.iter().for_each(|(slot, amount)| level.usage.add(slot, -amount));
        if level.admitted_in == 0 {
            levels.remove(&rank.priority);
        }
        Some(admitted)
    }

    pub(crate) fn get(&self, rank: &VictimRank) -> Option<&Arc<Admitted>> {
        self.ranked.get(rank)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ranked.is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Admitted>> {
        self.ranked.iter_from(&VictimRank::first(false, i64::MIN))
    }

    pub(crate) fn first_rank(&self) -> Option<VictimRank> {
        self.ranked.first_from(&VictimRank::first(false, i64::MIN)).map(|(rank, _)| rank)
    }

    fn first_protection(&self) -> Option<Protection> {
        self.protections.first_from(&(Time::MIN, WorkloadId(0))).map(|(protection, ())| protection)
    }

    pub(crate) fn next_end_of_protection(&self) -> Option<Time> {
        self.first_protection().map(|(end, _)| end)
    }

    /// Ends the protections that are over, and returns whether there were any. They do not come back if the clock is
    /// set back.
    pub(crate) fn end_protections(&mut self, now: Time) -> bool {
        let mut has_ended_any = false;
        while let Some(protection) = self.first_protection().filter(|(end, _)| *end <= now) {
            has_ended_any |= self.protections.remove(&protection).is_some();
        }
        self.version += u64::from(has_ended_any);
        has_ended_any
    }

    /// The Workloads that use any of `slots` and that the preemptor may preempt, in order.
    pub(crate) fn candidates<'a>(
        &'a self,
        (subset, exemptions): (Subset<'a>, Exemptions<'a>),
        preemptor: &'a SortKey,
        victims: VictimPolicy,
        slots: &'a [Slot],
    ) -> Candidates<'a> {
        let rest = self.ranked.iter_from(&VictimRank::first(false, i64::MIN));
        let protections = &self.protections;
        let mut candidates =
            Candidates { next: None, rest, by_score: None, protections, preemptor, victims, slots, subset, exemptions };
        if self.scores.are_in_use() {
            let score = |admitted: &Admitted| self.scores.of(&admitted.workload.account);
            let mut all = Vec::from_iter(std::iter::from_fn(|| candidates.next_by_rank()));
            all.sort_by(|a, b| a.rank.running.cmp(&b.rank.running).then(score(b).total_cmp(&score(a))));
            candidates.by_score = Some(all.into_iter());
        }
        candidates.next();
        candidates
    }

    /// Adds to `sum` the usage of the Workloads that the preemptor may preempt.
    pub(crate) fn sum_yielding(&self, preemptor: SortKey, victims: VictimPolicy, sum: &mut Usage) {
        let priority = preemptor.priority.0;
        let mut count = |usage: &Usage| usage.iter().for_each(|(slot, amount)| sum.add(slot, amount));
        match victims {
            VictimPolicy::Never => {}
            VictimPolicy::Any => self.levels.values().for_each(|level| count(&level.usage)),
            _ => self.levels.range(..priority).for_each(|(_, level)| count(&level.usage)),
        }
        let any_newer = || self.levels.get(&priority).is_some_and(|level| level.latest > Some(preemptor.queued_at));
        if victims == VictimPolicy::LowerOrNewerEqualPriority && any_newer() {
            for running in [false, true] {
                let peers = self.ranked.iter_from(&VictimRank::first(running, priority));
                peers
                    .take_while(|peer| peer.rank.running == running && peer.rank.priority == priority)
                    .filter(|peer| peer.yields_to(preemptor, victims))
                    .for_each(|peer| count(&peer.usage));
            }
        }
    }
}

/// Some of the admitted Workloads, given by a sorted list of ids.
#[derive(Clone, Copy)]
pub(crate) enum Subset<'a> {
    Only(&'a [WorkloadId]),
    Except(&'a [WorkloadId]),
}

impl Subset<'_> {
    pub(crate) const ALL: Self = Self::Except(&[]);

    fn has(self, id: WorkloadId) -> bool {
        match self {
            Self::Only(ids) => ids.binary_search(&id).is_ok(),
            Self::Except(ids) => ids.binary_search(&id).is_err(),
        }
    }
}

/// Which admitted Workloads a search must not preempt.
#[derive(Clone, Copy)]
pub(crate) struct Exemptions<'a> {
    /// Whether the search's ledger leaves a Workload out: it is stopping for another preemptor, or will have ended.
    pub(crate) is_left_out: &'a dyn Fn(WorkloadId) -> bool,
    /// Minimum run times that end by this time protect no Workload.
    pub(crate) unprotected_by: Time,
}

impl Exemptions<'_> {
    pub(crate) const AS_THEY_ARE: Self = Self { is_left_out: &|_| false, unprotected_by: Time::MIN };
}

pub(crate) struct Candidates<'a> {
    next: Option<&'a Arc<Admitted>>,
    rest: Iter<'a, VictimRank, Arc<Admitted>, ()>,
    /// Replaces `rest` in a queue that admits by usage.
    by_score: Option<std::vec::IntoIter<&'a Arc<Admitted>>>,
    protections: &'a SortedMap<Protection, ()>,
    preemptor: &'a SortKey,
    victims: VictimPolicy,
    slots: &'a [Slot],
    subset: Subset<'a>,
    exemptions: Exemptions<'a>,
}

impl<'a> Candidates<'a> {
    pub(crate) fn peek(&self) -> Option<&'a Arc<Admitted>> {
        self.next
    }

    fn next_by_rank(&mut self) -> Option<&'a Arc<Admitted>> {
        let (preemptor, victims) = (*self.preemptor, self.victims);
        let is_in_range = |admitted: &&Arc<Admitted>| {
            victims != VictimPolicy::Never
                && (!admitted.rank.running || victims.reaches(admitted.rank.priority, preemptor.priority.0))
        };
        let Exemptions { is_left_out, unprotected_by } = self.exemptions;
        let protects =
            |protection: Protection| protection.0 > unprotected_by && self.protections.get(&protection).is_some();
        self.rest.by_ref().take_while(is_in_range).find(|admitted| {
            admitted.usage.touches(self.slots)
                && admitted.yields_to(preemptor, victims)
                && self.subset.has(admitted.id())
                && !is_left_out(admitted.id())
                && !admitted.protection().is_some_and(protects)
        })
    }
}

impl<'a> Iterator for Candidates<'a> {
    type Item = &'a Arc<Admitted>;

    fn next(&mut self) -> Option<Self::Item> {
        let following = match &mut self.by_score {
            Some(rest) => rest.next(),
            None => self.next_by_rank(),
        };
        std::mem::replace(&mut self.next, following)
    }
}
