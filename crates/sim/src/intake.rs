//! Puts submissions into the engine's terms. Large inputs repeat themselves, so answers are kept.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use berth_api::keys;
use berth_engine::{Name, PodControl, PodSet, Workload};
use berth_model::catalog::{Additions, Catalog};
use berth_model::digest::SpecDigest;
use berth_model::jobs::JOB_KINDS;
use berth_model::pending::PendingReason;
use rustc_hash::FxHashMap;

use crate::input::Submission;

/// By a namespace and the address of something that the submissions keep alive.
type Known<T> = FxHashMap<(Name, usize), T>;

#[derive(Default)]
pub(crate) struct Intake {
    charged: Known<Arc<[PodSet]>>,
    /// The LocalQueue, its account and its ClusterQueue.
    routes: Known<[Name; 3]>,
}

fn cached<T: Clone>(
    known: &mut Known<T>,
    key: (Name, usize),
    make: impl FnOnce() -> Result<T, PendingReason>,
) -> Result<T, PendingReason> {
    Ok(match known.entry(key) {
        Entry::Occupied(entry) => entry.get().clone(),
        Entry::Vacant(entry) => entry.insert(make()?).clone(),
    })
}

/// Whether jobs of the kind cannot be suspended, so that an eviction deletes their pods.
fn is_made_of_pods(kind: &str) -> bool {
    JOB_KINDS.iter().any(|known| known.kind == kind && !known.is_suspendable())
}

impl Intake {
    /// The Workload as the engine takes it, with its LocalQueue, or why it never gets in line.
    pub(crate) fn translate(
        &mut self,
        catalog: &Catalog,
        has_nodes: bool,
        submission: &Submission,
    ) -> Result<(Workload, Name), String> {
        let Submission { namespace, terms, pod_sets, at, .. } = submission;
        let spec = &terms.spec;
        let priority = match &terms.classes {
            Some([own, pods]) => {
                catalog.priority(own.as_deref(), pods.as_deref()).map_err(|why| why.to_string())?.value
            }
            None => spec.priority,
        };
        if !spec.active {
            return Err("It is deactivated: spec.active is false".to_owned());
        }
        let joins_default = spec.queue.is_empty()
            && terms.classes.is_some()
            && catalog.local_queue(namespace, keys::DEFAULT_QUEUE).is_some();
        let mut in_line = || {
            terms
                .gates
                .clone()
                .filter(|gates| !gates.is_empty())
                .map_or(Ok(()), |gates| Err(PendingReason::Gated(gates)))?;
            let [local, account, queue] =
                cached(&mut self.routes, (namespace.clone(), Arc::as_ptr(terms).addr()), || {
                    let local = if joins_default { keys::DEFAULT_QUEUE } else { &spec.queue };
                    Ok([local.into(), catalog.settings.account(namespace, local), catalog.route(namespace, local)?])
                })?;
            let pod_sets = cached(&mut self.charged, (namespace.clone(), Arc::as_ptr(pod_sets).addr()), || {
                let spec = SpecDigest { pod_sets: pod_sets.clone(), ..spec.clone() };
                let charged = catalog.pod_sets(namespace, &spec, &[])?;
                Ok(if has_nodes {
                    catalog.with_profiles((namespace, &spec), Additions::default(), &charged)
                } else {
                    charged
                })
            })?;
            let (priority, (time_limit, time_used)) = (priority.into(), terms.limit().for_engine(0));
            Ok((
                Workload {
                    queue,
                    account,
                    priority,
                    queued_at: *at,
                    pod_sets,
                    was_preempted: false,
                    time_limit,
                    time_used,
                    limit_restarts: terms.limit().restarts(),
                    // Simulated pods stop at once.
                    stop_time: 0,
                    pod_control: if has_nodes && is_made_of_pods(terms.kind) {
                        PodControl::Delete
                    } else {
                        PodControl::Suspend
                    },
                },
                local,
            ))
        };
        in_line().map_err(|why: PendingReason| why.to_string())
    }
}
