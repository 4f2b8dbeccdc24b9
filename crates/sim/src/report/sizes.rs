//! Reduces the size of a Workload to one number, and reports waiting times by size.

use std::collections::BTreeMap;

use berth_engine::{Admission, Amount, Name, Workload, is_accelerator};
use berth_model::amounts::unit;
use serde::Serialize;

use super::{Seconds, WorkloadReport};

#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    cpus: f32,
    gpus: f32,
}

impl Size {
    pub(crate) fn of<'a>(amounts: impl Iterator<Item = (&'a Name, Amount)>) -> Self {
        amounts.fold(Self::default(), |size, (resource, amount)| {
            let count = (amount as f64 / unit(resource)) as f32;
            match &**resource {
                "cpu" => Self { cpus: size.cpus + count, ..size },
                other if is_accelerator(other) => Self { gpus: size.gpus + count, ..size },
                _ => size,
            }
        })
    }

    pub(crate) fn asked_by(workload: &Workload) -> Self {
        Self::of(workload.pod_sets.iter().flat_map(|pods| {
            pods.requests.iter().map(|(resource, each)| (resource, each.saturating_mul(pods.count.into())))
        }))
    }

    pub(crate) fn given_by(admission: &Admission) -> Self {
        Self::of(admission.resources().map(|assigned| (&assigned.resource, assigned.amount)))
    }
}

/// The resource by which sizes are compared: GPUs if any Workload requests them, and otherwise CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    Cpus,
    Gpus,
}

#[derive(Debug, Serialize)]
pub struct WaitsBySize {
    pub measure: Measure,
    /// The smallest class first. A class is left out if none of its Workloads ran to its end.
    pub classes: Vec<SizeClass>,
}

#[derive(Debug, Default, Serialize)]
pub struct SizeClass {
    /// The upper bound: a power of two, or 0. The Workloads of the class are larger than half of it.
    pub up_to: u64,
    pub workloads: usize,
    pub mean_wait_seconds: f64,
    pub longest_wait_seconds: Seconds,
}

impl Measure {
    pub(crate) fn of(workloads: &[WorkloadReport]) -> Self {
        if workloads.iter().any(|workload| workload.size.gpus > 0.0) { Self::Gpus } else { Self::Cpus }
    }

    pub fn apply(self, size: Size) -> f64 {
        f64::from(if self == Self::Gpus { size.gpus } else { size.cpus })
    }

    pub fn unit(self) -> &'static str {
        if self == Self::Gpus { "GPUs" } else { "CPUs" }
    }

    /// The upper bound of the size's class.
    pub(super) fn size_class(self, size: Size) -> u64 {
        let whole = self.apply(size).ceil() as u64;
        if whole == 0 { 0 } else { whole.checked_next_power_of_two().unwrap_or(u64::MAX) }
    }

    pub(crate) fn waits_by_size(self, workloads: &[WorkloadReport]) -> WaitsBySize {
        let mut classes = BTreeMap::<u64, SizeClass>::new();
        for workload in workloads.iter().filter(|workload| workload.last_run().is_some()) {
            let up_to = self.size_class(workload.size);
            let class = classes.entry(up_to).or_insert_with(|| SizeClass { up_to, ..SizeClass::default() });
            class.workloads += 1;
            class.mean_wait_seconds += workload.wait_seconds.as_f64();
            class.longest_wait_seconds = class.longest_wait_seconds.max(workload.wait_seconds);
        }
        classes.values_mut().for_each(|class| class.mean_wait_seconds /= class.workloads as f64);
        WaitsBySize { measure: self, classes: classes.into_values().collect() }
    }
}
