//! Converts Reservations to the engine's type, and says whether each can be honoured.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;

use berth_api::duration::milliseconds;
use berth_api::problem::Problems;
use berth_api::resources::{LabelSelector, Reservation, ReservationPhase, ReservationSpec};
use berth_engine::{
    AdvanceReservation, CapacityCheck, Flavor, Name, Operator, Requirement, ReservationProblem, ReservedRoom, Shortage,
    Time,
};

use super::{Catalog, set};
use crate::accounting::Consumer;
use crate::amounts::{amount, in_words, number_in_words};

#[derive(Clone, Debug, PartialEq)]
pub struct StoredReservation {
    pub spec: ReservationSpec,
    /// The start and the end, which is `Time::MAX` without a duration.
    pub span: [Time; 2],
    /// Of two that conflict, the earlier holds.
    created_at: Time,
    /// Whether its status says so. The catalog has no clock.
    has_ended: bool,
    fault: Option<Problems>,
}

/// Why a Reservation cannot be honoured.
#[derive(Clone, Debug, PartialEq)]
pub enum ReservationFault {
    Invalid(Problems),
    NoFlavor(String),
    NoLocalQueue(String),
    OfRoom(ReservationProblem),
}

impl StoredReservation {
    pub fn new(Reservation { metadata, spec, status }: Reservation, now: Time) -> Self {
        let created_at = metadata.creation_timestamp.map_or(now, |time| time.0.as_millisecond());
        let start = spec.start.as_ref().map_or(created_at, |start| start.0.as_second() * 1000);
        let end = spec.length().ok().flatten().map_or(Time::MAX, |length| start.saturating_add(milliseconds(length)));
        // The status of an earlier generation says nothing about a Reservation that has been extended.
        let is_current = status.conditions.iter().all(|condition| condition.observed_generation == metadata.generation);
        let has_ended = is_current && status.phase == Some(ReservationPhase::Ended);
        Self { span: [start, end], created_at, has_ended, fault: spec.check().or(()).err(), spec }
    }

    /// The same, as if it had been created after every other.
    #[must_use]
    pub fn as_newest(self) -> Self {
        Self { created_at: Time::MAX, ..self }
    }

    fn is_in_force(&self) -> bool {
        self.fault.is_none() && !self.has_ended
    }
}

impl ReservationFault {
    /// The reason of the condition `CanBeHonoured`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Invalid(_) => "Invalid",
            Self::NoFlavor(_) => "FlavorNotFound",
            Self::NoLocalQueue(_) => "LocalQueueNotFound",
            Self::OfRoom(ReservationProblem::Conflict(_)) => "Conflict",
            Self::OfRoom(ReservationProblem::NoNodes) => "NoNodes",
            Self::OfRoom(ReservationProblem::TooLarge(_)) => "TooLarge",
            Self::OfRoom(ReservationProblem::QuotaTooSmall(_)) => "QuotaTooSmall",
        }
    }

    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::OfRoom(ReservationProblem::Conflict(_)))
    }

    /// Whether the Reservation keeps no job out.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Invalid(_) | Self::NoFlavor(_)) || self.is_conflict()
    }
}

impl Display for ReservationFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let compare = |Shortage { resource, asked, offered }: &Shortage| {
            (in_words(resource, *asked), number_in_words(resource, *offered))
        };
        match self {
            Self::Invalid(problems) => write!(f, "It is not valid: {problems}"),
            Self::NoFlavor(name) => write!(f, "There is no ResourceFlavor {name}; create it, or correct spec.flavor"),
            Self::NoLocalQueue(name) => {
                write!(f, "There is no LocalQueue {name}; create it, or correct spec.localQueues")
            }
            Self::OfRoom(ReservationProblem::Conflict(other)) => write!(
                f,
                "Reservation {other} has the same room for some of that time; choose another time, reserve less, or delete {other}"
            ),
            Self::OfRoom(ReservationProblem::NoNodes) => write!(f, "Its nodeSelector matches no node of its flavor"),
            Self::OfRoom(ReservationProblem::TooLarge(shortage)) => {
                let (asked, offered) = compare(shortage);
                write!(f, "It reserves {asked}, and there are only {offered}; reserve less")
            }
            Self::OfRoom(ReservationProblem::QuotaTooSmall(shortage)) => {
                let (asked, offered) = compare(shortage);
                write!(
                    f,
                    "It reserves {asked}, and the quota of its LocalQueues allows only {offered}; raise that quota"
                )
            }
        }
    }
}

fn requirements(selector: &LabelSelector) -> Vec<Requirement> {
    let labels = selector.match_labels.iter().flatten().map(|(key, value)| (key, Operator::In(vec![value.clone()])));
    let expressions = selector.match_expressions.iter().flatten().map(|expression| {
        let values = expression.values.clone().unwrap_or_default();
        let operator = match &*expression.operator {
            "In" => Operator::In(values),
            "NotIn" => Operator::NotIn(values),
            "Exists" => Operator::Exists,
            _ => Operator::Absent,
        };
        (&expression.key, operator)
    });
    labels.chain(expressions).map(|(key, operator)| Requirement { key: key.clone(), operator }).collect()
}

impl Catalog {
    pub fn set_reservation(&mut self, name: &str, reservation: Option<StoredReservation>) -> bool {
        set(&mut self.reservations, name, reservation)
    }

    /// Berth can keep pods off some nodes only where it chooses their nodes. So while nodes are reserved, each flavor
    /// that may include them is checked as under `Free`.
    pub(super) fn check_room_for_reservations(&self, flavor: &mut Flavor) {
        let of_nodes =
            self.reservations.values().filter(|stored| stored.is_in_force() && stored.spec.node_selector.is_some());
        let mut reserved = of_nodes.filter_map(|stored| self.flavors.get(&stored.spec.flavor));
        let agrees = |(key, value): (&String, &String)| flavor.node_labels.get(key).is_none_or(|own| own == value);
        if reserved.any(|other| other.node_labels.iter().all(agrees)) {
            flavor.check = CapacityCheck::Free;
        }
    }

    /// The oldest first.
    pub(super) fn advance_reservations(&self, flavors: &BTreeMap<&str, Arc<Flavor>>) -> Vec<Arc<AdvanceReservation>> {
        let mut in_force = Vec::from_iter(self.reservations.iter().filter(|(_, stored)| stored.is_in_force()));
        in_force.sort_by_key(|(_, stored)| stored.created_at);
        let convert = |(name, StoredReservation { spec, span, .. }): (&String, &StoredReservation)| {
            let amounts = spec
                .resources
                .iter()
                .filter_map(|(name, size)| Some((name.as_str().into(), amount(name, size.parse().ok()?))));
            Some(Arc::new(AdvanceReservation {
                name: name.as_str().into(),
                flavor: flavors.get(&*spec.flavor)?.clone(),
                span: *span,
                resources: (!spec.resources.is_empty()).then(|| amounts.collect()),
                local_queues: spec.local_queues.iter().map(|queue| queue.as_str().into()).collect(),
                cluster_queues: spec.local_queues.iter().filter_map(|queue| self.cluster_queue_behind(queue)).collect(),
                node_selector: spec.node_selector.as_ref().map(requirements),
            }))
        };
        in_force.into_iter().filter_map(convert).collect()
    }

    /// Who is charged for the room that a reservation's LocalQueues leave idle.
    pub fn payer_of(&self, reservation: &AdvanceReservation) -> Consumer {
        let first = reservation.local_queues.first().map_or("", |queue| queue);
        let account =
            (first.split('/').next().unwrap_or_default().into(), format!("reservation/{}", reservation.name).into());
        Consumer::new(account, self.cluster_queue_behind(first).unwrap_or_default(), None)
    }

    /// `local_queue` is `namespace/name`.
    fn cluster_queue_behind(&self, local_queue: &str) -> Option<Name> {
        let (namespace, name) = local_queue.split_once('/')?;
        Some(self.local_queue(namespace, name)?.spec.cluster_queue.as_str().into())
    }

    /// The LocalQueue as `namespace/name` if a Reservation names it. Otherwise empty, which costs no memory.
    pub fn reserving_queue(&self, namespace: &str, local: &str) -> Name {
        let mut named = self.cluster.reservations.iter().flat_map(|reservation| &reservation.local_queues);
        named.find(|queue| queue.split_once('/') == Some((namespace, local))).cloned().unwrap_or_default()
    }

    /// `rooms` are those that the engine has worked out for this catalog.
    pub fn reservation_fault(&self, name: &str, rooms: &[ReservedRoom]) -> Option<ReservationFault> {
        let StoredReservation { spec, fault, .. } = self.reservations.get(name)?;
        let of_room = rooms.iter().find(|room| *room.reservation.name == *name).and_then(|room| room.problem.clone());
        let missing_queue = spec.local_queues.iter().find(|queue| self.cluster_queue_behind(queue).is_none());
        let faults = [
            fault.clone().map(ReservationFault::Invalid),
            (!self.flavors.contains_key(&spec.flavor)).then(|| ReservationFault::NoFlavor(spec.flavor.clone())),
            of_room.map(ReservationFault::OfRoom),
            missing_queue.cloned().map(ReservationFault::NoLocalQueue),
        ];
        faults.into_iter().flatten().next()
    }
}
