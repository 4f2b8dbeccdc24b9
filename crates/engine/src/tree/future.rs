//! Finds the earliest moment at which a Workload can start, if nobody else does and everyone runs to their limit.

use std::iter::Peekable;
use std::sync::Arc;

use super::Tree;
use super::booking::{Booking, Rank, Stance};
use super::demand::Demand;
use super::flavors::{Judge, Scan};
use super::holders::{Holder, Holders};
use super::layout::{Layout, Member};
use super::ledger::{Ledger, Usage};
use super::overtaking::Sight;
use super::verdict::{Plan, Verdict};
use crate::ending::UNKNOWN;
use crate::{NodeCache, Time, WorkloadId};

struct Leaver<'a> {
    id: WorkloadId,
    at: Time,
    /// None for a Workload of another tree, which leaves only room on nodes.
    quota: Option<(Member, &'a Usage)>,
    holder: Option<&'a Arc<Holder>>,
}

/// The tree as it is once the first so many have left.
struct Future<'a, Leavers: Iterator> {
    tree: &'a Tree,
    nodes: &'a NodeCache,
    demand: &'a Demand,
    ledger: Ledger,
    /// Empty if the Workload may preempt nobody.
    holders: Vec<Holders>,
    heeds_protection: bool,
    seen: Vec<Leaver<'a>>,
    unseen: Peekable<Leavers>,
    /// The first of those seen.
    gone: Vec<WorkloadId>,
}

impl Tree {
    /// None if it would not fit even with every Workload gone.
    pub(super) fn foresee(&self, demand: &Arc<Demand>, nodes: &NodeCache) -> Option<Booking> {
        let mut future = self.future(demand, nodes, false);
        let (at, plan) = future.earliest()?;
        let protections = plan.victims.iter().filter_map(|victim| victim.holder.safe_until());
        let Some(safe_until) = protections.max().filter(|end| *end > at.max(self.now)) else {
            return Some(future.book(demand, at, plan));
        };
        // Others may make room before those victims can be touched.
        let mut other = self.future(demand, nodes, true);
        Some(match other.earliest().filter(|(at, _)| *at <= safe_until) {
            Some((at, plan)) => other.book(demand, at, plan),
            None => future.book(demand, safe_until, plan),
        })
    }

    fn future<'a>(
        &'a self,
        demand: &'a Demand,
        nodes: &'a NodeCache,
        heeds_protection: bool,
    ) -> Future<'a, impl Iterator<Item = Leaver<'a>>> {
        let ledger = self.held_and_claimed();
        let preempts = self.layout.queues[demand.queue].spec.preemption.allows_any();
        let holders = if preempts { self.holders.clone() } else { Vec::new() };
        let is_for_share = self.layout.queues[demand.queue].reserves_for_share;
        let counts = move |leaver: &Leaver| match leaver.holder {
            _ if !is_for_share => true,
            Some(holder) => !self.may_never_free(demand.queue, holder),
            // A preemptor of this tree will end. So will a Workload of another tree, if it has a time limit.
            None => leaver.quota.is_some() || leaver.at < UNKNOWN,
        };
        let unseen = self.leavers(nodes, !demand.form.sites.is_empty()).filter(counts).peekable();
        let (seen, gone) = (Vec::new(), Vec::new());
        Future { tree: self, nodes, demand, ledger, holders, heeds_protection, seen, unseen, gone }
    }

    /// In the order of their ends. Preemptors that have yet to start come last.
    fn leavers<'a>(&'a self, nodes: &'a NodeCache, needs_nodes: bool) -> impl Iterator<Item = Leaver<'a>> {
        let mut own = self.endings.iter_from(&crate::ending::Ending::FIRST).peekable();
        let others = nodes.endings().take_while(move |_| needs_nodes);
        let mut others = others.filter(|(_, queue)| !self.layout.spec.queues.contains_key(queue)).peekable();
        let running = std::iter::from_fn(move || {
            if let Some((ending, _)) = others.next_if(|(other, _)| own.peek().is_none_or(|own| *other < own.ending())) {
                return Some(Leaver { id: ending.id, at: ending.at, quota: None, holder: None });
            }
            let holder = own.next()?;
            let quota = Some((holder.queue, &holder.usage));
            Some(Leaver { id: holder.id(), at: holder.ending().at, quota, holder: Some(holder) })
        });
        running.chain(self.claims.iter().map(|claim| Leaver {
            id: claim.demand.id(),
            at: UNKNOWN,
            quota: Some((claim.demand.queue, &claim.usage)),
            holder: None,
        }))
    }
}

impl<'a, Leavers: Iterator<Item = Leaver<'a>>> Future<'a, Leavers> {
    fn book(mut self, demand: &Arc<Demand>, at: Time, plan: Plan) -> Booking {
        let Self { tree, nodes, .. } = self;
        let (layout, holder, needs_nodes) = (&*tree.layout, demand.place.seniority(), !plan.asks.is_empty());
        let gone = || Vec::from_iter(self.gone.iter().copied().chain(plan.victim_ids()));
        let earmark = needs_nodes.then(|| nodes.earmark(holder, at, &plan.asks, &gone())).flatten().map(Arc::new);
        let (mut usage, mut earmark_at_home) = (plan.choice.usage.clone(), earmark.clone());
        if at == UNKNOWN && demand.place.queued_at <= layout.queues[demand.queue].spec.overdue_cutoff(tree.now) {
            // The guess at who ends first has failed for long enough: nothing counts as left over any more.
            self.move_to(self.seen.partition_point(|leaver| leaver.at < UNKNOWN));
            for (slot, amount) in on_every_flavor(layout, demand).iter() {
                usage.add(slot, (amount - usage.get(slot)).max(0));
            }
            earmark_at_home = needs_nodes.then(|| Arc::new(nodes.earmark_all(holder, at, &plan.asks, &self.gone)));
        } else {
            for victim in &plan.victims {
                self.ledger.remove(layout, victim.holder.queue, &victim.holder.usage);
                self.gone.push(victim.holder.id());
            }
        }
        Booking {
            demand: demand.clone(),
            rank: Rank::of(layout, &tree.held, demand, plan.choice.borrowing),
            at,
            earmark,
            earmark_at_home,
            usage,
            ledger: self.ledger.into(),
            gone: self.gone.into_iter().collect(),
            far_ahead: tree.far_ahead_of(demand),
            stance: Stance::Waits,
        }
    }

    /// Doubles the number of those who have left until the Workload fits, bisects, and stays at that moment.
    fn earliest(&mut self) -> Option<(Time, Plan)> {
        let (mut too_few, mut enough) = (0, 0);
        let mut plan = loop {
            match self.plan_after(enough) {
                Some(plan) => break plan,
                None if self.gone.len() < enough => return None,
                None => (too_few, enough) = (enough + 1, enough * 2 + 1),
            }
        };
        enough = self.gone.len();
        while too_few < enough {
            let middle = too_few.midpoint(enough);
            match self.plan_after(middle) {
                Some(found) => (enough, plan) = (middle, found),
                None => too_few = middle + 1,
            }
        }
        let Some(at) = self.seen[..enough].last().map(|last| last.at) else { return Some((Time::MIN, plan)) };
        // All who end at that very moment leave something over.
        self.seen.extend(std::iter::from_fn(|| self.unseen.next_if(|next| next.at == at && at < UNKNOWN)));
        let with_ties = self.seen.partition_point(|leaver| leaver.at <= at);
        if at < UNKNOWN
            && with_ties > enough
            && let Some(plan) = self.plan_after(with_ties)
        {
            return Some((at, plan));
        }
        self.move_to(enough);
        Some((at, plan))
    }

    fn plan_after(&mut self, leavers: usize) -> Option<Plan> {
        self.move_to(leavers);
        let Self { tree, nodes, demand, .. } = *self;
        let last_end = self.seen[..self.gone.len()].last().map_or(Time::MIN, |last| last.at);
        let moment = self.heeds_protection.then_some(last_end.max(tree.now));
        let holders = &Vec::from_iter(self.holders.iter().map(|holders| holders.protected_at(moment)));
        let (is_barred, sight) = (tree.comebacks.bars(demand.queue), Sight::After(&self.gone));
        let mut judge = Judge {
            layout: &tree.layout,
            holders,
            pending_victims: None,
            ledger: &mut self.ledger,
            nodes,
            demand,
            is_barred,
            sight,
        };
        if let Verdict::Go(plan) = judge.verdict(Scan::new()) { Some(plan) } else { None }
    }

    fn move_to(&mut self, leavers: usize) {
        let layout = &*self.tree.layout;
        self.seen.extend(self.unseen.by_ref().take(leavers.saturating_sub(self.seen.len())));
        let (from, to) = (self.gone.len(), leavers.min(self.seen.len()));
        for Leaver { id, quota, holder, .. } in &self.seen[from.min(to)..from.max(to)] {
            let holders = holder.and_then(|holder| Some((self.holders.get_mut(holder.queue)?, holder)));
            if from < to {
                self.gone.push(*id);
                quota.inspect(|(queue, usage)| self.ledger.remove(layout, *queue, usage));
                holders.and_then(|(holders, holder)| holders.remove(&holder.rank));
            } else {
                quota.inspect(|(queue, usage)| self.ledger.add(layout, *queue, usage));
                holders.into_iter().for_each(|(holders, holder)| holders.insert(holder.clone()));
            }
        }
        self.gone.truncate(to);
    }
}

/// What the Workload needs, once on each flavor that is large enough for it.
fn on_every_flavor(layout: &Layout, demand: &Demand) -> Usage {
    let mut usage = Usage::default();
    for need in &demand.form.needs {
        for slots in need.offers(layout, demand.queue) {
            let amounts = need.resources.iter().map(|&(resource, size)| (slots[resource], demand.least[size]));
            if amounts.clone().all(|(slot, amount)| amount <= layout.limits(demand.queue, slot).ceiling) {
                amounts.for_each(|(slot, amount)| usage.add(slot, amount));
            }
        }
    }
    usage
}
