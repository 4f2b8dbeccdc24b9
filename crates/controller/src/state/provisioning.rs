//! Keeps the ProvisioningRequests of each Workload in step with its admission checks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::resources::{CheckState, Resource, Workload};
use berth_model::provisioning::{Provisioner, RequestDigest, managed};
use rustc_hash::FxHashMap;

use super::errands::Errand;
use super::exchange::Move;
use super::feeds::Feed;
use super::lanes::Lane;
use super::{Id, State};
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::EVICTED;
use crate::lifecycle::provisioning::{RequestState, current_request_name};
use crate::object::{Meta, Object, decode};
use crate::request::Request;
use crate::source::Source;

struct RequestRecord {
    meta: Meta,
    digest: RequestDigest,
}

#[derive(Default)]
pub(super) struct Provisioning {
    /// Whether any AdmissionCheck does.
    pub(super) asks_autoscaler: bool,
    /// Only those that a Workload owns.
    requests: FxHashMap<Id, RequestRecord>,
    /// By the UID of that Workload.
    by_owner: BTreeSet<(Arc<str>, Id)>,
    pub(super) errands: FxHashMap<Id, Errand>,
    /// By the Workload and the name of the request.
    pub(super) errand_ids: BTreeMap<(Id, String), Id>,
}

impl Provisioning {
    pub(super) fn has(&self, id: Id) -> bool {
        self.requests.contains_key(&id)
    }

    /// The watch outlasts the last check that asks the autoscaler, until that check's requests are deleted.
    pub(super) fn needs_watch(&self) -> bool {
        self.asks_autoscaler || !self.requests.is_empty() || !self.errands.is_empty()
    }

    fn of(&self, workload: &Arc<str>) -> impl Iterator<Item = (Id, &RequestRecord)> {
        let ids = self
            .by_owner
            .range((workload.clone(), berth_engine::WorkloadId(0))..)
            .take_while(move |(uid, _)| uid == workload);
        ids.filter_map(|(_, id)| Some((*id, self.requests.get(id)?))).filter(|(_, record)| !record.meta.is_deleting())
    }
}

impl State {
    pub(super) fn observe_request(&mut self, id: Id, Object { meta, json }: Object) {
        self.forget_request(id);
        let Some(owner) = meta.controller().filter(|owner| owner.kind == Workload::KIND) else { return };
        self.provisioning.by_owner.insert((owner.uid.clone(), id));
        if let Some(workload) = self.requester(&meta) {
            self.request_appeared(workload, &meta);
            self.lanes.push(Lane::Urgent, workload, self.now);
        }
        self.provisioning.requests.insert(id, RequestRecord { meta, digest: decode(&json).0 });
        self.lanes.push(Lane::Urgent, id, self.now);
    }

    pub(super) fn forget_request(&mut self, id: Id) {
        let Some(RequestRecord { meta, .. }) = self.provisioning.requests.remove(&id) else { return };
        meta.controller().inspect(|owner| _ = self.provisioning.by_owner.remove(&(owner.uid.clone(), id)));
        self.requester(&meta).inspect(|workload| self.lanes.push(Lane::Urgent, *workload, self.now));
    }

    fn requester(&self, request: &Meta) -> Option<Id> {
        let owner = request.controller()?;
        let id = self.directory.find(Source::Workload, &(request.namespace.clone(), owner.name.as_str().into()))?;
        self.workloads.get(&id).filter(|record| record.stored.meta.uid == owner.uid).map(|_| id)
    }

    /// Attempts count from 1 again after an eviction, so an old request could pass for a new one.
    pub(super) fn may_have_requests(&self, workload: &StoredWorkload) -> bool {
        let is_unread = matches!(self.feeds.of(Source::ProvisioningRequest), Feed::Awaited | Feed::Listing);
        let mut checks = workload.status.admission_checks.iter();
        (is_unread && checks.any(|check| self.catalog.provisioning(&check.name).is_some()))
            || self.provisioning.of(&workload.meta.uid).next().is_some()
    }

    /// Whether the request is the one that a check of the Workload goes by.
    fn is_current(&self, workload: &StoredWorkload, request: &RequestRecord) -> bool {
        let mut checks =
            workload.status.admission_checks.iter().filter(|_| workload.admission().is_some() && !workload.is(EVICTED));
        checks.any(|check| {
            let follows_config = || {
                let asked = self.catalog.provisioning(&check.name).filter(|(who, _)| *who == Provisioner::Autoscaler);
                asked.is_some_and(|(_, config)| {
                    request.digest.follows(config, |key| workload.provisioning_parameters.contains(key))
                })
            };
            *request.meta.name == *current_request_name(workload, check)
                && (check.state != CheckState::Pending || follows_config())
        })
    }

    /// What has come of asking the autoscaler, by the name of the request. None while that is not known.
    pub(super) fn inquiries<'a>(
        &'a self,
        id: Id,
        workload: &'a StoredWorkload,
    ) -> Option<Vec<(&'a str, RequestState<'a>)>> {
        let made = self.provisioning.of(&workload.meta.uid).filter(|(_, request)| self.is_current(workload, request));
        let made = made.map(|(_, request)| (&*request.meta.name, RequestState::Created(&request.digest)));
        let refused = self.errands_of(id).filter_map(|(name, errand)| {
            Some((name, RequestState::Refused(self.provisioning.errands.get(&errand)?.complaint.as_deref()?)))
        });
        (self.feeds.of(Source::ProvisioningRequest) == Feed::Listed).then(|| made.chain(refused).collect())
    }

    /// Starts making the requests that the Workload lacks, and has those looked at that it has.
    pub(super) fn follow_requests(&mut self, id: Id) {
        let is_known = self.feeds.of(Source::ProvisioningRequest) == Feed::Listed;
        let Some(workload) = self.workloads.get(&id).map(|record| &record.stored).filter(|_| is_known) else { return };
        let present: Vec<_> = self.provisioning.of(&workload.meta.uid).collect();
        let pending = workload.status.admission_checks.iter().filter(|check| check.state == CheckState::Pending);
        let lacking = pending.filter(|_| !workload.is(EVICTED) && !workload.meta.is_deleting()).filter_map(|check| {
            let (_, config) =
                self.catalog.provisioning(&check.name).filter(|(who, _)| *who == Provisioner::Autoscaler)?;
            let name = current_request_name(workload, check);
            let is_needed = !managed(config, &workload.spec, workload.admission()?).is_empty();
            (is_needed && present.iter().all(|(_, request)| *request.meta.name != *name))
                .then(|| (name, check.name.clone()))
        });
        let lacking = lacking.collect();
        present.into_iter().for_each(|(request, _)| self.lanes.push(Lane::Urgent, request, self.now));
        self.set_errands(id, lacking);
    }

    pub(super) fn examine_request(&mut self, id: Id) -> Move {
        let Some(request) = self.provisioning.requests.get(&id).filter(|request| !request.meta.is_deleting()) else {
            return Move::Rest(None);
        };
        // Without its Workload, it goes by garbage collection.
        match self.requester(&request.meta).and_then(|workload| self.workloads.get(&workload)) {
            Some(workload) if !self.is_current(&workload.stored, request) => Move::send(
                Request::delete(Source::ProvisioningRequest, &request.meta),
                &request.meta.resource_version,
                Vec::new(),
            ),
            _ => Move::Rest(None),
        }
    }
}
