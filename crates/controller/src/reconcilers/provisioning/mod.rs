//! Keeps the ProvisioningRequests of each Workload in step with its admission checks.

mod creation;

use std::collections::BTreeMap;

use berth_api::resources::{AdmissionCheckState, CheckState, ProvisioningRequestConfigSpec};
use berth_model::catalog::Provisioner;
use berth_model::provisioning::managed;
use rustc_hash::FxHashMap;

use self::creation::{Creation, Progress};
use super::Context;
use crate::change::Change;
use crate::ids::{CreationId, Key, ProvisioningRequestId, WorkloadId};
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::EVICTED;
use crate::lifecycle::provisioning::{RequestState, current_request_name};
use crate::queue::Action;
use crate::request::{Outcome, Request};
use crate::store::{ProvisioningRequestRecord, Store, WatchState};
use crate::watched_kind::WatchedKind;

const KIND: WatchedKind = WatchedKind::ProvisioningRequest;

#[derive(Default)]
pub(crate) struct ProvisioningReconciler {
    creations: FxHashMap<CreationId, Creation>,
    /// The creations whose request the watch has not shown yet, by their Workload and the name of the request.
    unseen: BTreeMap<(WorkloadId, String), CreationId>,
    last_id: u64,
}

impl ProvisioningReconciler {
    /// The watch outlasts the last check that asks an autoscaler, until that check's requests are deleted.
    pub(crate) fn needs_watch(&self, store: &Store) -> bool {
        store.setup.asks_autoscaler || !store.provisioning_requests.is_empty() || !self.creations.is_empty()
    }

    /// What has come of asking the autoscaler, by the name of the request. None while that is not known.
    pub(super) fn request_states<'a>(
        &'a self,
        id: WorkloadId,
        workload: &'a StoredWorkload,
        store: &'a Store,
    ) -> Option<Vec<(&'a str, RequestState<'a>)>> {
        let created = store.provisioning_requests.of(workload).filter(|request| is_current(request, workload, store));
        let created = created.map(|request| (&*request.meta.name, RequestState::Created(&request.digest)));
        let refused = self.unseen_of(id).filter_map(|(name, creation)| {
            Some((name, RequestState::Refused(self.creations.get(&creation)?.refusal.as_deref()?)))
        });
        store.watches.is_listed(KIND).then(|| created.chain(refused).collect())
    }

    fn unseen_of(&self, workload: WorkloadId) -> impl Iterator<Item = (&str, CreationId)> {
        let from_workload = self.unseen.range((workload, String::new())..);
        from_workload.take_while(move |((owner, _), _)| *owner == workload).map(|((_, name), id)| (name.as_str(), *id))
    }

    pub(super) fn on_change(&mut self, change: &Change, cx: &mut Context) {
        match change {
            Change::ProvisioningRequest { id, workload } => {
                let Some(request) = cx.store.provisioning_requests.get(*id) else { return };
                cx.queue.add(Key::ProvisioningRequest(*id));
                if let Some(id) =
                    workload.and_then(|workload| self.unseen.remove(&(workload, request.meta.name.to_string())))
                    && let Some(creation) = self.creations.get_mut(&id)
                {
                    creation.on_request_seen(&request.meta);
                    continue_now(id, cx);
                }
            }
            Change::WorkloadDeleted { id, .. } => self.set_missing(*id, BTreeMap::new(), cx),
            _ => {}
        }
    }

    /// Call it whenever the Workload is reconciled. It starts creating the requests that the Workload lacks, and queues
    /// the requests that it has.
    pub(super) fn follow_checks(&mut self, id: WorkloadId, cx: &mut Context) {
        let store = cx.store;
        let Some(workload) = store.workloads.get(id).filter(|_| store.watches.is_listed(KIND)) else { return };
        let existing = || store.provisioning_requests.of(workload);
        let needs_requests = !workload.is(EVICTED) && !workload.meta.is_deleting();
        let pending = workload
            .status
            .admission_checks
            .iter()
            .filter(|check| needs_requests && check.state == CheckState::Pending);
        let missing = pending.filter_map(|check| {
            let is_needed =
                !managed(autoscaler_config(check, store)?, &workload.spec, workload.admission()?).is_empty();
            let name = current_request_name(workload, check);
            (is_needed && existing().all(|request| *request.meta.name != *name)).then(|| (name, check.name.clone()))
        });
        cx.queue.add_all(existing().map(|request| Key::ProvisioningRequest(request.id)));
        self.set_missing(id, missing.collect(), cx);
    }

    /// `missing` has the names of the requests to create, each with the name of its admission check.
    fn set_missing(&mut self, workload: WorkloadId, mut missing: BTreeMap<String, String>, cx: &mut Context) {
        let needless = self.unseen_of(workload).filter(|(name, _)| missing.remove(*name).is_none());
        for (name, id) in Vec::from_iter(needless.map(|(name, id)| (name.to_owned(), id))) {
            self.unseen.remove(&(workload, name));
            self.end_creation(id, cx);
        }
        for (name, check) in missing {
            self.last_id += 1;
            let id = CreationId(self.last_id);
            self.unseen.insert((workload, name.clone()), id);
            self.creations.insert(id, Creation::new(workload, check, name));
            cx.queue.add(Key::NewProvisioningRequest(id));
        }
    }

    fn end_creation(&mut self, id: CreationId, cx: &mut Context) {
        self.creations.remove(&id);
        cx.queue.forget(Key::NewProvisioningRequest(id));
    }

    pub(super) fn reconcile_creation(&mut self, id: CreationId, cx: &mut Context) -> Action {
        self.creations.get(&id).and_then(|creation| creation.next_action(cx.store)).unwrap_or_else(|| {
            self.end_creation(id, cx);
            Action::Done
        })
    }

    pub(super) fn on_response(&mut self, id: CreationId, outcome: &Outcome, cx: &mut Context) {
        let Some(creation) = self.creations.get_mut(&id) else { return };
        match creation.on_outcome(outcome, cx.store) {
            Progress::Continue => continue_now(id, cx),
            Progress::Wait => {}
            Progress::Refused => cx.report(Change::WorkloadInputs(creation.workload)),
        }
    }
}

fn continue_now(id: CreationId, cx: &mut Context) {
    let key = Key::NewProvisioningRequest(id);
    cx.queue.in_flight.clear(key);
    cx.queue.add(key);
}

/// Deletes a request that no check of its Workload goes by any more. The garbage collector deletes the requests of a
/// Workload that is gone.
pub(super) fn reconcile(id: ProvisioningRequestId, store: &Store) -> Action {
    let Some(request) = store.provisioning_requests.get(id).filter(|request| !request.meta.is_deleting()) else {
        return Action::Done;
    };
    match store.workload_that_owns(&request.meta) {
        Some((_, workload)) if !is_current(request, workload, store) => {
            Action::send(Request::delete(KIND, &request.meta), &request.meta)
        }
        _ => Action::Done,
    }
}

/// An evicted Workload keeps its quota until its requests are gone. Attempts count from 1 again after an eviction, so an
/// old request could otherwise pass for a new one.
pub(super) fn may_have_requests(workload: &StoredWorkload, store: &Store) -> bool {
    let is_unlisted = matches!(store.watches.state(KIND), WatchState::Starting | WatchState::Listing);
    let mut checks = workload.status.admission_checks.iter();
    (is_unlisted && checks.any(|check| store.catalog.provisioning(&check.name).is_some()))
        || store.provisioning_requests.of(workload).next().is_some()
}

/// None unless the check asks an autoscaler.
fn autoscaler_config<'a>(check: &AdmissionCheckState, store: &'a Store) -> Option<&'a ProvisioningRequestConfigSpec> {
    let (provisioner, config) = store.catalog.provisioning(&check.name)?;
    (provisioner == Provisioner::Autoscaler).then_some(config)
}

/// Whether a check of the Workload goes by this request.
fn is_current(request: &ProvisioningRequestRecord, workload: &StoredWorkload, store: &Store) -> bool {
    let follows = |config| request.digest.follows(config, |key| workload.provisioning_parameters.contains(key));
    let is_for = |check: &AdmissionCheckState| {
        *request.meta.name == *current_request_name(workload, check)
            && (check.state != CheckState::Pending || autoscaler_config(check, store).is_some_and(follows))
    };
    workload.admission().is_some() && !workload.is(EVICTED) && workload.status.admission_checks.iter().any(is_for)
}
