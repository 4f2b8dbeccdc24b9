//! Feeds the ledger from a Workload's status. The result is the same whether each change was watched or the Workload is
//! read after a restart.
//!
//! A status shows only the quota that the Workload holds now, or held when it finished. So the write that releases
//! quota also stores a [`UsageInterval`] with what was held until then.

use std::sync::Arc;

use berth_engine::{Admission, Amount, AssignedResource, Assignment, Name, Time};
use serde::{Deserialize, Serialize};

use super::{Account, UsageLedger};

/// The most bytes of intervals that a Workload stores: half of what a condition's message holds. Intervals are normally
/// dropped once they are on a page. If pages cannot be written, the oldest intervals are dropped at this size.
const MAX_BYTES: usize = 16 << 10;

/// An interval in which a Workload held the same quota. Times are in milliseconds since 1970.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UsageInterval {
    pub queue: Name,
    /// When the Workload was admitted. The interval begins then, or at the end of the previous interval of the same
    /// run.
    pub began: Time,
    pub until: Time,
    pub ending: IntervalEnd,
    /// Flavor, resource and amount.
    held: Vec<(Name, Name, Amount)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum IntervalEnd {
    /// The run goes on with another size.
    Resized,
    Evicted,
    Preempted,
}

impl UsageInterval {
    pub fn new(queue: Name, admission: &Admission, [began, until]: [Time; 2], ending: IntervalEnd) -> Self {
        let held =
            admission.resources().map(|assigned| (assigned.flavor.clone(), assigned.resource.clone(), assigned.amount));
        Self { queue, began, until, ending, held: held.collect() }
    }

    /// Parses stored lists of intervals, and sorts them by time. A text that cannot be parsed is ignored.
    pub fn read_all<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<Self> {
        let lists = texts.into_iter().filter_map(|text| serde_json::from_str::<Vec<Self>>(text).ok());
        let mut intervals =
            Vec::from_iter(lists.flatten().filter(|interval| (0..interval.until).contains(&interval.began)));
        intervals.sort_by_key(Self::order);
        intervals
    }

    /// The stored list `earlier` with this interval appended, and without the intervals that are on the ledger's pages.
    pub fn added_to(self, earlier: Option<&str>, ledger: &UsageLedger) -> String {
        let unwritten = Self::read_all(earlier).into_iter().filter(|interval| interval.until >= ledger.through);
        let (mut kept, mut bytes) = (Vec::new(), 0);
        for text in unwritten.chain([self]).rev().filter_map(|interval| serde_json::to_string(&interval).ok()) {
            bytes += text.len() + 1;
            kept.extend((bytes < MAX_BYTES).then_some(text));
        }
        kept.reverse();
        format!("[{}]", kept.join(","))
    }

    pub fn is_over(&self) -> bool {
        self.ending != IntervalEnd::Resized
    }

    fn order(&self) -> (Time, bool) {
        (self.until, self.is_over())
    }

    pub fn admission(&self) -> Admission {
        let assigned = |(flavor, resource, amount): &(Name, Name, Amount)| AssignedResource {
            flavor: flavor.clone(),
            resource: resource.clone(),
            amount: *amount,
        };
        Admission {
            pod_sets: vec![Assignment {
                count: 0,
                resources: self.held.iter().map(assigned).collect(),
                placement: None,
            }],
        }
    }
}

/// Tracks how much of one Workload's usage has been entered in the ledger.
#[derive(Default)]
pub struct UsageMeter {
    /// The start of the open interval or, if none is open, the end of the last interval.
    counted_until: Time,
    /// The [`UsageInterval::order`] of the last stored interval that was entered.
    last_interval: (Time, bool),
    open: Option<(Account, Arc<Admission>)>,
}

impl UsageMeter {
    pub fn record_intervals(&mut self, ledger: &mut UsageLedger, namespace: &Name, intervals: &[UsageInterval]) {
        for interval in intervals {
            if interval.order() <= self.last_interval {
                continue;
            }
            self.last_interval = interval.order();
            let (account, admission) = ((namespace.clone(), interval.queue.clone()), Arc::new(interval.admission()));
            self.hold(ledger, (account.clone(), admission.clone()), [interval.began; 2]);
            self.close(ledger, interval.until);
            if interval.ending == IntervalEnd::Preempted {
                ledger.lose(&account, &admission, [interval.began, interval.until]);
            }
        }
    }

    /// Records that the Workload holds this quota, in a run that started at `began`. If it held other quota before, the
    /// change takes effect at `now`.
    pub fn hold(&mut self, ledger: &mut UsageLedger, held: (Account, Arc<Admission>), [began, now]: [Time; 2]) {
        let is_same = |open: &(Account, Arc<Admission>)| open.0 == held.0 && open.1.resources().eq(held.1.resources());
        if began > self.counted_until {
            self.close(ledger, began);
            self.counted_until = began;
        } else if self.open.as_ref().is_some_and(is_same) {
            return;
        }
        self.close(ledger, now);
        ledger.begin(&held.0, &held.1, self.counted_until);
        self.open = Some(held);
    }

    pub fn close(&mut self, ledger: &mut UsageLedger, at: Time) {
        let Some((account, admission)) = self.open.take() else { return };
        self.counted_until = self.counted_until.max(at);
        ledger.end(&account, &admission, self.counted_until);
    }

    pub fn held(&self) -> Option<&(Account, Arc<Admission>)> {
        self.open.as_ref()
    }

    pub fn counted_until(&self) -> Time {
        self.counted_until
    }
}
