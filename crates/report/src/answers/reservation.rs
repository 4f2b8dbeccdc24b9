//! A Reservation, as the reports `queue` and `top` list it.

use berth_engine::{Name, ReservedRoom, Time};
use berth_model::amounts::{in_words, several};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReservationSummary {
    pub name: Name,
    pub flavor: Name,
    pub start: Timestamp,
    /// None if it lasts until it is deleted.
    pub end: Option<Timestamp>,
    /// In words, such as `8 GPUs`, `2 nodes` or `all`.
    pub room: String,
    pub is_maintenance: bool,
    /// As `namespace/name`, as far as the caller may see them.
    pub local_queues: Vec<Name>,
}

impl ReservationSummary {
    /// The reservations that are in force, the first to begin first. With `scope`, only that namespace's queues are named.
    pub fn all(rooms: &[ReservedRoom], scope: Option<&str>) -> Vec<Self> {
        let is_visible = |queue: &&Name| scope.is_none_or(|scope| queue.split('/').next() == Some(scope));
        let moment = |time: Time| Timestamp::from_millisecond(time).ok();
        let mut all = Vec::from_iter(rooms.iter().filter(|room| room.is_in_force()).map(
            |ReservedRoom { reservation, nodes, .. }| Self {
                name: reservation.name.clone(),
                flavor: reservation.flavor.name.clone(),
                start: moment(reservation.span[0]).unwrap_or_default(),
                end: moment(reservation.span[1]),
                room: match (nodes, &reservation.resources) {
                    (Some(nodes), _) => several(nodes.len(), "node"),
                    (None, Some(amounts)) => {
                        Vec::from_iter(amounts.iter().map(|(name, amount)| in_words(name, *amount))).join(" and ")
                    }
                    (None, None) => "all".to_owned(),
                },
                is_maintenance: reservation.is_maintenance(),
                local_queues: reservation.local_queues.iter().filter(is_visible).cloned().collect(),
            },
        ));
        all.sort_by_key(|reservation| reservation.start);
        all
    }

    /// Such as `8 GPUs of h100 for nlp/demo, from 09:00 to 11:00`.
    pub fn in_words(&self, time: impl Fn(Timestamp) -> String) -> String {
        let purpose = match &self.local_queues[..] {
            _ if self.is_maintenance => "maintenance".to_owned(),
            [] => "other teams".to_owned(),
            queues => queues.join(", "),
        };
        let end = self.end.map_or("until it is deleted".to_owned(), |end| format!("to {}", time(end)));
        format!("{} of {} for {purpose}, from {} {end}", self.room, self.flavor, time(self.start))
    }
}
