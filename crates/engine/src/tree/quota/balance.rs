//! What a queue or a cohort owns, uses, borrows and lends.

use super::layout::{Layout, Member, Slot};
use super::ledger::Ledger;
use super::share::approximately;
use crate::{Amount, Name};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuotaBalance {
    pub flavor: Name,
    pub resource: Name,
    /// For a cohort, this includes what its members may lend.
    pub owns: Amount,
    /// For a cohort, this leaves out what its members use of the quota that they do not lend.
    pub uses: Amount,
    pub borrows: Amount,
    /// What it lends through its parent cohort. Quota is pooled, so what is borrowed is attributed to the lenders in
    /// proportion to the idle quota that each may lend.
    pub lends: Amount,
    pub borrowing_limit: Option<Amount>,
    /// None if it may lend all that it owns.
    pub lending_limit: Option<Amount>,
    /// For a cohort, the nominal quota that the Cohort itself declares, and how much of that is borrowed.
    pub own_quota: Amount,
    pub own_quota_lent: Amount,
}

pub(crate) fn balances(layout: &Layout, held: &Ledger, member: Member) -> Vec<QuotaBalance> {
    // A queue can still use a flavor that was taken out of its spec.
    let is_relevant = |slot: Slot| layout.members[member].slots.contains(&slot) || held.used(layout, member, slot) > 0;
    let slots = layout.slots.iter().filter(|(_, slot)| is_relevant(**slot));
    let is_cohort = !layout.is_queue(member);
    let mut balances = Vec::from_iter(slots.map(|((flavor, resource), &slot)| QuotaBalance {
        flavor: flavor.clone(),
        resource: resource.clone(),
        owns: layout.limits(member, slot).quota,
        uses: held.used(layout, member, slot),
        borrows: borrowed(layout, held, member, slot),
        lends: lent(layout, held, member, slot),
        borrowing_limit: layout.parent(member).and(layout.limits(member, slot).borrowing),
        lending_limit: lending_limit(layout, member, slot),
        own_quota: if is_cohort { own_quota(layout, member, slot) } else { 0 },
        own_quota_lent: if is_cohort { lent_by(layout, held, (member, None), slot) } else { 0 },
    }));
    balances.sort_by(|a, b| (&a.flavor, &a.resource).cmp(&(&b.flavor, &b.resource)));
    balances
}

fn lending_limit(layout: &Layout, member: Member, slot: Slot) -> Option<Amount> {
    let limits = layout.limits(member, slot);
    (layout.parent(member).is_some() && limits.kept > 0).then_some(limits.quota - limits.kept)
}

fn own_quota(layout: &Layout, cohort: Member, slot: Slot) -> Amount {
    let limits = layout.members[cohort].children.iter().map(|&child| layout.limits(child, slot));
    layout.limits(cohort, slot).quota - limits.map(|limits| limits.quota - limits.kept).sum::<Amount>()
}

fn borrowed(layout: &Layout, held: &Ledger, member: Member, slot: Slot) -> Amount {
    (-held.spare(layout, member, slot)).max(0)
}

fn lent(layout: &Layout, held: &Ledger, member: Member, slot: Slot) -> Amount {
    layout.parent(member).map_or(0, |cohort| lent_by(layout, held, (cohort, Some(member)), slot))
}

/// What a member of the cohort lends or, given no member, what the cohort lends of its own nominal quota.
///
/// The lenders take their parts in turn, each from what the earlier lenders left. So the parts add up exactly, although
/// each is rounded.
fn lent_by(layout: &Layout, held: &Ledger, (cohort, lender): (Member, Option<Member>), slot: Slot) -> Amount {
    let children = || layout.members[cohort].children.iter().copied();
    let borrowed_by_members: Amount = children().map(|child| borrowed(layout, held, child, slot)).sum();
    let mut offered = held.spare(layout, cohort, slot) + borrowed_by_members;
    let mut taken = offered.min(borrowed_by_members + lent(layout, held, cohort, slot));
    for child in children() {
        let offer = (held.spare(layout, child, slot) - held.spare_kept(layout, child, slot)).max(0);
        let proportional = approximately(offer) * approximately(taken) / approximately(offered.max(1));
        let at_least = taken - (offered - offer);
        let part = (proportional.round() as Amount).max(at_least).min(offer).min(taken);
        if lender == Some(child) {
            return part;
        }
        (offered, taken) = (offered - offer, taken - part);
    }
    taken
}
