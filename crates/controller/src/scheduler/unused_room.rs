//! Enters in the record of usage what the LocalQueues of a Reservation leave idle of its room.
//!
//! It counts for the queue `reservation/NAME`, in the namespace of the Reservation's first LocalQueue.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::{Admission, Name};
use berth_model::accounting::{Consumer, UsageMeter};

use super::Context;
use super::cache::Cache;
use super::runs::Charged;
use crate::change::Change;
use crate::store::Store;

#[derive(Default)]
pub(super) struct UnusedRoom {
    /// For each Reservation that has begun and has LocalQueues.
    meters: BTreeMap<Name, UsageMeter>,
    is_outdated: bool,
}

impl UnusedRoom {
    pub(super) fn on_change(&mut self, change: &Change, store: &Store) {
        self.is_outdated |= !self.meters.is_empty()
            && match change {
                Change::QueueUsage { local_queue: (namespace, name), .. } => {
                    !store.catalog.reserving_queue(namespace, name).is_empty()
                }
                Change::ReservedRooms => true,
                _ => false,
            };
    }

    pub(super) fn update(&mut self, cache: &mut Cache, cx: &mut Context) {
        let (rooms, catalog, now) = (cache.engine.reserved_rooms().clone(), &cx.store.catalog, cx.store.engine_time());
        let active = rooms.iter().filter(|room| room.is_metered_at(now));
        let have_any_begun = active.clone().any(|room| !self.meters.contains_key(&room.reservation.name));
        if !std::mem::take(&mut self.is_outdated) && !have_any_begun {
            return;
        }
        let mut ended = std::mem::take(&mut self.meters);
        for room in active {
            let (name, unused) = (&room.reservation.name, Arc::new(cache.engine.unused_room(room)));
            let mut meter = ended.remove(name).unwrap_or_default();
            set(&mut meter, Some((catalog.payer_of(&room.reservation), unused)), cache, cx);
            self.meters.insert(name.clone(), meter);
        }
        ended.values_mut().for_each(|meter| set(meter, None, cache, cx));
    }
}

fn set(meter: &mut UsageMeter, held: Option<(Consumer, Arc<Admission>)>, cache: &mut Cache, cx: &mut Context) {
    if meter.held() == held.as_ref() {
        return;
    }
    let [before, after] = [meter.held(), held.as_ref()].map(|held| held.map(|(payer, _)| payer.account.clone()));
    if let Some(account) = before.as_ref().filter(|_| before != after) {
        cache.runs.set_excess((account, Charged::UnusedRoom), None, &cache.usage.ledger.prices, cx);
    }
    if let Some(account) = &after {
        cache.runs.set_excess((account, Charged::UnusedRoom), held.clone(), &cache.usage.ledger.prices, cx);
    }
    cache.usage.restart_meter(meter, held, cx);
}
