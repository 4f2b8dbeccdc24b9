//! Passes submissions through [`Intake`]. Large inputs repeat themselves, so the results are cached.

use std::sync::Arc;

use berth_api::keys;
use berth_engine::{Name, PodSet, Workload};
use berth_model::catalog::Catalog;
use berth_model::digest::SpecDigest;
use berth_model::intake::{Intake, Profiles};
use berth_model::pending::PendingReason;
use rustc_hash::FxHashMap;

use crate::input::Submission;

/// The engine's Workload and the name of its LocalQueue, or a message that says why it is never queued.
type Translation = Result<(Workload, Name), String>;

/// Each key has a namespace, and the addresses of values that the submissions share and keep alive.
#[derive(Default)]
pub(crate) struct IntakeCache {
    translations: FxHashMap<(Name, usize, usize), Translation>,
    /// Workloads with the same pods share one copy of them, even if they differ otherwise.
    pod_sets: FxHashMap<(Name, usize), Arc<[PodSet]>>,
}

impl IntakeCache {
    pub(crate) fn translate(&mut self, catalog: &Catalog, has_nodes: bool, submission: &Submission) -> Translation {
        let Submission { namespace, info, pod_sets, at, .. } = submission;
        let (info_address, pods_address) = (Arc::as_ptr(info).addr(), Arc::as_ptr(pod_sets).addr());
        let known = self.translations.entry((namespace.clone(), info_address, pods_address)).or_insert_with(|| {
            let (workload, local_queue) = translate(catalog, has_nodes, submission)?;
            let pod_sets = self.pod_sets.entry((namespace.clone(), pods_address)).or_insert(workload.pod_sets).clone();
            Ok((Workload { pod_sets, ..workload }, local_queue))
        });
        known.clone().map(|(workload, local_queue)| (Workload { queued_at: *at, ..workload }, local_queue))
    }
}

fn translate(catalog: &Catalog, has_nodes: bool, submission: &Submission) -> Translation {
    let Submission { namespace, info, pod_sets, .. } = submission;
    let mut spec = SpecDigest { pod_sets: pod_sets.clone(), ..info.spec.clone() };
    // The priority classes and the default queue may be defined after the job, so they are resolved only here.
    if let Some(job) = &info.job {
        let priority = catalog.priority(job.priority_class.as_deref(), job.pods_class.as_deref());
        spec.priority = priority.map_err(|why| why.to_string())?.value;
        if spec.queue.is_empty() && catalog.local_queue(namespace, keys::DEFAULT_QUEUE).is_some() {
            keys::DEFAULT_QUEUE.clone_into(&mut spec.queue);
        }
    }
    if !spec.active {
        return Err("It is deactivated: spec.active is false".to_owned());
    }
    if let Some(gates) = info.gates.clone().filter(|gates| !gates.is_empty()) {
        return Err(PendingReason::Gated(gates).to_string());
    }
    let intake = Intake {
        limit: info.limit(),
        pod_control: info.job.as_ref().filter(|_| has_nodes).map(|job| job.kind.pod_control()).unwrap_or_default(),
        profiles: if has_nodes { Profiles::Always } else { Profiles::Never },
        ..Intake::new(catalog, namespace, &spec)
    };
    let workload = intake.pending().map_err(|why| why.to_string())?;
    // Simulated pods stop at once.
    Ok((Workload { stop_time: 0, ..workload }, spec.queue.as_str().into()))
}
