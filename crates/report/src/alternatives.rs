//! Changes to a waiting job that might let it start now. The engine says which of them would.

use std::sync::Arc;

use berth_api::{duration, keys};
use berth_engine::{Amount, Engine, Name, PodProfile, PodSet, Time, Workload, WorkloadId, is_accelerator};
use berth_model::amounts::{dearest, flavors_in_words, size_in_words};
use berth_model::catalog::Catalog;
use berth_model::digest::SpecDigest;

/// A job is offered at most an eighth of its size, or eight times its pods.
const FACTORS: [u32; 3] = [2, 4, 8];
const MAX_OTHER_QUEUES: usize = 4;
const MINUTE: Time = 60_000;

/// Each change as what its user would do, and the Workload that comes of it.
type Changes = Vec<(String, Arc<Workload>)>;

pub struct Alternatives {
    workload: Arc<Workload>,
    queues: Changes,
    /// Whether an admission check could still turn it away.
    is_checked: bool,
}

fn divided(requests: &[(Name, Amount)], by: u32) -> Vec<(Name, Amount)> {
    requests.iter().map(|(resource, each)| (resource.clone(), (each - 1).div_euclid(by.into()) + 1)).collect()
}

/// None unless each pod's GPUs can be divided so.
fn with_smaller_pods(pods: &PodSet, by: u32) -> Option<PodSet> {
    dearest(&pods.requests).filter(|(resource, each)| is_accelerator(resource) && each % Amount::from(by) == 0)?;
    let profile = pods.profile.as_deref().map(|profile| {
        let requests = divided(&profile.requests, by);
        Arc::new(PodProfile { footprint: Arc::new(profile.footprint.resized(&requests)), requests, ..profile.clone() })
    });
    Some(PodSet { requests: divided(&pods.requests, by), profile, ..pods.clone() })
}

fn with_count(pods: PodSet, count: u32) -> Option<PodSet> {
    (count > 0).then_some(PodSet { count, min_count: count, ..pods })
}

impl Alternatives {
    pub fn new(catalog: &Catalog, (namespace, spec): (&str, &SpecDigest), workload: Arc<Workload>) -> Self {
        let has_checks = |queue: &str| {
            let strategy =
                catalog.cluster_queues.get(queue).and_then(|own| own.spec.admission_checks_strategy.as_ref());
            strategy.is_some_and(|own| !own.admission_checks.is_empty())
        };
        let in_queue = |local: &String| {
            let moved = catalog.contender(namespace, &SpecDigest { queue: local.clone(), ..spec.clone() }, &[]).ok()?;
            // The engine knows of neither budgets nor checks.
            let is_open = catalog.budgets(namespace, local).is_empty() && !has_checks(&moved.queue);
            (moved.queue != workload.queue && is_open).then(|| {
                let moved = Workload { queued_at: workload.queued_at, time_limit: workload.time_limit, ..moved };
                (format!("move it to LocalQueue {local}, and run"), Arc::new(moved))
            })
        };
        let locals = catalog.local_queues.get(namespace).into_iter().flat_map(|queues| queues.keys());
        Self {
            queues: locals.filter_map(in_queue).take(MAX_OTHER_QUEUES).collect(),
            is_checked: has_checks(&workload.queue),
            workload,
        }
    }

    /// The same GPUs in more pods, and then less of everything.
    fn sizes(&self) -> Changes {
        let [pods] = &*self.workload.pod_sets else { return Vec::new() };
        let split = |by| with_count(with_smaller_pods(pods, by)?, pods.count.checked_mul(by)?);
        let shrunk =
            |by| if pods.count > 1 { with_count(pods.clone(), pods.count / by) } else { with_smaller_pods(pods, by) };
        let change = |pods| {
            let workload = Workload { pod_sets: Arc::new([pods]), ..(*self.workload).clone() };
            (format!("run {}", size_in_words(&workload.pod_sets)), Arc::new(workload))
        };
        FACTORS.map(split).into_iter().chain(FACTORS.map(shrunk)).flatten().map(change).collect()
    }

    /// Short enough to end before its queue's reservation.
    fn limits(&self, engine: &Engine, now: Time) -> Option<(String, Arc<Workload>)> {
        let gap = (engine.reservation(&self.workload.queue)?.at? - now - MINUTE) / MINUTE * MINUTE;
        let span = duration::format(std::time::Duration::from_millis(u64::try_from(gap).ok().filter(|gap| *gap > 0)?));
        let limited = Workload { time_limit: Some(gap), time_used: 0, ..(*self.workload).clone() };
        Some((format!("limit it to {span} (label {}={}), and run", keys::TIME_LIMIT, gap / 1000), Arc::new(limited)))
    }

    /// Of each sort of change, the mildest that works.
    pub fn that_start_now(self, engine: &Engine, id: WorkloadId, now: Time) -> Vec<String> {
        let working = |changes: Changes| {
            let (place, admission) = engine.first_to_start(id, changes.iter().map(|(_, workload)| workload))?;
            Some(format!("{} on {} now", changes[place].0, flavors_in_words(&admission)))
        };
        let caveat = if self.is_checked { ", if its admission checks pass" } else { "" };
        let in_place = [Vec::from_iter(self.limits(engine, now)), self.sizes()].into_iter().filter_map(working);
        in_place.map(|words| words + caveat).chain(working(self.queues)).collect()
    }
}
