//! Who held what, and for how long: by LocalQueue, flavor, resource and day.
//!
//! Up to one moment, all is on the pages of the days. From there on it is known as changes of what is held. A page says
//! how far it goes, so whoever reads the pages and the Workloads anew counts nothing twice.
//!
//! A day with many rows has several pages, and each row stays on the page that it was first put on. They are stored one
//! by one, the first page last. Until then the others are ahead of it, and their rows count from where they end.

mod page;
mod runs;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::{Admission, Amount, Name, Time};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use rustc_hash::FxHashSet;

pub use self::page::{PAGE_LABEL, Page, PageId};
pub use self::runs::{IntervalEnd, UsageInterval, UsageMeter};
use crate::amounts::unit;

pub const DAY: Time = 86_400_000;
/// For how many days the pages are kept.
pub const RETENTION: i64 = 400;
/// For how many days the further pages of a day keep their names: longer than the period of any budget.
const DETAIL_RETENTION: i64 = 35;
/// While nothing ends, running work is recorded this often.
const CHECKPOINT: Time = 3_600_000;
/// Keeps sums far from overflowing, whatever a stored admission claims.
pub const MAX_GRANT: Amount = 1 << 96;

/// A namespace, and a LocalQueue in it.
pub type Account = (Name, Name);

/// Days since 1970, in UTC.
pub type Day = i64;

pub fn day_of(moment: Time) -> Day {
    moment.div_euclid(DAY)
}

pub fn date_of(moment: Time) -> Date {
    Offset::UTC.to_datetime(Timestamp::from_millisecond(moment).unwrap_or(Timestamp::MAX)).date()
}

pub fn start_of(date: Date) -> Time {
    Offset::UTC.to_timestamp(date.into()).map_or(Time::MAX, Timestamp::as_millisecond)
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Item {
    pub account: Account,
    pub flavor: Name,
    pub resource: Name,
}

/// In seconds of one CPU, GiB or device.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ResourceSeconds {
    pub used: f64,
    /// What runs had used when they were preempted. It counts on the day of the preemption.
    pub lost: f64,
}

impl std::ops::AddAssign for ResourceSeconds {
    fn add_assign(&mut self, other: Self) {
        (self.used, self.lost) = (self.used + other.used, self.lost + other.lost);
    }
}

#[derive(Clone, Copy, Default)]
struct Change {
    held: Amount,
    lost: f64,
    is_end: bool,
}

/// One item, from where the pages end.
#[derive(Default)]
struct Flow {
    held: Amount,
    changes: BTreeMap<Time, Change>,
}

#[derive(Default)]
pub struct UsageLedger {
    pages: BTreeMap<PageId, Page>,
    /// Where the pages end. It never goes back.
    through: Time,
    flows: BTreeMap<Item, Flow>,
    /// The pages share them.
    items: FxHashSet<Arc<Item>>,
}

impl Flow {
    /// What is used in the span, and what is lost at its start or within it; and how much is held at its end.
    fn charge(&self, resource: &str, [from, to]: [Time; 2]) -> (ResourceSeconds, f64) {
        let (mut held, mut since, mut used, mut lost) = (self.held, from, 0.0, 0.0);
        for (&moment, change) in self.changes.range(..=to) {
            used += held as f64 * (moment.max(since) - since) as f64;
            (held, since) = (held + change.held, moment.max(since));
            lost += if (from..to).contains(&moment) { change.lost } else { 0.0 };
        }
        used += held as f64 * (to.max(since) - since) as f64;
        let unit = unit(resource);
        (ResourceSeconds { used: used / unit / 1000.0, lost: lost / unit / 1000.0 }, held as f64 / unit)
    }

    fn begins_at(&self, through: Time) -> Option<Time> {
        if self.held == 0 { self.changes.keys().next().copied() } else { Some(through) }
    }
}

impl UsageLedger {
    pub fn begin(&mut self, account: &Account, admission: &Admission, at: Time) {
        self.change(account, admission, at, |amount| Change { held: amount, ..Change::default() });
    }

    pub fn end(&mut self, account: &Account, admission: &Admission, at: Time) {
        self.change(account, admission, at, |amount| Change { held: -amount, lost: 0.0, is_end: true });
    }

    /// The run was in vain.
    pub fn lose(&mut self, account: &Account, admission: &Admission, [began, ended]: [Time; 2]) {
        let length = ended.saturating_sub(began).max(0) as f64;
        self.change(account, admission, ended, |amount| Change { held: 0, lost: amount as f64 * length, is_end: true });
    }

    fn change(&mut self, account: &Account, admission: &Admission, at: Time, by: impl Fn(Amount) -> Change) {
        for grant in admission.resources().filter(|grant| grant.amount > 0) {
            let item =
                Item { account: account.clone(), flavor: grant.flavor.clone(), resource: grant.resource.clone() };
            let (flow, new) = (self.flows.entry(item).or_default(), by(grant.amount.min(MAX_GRANT)));
            if at < self.through {
                flow.held += new.held;
            } else {
                let old = flow.changes.entry(at).or_default();
                *old = Change { held: old.held + new.held, lost: old.lost + new.lost, is_end: old.is_end | new.is_end };
            }
        }
    }

    pub fn through(&self) -> Time {
        self.through
    }

    pub fn page(&self, id: PageId) -> Option<&Page> {
        self.pages.get(&id)
    }

    /// The pages from the first of these days to the last.
    pub fn pages_of(&self, first: Day, last: Day) -> impl Iterator<Item = (PageId, &Page)> {
        let pages = self.pages.range(PageId::first_of(first)..).map(|(id, page)| (*id, page));
        pages.take_while(move |(id, _)| id.day <= last)
    }

    /// Call [`Self::catch_up`] afterwards.
    pub fn set_page(&mut self, id: PageId, page: Option<Page>) {
        let Some(mut page) = page else {
            self.pages.remove(&id);
            return self.items.retain(|item| Arc::strong_count(item) > 1);
        };
        for (item, _) in &mut page.rows {
            *item = self.items.get(item).cloned().unwrap_or_else(|| item.clone());
            self.items.insert(item.clone());
        }
        self.pages.insert(id, page);
    }

    /// Forgets the changes that the pages cover, and days past retention. A page from the future covers nothing.
    pub fn catch_up(&mut self, now: Time) {
        let latest = self.pages.range(..=PageId::first_of(day_of(now))).rfind(|(id, _)| id.is_first());
        let written = latest.map_or(0, |(_, page)| page.through.min(now));
        let through = written.max((day_of(now) + 1 - RETENTION) * DAY);
        if through > self.through {
            self.through = through;
            self.flows.retain(|_, flow| {
                flow.held += flow.changes.extract_if(..through, |_, _| true).map(|(_, old)| old.held).sum::<Amount>();
                flow.held != 0 || !flow.changes.is_empty()
            });
        }
    }

    fn first_unwritten(&self) -> Option<Time> {
        self.flows.values().filter_map(|flow| flow.begins_at(self.through)).min()
    }

    /// The moment up to which there is reason to write: just past the end of a run, or the end of an hour of use or of its day.
    pub fn due_at(&self) -> Option<Time> {
        let ends = self.flows.values().filter_map(|flow| flow.changes.iter().find(|(_, change)| change.is_end));
        let first = self.first_unwritten()?;
        let latest = first.saturating_add(CHECKPOINT).min((day_of(first) + 1).saturating_mul(DAY));
        Some(ends.map(|(moment, _)| moment.saturating_add(1)).fold(latest, Time::min))
    }

    /// The moment before which the use of this item is on a page.
    fn written_until(&self, item: &Item, now: Time) -> Time {
        let pages = self.pages_of(day_of(self.through), day_of(now));
        let ahead = pages.filter(|(_, page)| page.through > self.through && page.has(item));
        ahead.map(|(_, page)| page.through).fold(self.through, Time::max)
    }

    /// The next page that has something to add before `limit`, with that added. Pages must be stored in this order.
    pub fn next_page(&self, limit: Time) -> Option<(PageId, Page)> {
        let day = day_of(self.first_unwritten().filter(|first| *first < limit)?);
        let (first, blank) = (PageId::first_of(day), Page::default());
        let from = self.page(first).map_or(day * DAY, |page| page.through).max(self.through);
        // Pages that are ahead set the goal. If that moved on with each write, the first page would never be reached.
        let ahead = self.pages_of(day, day).map(|(_, page)| page.through).filter(|through| *through > from).max();
        let through = ahead.unwrap_or(limit.min((day + 1).saturating_mul(DAY)));
        if from >= through || through > limit {
            return None;
        }
        let (mut known, mut new) = (BTreeMap::<PageId, Vec<_>>::new(), Vec::new());
        for (item, flow) in &self.flows {
            let home = self.pages_of(day, day).find(|(_, page)| page.has(item));
            let since = home.map_or(from, |(_, page)| page.through.max(from));
            let (charge, _) = flow.charge(&item.resource, [since, through]);
            if charge.used > 0.0 || charge.lost > 0.0 {
                home.map_or(&mut new, |(id, _)| known.entry(id).or_default()).push((item, charge));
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

    /// A further page that no budget can need any more, summed by resource so that the record stays small.
    pub fn next_summary(&self, now: Time) -> Option<(PageId, Page)> {
        let old = self.pages_of(Day::MIN, day_of(self.through.min(now)) - DETAIL_RETENTION);
        old.filter(|(id, _)| !id.is_first()).find_map(|(id, page)| Some((id, page.summed_by_resource()?)))
    }

    /// Puts everything before `limit` on pages that are stored nowhere.
    pub fn settle(&mut self, limit: Time) {
        while let Some((id, page)) = self.next_page(limit) {
            let through = page.through;
            self.set_page(id, Some(page));
            self.catch_up(through);
        }
    }

    /// All that was used from the start of a day until now, by day. An item may come twice for a day.
    pub fn charges(&self, first: Day, now: Time) -> impl Iterator<Item = (Day, &Item, ResourceSeconds)> {
        let pages = self.pages_of(first, Day::MAX);
        let pages = pages.flat_map(|(id, page)| page.rows.iter().map(move |row| (id.day, &*row.0, row.1)));
        let unwritten = self.flows.iter().flat_map(move |(item, flow)| {
            let begins_at = flow.begins_at(self.through).unwrap_or(now);
            let begins_at = begins_at.max(self.written_until(item, now)).max(first.saturating_mul(DAY));
            (day_of(begins_at)..=day_of(now)).map(move |day| {
                let span = [begins_at.max(day * DAY), now.min((day + 1).saturating_mul(DAY))];
                (day, item, flow.charge(&item.resource, span).0)
            })
        });
        pages.chain(unwritten.filter(|(.., charge)| *charge != ResourceSeconds::default()))
    }

    /// The seconds that an account has used of some resources since the start of a day, and how much it holds now.
    pub(crate) fn spending(
        &self,
        account: &Account,
        counts: impl Fn(&str) -> bool,
        [from, now]: [Time; 2],
    ) -> (f64, f64) {
        let rows = self.pages_of(day_of(from.min(now)), day_of(now)).flat_map(|(_, page)| page.rows_of(account));
        let written = rows.filter(|(item, _)| counts(&item.resource)).map(|(_, charge)| charge.used).sum();
        let first = Item { account: account.clone(), ..Item::default() };
        let flows = self.flows.range(first..).take_while(|(item, _)| item.account == *account);
        flows.filter(|(item, _)| counts(&item.resource)).fold((written, 0.0), |(used, rate), (item, flow)| {
            let (charge, held) = flow.charge(&item.resource, [from.max(self.written_until(item, now)), now]);
            (used + charge.used, rate + held)
        })
    }
}
