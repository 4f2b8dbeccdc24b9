//! Keeps the devices of the nodes, and the ResourceClaims that have them, in the engine's node cache.

use berth_engine::{AllocatedClaim, ClaimId, Engine};

use crate::change::Change;
use crate::store::Store;

pub(super) fn on_change(change: &Change, engine: &mut Engine, store: &Store) {
    match change {
        Change::Devices { old } => {
            let Some(new) = store.catalog.device_index() else { return };
            let is_lasting = |query: &_| new.answers(query) && old.as_ref().is_some_and(|old| old.answers(query));
            engine.node_cache_mut().set_devices(&new.nodes, is_lasting);
        }
        Change::Claim { id, old_node } => {
            let node = store.devices.allocation(*id).map(|(_, allocation)| &allocation.node);
            if let Some(old_node) = old_node.as_ref().filter(|old| Some(*old) != node) {
                engine.node_cache_mut().set_claim(*id, old_node, None);
            }
            put_claim(*id, engine, store);
        }
        // The watch may show a claim before its pod.
        Change::Pod { id, old: None } => {
            let claims = store.pods.get(*id).into_iter().flat_map(|pod| store.devices.claims_of(&pod.key()));
            claims.for_each(|claim| put_claim(claim, engine, store));
        }
        _ => {}
    }
}

fn put_claim(id: ClaimId, engine: &mut Engine, store: &Store) {
    let Some((namespace, allocation)) = store.devices.allocation(id) else { return };
    let pods = allocation.pods.iter().filter_map(|name| store.pod_named(&(namespace.clone(), name.clone())));
    let claim = AllocatedClaim {
        devices: allocation.devices.clone(),
        pods: pods.map(|pod| pod.id.for_engine()).collect(),
        is_kept: allocation.has_other_consumer,
    };
    engine.node_cache_mut().set_claim(id, &allocation.node, Some(claim));
}
