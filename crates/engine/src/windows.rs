//! Enforces advance reservations. Each becomes a few *limits* on what other Workloads may hold during its window.
//!
//! A Workload with a time limit is admitted only if it ends before the window, or keeps within the limits. One without
//! a time limit may start until shortly before the window, and is evicted in time for it. The limits span cohort trees,
//! as nodes do.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::cluster::amount_of;
use crate::expected_end::{ENDLESS, ExpectedEnd, UNKNOWN};
use crate::sorted_map::SortedMap;
use crate::{
    AdvanceReservation, Allocation, Amount, Amounts, ClusterQueue, MAX_REQUEST, Name, ReservedRoom, Time, Workload,
    WorkloadId,
};

/// A Workload is not started if it would have to be evicted within this time.
const MIN_RUN: Time = 60_000;
/// With more reservations at once than this, not every combination of them gets its limits.
const MAX_COMBINED: usize = 7;

#[derive(Clone)]
enum Rule {
    /// Nothing of the flavor may be held.
    Closed,
    AtMost(Vec<(Name, Amount)>),
    /// No pod may be on these nodes.
    KeepOff(Arc<BTreeSet<Name>>),
}

/// An admitted Workload that a limit applies to, and that may still run when the window begins.
#[derive(Clone, PartialEq)]
struct Holder {
    id: WorkloadId,
    /// For each resource of [`Rule::AtMost`].
    amounts: Vec<Amount>,
    /// How long before the window it must be evicted, for its notice and its grace period.
    lead: Time,
    has_time_limit: bool,
    is_evicted: bool,
    /// It waits for its victims to stop, and does not run yet.
    is_nominated: bool,
    priority: i64,
    since: Time,
}

#[derive(Clone)]
struct Limit {
    reservation: Arc<AdvanceReservation>,
    span: [Time; 2],
    /// The LocalQueues that it does not apply to.
    exempt: Arc<BTreeSet<Name>>,
    /// The ClusterQueues that it applies to. None for all.
    queues: Option<Arc<BTreeSet<Name>>>,
    rule: Rule,
    holders: SortedMap<WorkloadId, Holder>,
    /// The sums of the holders' amounts: of all holders, and of those that were admitted to run into the window.
    held: Vec<Amount>,
    promised: Vec<Amount>,
    /// No holder has a longer lead.
    longest_lead: Time,
    /// When a holder is next due to be evicted, as of the last call of [`Windows::evictions`].
    next_eviction: Option<Time>,
}

/// A pending Workload, as the limits see it.
#[derive(Clone, Copy)]
pub(crate) struct Applicant<'a> {
    pub(crate) id: WorkloadId,
    pub(crate) workload: &'a Workload,
    pub(crate) queue: &'a ClusterQueue,
    /// How long it may run.
    pub(crate) length: Time,
}

/// Which holders of a limit count against an applicant.
#[derive(Clone, Copy)]
pub(crate) enum Counted<'a> {
    AllBut(&'a [WorkloadId]),
    Nobody,
}

#[derive(Clone, Default)]
pub(crate) struct Windows {
    limits: Vec<Limit>,
    pub(crate) now: Time,
    /// Whether a Workload that was refused may now be admitted.
    pub(crate) has_loosened: bool,
}

fn lead(workload: &Workload, queue: &ClusterQueue) -> Time {
    workload.grace_period.saturating_add(queue.eviction_notice)
}

/// What is left of `all` beside the reserved amounts.
fn left_over(all: &Amounts, reserved: &[&ReservedRoom]) -> Rule {
    let resources = BTreeSet::from_iter(reserved.iter().flat_map(|room| room.amounts.keys()));
    let left = |resource: &Name| {
        let taken: Amount = reserved.iter().map(|room| amount_of(&room.amounts, resource)).sum();
        (resource.clone(), (amount_of(all, resource) - taken).max(0))
    };
    Rule::AtMost(resources.into_iter().map(left).collect())
}

impl Holder {
    fn is_promised(&self) -> bool {
        self.has_time_limit && !self.is_evicted
    }

    fn is_running(&self) -> bool {
        !self.is_evicted && !self.is_nominated
    }
}

/// The combinations of `others` that get limits of their own. The empty one is the first.
fn combinations<'a>(others: &[&'a ReservedRoom]) -> Vec<Vec<&'a ReservedRoom>> {
    let chosen = |is_chosen: &dyn Fn(usize) -> bool| {
        (0..others.len()).filter(|index| is_chosen(*index)).map(|index| others[index]).collect()
    };
    if others.len() < MAX_COMBINED {
        return (0..1_usize << others.len()).map(|bits| chosen(&|index| bits >> index & 1 == 1)).collect();
    }
    let all_but_one = (0..=others.len()).map(|left_out| chosen(&|index| index != left_out));
    [Vec::new()].into_iter().chain(all_but_one).collect()
}

impl Limit {
    /// The limit holds while all these reservations do. It is named after the first.
    fn new(rooms: &[&ReservedRoom], queues: Option<&BTreeSet<Name>>, rule: Rule) -> Option<Self> {
        let reservations = || rooms.iter().map(|room| &room.reservation);
        let sums = vec![0; if let Rule::AtMost(most) = &rule { most.len() } else { 0 }];
        Some(Self {
            reservation: reservations().next()?.clone(),
            span: [reservations().map(|it| it.span[0]).max()?, reservations().map(|it| it.span[1]).min()?],
            exempt: Arc::new(reservations().flat_map(|it| it.local_queues.iter().cloned()).collect()),
            queues: queues.cloned().map(Arc::new),
            rule,
            holders: SortedMap::default(),
            held: sums.clone(),
            promised: sums,
            longest_lead: 0,
            next_eviction: None,
        })
    }

    fn applies_to(&self, workload: &Workload) -> bool {
        !self.exempt.contains(&workload.local_queue)
            && self.queues.as_ref().is_none_or(|all| all.contains(&workload.queue))
    }

    /// None if the applicant need not keep within the limit. Otherwise, whether the window is so near that every holder
    /// counts, and not only those that were admitted to run into it.
    fn binds(&self, Applicant { workload, queue, length, .. }: Applicant, now: Time) -> Option<bool> {
        let [start, end] = self.span;
        let is_near = now.saturating_add(lead(workload, queue)).saturating_add(MIN_RUN) >= start;
        let reaches_into_window = match length {
            ENDLESS => is_near,
            _ => now.saturating_add(length).saturating_add(workload.grace_period) > start,
        };
        (now < end && reaches_into_window && self.applies_to(workload)).then_some(is_near)
    }

    /// How much of the resource the applicant may take. None if this limit does not say.
    fn left(&self, applicant: Applicant, resource: &str, counted: Counted, now: Time) -> Option<Amount> {
        let is_near = self.binds(applicant, now)?;
        let most = match &self.rule {
            Rule::Closed => return Some(0),
            Rule::AtMost(most) => most,
            Rule::KeepOff(_) => return None,
        };
        let index = most.iter().position(|(name, _)| **name == *resource)?;
        let Counted::AllBut(gone) = counted else { return Some(most[index].1) };
        let gone =
            gone.iter().filter(|id| **id != applicant.id).chain([&applicant.id]).filter_map(|id| self.holders.get(id));
        let freed: Amount =
            gone.filter(|holder| is_near || holder.is_promised()).map(|holder| holder.amounts[index]).sum();
        Some(most[index].1 - if is_near { self.held[index] } else { self.promised[index] } + freed)
    }

    fn holder(
        &self,
        id: WorkloadId,
        (workload, allocation): (&Workload, &Allocation),
        queue: &ClusterQueue,
    ) -> Option<Holder> {
        let flavor = &self.reservation.flavor.name;
        let on_flavor = || allocation.admission.resources().filter(|held| held.flavor == *flavor && held.amount > 0);
        let amount = |(resource, _): &(Name, Amount)| {
            on_flavor().filter(|held| held.resource == *resource).map(|held| held.amount.min(MAX_REQUEST)).sum()
        };
        let (amounts, is_concerned) = match &self.rule {
            Rule::Closed => (Vec::new(), on_flavor().next().is_some()),
            Rule::AtMost(most) => (most.iter().map(amount).collect(), most.iter().any(|limit| amount(limit) > 0)),
            Rule::KeepOff(_) => (Vec::new(), true),
        };
        let end = ExpectedEnd::by_limit(id, queue, workload, allocation).at;
        let reaches_into_window = end.saturating_add(workload.grace_period) > self.span[0];
        (is_concerned && reaches_into_window && self.applies_to(workload)).then(|| Holder {
            id,
            amounts,
            lead: lead(workload, queue),
            has_time_limit: end < UNKNOWN,
            is_evicted: allocation.evicted,
            is_nominated: false,
            priority: workload.priority,
            since: allocation.since,
        })
    }

    /// Returns whether less counts against the limit than before.
    fn set_holder(&mut self, id: WorkloadId, new: Option<Holder>) -> bool {
        let old = self.holders.remove(&id);
        if old.is_none() && new.is_none() {
            return false;
        }
        let before = [self.held.clone(), self.promised.clone()].concat();
        for (holder, sign) in old.iter().map(|old| (old, -1)).chain(new.iter().map(|new| (new, 1))) {
            for (index, amount) in holder.amounts.iter().enumerate() {
                self.held[index] += sign * amount;
                self.promised[index] += if holder.is_promised() { sign * amount } else { 0 };
            }
        }
        if let Some(new) = new {
            self.longest_lead = self.longest_lead.max(new.lead);
            self.holders.insert(id, new);
        }
        self.held.iter().chain(&self.promised).zip(before).any(|(now, before)| *now < before)
    }

    /// The running Workloads that must be gone when the window begins.
    fn victims(&self, on_nodes: &dyn Fn(&BTreeSet<Name>) -> BTreeSet<WorkloadId>) -> Vec<&Holder> {
        let running = self.holders.iter_from(&WorkloadId(0)).filter(|holder| holder.is_running());
        let most = match &self.rule {
            Rule::Closed => return running.collect(),
            Rule::KeepOff(nodes) => {
                return on_nodes(nodes)
                    .iter()
                    .filter_map(|id| self.holders.get(id))
                    .filter(|it| it.is_running())
                    .collect();
            }
            Rule::AtMost(most) if most.iter().zip(&self.held).all(|((_, most), held)| held <= most) => {
                return Vec::new();
            }
            Rule::AtMost(most) => most,
        };
        // Those with most to lose stay, as far as they fit.
        let (mut holders, mut left) = (Vec::from_iter(running), Vec::from_iter(most.iter().map(|(_, most)| *most)));
        holders.sort_by_key(|holder| (!holder.has_time_limit, Reverse(holder.priority), holder.since, holder.id));
        holders.retain(|holder| {
            let stays = holder.amounts.iter().zip(&left).all(|(amount, left)| amount <= left);
            left.iter_mut().zip(&holder.amounts).filter(|_| stays).for_each(|(left, amount)| *left -= amount);
            !stays
        });
        holders
    }
}

impl Windows {
    /// No Workload is held yet.
    pub(crate) fn new(rooms: &[ReservedRoom], now: Time) -> Self {
        let (rooms, mut limits) = (Vec::from_iter(rooms.iter().filter(|room| room.is_in_force())), Vec::new());
        for (position, &room) in rooms.iter().enumerate() {
            let own = &*room.reservation;
            if own.covers_whole_flavor() {
                limits.extend(Limit::new(&[room], None, Rule::Closed));
                continue;
            }
            limits.extend(room.nodes.clone().and_then(|nodes| Limit::new(&[room], None, Rule::KeepOff(nodes))));
            // A team may use more than its own room, but none of another's. So each combination of reservations that
            // hold at once limits all Workloads that are not of those teams.
            let is_beside = |(index, other): &(usize, &ReservedRoom)| {
                let (other, is_earlier) =
                    (&other.reservation, (other.reservation.span[0], *index) < (own.span[0], position));
                is_earlier && other.flavor.name == own.flavor.name && other.is_active_at(own.span[0])
            };
            let others = Vec::from_iter(rooms.iter().copied().enumerate().filter(is_beside).map(|(_, other)| other));
            for mut together in combinations(&others) {
                together.insert(0, room);
                if together.iter().any(|room| room.nodes.is_none()) {
                    limits.extend(Limit::new(&together, None, left_over(&room.capacity, &together)));
                }
                // Room is of no use to the reservation's queues unless they have quota left too.
                for (queues, most) in &room.quotas {
                    if together
                        .iter()
                        .all(|other| other.quotas.iter().any(|(its_queues, _)| its_queues.is_subset(queues)))
                    {
                        limits.extend(Limit::new(&together, Some(queues), left_over(most, &together)));
                    }
                }
            }
        }
        Self { limits, now, has_loosened: true }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.limits.is_empty()
    }

    /// `held` is None if the Workload holds no quota.
    pub(crate) fn set_holder(&mut self, id: WorkloadId, held: Option<((&Workload, &Allocation), &ClusterQueue)>) {
        for limit in &mut self.limits {
            self.has_loosened |= limit.set_holder(id, held.and_then(|(held, queue)| limit.holder(id, held, queue)));
        }
    }

    /// Keeps what a preemptor has been nominated for from other Workloads, until it is admitted or [`Self::set_holder`] ends it.
    pub(crate) fn set_nominee(&mut self, id: WorkloadId, held: (&Workload, &Allocation), queue: &ClusterQueue) {
        for limit in &mut self.limits {
            limit.set_holder(id, limit.holder(id, held, queue).map(|holder| Holder { is_nominated: true, ..holder }));
        }
    }

    /// Whether the applicant could hold up, in its ClusterQueue, the jobs of a team that room is reserved for.
    pub(crate) fn shares_queue_with_team(&self, applicant: Applicant) -> bool {
        let is_shared = |limit: &&Limit| limit.reservation.cluster_queues.contains(&applicant.workload.queue);
        self.limits.iter().filter(is_shared).any(|limit| limit.binds(applicant, self.now) == Some(true))
    }

    /// Whether some nodes are reserved for a team.
    pub(crate) fn has_team_nodes(&self) -> bool {
        self.limits.iter().any(|limit| matches!(limit.rule, Rule::KeepOff(_)) && !limit.exempt.is_empty())
    }

    /// Whether some limit restricts the applicant.
    pub(crate) fn bind(&self, applicant: Applicant) -> bool {
        self.limits.iter().any(|limit| limit.binds(applicant, self.now).is_some())
    }

    /// The most that the applicant may take of a flavor's resource, and the reservation that says so.
    pub(crate) fn left(
        &self,
        applicant: Applicant,
        (flavor, resource): (&str, &str),
        counted: Counted,
    ) -> Option<(Amount, &Arc<AdvanceReservation>)> {
        let of_flavor = self.limits.iter().filter(|limit| *limit.reservation.flavor.name == *flavor);
        let each = of_flavor
            .filter_map(|limit| Some((limit.left(applicant, resource, counted, self.now)?, &limit.reservation)));
        each.min_by_key(|(left, _)| *left)
    }

    /// The reservation that keeps the applicant from taking these amounts, each of a flavor and a resource.
    pub(crate) fn refusal<'a>(
        &self,
        applicant: Applicant,
        asked: impl Iterator<Item = ((&'a Name, &'a Name), Amount)>,
        counted: Counted,
    ) -> Option<&Arc<AdvanceReservation>> {
        asked.filter(|(_, amount)| *amount > 0).find_map(|((flavor, resource), amount)| {
            self.left(applicant, (flavor, resource), counted)
                .filter(|(left, _)| amount > *left)
                .map(|(_, reservation)| reservation)
        })
    }

    /// The nodes that the applicant's pods must keep off, each set with its reservation.
    pub(crate) fn closed_nodes(
        &self,
        applicant: Applicant,
    ) -> impl Iterator<Item = (&Arc<AdvanceReservation>, &Arc<BTreeSet<Name>>)> {
        self.limits.iter().filter_map(move |limit| match &limit.rule {
            Rule::KeepOff(nodes) => limit.binds(applicant, self.now).map(|_| (&limit.reservation, nodes)),
            _ => None,
        })
    }

    /// Every Workload that will be evicted if nothing changes: when, and for which reservation.
    pub(crate) fn victims(
        &self,
        on_nodes: &dyn Fn(&BTreeSet<Name>) -> BTreeSet<WorkloadId>,
    ) -> Vec<(Time, WorkloadId, Arc<AdvanceReservation>)> {
        let of_limit = |limit: &Limit| {
            let evict =
                |holder: &Holder| (limit.span[0].saturating_sub(holder.lead), holder.id, limit.reservation.clone());
            Vec::from_iter(limit.victims(on_nodes).into_iter().map(evict))
        };
        self.limits.iter().flat_map(of_limit).collect()
    }

    /// The Workloads that one limit needs evicted now, and its reservation. Call it again once they count as evicted,
    /// since that may satisfy other limits too.
    pub(crate) fn evictions(
        &mut self,
        on_nodes: &dyn Fn(&BTreeSet<Name>) -> BTreeSet<WorkloadId>,
    ) -> Option<(Vec<WorkloadId>, Name)> {
        let now = self.now;
        for limit in self.limits.iter_mut().filter(|limit| now < limit.span[1]) {
            let earliest = limit.span[0].saturating_sub(limit.longest_lead);
            if now < earliest {
                limit.next_eviction = (!limit.holders.is_empty()).then_some(earliest);
                continue;
            }
            let victims = limit.victims(on_nodes).into_iter().map(|it| (limit.span[0].saturating_sub(it.lead), it.id));
            let (due, later): (Vec<_>, Vec<_>) = victims.partition(|(at, _)| *at <= now);
            limit.next_eviction = later.into_iter().map(|(at, _)| at).min();
            if !due.is_empty() {
                return Some((due.into_iter().map(|(_, id)| id).collect(), limit.reservation.name.clone()));
            }
        }
        None
    }

    /// Whether no Workload, evicted or not, still holds what the reservation has set aside.
    pub(crate) fn is_clear(
        &self,
        reservation: &str,
        on_nodes: &dyn Fn(&BTreeSet<Name>) -> BTreeSet<WorkloadId>,
    ) -> bool {
        self.limits.iter().filter(|limit| *limit.reservation.name == *reservation).all(|limit| match &limit.rule {
            Rule::Closed => limit.holders.is_empty(),
            Rule::AtMost(most) => most.iter().zip(&limit.held).all(|((_, most), held)| held <= most),
            Rule::KeepOff(nodes) => on_nodes(nodes).iter().all(|id| limit.holders.get(id).is_none()),
        })
    }

    /// When a Workload is next evicted, or a window begins or ends.
    pub(crate) fn next_deadline(&self) -> Option<Time> {
        let of_limit =
            |limit: &Limit| limit.span.into_iter().chain(limit.next_eviction).filter(|at| *at > self.now).min();
        self.limits.iter().filter_map(of_limit).filter(|at| *at < Time::MAX).min()
    }
}
