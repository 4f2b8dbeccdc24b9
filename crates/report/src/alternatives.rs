//! Finds changes to a pending job that would let it start now. Each candidate is tried on the engine.

use std::sync::Arc;

use berth_api::{duration, keys};
use berth_engine::{Amount, Engine, Name, PodProfile, PodSet, Time, Workload, WorkloadId, is_accelerator};
use berth_model::amounts::{dominant_request, flavors_in_words, size_in_words};
use berth_model::catalog::Catalog;
use berth_model::digest::SpecDigest;
use berth_model::intake::Intake;

/// A job is shrunk by these factors, or split into this many times its pods.
const FACTORS: [u32; 3] = [2, 4, 8];
const MAX_OTHER_QUEUES: usize = 4;
const MINUTE: Time = 60_000;

/// Each candidate change: the advice to the user, and the Workload that would result.
type Changes = Vec<(String, Arc<Workload>)>;

pub struct Alternatives {
    workload: Arc<Workload>,
    queues: Changes,
    /// Whether the job's ClusterQueue has admission checks, which could still reject it.
    is_checked: bool,
}

fn divided(requests: &[(Name, Amount)], by: u32) -> Vec<(Name, Amount)> {
    requests.iter().map(|(resource, each)| (resource.clone(), (each - 1).div_euclid(by.into()) + 1)).collect()
}

/// Divides each pod's requests by `by`. None unless the pod's GPUs divide evenly.
fn with_smaller_pods(pods: &PodSet, by: u32) -> Option<PodSet> {
    dominant_request(&pods.requests)
        .filter(|(resource, each)| is_accelerator(resource) && each % Amount::from(by) == 0)?;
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
                catalog.cluster_queues.get(queue).and_then(|queue| queue.spec.admission_checks_strategy.as_ref());
            strategy.is_some_and(|strategy| !strategy.admission_checks.is_empty())
        };
        let in_queue = |local: &String| {
            let moved =
                Intake::new(catalog, namespace, &SpecDigest { queue: local.clone(), ..spec.clone() }).pending().ok()?;
            // The engine does not evaluate budgets or admission checks here, so such queues are not suggested.
            let is_open = catalog.budgets(namespace, local).is_empty() && !has_checks(&moved.queue);
            (moved.queue != workload.queue && is_open).then(|| {
                let moved = Workload { queued_at: workload.queued_at, time_limit: workload.time_limit, ..moved };
                (format!("move it to LocalQueue {local}"), Arc::new(moved))
            })
        };
        let locals = catalog.local_queues.get(namespace).into_iter().flat_map(|queues| queues.keys());
        Self {
            queues: locals.filter_map(in_queue).take(MAX_OTHER_QUEUES).collect(),
            is_checked: has_checks(&workload.queue),
            workload,
        }
    }

    /// Other sizes: first the same GPUs in more pods, then a smaller job.
    fn sizes(&self) -> Changes {
        let [pods] = &*self.workload.pod_sets else { return Vec::new() };
        let split = |by| with_count(with_smaller_pods(pods, by)?, pods.count.checked_mul(by)?);
        let shrunk =
            |by| if pods.count > 1 { with_count(pods.clone(), pods.count / by) } else { with_smaller_pods(pods, by) };
        let change = |pods| {
            let workload = Workload { pod_sets: Arc::new([pods]), ..(*self.workload).clone() };
            (format!("request {} instead", size_in_words(&workload.pod_sets)), Arc::new(workload))
        };
        FACTORS.map(split).into_iter().chain(FACTORS.map(shrunk)).flatten().map(change).collect()
    }

    /// A time limit that lets the job end before its queue's backfill reservation.
    fn limits(&self, engine: &Engine, now: Time) -> Option<(String, Arc<Workload>)> {
        let gap = (engine.reservation(&self.workload.queue)?.at? - now - MINUTE) / MINUTE * MINUTE;
        let span = duration::format(std::time::Duration::from_millis(u64::try_from(gap).ok().filter(|gap| *gap > 0)?));
        let limited = Workload { time_limit: Some(gap), time_used: 0, ..(*self.workload).clone() };
        Some((format!("set a time limit of {span} (label {}={})", keys::TIME_LIMIT, gap / 1000), Arc::new(limited)))
    }

    /// For each kind of change (time limit, size, queue), the smallest change that starts the job.
    pub fn that_start_now(self, engine: &Engine, id: WorkloadId, now: Time) -> Vec<String> {
        let working = |changes: Changes| {
            let (place, admission) = engine.first_to_start(id, changes.iter().map(|(_, workload)| workload))?;
            Some(format!("{}, to be admitted now on {}", changes[place].0, flavors_in_words(&admission)))
        };
        let caveat = if self.is_checked { ", if its admission checks pass" } else { "" };
        let in_place = [Vec::from_iter(self.limits(engine, now)), self.sizes()].into_iter().filter_map(working);
        in_place.map(|words| words + caveat).chain(working(self.queues)).collect()
    }
}
