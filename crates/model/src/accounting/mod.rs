//! The record of usage: resource-seconds and their cost, by LocalQueue, user, flavor, resource and day.
//!
//! Usage up to a cut-off time is summed on *pages*, which are stored as ConfigMaps. Later usage is kept in memory, as
//! changes in the amount held. Each page states its cut-off time, so a process that restarts and reads the pages and
//! the Workloads again counts nothing twice.
//!
//! A day with many rows has several pages, and each row stays on the page that it was first put on. The pages of a day
//! are stored one at a time, with the first page last. Until then, the other pages have a later cut-off than the first,
//! and their rows count on from that later time.

mod interval;
mod meter;
mod page;
mod prices;
#[cfg(test)]
pub(crate) mod tests;
mod unrecorded;

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::{Admission, Amount, Name, Time};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use rustc_hash::FxHashSet;

pub use self::interval::{EndNote, IntervalEnd, RunTotal, UsageInterval};
pub use self::meter::UsageMeter;
pub use self::page::{PAGE_LABEL, Page, PageId};
pub use self::prices::PriceList;
use self::unrecorded::{Change, Unrecorded, UnrecordedRow};

pub const DAY: Time = 86_400_000;
/// For how many days the pages are kept.
pub const RETENTION: i64 = 400;
/// For how many days the second and later pages of a day keep their names. This is longer than the period of any
/// budget, and covers all of last month on any day of this month.
const DETAIL_RETENTION: i64 = 63;
/// If no run ends, the usage of running Workloads is recorded at this interval.
const CHECKPOINT: Time = 3_600_000;
/// Keeps sums far from overflowing, whatever a stored admission claims.
pub const MAX_ASSIGNED: Amount = 1 << 96;

/// A namespace, and a LocalQueue in it.
pub type Account = (Name, Name);

/// Days since 1970, in UTC.
pub type Day = i64;

pub fn day_of(time: Time) -> Day {
    time.div_euclid(DAY)
}

pub fn date_of(time: Time) -> Date {
    Offset::UTC.to_datetime(Timestamp::from_millisecond(time).unwrap_or(Timestamp::MAX)).date()
}

pub fn start_of(date: Date) -> Time {
    Offset::UTC.to_timestamp(date.into()).map_or(Time::MAX, Timestamp::as_millisecond)
}

/// Who uses the quota.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Consumer {
    pub account: Account,
    /// Empty in usage that was recorded in version 1.
    pub cluster_queue: Name,
    /// Empty if the job has no user.
    pub user: Name,
    /// The MultiKueue worker. Empty if the job ran in this cluster.
    pub cluster: Name,
}

impl Consumer {
    pub fn new(account: Account, cluster_queue: Name, user: Option<&Name>) -> Self {
        Self { account, cluster_queue, user: user.cloned().unwrap_or_default(), cluster: Name::default() }
    }
}

/// What one row of the record is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UsageKey {
    pub consumer: Consumer,
    pub flavor: Name,
    pub resource: Name,
}

/// In seconds of one CPU, GiB or device.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ResourceSeconds {
    pub used: f64,
    /// The usage of runs that were preempted. It counts on the day of the preemption.
    pub lost: f64,
    /// What the used seconds cost, at the prices of their time.
    pub cost: f64,
}

impl std::ops::AddAssign for ResourceSeconds {
    fn add_assign(&mut self, other: Self) {
        *self = Self { used: self.used + other.used, lost: self.lost + other.lost, cost: self.cost + other.cost };
    }
}

#[derive(Default)]
pub struct UsageLedger {
    /// For the usage that is on no page yet.
    pub prices: Arc<PriceList>,
    pages: BTreeMap<PageId, Page>,
    /// The cut-off time: all earlier usage is on pages. It never decreases.
    through: Time,
    unrecorded: Unrecorded,
    /// Interned keys, which the pages share.
    keys: FxHashSet<Arc<UsageKey>>,
}

impl UsageLedger {
    pub fn begin(&mut self, consumer: &Consumer, admission: &Admission, at: Time) {
        self.change(consumer, admission, at, |amount| Change { held: amount, ..Change::default() });
    }

    pub fn end(&mut self, consumer: &Consumer, admission: &Admission, at: Time) {
        self.change(consumer, admission, at, |amount| Change { held: -amount, lost: 0.0, is_end: true });
    }

    /// Records that the work of a run was lost, because it was preempted.
    pub fn lose(&mut self, consumer: &Consumer, admission: &Admission, [began, ended]: [Time; 2]) {
        let length = ended.saturating_sub(began).max(0) as f64;
        self.change(consumer, admission, ended, |amount| Change {
            held: 0,
            lost: amount as f64 * length,
            is_end: true,
        });
    }

    fn change(&mut self, consumer: &Consumer, admission: &Admission, at: Time, by: impl Fn(Amount) -> Change) {
        for assigned in admission.resources().filter(|assigned| assigned.amount > 0) {
            self.unrecorded.add((consumer, assigned), [at, self.through], by(assigned.amount.min(MAX_ASSIGNED)));
        }
    }

    pub fn through(&self) -> Time {
        self.through
    }

    pub fn page(&self, id: PageId) -> Option<&Page> {
        self.pages.get(&id)
    }

    /// The pages of the days from `first` to `last`, inclusive.
    pub fn pages_of(&self, first: Day, last: Day) -> impl Iterator<Item = (PageId, &Page)> {
        let pages = self.pages.range(PageId::first_of(first)..).map(|(id, page)| (*id, page));
        pages.take_while(move |(id, _)| id.day <= last)
    }

    /// Stores or removes a page. Call [`Self::catch_up`] afterwards.
    pub fn set_page(&mut self, id: PageId, page: Option<Page>) {
        let Some(mut page) = page else {
            self.pages.remove(&id);
            return self.keys.retain(|key| Arc::strong_count(key) > 1);
        };
        for (key, _) in &mut page.rows {
            *key = self.keys.get(key).cloned().unwrap_or_else(|| key.clone());
            self.keys.insert(key.clone());
        }
        self.pages.insert(id, page);
    }

    /// Advances the cut-off time, and drops the changes that are on pages or past retention. A page for a future day is
    /// ignored.
    pub fn catch_up(&mut self, now: Time) {
        let latest = self.pages.range(..=PageId::first_of(day_of(now))).rfind(|(id, _)| id.is_first());
        let written = latest.map_or(0, |(_, page)| page.through.min(now));
        let through = written.max((day_of(now) + 1 - RETENTION) * DAY);
        if through > self.through {
            self.through = through;
            self.unrecorded.cut_off(through);
        }
    }

    /// When the next page should be written: just after a run ends, after an hour of unrecorded usage, or at the end of
    /// the day, whichever is first.
    pub fn due_at(&self) -> Option<Time> {
        let first = self.unrecorded.begins_at(self.through)?;
        let latest = first.saturating_add(CHECKPOINT).min((day_of(first) + 1).saturating_mul(DAY));
        Some(self.unrecorded.first_end().map_or(latest, |end| latest.min(end.saturating_add(1))))
    }

    /// The time before which the usage of this row is on a page.
    fn written_until(&self, key: &UsageKey, now: Time) -> Time {
        let pages = self.pages_of(day_of(self.through), day_of(now));
        let ahead = pages.filter(|(_, page)| page.through > self.through && page.has(key));
        ahead.map(|(_, page)| page.through).fold(self.through, Time::max)
    }

    /// The next page to store, with the usage before `limit` added. Pages must be stored in the order in which this
    /// returns them.
    pub fn next_page(&self, limit: Time) -> Option<(PageId, Page)> {
        let day = day_of(self.unrecorded.begins_at(self.through).filter(|first| *first < limit)?);
        let (first, blank) = (PageId::first_of(day), Page::default());
        let from = self.page(first).map_or(day * DAY, |page| page.through).max(self.through);
        // If some pages of the day have a later cut-off, the others catch up to that. If the target moved on with each
        // write, the first page would never be written.
        let ahead = self.pages_of(day, day).map(|(_, page)| page.through).filter(|through| *through > from).max();
        let through = ahead.unwrap_or(limit.min((day + 1).saturating_mul(DAY)));
        if from >= through || through > limit {
            return None;
        }
        let (mut known, mut new) = (BTreeMap::<PageId, Vec<_>>::new(), Vec::new());
        for usage @ UnrecordedRow { key, .. } in self.unrecorded.rows() {
            let its_page = self.pages_of(day, day).find(|(_, page)| page.has(key));
            let since = its_page.map_or(from, |(_, page)| page.through.max(from));
            let (charge, _) = usage.charge(&self.prices, [since, through]);
            if charge.used > 0.0 || charge.lost > 0.0 {
                its_page.map_or(&mut new, |(id, _)| known.entry(id).or_default()).push((key, charge));
            }
        }
        let first_page = self.page(first).unwrap_or(&blank);
        let mut for_first = known.remove(&first).unwrap_or_default();
        for_first.extend(first_page.take_fitting(&mut new));
        for id in (2..=u32::MAX).map(|number| PageId { day, number }) {
            if new.is_empty() {
                break;
            }
            let page = self.page(id).unwrap_or(&blank);
            if !page.is_sealed {
                known.entry(id).or_default().extend(page.take_fitting(&mut new));
            }
        }
        let (id, added) = known.into_iter().find(|(_, added)| !added.is_empty()).unwrap_or((first, for_first));
        Some((id, self.page(id).unwrap_or(&blank).extended(added, through)))
    }

    /// The next page to shrink: a second or later page of a day that no budget needs any more, summed by resource so
    /// that the record stays small.
    pub fn next_summary(&self, now: Time) -> Option<(PageId, Page)> {
        let old = self.pages_of(Day::MIN, day_of(self.through.min(now)) - DETAIL_RETENTION);
        old.filter(|(id, _)| !id.is_first()).find_map(|(id, page)| Some((id, page.summed_by_resource()?)))
    }

    /// Moves all usage before `limit` onto pages in memory. This is for the simulator, which stores no pages.
    pub fn settle(&mut self, limit: Time) {
        while let Some((id, page)) = self.next_page(limit) {
            let through = page.through;
            self.set_page(id, Some(page));
            self.catch_up(through);
        }
    }

    /// All usage from the start of the day `first` until now, by day. A key may appear twice for the same day.
    pub fn charges(&self, first: Day, now: Time) -> impl Iterator<Item = (Day, &UsageKey, ResourceSeconds)> {
        let pages = self.pages_of(first, Day::MAX);
        let pages = pages.flat_map(|(id, page)| page.rows.iter().map(move |row| (id.day, &*row.0, row.1)));
        let unwritten = self.unrecorded.rows().flat_map(move |usage @ UnrecordedRow { key, .. }| {
            let begins_at = usage.begins_at(self.through).unwrap_or(now);
            let begins_at = begins_at.max(self.written_until(key, now)).max(first.saturating_mul(DAY));
            (day_of(begins_at)..=day_of(now)).map(move |day| {
                let span = [begins_at.max(day * DAY), now.min((day + 1).saturating_mul(DAY))];
                (day, key, usage.charge(&self.prices, span).0)
            })
        });
        pages.chain(unwritten.filter(|(.., charge)| *charge != ResourceSeconds::default()))
    }

    /// The resource-seconds that a LocalQueue has used since `from`, which is the start of a day, and the amount that
    /// it holds now. Both cover the resources for which `counts` is true.
    pub(crate) fn spending(
        &self,
        account: &Account,
        counts: impl Fn(&str) -> bool,
        [from, now]: [Time; 2],
    ) -> (f64, f64) {
        let rows = self.pages_of(day_of(from.min(now)), day_of(now)).flat_map(|(_, page)| page.rows_of(account));
        let written = rows.filter(|(key, _)| counts(&key.resource)).map(|(_, charge)| charge.used).sum();
        let unrecorded = self.unrecorded.rows_of(account).iter().filter(|row| counts(&row.key.resource));
        unrecorded.fold((written, 0.0), |(used, rate), usage @ UnrecordedRow { key, .. }| {
            let (charge, held) = usage.charge(&self.prices, [from.max(self.written_until(key, now)), now]);
            (used + charge.used, rate + held)
        })
    }
}
