//! What each member of a cohort has lately borrowed: a moving average, integrated exactly between changes.

use std::collections::BTreeMap;

use crate::{Name, Time, UsageDecay};

/// A member of a cohort.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Borrower {
    ClusterQueue(Name),
    Cohort(Name),
}

/// A member's average, as it was stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PastBorrowing {
    pub at: Time,
    /// Of what the cohort can lend, in the resource of which the member borrowed the largest part.
    pub per_mille: f64,
}

#[derive(Clone)]
struct Average {
    past: PastBorrowing,
    /// What the member has borrowed since `past.at`, in per mille.
    present: f64,
    decay: UsageDecay,
}

#[derive(Clone, Default)]
pub(crate) struct BorrowingHistory(BTreeMap<Borrower, Average>);

impl Average {
    fn at(&self, now: Time) -> f64 {
        let span = now.saturating_sub(self.past.at);
        self.past.per_mille * self.decay.remnant_after(span) + self.present * self.decay.share_of(span)
    }
}

impl BorrowingHistory {
    /// From now on the member borrows this much. Returns whether that is a change.
    pub(crate) fn record(&mut self, member: Borrower, present: f64, decay: UsageDecay, now: Time) {
        let known = self.0.get(&member);
        if known.is_some_and(|known| (known.present, known.decay) == (present, decay) && known.past.at <= now) {
            return;
        }
        let past = PastBorrowing { at: now, per_mille: known.map_or(0.0, |known| known.at(now)) };
        self.0.insert(member, Average { past, present, decay });
    }

    /// The member is taken to have borrowed, since `past` was stored, what it borrows now.
    pub(crate) fn restore(&mut self, member: &Borrower, past: PastBorrowing) {
        if let Some(average) = self.0.get_mut(member) {
            average.past = PastBorrowing { per_mille: past.per_mille.max(0.0), ..past };
        }
    }

    pub(crate) fn retain(&mut self, is_kept: impl Fn(&Borrower) -> bool) {
        self.0.retain(|member, _| is_kept(member));
    }

    /// In per mille.
    pub(crate) fn average(&self, member: &Borrower, now: Time) -> Option<f64> {
        self.0.get(member).map(|average| average.at(now))
    }

    pub(crate) fn snapshots(&self, now: Time) -> impl Iterator<Item = (Borrower, PastBorrowing)> {
        self.0
            .iter()
            .map(move |(member, average)| (member.clone(), PastBorrowing { at: now, per_mille: average.at(now) }))
    }
}
