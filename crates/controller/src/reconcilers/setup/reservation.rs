//! The status of a Reservation.

use berth_api::resources::{Reservation, ReservationPhase, ReservationStatus};
use jiff::Timestamp;

use crate::lifecycle::conditions::ConditionSetter;
use crate::reconcilers::Context;
use crate::store::Store;

/// Leaves the status alone until the engine has taken the Reservation in.
pub(super) fn update(status: &mut ReservationStatus, name: &str, conditions: ConditionSetter, cx: &Context) {
    let (catalog, engine, now) = (&cx.store.catalog, cx.scheduler.engine(), cx.store.engine_time());
    let Some([start, end]) = catalog.reservations.get(name).map(|stored| stored.span) else { return };
    let fault = catalog.reservation_fault(name, engine.reserved_rooms());
    let mut set = |is_true, reason, message: &str| {
        conditions.set(&mut status.conditions, (Reservation::CONDITION, is_true), reason, message)
    };
    match &fault {
        _ if now >= end => set(false, "Ended", "It is over"),
        Some(fault) => set(false, fault.code(), &fault.to_string()),
        None if engine.reserved_rooms().iter().all(|room| *room.reservation.name != *name) => return,
        None => set(true, "EnoughRoom", "Its flavor has the room"),
    }
    status.phase = match fault {
        _ if now >= end => Some(ReservationPhase::Ended),
        Some(fault) if fault.is_fatal() => None,
        _ if now < start => Some(ReservationPhase::Upcoming),
        _ if engine.is_room_clear(name) => Some(ReservationPhase::Active),
        _ => Some(ReservationPhase::Clearing),
    };
}

/// When its phase next changes by time alone.
pub(super) fn next_change(name: &str, store: &Store) -> Option<Timestamp> {
    let mut times = store.catalog.reservations.get(name)?.span.into_iter();
    Timestamp::from_millisecond(times.find(|time| *time > store.engine_time())?).ok()
}
