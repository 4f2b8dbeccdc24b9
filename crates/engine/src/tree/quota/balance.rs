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
    /// Quota is pooled, so what is borrowed is attributed to the lenders in proportion to what they have idle.
    pub lends: Amount,
}

pub(crate) fn balances(layout: &Layout, held: &Ledger, member: Member) -> Vec<QuotaBalance> {
    let slots = layout.slots.iter().filter(|(_, slot)| layout.members[member].slots.contains(slot));
    let mut balances = Vec::from_iter(slots.map(|((flavor, resource), &slot)| QuotaBalance {
        flavor: flavor.clone(),
        resource: resource.clone(),
        owns: layout.limits(member, slot).quota,
        uses: held.used(layout, member, slot),
        borrows: (-held.spare(layout, member, slot)).max(0),
        lends: lent(layout, held, member, slot),
    }));
    balances.sort_by(|a, b| (&a.flavor, &a.resource).cmp(&(&b.flavor, &b.resource)));
    balances
}

fn lent(layout: &Layout, held: &Ledger, member: Member, slot: Slot) -> Amount {
    let Some(cohort) = layout.parent(member) else { return 0 };
    let on_offer = |member| (held.spare(layout, member, slot) - held.spare_kept(layout, member, slot)).max(0);
    let children = || layout.members[cohort].children.iter().copied();
    let borrowed: Amount = children().map(|child| (-held.spare(layout, child, slot)).max(0)).sum();
    let pool = held.spare(layout, cohort, slot) + borrowed;
    let taken = borrowed + lent(layout, held, cohort, slot);
    let fraction = if pool > taken { approximately(taken) / approximately(pool) } else { 1.0 };
    (approximately(on_offer(member)) * fraction).round() as Amount
}
