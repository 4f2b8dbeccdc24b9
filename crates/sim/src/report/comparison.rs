//! Figures by which the runs of the same jobs under several policies can be compared.
//!
//! A run's own summary has the waits only of Workloads that ran to their end, so a policy that never admits a Workload
//! would gain by that. Here every run counts the same Workloads: those that run to their end in at least one run. In a
//! run where such a Workload does not, it counts as waiting until the longest run has ended.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use berth_engine::{Name, Time};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::{Measure, Outcome, Report, Seconds, WorkloadReport, bounded_slowdown};

/// The figures of one run.
#[derive(Debug, Serialize)]
pub struct Comparison {
    /// The end of the longest run.
    pub counted_until_seconds: Seconds,
    /// What `sizes` are measured in. It is the same for all runs.
    pub measure: Measure,
    pub overall: Figures,
    /// Sorted by namespace and LocalQueue.
    pub teams: Vec<TeamFigures>,
    /// The smallest first.
    pub sizes: Vec<SizeFigures>,
    /// The indexes in [`Report::workloads`] of the Workloads that are unfinished in this run and in no other. Empty if
    /// there is only one run.
    #[serde(skip)]
    pub unfinished_only_here: Vec<usize>,
}

/// A LocalQueue. Unlike its ClusterQueue, it stays the same when a policy rearranges the quotas.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Team {
    pub namespace: Name,
    pub local_queue: Name,
}

#[derive(Debug, Serialize)]
pub struct TeamFigures {
    #[serde(flatten)]
    pub team: Team,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Debug, Serialize)]
pub struct SizeFigures {
    /// A power of two, or 0. The Workloads of the class are larger than half of it.
    pub up_to: u64,
    pub waits: Waits,
}

/// The figures of a group of Workloads. The five counts by outcome add up to `workloads`.
#[derive(Debug, Default, Serialize)]
pub struct Figures {
    pub workloads: usize,
    pub finished: usize,
    pub out_of_time: usize,
    pub never_admitted: usize,
    pub displaced: usize,
    pub unschedulable: usize,
    pub preemptions: usize,
    /// The time that preempted Workloads had run, times their GPUs or CPUs.
    pub lost_gpu_hours: f64,
    pub lost_cpu_hours: f64,
    /// None if none of the Workloads runs to its end in any run.
    pub waits: Option<Waits>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Waits {
    /// The number of Workloads that are counted.
    pub workloads: usize,
    /// How many of them never stopped waiting. If there are any, the figures below are lower bounds.
    pub still_waiting: usize,
    pub mean_seconds: f64,
    pub longest_seconds: Seconds,
    pub mean_bounded_slowdown: f64,
}

/// The wait of one Workload.
#[derive(Clone, Copy)]
struct Wait {
    time: Time,
    slowdown: f64,
    is_still_waiting: bool,
}

/// Identifies a Workload in all runs.
type Key<'a> = (&'static str, &'a str, &'a str, Time);

impl Display for Team {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let local_queue = if self.local_queue.is_empty() { "(no queue)" } else { &self.local_queue };
        write!(f, "{}/{local_queue}", self.namespace)
    }
}

impl Wait {
    /// `lost` is the length of all its preempted runs.
    fn of(workload: &WorkloadReport, lost: Time, until: Time) -> Self {
        let arrival = workload.submitted_seconds.0;
        if let Some([start, end]) = workload.last_run().filter(|_| workload.ran_to_end) {
            let slowdown = bounded_slowdown(end.0 - arrival, end.0 - start.0);
            return Self { time: workload.wait_seconds.0, slowdown, is_still_waiting: false };
        }
        let run = workload.run_seconds.0;
        let slowdown = bounded_slowdown((until - arrival).saturating_add(run), run);
        Self { time: until - arrival - lost, slowdown, is_still_waiting: true }
    }
}

impl Waits {
    fn add(&mut self, wait: Wait) {
        self.workloads += 1;
        self.still_waiting += usize::from(wait.is_still_waiting);
        self.mean_seconds += (Seconds(wait.time).as_f64() - self.mean_seconds) / self.workloads as f64;
        self.mean_bounded_slowdown += (wait.slowdown - self.mean_bounded_slowdown) / self.workloads as f64;
        self.longest_seconds = self.longest_seconds.max(Seconds(wait.time));
    }
}

/// What preemption has cost one Workload.
#[derive(Clone, Copy, Default)]
struct Loss {
    time: Time,
    gpu_hours: f64,
    cpu_hours: f64,
}

impl Figures {
    pub fn unfinished(&self) -> usize {
        self.workloads - self.finished
    }

    pub fn lost_hours(&self, measure: Measure) -> f64 {
        if measure == Measure::Gpus { self.lost_gpu_hours } else { self.lost_cpu_hours }
    }

    fn add(&mut self, workload: &WorkloadReport, loss: Loss, wait: Option<Wait>) {
        self.workloads += 1;
        *match workload.outcome {
            Outcome::Finished => &mut self.finished,
            Outcome::OutOfTime => &mut self.out_of_time,
            Outcome::NeverAdmitted => &mut self.never_admitted,
            Outcome::Displaced => &mut self.displaced,
            Outcome::Unschedulable => &mut self.unschedulable,
        } += 1;
        self.preemptions += workload.times_preempted as usize;
        self.lost_gpu_hours += loss.gpu_hours;
        self.lost_cpu_hours += loss.cpu_hours;
        if let Some(wait) = wait {
            self.waits.get_or_insert_default().add(wait);
        }
    }
}

impl SizeFigures {
    /// Such as `2` or `5–8`.
    pub fn range(&self) -> String {
        if self.up_to <= 2 { self.up_to.to_string() } else { format!("{}–{}", self.up_to / 2 + 1, self.up_to) }
    }
}

fn key(workload: &WorkloadReport) -> Key<'_> {
    (workload.kind, &workload.namespace, &workload.name, workload.submitted_seconds.0)
}

fn is_unfinished(workload: &WorkloadReport) -> bool {
    workload.outcome != Outcome::Finished
}

/// A trace goes to another namespace if the second policy brings a LocalQueue there.
fn key_in_any_namespace(workload: &WorkloadReport) -> Key<'_> {
    (workload.kind, "", &workload.name, workload.submitted_seconds.0)
}

/// For each unfinished Workload of `report`, by its index, the same Workload in the `other` run if that has it.
fn counterparts<'a>(report: &Report, other: &'a Report) -> FxHashMap<usize, &'a WorkloadReport> {
    let unfinished = || report.workloads.iter().enumerate().filter(|(_, workload)| is_unfinished(workload));
    let wanted = FxHashSet::from_iter(unfinished().map(|(_, workload)| key_in_any_namespace(workload)));
    let candidates = other.workloads.iter().filter(|workload| wanted.contains(&key_in_any_namespace(workload)));
    let by_key =
        FxHashMap::from_iter(candidates.flat_map(|same| [(key(same), same), (key_in_any_namespace(same), same)]));
    let find = |workload| by_key.get(&key(workload)).or_else(|| by_key.get(&key_in_any_namespace(workload))).copied();
    unfinished().filter_map(|(index, workload)| Some((index, find(workload)?))).collect()
}

/// By the index of the Workload.
fn losses(report: &Report) -> FxHashMap<usize, Loss> {
    let mut losses = FxHashMap::<_, Loss>::default();
    for preemption in &report.preemptions {
        let (loss, hours) =
            (losses.entry(preemption.victim_index).or_default(), preemption.lost_seconds.as_f64() / 3600.0);
        loss.time += preemption.lost_seconds.0;
        loss.gpu_hours += Measure::Gpus.apply(preemption.size) * hours;
        loss.cpu_hours += Measure::Cpus.apply(preemption.size) * hours;
    }
    losses
}

impl Comparison {
    /// The figures of `report`, for a comparison with the `other` run. Without one, the waits are those of the summary.
    pub fn of(report: &Report, other: Option<&Report>) -> Self {
        let runs = || [report].into_iter().chain(other);
        let until = runs().map(|run| run.summary.end_seconds).max().unwrap_or_default();
        let has_gpus = runs().any(|run| run.waits_by_size.measure == Measure::Gpus);
        let measure = if has_gpus { Measure::Gpus } else { Measure::Cpus };
        let (losses, counterparts) = (losses(report), other.map(|other| counterparts(report, other)));
        let (mut overall, mut unfinished_only_here) = (Figures::default(), Vec::new());
        let (mut teams, mut sizes) = (BTreeMap::<_, Figures>::new(), BTreeMap::<_, Waits>::new());
        for (index, workload) in report.workloads.iter().enumerate() {
            let counterpart = counterparts.as_ref().and_then(|all| all.get(&index).copied());
            // A Workload that the other run lacks is counted, so that a doubt never favours this run.
            let holds_in_other = |test: fn(&WorkloadReport) -> bool| other.is_some() && counterpart.is_none_or(test);
            let is_counted = workload.ran_to_end || holds_in_other(|same| same.ran_to_end);
            let loss = losses.get(&index).copied().unwrap_or_default();
            let wait = is_counted.then(|| Wait::of(workload, loss.time, until.0));
            overall.add(workload, loss, wait);
            teams.entry(workload.team()).or_default().add(workload, loss, wait);
            if let Some(wait) = wait {
                // A Workload that never reached a ClusterQueue has no size of its own.
                let sized = counterpart.filter(|_| workload.cluster_queue.is_none()).unwrap_or(workload);
                sizes.entry(measure.size_class(sized.size)).or_default().add(wait);
            }
            if is_unfinished(workload) && holds_in_other(|same| !is_unfinished(same)) {
                unfinished_only_here.push(index);
            }
        }
        Self {
            counted_until_seconds: until,
            measure,
            overall,
            teams: teams.into_iter().map(|(team, figures)| TeamFigures { team, figures }).collect(),
            sizes: sizes.into_iter().map(|(up_to, waits)| SizeFigures { up_to, waits }).collect(),
            unfinished_only_here,
        }
    }

    pub fn team(&self, team: &Team) -> Option<&Figures> {
        self.teams.binary_search_by_key(&team, |each| &each.team).ok().map(|index| &self.teams[index].figures)
    }

    pub fn size(&self, up_to: u64) -> Option<&Waits> {
        self.sizes.iter().find(|size| size.up_to == up_to).map(|size| &size.waits)
    }
}
