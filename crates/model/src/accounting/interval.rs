//! The notes on a Workload that say what it held before an eviction or a resize.
//!
//! A status shows only the quota that the Workload holds now, or held when it finished. So the write that releases
//! quota also stores a [`UsageInterval`] with what was held until then.

use berth_engine::{Admission, Amount, AssignedResource, Assignment, Name, Time};
use serde::{Deserialize, Serialize};

use crate::amounts::in_units;

/// The most bytes of intervals that a Workload stores: half of what a condition's message holds. Intervals are normally
/// dropped once they are recorded. If the records cannot be written, the oldest intervals are dropped at this size.
const MAX_BYTES: usize = 16 << 10;

/// An interval in which a Workload held the same quota. Times are in milliseconds since 1970.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UsageInterval {
    pub queue: Name,
    /// Empty in the notes of release 0.1.
    #[serde(default)]
    pub cluster_queue: Name,
    /// When the Workload was admitted. The interval begins then, or at the end of the previous interval of the same
    /// run.
    pub began: Time,
    pub until: Time,
    pub ending: IntervalEnd,
    /// Flavor, resource and amount.
    held: Vec<(Name, Name, Amount)>,
    /// The whole run so far. Empty unless the run had an earlier interval, whose note may be dropped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    total: Vec<RunTotal>,
    /// Set if the run is over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<Box<EndNote>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum IntervalEnd {
    /// The run goes on with another size.
    Resized,
    Evicted,
    Preempted,
}

/// What the history needs to know of an evicted run, and the Workload's next run would overwrite. Everybody who may
/// read the Workload can read this, so it names no job of another namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EndNote {
    /// How many earlier runs of the Workload began in the same second.
    pub repeat: u32,
    /// Of the condition `Evicted`.
    pub reason: String,
    pub message: String,
    /// The reason of the condition `Preempted`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    pub pods: u64,
    /// The MultiKueue worker that it ran on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Name>,
    /// Some of the nodes, and how many there were.
    pub nodes: (Vec<Name>, usize),
}

/// What a run has held of one resource of one flavor, in CPUs, GiB or devices.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunTotal {
    pub flavor: Name,
    pub resource: Name,
    /// At the start of the run.
    pub first: f64,
    pub last: f64,
    pub seconds: f64,
}

impl UsageInterval {
    /// `earlier` has the Workload's stored intervals, sorted by time.
    pub fn new(
        [queue, cluster_queue]: [Name; 2],
        admission: &Admission,
        [began, until]: [Time; 2],
        ending: IntervalEnd,
        earlier: &[Self],
    ) -> Self {
        let held =
            admission.resources().map(|assigned| (assigned.flavor.clone(), assigned.resource.clone(), assigned.amount));
        let mut interval =
            Self { queue, cluster_queue, began, until, ending, held: held.collect(), total: Vec::new(), end: None };
        if interval.earlier_sizes(earlier).next().is_some() {
            interval.total = interval.run_total(earlier);
        }
        interval
    }

    /// Parses stored lists of intervals, and sorts them by time. A text that cannot be parsed is ignored.
    pub fn read_all<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<Self> {
        let lists = texts.into_iter().filter_map(|text| serde_json::from_str::<Vec<Self>>(text).ok());
        let mut intervals =
            Vec::from_iter(lists.flatten().filter(|interval| (0..=interval.until).contains(&interval.began)));
        intervals.sort_by_key(|interval| (interval.until, interval.began, interval.is_over()));
        intervals
    }

    /// The stored list `earlier` with this interval appended, and with only the intervals that are still `needed`.
    pub fn added_to(self, earlier: Option<&str>, needed: impl Fn(&Self) -> bool) -> String {
        let earlier = Self::read_all(earlier).into_iter().filter(needed);
        let (mut kept, mut bytes) = (Vec::new(), 0);
        for text in earlier.chain([self]).rev().filter_map(|interval| serde_json::to_string(&interval).ok()) {
            bytes += text.len() + 1;
            kept.extend((bytes < MAX_BYTES).then_some(text));
        }
        kept.reverse();
        format!("[{}]", kept.join(","))
    }

    pub fn is_over(&self) -> bool {
        self.ending != IntervalEnd::Resized
    }

    /// Whether the run ended in the second in which it began, and so used nothing.
    pub fn is_empty(&self) -> bool {
        self.began == self.until
    }

    pub fn repeat(&self) -> u32 {
        self.end.as_ref().map_or(0, |end| end.repeat)
    }

    /// The [`EndNote::repeat`] of the run that began at this time and has no note yet.
    pub fn next_repeat(intervals: &[Self], began: Time) -> u32 {
        let same = intervals.iter().filter(|other| other.is_over() && other.began == began);
        same.map(|other| other.repeat().saturating_add(other.is_empty().into())).max().unwrap_or(0)
    }

    pub fn admission(&self) -> Admission {
        let assigned = |(flavor, resource, amount): &(Name, Name, Amount)| AssignedResource {
            flavor: flavor.clone(),
            resource: resource.clone(),
            amount: *amount,
        };
        let resources = self.held.iter().map(assigned).collect();
        Admission { pod_sets: vec![Assignment { count: 0, resources, placement: None }] }
    }

    fn earlier_sizes<'a>(&'a self, intervals: &'a [Self]) -> impl Iterator<Item = &'a Self> {
        intervals.iter().filter(|other| !other.is_over() && other.began == self.began && other.until <= self.until)
    }

    /// What the run has held from its start to the end of this interval. `intervals` are sorted by time.
    pub fn run_total(&self, intervals: &[Self]) -> Vec<RunTotal> {
        let (mut totals, mut since) = (Vec::<RunTotal>::new(), self.began);
        for interval in self.earlier_sizes(intervals).chain([self]) {
            let seconds = (interval.until - std::mem::replace(&mut since, interval.until)) as f64 / 1000.0;
            if !interval.total.is_empty() {
                totals.clone_from(&interval.total);
                continue;
            }
            let is_first = totals.is_empty();
            totals.iter_mut().for_each(|total| total.last = 0.0);
            for (flavor, resource, amount) in interval.held.iter().filter(|(.., amount)| *amount > 0) {
                let index = totals.iter().position(|total| (&total.flavor, &total.resource) == (flavor, resource));
                let index = index.unwrap_or_else(|| {
                    let (flavor, resource) = (flavor.clone(), resource.clone());
                    totals.push(RunTotal { flavor, resource, first: 0.0, last: 0.0, seconds: 0.0 });
                    totals.len() - 1
                });
                let (total, units) = (&mut totals[index], in_units(resource, (*amount).min(super::MAX_ASSIGNED)));
                total.first += if is_first { units } else { 0.0 };
                total.last += units;
                total.seconds += units * seconds;
            }
        }
        totals
    }
}
