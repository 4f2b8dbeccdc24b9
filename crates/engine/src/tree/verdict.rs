//! Whether a Workload can start, with how many pods, and at whose expense.

use super::flavors::{Choice, Counts, Judge, Scan};
use super::layout::Member;
use super::ledger::Usage;
use super::overtaking::Sight;
use super::room::for_room;
use super::victims::Victim;
use crate::PodSet;
use crate::node_cache::{Ask, Outlook};

/// The most combinations of flavors that one verdict looks at.
pub(super) const MAX_SCANS: usize = 64;

#[derive(Clone)]
pub(super) struct Plan {
    pub(super) choice: Choice,
    /// Empty if it fits as things are.
    pub(super) victims: Vec<Victim>,
    /// The pod sets that need room on nodes.
    pub(super) asks: Vec<Ask>,
    /// Where to look for flavors if others take these first.
    pub(super) onward: Scan,
}

impl Plan {
    pub(super) fn victim_ids(&self) -> impl Iterator<Item = crate::WorkloadId> {
        self.victims.iter().map(|victim| victim.holder.id())
    }

    pub(super) fn takes_from_others(&self, own: Member) -> bool {
        self.victims.iter().any(|victim| victim.holder.queue != own)
    }
}

#[derive(Clone)]
pub(super) enum Verdict {
    Go(Plan),
    /// It is entitled to this, but cannot preempt for it.
    Blocked(Choice),
    NoFit,
}

impl Judge<'_> {
    /// Flavors are chosen greedily. Where that leads nowhere, the searches go on from where they stopped.
    pub(super) fn verdict(&mut self, mut scan: Scan) -> Verdict {
        if self.demand.form.uncovered.is_some() {
            return Verdict::NoFit;
        }
        let full: Counts = self.demand.workload.pod_sets.iter().map(|pods| pods.count).collect();
        let (mut tried, mut entitled) = (Vec::new(), None::<Option<Choice>>);
        loop {
            let (choice, onward) = self.choose(full.clone(), &scan);
            let whole = choice.as_ref().and_then(|choice| self.plan(choice, &onward));
            if let Some(plan) = whole.or_else(|| self.shrunk(&scan)) {
                return Verdict::Go(plan);
            }
            entitled = Some(entitled.map_or(choice.clone(), |earlier| Some(common_part(earlier?, &choice?))));
            if onward.is_empty() || tried.contains(&onward) || tried.len() == MAX_SCANS {
                return entitled.flatten().map_or(Verdict::NoFit, Verdict::Blocked);
            }
            tried.push(std::mem::replace(&mut scan, onward));
        }
    }

    fn plan(&mut self, choice: &Choice, onward: &Scan) -> Option<Plan> {
        let asks = for_room(self.demand.asks(self.layout, &choice.counts, choice.flavors()));
        let asks = self.avoiding_earmarks(asks, choice.borrowing);
        let has_room = self.has_room(&asks);
        let fits = has_room && choice.contested.is_empty();
        let victims = match (fits, has_room) {
            (true, _) => Vec::new(),
            (_, true) => self.victims(&choice.usage, &choice.contested, &[]),
            (_, false) => self.victims_for_room(&choice.usage, &asks),
        };
        let can_go = (fits || !victims.is_empty()) && !self.would_delay(&choice.usage, choice.borrowing, &victims);
        can_go.then(|| Plan { choice: choice.clone(), victims, asks, onward: onward.clone() })
    }

    pub(super) fn has_room(&self, asks: &[Ask]) -> bool {
        let (nodes, id) = (self.nodes, self.demand.id());
        if let (Sight::After(ended), false) = (self.sight, asks.is_empty()) {
            return nodes.trial(Outlook::Later, Some(id)).without(ended.iter().copied()).fits(asks);
        }
        let may_fit = || nodes.has_promise(id) || asks.iter().all(|ask| nodes.may_fit(ask));
        asks.is_empty() || (may_fit() && nodes.trial(Outlook::Now, Some(id)).fits(asks))
    }

    /// Partial admission: bisects for the fewest pods to give up, taken from all pod sets in proportion.
    fn shrunk(&mut self, scan: &Scan) -> Option<Plan> {
        let pod_sets = &self.demand.workload.pod_sets;
        let slack = |pods: &PodSet| u128::from(pods.count.saturating_sub(pods.min_count));
        let most = pod_sets.iter().map(slack).sum::<u128>();
        if most == 0 {
            return None;
        }
        let (mut low, mut high, mut best) = (0, most + 1, None);
        while low < high {
            let given_up = low.midpoint(high);
            let counts = pod_sets.iter().map(|pods| pods.count - (slack(pods) * given_up / most) as u32).collect();
            let (choice, onward) = self.choose(counts, scan);
            match choice.and_then(|choice| self.plan(&choice, &onward)) {
                Some(plan) => (high, best) = (given_up, Some(plan)),
                None => low = given_up + 1,
            }
        }
        best
    }
}

/// What the Workload needs whichever of the two it ends up with.
fn common_part(mut one: Choice, other: &Choice) -> Choice {
    one.usage = one.usage.iter().map(|(slot, amount)| (slot, amount.min(other.usage.get(slot)))).collect::<Usage>();
    one.borrowing = one.borrowing.max(other.borrowing);
    one
}
