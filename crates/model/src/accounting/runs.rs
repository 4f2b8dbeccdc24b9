//! Turns what a Workload shows into changes of the ledger, the same whether it is watched or read after a crash.
//!
//! A Workload shows what it holds now, or held when it finished. So the write that gives quota back also notes what
//! it held until then.

use std::sync::Arc;

use berth_engine::{Admission, Amount, AssignedResource, Assignment, Name, Time};
use serde::{Deserialize, Serialize};

use super::{Account, UsageLedger};

/// Notes are dropped once they are on record. Should the record stall, the oldest go past half of what a
/// condition's message holds.
const MAX_BYTES: usize = 16 << 10;

/// A stretch of time in which a Workload held the same. Times are in milliseconds since 1970.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UsageInterval {
    pub queue: Name,
    /// When it was admitted. The stretch begins then, or where the note before it ends.
    pub began: Time,
    pub until: Time,
    pub ending: IntervalEnd,
    /// Flavor, resource and amount.
    held: Vec<(Name, Name, Amount)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum IntervalEnd {
    /// It goes on with another size.
    Resized,
    Evicted,
    Preempted,
}

impl UsageInterval {
    pub fn new(queue: Name, admission: &Admission, [began, until]: [Time; 2], ending: IntervalEnd) -> Self {
        let held = admission.resources().map(|grant| (grant.flavor.clone(), grant.resource.clone(), grant.amount));
        Self { queue, began, until, ending, held: held.collect() }
    }

    /// In order. A text that cannot be read has none.
    pub fn read_all<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<Self> {
        let lists = texts.into_iter().filter_map(|text| serde_json::from_str::<Vec<Self>>(text).ok());
        let mut runs = Vec::from_iter(lists.flatten().filter(|run| (0..run.until).contains(&run.began)));
        runs.sort_by_key(Self::place);
        runs
    }

    /// The text with this run added, and without those that the ledger's pages cover.
    pub fn added_to(self, earlier: Option<&str>, ledger: &UsageLedger) -> String {
        let unwritten = Self::read_all(earlier).into_iter().filter(|run| run.until >= ledger.through);
        let (mut kept, mut bytes) = (Vec::new(), 0);
        for text in unwritten.chain([self]).rev().filter_map(|run| serde_json::to_string(&run).ok()) {
            bytes += text.len() + 1;
            kept.extend((bytes < MAX_BYTES).then_some(text));
        }
        kept.reverse();
        format!("[{}]", kept.join(","))
    }

    pub fn is_over(&self) -> bool {
        self.ending != IntervalEnd::Resized
    }

    fn place(&self) -> (Time, bool) {
        (self.until, self.is_over())
    }

    pub fn admission(&self) -> Admission {
        let grant = |(flavor, resource, amount): &(Name, Name, Amount)| AssignedResource {
            flavor: flavor.clone(),
            resource: resource.clone(),
            amount: *amount,
        };
        Admission {
            pod_sets: vec![Assignment { count: 0, resources: self.held.iter().map(grant).collect(), placement: None }],
        }
    }
}

/// What the ledger has been told of one Workload.
#[derive(Default)]
pub struct UsageMeter {
    /// Where what is open begins, or else where the last stretch ended.
    counted_until: Time,
    /// Where the last note that was read ends, and whether it ended its run.
    last_note: (Time, bool),
    open: Option<(Account, Arc<Admission>)>,
}

impl UsageMeter {
    pub fn record_intervals(&mut self, ledger: &mut UsageLedger, namespace: &Name, notes: &[UsageInterval]) {
        for run in notes {
            if run.place() <= self.last_note {
                continue;
            }
            self.last_note = run.place();
            let (account, admission) = ((namespace.clone(), run.queue.clone()), Arc::new(run.admission()));
            self.hold(ledger, (account.clone(), admission.clone()), [run.began; 2]);
            self.close(ledger, run.until);
            if run.ending == IntervalEnd::Preempted {
                ledger.lose(&account, &admission, [run.began, run.until]);
            }
        }
    }

    /// It holds this in a run that `began`. If it held something else, that changes `now`.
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
