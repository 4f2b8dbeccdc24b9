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

/// A namespace, and the address of a value that the submissions share and keep alive.
type Key = (Name, usize);

/// The pods and the rest of a Workload are cached apart, since most combinations of the two occur only once.
#[derive(Default)]
pub(crate) struct IntakeCache {
    without_pods: FxHashMap<Key, Translation>,
    pod_sets: FxHashMap<Key, Result<Arc<[PodSet]>, String>>,
}

impl IntakeCache {
    pub(crate) fn translate(&mut self, catalog: &Catalog, has_nodes: bool, submission: &Submission) -> Translation {
        let Submission { namespace, info, pod_sets, at, .. } = submission;
        let entry = self.without_pods.entry((namespace.clone(), Arc::as_ptr(info).addr()));
        let (workload, local_queue) = entry.or_insert_with(|| without_pods(catalog, has_nodes, submission)).clone()?;
        let pod_sets = self.pod_sets.entry((namespace.clone(), Arc::as_ptr(pod_sets).addr())).or_insert_with(|| {
            let spec = SpecDigest { pod_sets: pod_sets.clone(), ..info.spec.clone() };
            let profiles = if has_nodes { Profiles::Always } else { Profiles::Never };
            let intake = Intake { profiles, ..Intake::new(catalog, namespace, &spec) };
            let charged = intake.pod_sets().map_err(|why| why.to_string())?;
            Ok(intake.build(workload.queue.clone(), charged).pod_sets)
        });
        Ok((
            Workload {
                queued_at: *at,
                pod_sets: pod_sets.clone()?,
                submitter: workload.submitter | submission.submitter,
                ..workload
            },
            local_queue,
        ))
    }
}

/// The LocalQueue that a submission names or, for a job that names none, its namespace's default LocalQueue.
pub(crate) fn local_queue<'a>(catalog: &Catalog, Submission { namespace, info, .. }: &'a Submission) -> &'a str {
    let needs_default = info.job.is_some() && info.spec.queue.is_empty();
    if needs_default && catalog.local_queue(namespace, keys::DEFAULT_QUEUE).is_some() {
        keys::DEFAULT_QUEUE
    } else {
        &info.spec.queue
    }
}

fn without_pods(catalog: &Catalog, has_nodes: bool, submission: &Submission) -> Translation {
    let Submission { namespace, info, .. } = submission;
    // The priority classes and the default queue may be defined after the job, so they are resolved only here.
    let mut spec = SpecDigest { queue: local_queue(catalog, submission).to_owned(), ..info.spec.clone() };
    if let Some(job) = &info.job {
        let priority = catalog.priority(job.priority_class.as_deref(), job.pods_class.as_deref());
        spec.priority = priority.map_err(|why| why.to_string())?.value;
    }
    if !spec.active {
        return Err("It is deactivated: spec.active is false".to_owned());
    }
    if let Some(gates) = info.gates.clone().filter(|gates| !gates.is_empty()) {
        return Err(PendingReason::Gated(gates).to_string());
    }
    let intake = Intake {
        limit: info.limit(),
        may_have_trial: info.job.as_ref().is_none_or(|job| job.kind.is_suspendable()),
        pod_control: info.job.as_ref().filter(|_| has_nodes).map(|job| job.kind.pod_control()).unwrap_or_default(),
        ..Intake::new(catalog, namespace, &spec)
    };
    let workload = intake.build(intake.route().map_err(|why| why.to_string())?, Arc::default());
    // Simulated pods stop at once.
    Ok((Workload { stop_time: 0, grace_period: 0, ..workload }, spec.queue.as_str().into()))
}
