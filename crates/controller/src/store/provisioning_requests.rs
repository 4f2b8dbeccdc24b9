//! The ProvisioningRequests that Workloads own.

use std::sync::Arc;

use berth_api::resources::{Resource, Workload};
use berth_model::provisioning::RequestDigest;
use rustc_hash::FxHashMap;

use super::Store;
use super::index::Index;
use crate::change::Change;
use crate::ids::{ProvisioningRequestId, WorkloadId};
use crate::lifecycle::StoredWorkload;
use crate::object::{Meta, Object, decode};

pub(crate) struct ProvisioningRequestRecord {
    pub(crate) id: ProvisioningRequestId,
    pub(crate) meta: Meta,
    pub(crate) digest: RequestDigest,
}

#[derive(Default)]
pub(crate) struct ProvisioningRequests {
    records: FxHashMap<ProvisioningRequestId, ProvisioningRequestRecord>,
    /// By the UID of their Workload.
    by_owner: Index<Arc<str>, ProvisioningRequestId>,
}

impl ProvisioningRequests {
    pub(crate) fn get(&self, id: ProvisioningRequestId) -> Option<&ProvisioningRequestRecord> {
        self.records.get(&id)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// The Workload's requests, without those that are being deleted.
    pub(crate) fn of(&self, workload: &StoredWorkload) -> impl Iterator<Item = &ProvisioningRequestRecord> + use<'_> {
        let requests = self.by_owner.get(&workload.meta.uid).iter().filter_map(|id| self.get(*id));
        requests.filter(|request| !request.meta.is_deleting())
    }
}

impl Store {
    pub(super) fn put_provisioning_request(&mut self, id: ProvisioningRequestId, Object { meta, json }: Object) {
        self.remove_provisioning_request(id);
        let Some(owner) = meta.controller().filter(|owner| owner.kind == Workload::KIND) else { return };
        let workload = self.workload_that_owns(&meta).map(|(id, _)| id);
        let requests = &mut self.provisioning_requests;
        requests.by_owner.insert(owner.uid.clone(), id);
        requests.records.insert(id, ProvisioningRequestRecord { id, meta, digest: decode(&json).0 });
        self.unreported.push_back(Change::ProvisioningRequest { id, workload });
    }

    pub(super) fn remove_provisioning_request(&mut self, id: ProvisioningRequestId) {
        let requests = &mut self.provisioning_requests;
        let Some(ProvisioningRequestRecord { meta, .. }) = requests.records.remove(&id) else { return };
        requests.by_owner.update(id, meta.controller().map(|owner| owner.uid.clone()), None);
        let workload = self.workload_that_owns(&meta).map(|(id, _)| id);
        self.unreported.push_back(Change::ProvisioningRequest { id, workload });
    }

    pub(crate) fn workload_that_owns(&self, request: &Meta) -> Option<(WorkloadId, &StoredWorkload)> {
        let owner = request.controller()?;
        let named = self.workload_named(&(request.namespace.clone(), owner.name.as_str().into()));
        named.filter(|(_, workload)| workload.meta.uid == owner.uid)
    }
}
