//! The history of runs: a record for each time that a Workload held quota, and how that ended.
//!
//! A [`Run`] has the same JSON in the cluster's pages, in the answers of `berth history`, and as a row in PostgreSQL.
//! So its fields are a stored format: add fields with a default, and change none.

mod page;
mod past_usage;
mod pods;
#[cfg(test)]
mod tests;

use berth_engine::{Name, Time};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::page::{FULL_RUNS, HISTORY_LABEL, HistoryPage, MAX_BYTES, MAX_PAGES, document, read_document};
pub use self::past_usage::StoredPastUsage;
pub use self::pods::RunPods;
use crate::accounting::{Consumer, PriceList, RunTotal};

/// The most nodes that a record names.
pub const MAX_NODES: usize = 16;
const MAX_RESOURCES: usize = 64;
const MAX_TEXT_BYTES: usize = 512;
const HOUR: f64 = 3_600_000.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// See [`run_id`].
    pub id: Name,
    pub namespace: Name,
    /// As `kind/name`.
    pub job: String,
    pub workload: Name,
    pub user: Option<Name>,
    pub local_queue: Name,
    pub cluster_queue: Option<Name>,
    /// The MultiKueue worker that it ran on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Name>,
    pub priority: i32,
    pub time_limit_seconds: Option<i64>,
    pub submitted_at: Timestamp,
    /// None if the job ended while it waited.
    pub started_at: Option<Timestamp>,
    /// None while it runs.
    pub ended_at: Option<Timestamp>,
    pub outcome: Outcome,
    /// More about how it ended.
    pub message: Option<String>,
    pub preemptor: Option<Preemptor>,
    pub pods: u64,
    pub resources: Vec<RunResource>,
    /// At most [`MAX_NODES`] of the nodes that its pods ran on.
    pub nodes: Vec<Name>,
    pub node_count: usize,
    /// What the job asked for, so that it can be replayed.
    pub pod_sets: Vec<RunPods>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Running,
    Succeeded,
    Failed,
    /// The job was deleted.
    Cancelled,
    TimedOut,
    Preempted,
    /// For any reason but a preemption or its time limit.
    Evicted,
    /// An elastic job has grown, and goes on as another run.
    Resized,
    /// This is no run of a Workload. Pods were charged beyond their Workload's quota, or after its end.
    ExcessPods,
    /// Nor is this. The LocalQueues of a Reservation left some of its room idle.
    UnusedReservation,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preemptor {
    /// The reason of the victim's condition `Preempted`.
    pub rule: String,
    pub cluster_queue: Option<Name>,
    /// This and the next two are None if they are not known, or the reader may not see them.
    pub namespace: Option<Name>,
    pub job: Option<String>,
    pub user: Option<Name>,
}

/// What a run held of one resource of one flavor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunResource {
    pub flavor: Name,
    pub resource: Name,
    /// In CPUs, GiB or devices, at the start of the run.
    pub amount: f64,
    /// At the end of the run, if it gave some back earlier.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_amount: Option<f64>,
    pub hours: f64,
    #[serde(default)]
    pub cost: f64,
}

impl Outcome {
    pub const ALL: [(Self, &str); 10] = [
        (Self::Running, "running"),
        (Self::Succeeded, "succeeded"),
        (Self::Failed, "failed"),
        (Self::Cancelled, "cancelled"),
        (Self::TimedOut, "timed_out"),
        (Self::Preempted, "preempted"),
        (Self::Evicted, "evicted"),
        (Self::Resized, "resized"),
        (Self::ExcessPods, "excess_pods"),
        (Self::UnusedReservation, "unused_reservation"),
    ];

    /// False for the records that are there so that the history adds up to the usage.
    pub fn is_of_run(self) -> bool {
        !matches!(self, Self::ExcessPods | Self::UnusedReservation)
    }

    /// As in JSON.
    pub fn name(self) -> &'static str {
        Self::ALL.iter().find(|(outcome, _)| *outcome == self).map_or("", |(_, name)| name)
    }
}

/// Identifies a run, whichever process sees it end: the Workload's UID, the second of the start, and a number if
/// earlier runs began in the same second. A job that ended while it waited has the UID alone.
pub fn run_id(workload_uid: &str, start: Option<(Time, u32)>) -> Name {
    match start {
        None => workload_uid.into(),
        Some((start, 0)) => format!("{workload_uid}/{}", start / 1000).into(),
        Some((start, repeat)) => format!("{workload_uid}/{}.{repeat}", start / 1000).into(),
    }
}

/// A time that PostgreSQL can store too, whatever a Workload's status claims.
pub fn moment(time: Time) -> Timestamp {
    Timestamp::from_millisecond(time.max(0)).unwrap_or_default()
}

/// Shortened, and without control characters, of which PostgreSQL cannot store one.
pub fn plain(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].replace(char::is_control, " ")
}

fn rounded(number: f64) -> f64 {
    (number * 1e9).round() / 1e9
}

impl RunResource {
    /// The resources of a run that lasted for this span.
    pub fn all(totals: Vec<RunTotal>, span: [Time; 2], prices: &PriceList) -> Vec<Self> {
        let of_total = |RunTotal { flavor, resource, first, last, seconds }| {
            let (flavor, resource, hours) = (plain(&flavor).into(), plain(&resource).into(), seconds / 3600.0);
            let held = Self {
                flavor,
                resource,
                amount: first,
                last_amount: (last != first).then_some(last),
                hours,
                cost: 0.0,
            };
            Self { hours: rounded(hours), cost: rounded(held.used(span, span, prices).1), ..held }
        };
        totals.into_iter().take(MAX_RESOURCES).map(of_total).collect()
    }

    pub(crate) fn last(&self) -> f64 {
        self.last_amount.unwrap_or(self.amount)
    }

    /// What was held, and when. A run that changed its size is taken to have done so once, at the moment that gives its
    /// hours. If there is no such moment, the run is taken to have held its average.
    pub(crate) fn sizes(&self, [start, end]: [Time; 2]) -> [(f64, [Time; 2]); 2] {
        let (first, last, length) = (self.amount, self.last(), (end - start) as f64);
        let first_lasted = ((self.hours * HOUR - last * length) / (first - last)).round();
        if (0.0..=length).contains(&first_lasted) {
            let change = start + first_lasted as Time;
            return [(first, [start, change]), (last, [change, end])];
        }
        [(if length > 0.0 { self.hours * HOUR / length } else { first }, [start, end]), (0.0, [end, end])]
    }

    /// The hours within the period, and what they cost by this list.
    fn used(&self, span: [Time; 2], [from, to]: [Time; 2], prices: &PriceList) -> (f64, f64) {
        self.sizes(span).into_iter().fold((0.0, 0.0), |(hours, cost), (units, [start, end])| {
            let within @ [start, end] = [start.max(from), end.min(to)];
            let more_hours = units * end.saturating_sub(start).max(0) as f64 / HOUR;
            (hours + more_hours, cost + units * prices.cost_of_one(&self.flavor, &self.resource, within))
        })
    }
}

impl Run {
    /// Its GPUs or, without any, its CPUs or, without any, all that it held.
    pub fn main_resources(&self) -> Vec<&RunResource> {
        let kinds: [fn(&str) -> bool; 3] = [berth_engine::is_accelerator, |resource| resource == "cpu", |_| true];
        let of_kind = kinds.map(|is_kind| Vec::from_iter(self.resources.iter().filter(|held| is_kind(&held.resource))));
        of_kind.into_iter().find(|all| !all.is_empty()).unwrap_or_default()
    }

    pub fn workload_uid(&self) -> &str {
        self.id.split_once('/').map_or(&self.id, |(uid, _)| uid)
    }

    /// The start and the end. None unless the run has both.
    pub fn span(&self) -> Option<[Time; 2]> {
        Some([self.started_at?, self.ended_at?].map(Timestamp::as_millisecond)).filter(|[start, end]| start <= end)
    }

    /// `Time::MAX` while it runs.
    pub fn end(&self) -> Time {
        self.ended_at.map_or(Time::MAX, Timestamp::as_millisecond)
    }

    pub fn cost(&self) -> f64 {
        self.resources.iter().fold(0.0, |sum, held| sum + held.cost)
    }

    pub(crate) fn consumer(&self) -> Consumer {
        let account = (self.namespace.clone(), self.local_queue.clone());
        Consumer {
            cluster: self.cluster.clone().unwrap_or_default(),
            ..Consumer::new(account, self.cluster_queue.clone().unwrap_or_default(), self.user.as_ref())
        }
    }

    /// Leaves only the hours and the costs that fall within the period.
    pub fn limit_to(&mut self, period @ [from, to]: [Time; 2], prices: &PriceList, now: Time) {
        let Some(start) = self.started_at.map(Timestamp::as_millisecond) else { return };
        let span @ [_, end] = [start, self.ended_at.map_or(now, Timestamp::as_millisecond).max(start)];
        for held in self.resources.iter_mut().filter(|_| start < from || to < end) {
            let ((all_hours, all_cost), (hours, cost)) =
                (held.used(span, span, prices), held.used(span, period, prices));
            // The list may have forgotten the prices of an old run. Its recorded cost is then spread over its hours.
            let share = if all_cost > 0.0 { cost / all_cost } else { hours / all_hours.max(f64::MIN_POSITIVE) };
            (held.hours, held.cost) = (rounded(hours), rounded(held.cost * share));
        }
    }
}
