//! Advance reservations: room on a flavor that is set aside for a time, for maintenance or for some LocalQueues.
//!
//! This file works out what each reservation covers, and whether it can be honoured. [`crate::windows`] enforces that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Cluster, Flavor, ResourceGroup};
use crate::{Amount, MAX_QUOTA, Name, Node, Requirement, Shortage, Time};

pub type Amounts = BTreeMap<Name, Amount>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AdvanceReservation {
    pub name: Name,
    pub flavor: Arc<Flavor>,
    /// The start and the end.
    pub span: [Time; 2],
    /// None for all of the flavor, or all of the selected nodes.
    pub resources: Option<Amounts>,
    /// The LocalQueues that the room is for, as `namespace/name`. Empty for maintenance.
    pub local_queues: Vec<Name>,
    /// The ClusterQueues of those LocalQueues.
    pub cluster_queues: BTreeSet<Name>,
    pub node_selector: Option<Vec<Requirement>>,
}

/// What a reservation covers, given the quotas and the nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReservedRoom {
    pub reservation: Arc<AdvanceReservation>,
    pub amounts: Amounts,
    /// None without a node selector.
    pub nodes: Option<Arc<BTreeSet<Name>>>,
    /// What the whole flavor has.
    pub(crate) capacity: Amounts,
    /// For a reservation with LocalQueues: sets of ClusterQueues whose quota those LocalQueues depend on, each with the
    /// most that the set can use of the flavor.
    pub(crate) quotas: Vec<(BTreeSet<Name>, Amounts)>,
    pub problem: Option<ReservationProblem>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReservationProblem {
    /// This older reservation has the same room at the same time. The newer reservation has no effect.
    Conflict(Name),
    /// The node selector matches no node of the flavor.
    NoNodes,
    /// The flavor, or the selected nodes, have less than is asked for.
    TooLarge(Shortage),
    /// The quota of its LocalQueues does not let them use all the room.
    QuotaTooSmall(Shortage),
}

impl AdvanceReservation {
    pub fn is_maintenance(&self) -> bool {
        self.local_queues.is_empty()
    }

    pub(crate) fn covers_whole_flavor(&self) -> bool {
        self.resources.is_none() && self.node_selector.is_none()
    }

    pub fn is_active_at(&self, moment: Time) -> bool {
        (self.span[0]..self.span[1]).contains(&moment)
    }

    /// Two maintenance windows may overlap, since neither needs the room for itself.
    fn competes_with(&self, other: &Self) -> bool {
        let overlaps = self.span[0] < other.span[1] && other.span[0] < self.span[1];
        overlaps && !(self.is_maintenance() && other.is_maintenance())
    }
}

impl ReservedRoom {
    pub fn is_in_force(&self) -> bool {
        !matches!(self.problem, Some(ReservationProblem::Conflict(_)))
    }

    /// Whether idle room counts as used at this moment, since only the reservation's LocalQueues may have it.
    pub fn is_metered_at(&self, moment: Time) -> bool {
        self.is_in_force() && !self.reservation.is_maintenance() && self.reservation.is_active_at(moment)
    }

    pub(crate) fn is_on_flavor_of(&self, other: &AdvanceReservation) -> bool {
        self.reservation.flavor.name == other.flavor.name
    }

    /// `rivals` are the older reservations that compete with this one.
    fn conflict(&self, rivals: &[&Self]) -> Option<Name> {
        let own = &*self.reservation;
        let takes_same_room = |rival: &&&Self| match (&self.nodes, &rival.nodes) {
            (Some(nodes), Some(others)) => !nodes.is_disjoint(others),
            _ => rival.is_on_flavor_of(own) && (own.covers_whole_flavor() || rival.reservation.covers_whole_flavor()),
        };
        // The most is reserved at a moment when some reservation begins.
        let is_overbooked_with = |rival: &&&Self| {
            let moment = rival.reservation.span[0].max(own.span[0]);
            let active =
                rivals.iter().filter(|other| other.is_on_flavor_of(own) && other.reservation.is_active_at(moment));
            let is_short = |(resource, amount): (&Name, &Amount)| {
                let others: Amount = active.clone().filter_map(|other| other.amounts.get(resource)).sum();
                others > 0 && *amount > 0 && others + amount > amount_of(&self.capacity, resource)
            };
            rival.is_on_flavor_of(own) && self.amounts.iter().any(is_short)
        };
        let rival = rivals.iter().find(takes_same_room).or_else(|| rivals.iter().find(is_overbooked_with));
        rival.map(|rival| rival.reservation.name.clone())
    }
}

pub(crate) fn amount_of(amounts: &Amounts, resource: &str) -> Amount {
    amounts.get(resource).copied().unwrap_or(0)
}

fn shortage(asked: &Amounts, offered: &Amounts) -> Option<Shortage> {
    let (resource, &asked) = asked.iter().find(|(resource, asked)| **asked > amount_of(offered, resource))?;
    Some(Shortage { resource: resource.clone(), asked, offered: amount_of(offered, resource) })
}

/// Adds up a number for each quota that the groups have on the flavor.
fn sum_quotas<'a>(
    groups: impl Iterator<Item = &'a ResourceGroup>,
    flavor: &str,
    number: impl Fn(&super::Quota) -> Amount,
) -> Amounts {
    let mut sums = Amounts::new();
    for group in groups {
        let offers = group.flavors.iter().filter(|offer| *offer.flavor.name == *flavor);
        for (resource, quota) in offers.flat_map(|offer| group.resources.iter().zip(&offer.quotas)) {
            *sums.entry(resource.clone()).or_default() += number(quota).clamp(0, MAX_QUOTA);
        }
    }
    sums
}

/// What the nodes have of each of these resources.
fn allocatable<'a>(nodes: &[&Arc<Node>], resources: impl Iterator<Item = &'a Name>) -> Amounts {
    resources.map(|name| (name.clone(), nodes.iter().map(|node| node.allocatable(name)).sum())).collect()
}

/// The first nodes that together have these amounts, or all nodes if they have less.
fn enough_for<'a>(nodes: Vec<&'a Arc<Node>>, amounts: &Amounts) -> Vec<&'a Arc<Node>> {
    let mut lacking = amounts.clone();
    let is_needed = |node: &&Arc<Node>| {
        let helps = lacking.iter().any(|(resource, amount)| *amount > 0 && node.allocatable(resource) > 0);
        lacking.iter_mut().filter(|_| helps).for_each(|(resource, amount)| *amount -= node.allocatable(resource));
        helps
    };
    nodes.into_iter().filter(is_needed).collect()
}

impl Cluster {
    fn nominal_quota(&self, flavor: &str) -> Amounts {
        let of_cohorts = self.cohorts.values().flat_map(|cohort| &cohort.groups);
        sum_quotas(self.queues.values().flat_map(|queue| &queue.groups).chain(of_cohorts), flavor, |quota| {
            quota.nominal
        })
    }

    /// One entry for the reservation's ClusterQueues, and one for all queues of their cohort trees.
    fn quotas_for(&self, reservation: &AdvanceReservation) -> Vec<(BTreeSet<Name>, Amounts)> {
        let (own, flavor) = (&reservation.cluster_queues, &*reservation.flavor.name);
        if own.is_empty() {
            return Vec::new();
        }
        let mut related = Self::default();
        for mut tree in self.trees().into_values().filter(|tree| own.iter().any(|name| tree.queues.contains_key(name)))
        {
            related.queues.append(&mut tree.queues);
            related.cohorts.append(&mut tree.cohorts);
        }
        let mut ceilings = Amounts::new();
        for queue in own.iter().filter_map(|name| self.queues.get(name)) {
            let most = |quota: &super::Quota| match quota.borrowing_limit {
                _ if queue.cohort.is_none() => quota.nominal,
                limit => limit.map_or(MAX_QUOTA, |limit| quota.nominal.saturating_add(limit)),
            };
            for (resource, amount) in sum_quotas(queue.groups.iter(), flavor, most) {
                *ceilings.entry(resource).or_default() += amount;
            }
        }
        vec![(own.clone(), ceilings), (related.queues.keys().cloned().collect(), related.nominal_quota(flavor))]
    }

    fn room_of(
        &self,
        reservation: &Arc<AdvanceReservation>,
        mut nodes: Vec<&Arc<Node>>,
        rivals: &[&ReservedRoom],
    ) -> ReservedRoom {
        // A pool that can grow has as much as its quota says.
        let mut capacity = self.nominal_quota(&reservation.flavor.name);
        let on_nodes = allocatable(&nodes, capacity.keys());
        capacity.extend(on_nodes.into_iter().filter(|(_, amount)| *amount > 0 && reservation.flavor.shapes.is_empty()));

        let (mut offered, mut selected) = (capacity.clone(), None);
        if let Some(selector) = &reservation.node_selector {
            let is_taken =
                |node: &Node| rivals.iter().flat_map(|rival| &rival.nodes).any(|all| all.contains(&node.name));
            nodes.retain(|node| selector.iter().all(|requirement| requirement.matches(node)));
            if let Some(amounts) = &reservation.resources {
                nodes.sort_by_cached_key(|node| (is_taken(node), node.name.clone()));
                nodes = enough_for(nodes, amounts);
            }
            offered = allocatable(&nodes, capacity.keys());
            selected = Some(Arc::new(BTreeSet::from_iter(nodes.iter().map(|node| node.name.clone()))));
        }
        let amounts = reservation.resources.clone().unwrap_or_else(|| offered.clone());
        let quotas = self.quotas_for(reservation);
        let mut room = ReservedRoom {
            reservation: reservation.clone(),
            amounts,
            nodes: selected,
            capacity,
            quotas,
            problem: None,
        };
        // Without `resources`, the queues get whatever their quota allows of the room.
        let asked = reservation.resources.clone().unwrap_or_default();
        room.problem = if let Some(rival) = room.conflict(rivals) {
            Some(ReservationProblem::Conflict(rival))
        } else if room.nodes.is_some() && nodes.is_empty() {
            Some(ReservationProblem::NoNodes)
        } else if let Some(shortage) = shortage(&asked, &offered) {
            Some(ReservationProblem::TooLarge(shortage))
        } else {
            room.quotas.iter().find_map(|(_, most)| shortage(&asked, most)).map(ReservationProblem::QuotaTooSmall)
        };
        room
    }

    /// The room of each reservation that has not ended. Where two conflict, the one that is listed first holds.
    pub fn reserved_rooms<'a>(
        &self,
        nodes: impl Iterator<Item = &'a Arc<Node>> + Clone,
        now: Time,
    ) -> Vec<ReservedRoom> {
        self.reserved_rooms_among(nodes, &|_| true, now)
    }

    /// A node that does not work is no room for a team. It can still be under maintenance.
    pub(crate) fn reserved_rooms_among<'a>(
        &self,
        nodes: impl Iterator<Item = &'a Arc<Node>> + Clone,
        works: &dyn Fn(&Node) -> bool,
        now: Time,
    ) -> Vec<ReservedRoom> {
        let mut rooms = Vec::<ReservedRoom>::new();
        for reservation in self.reservations.iter().filter(|reservation| now < reservation.span[1]) {
            let competes = |room: &&ReservedRoom| room.is_in_force() && room.reservation.competes_with(reservation);
            let of_flavor = nodes
                .clone()
                .filter(|node| node.belongs_to(&reservation.flavor) && (reservation.is_maintenance() || works(node)))
                .collect();
            rooms.push(self.room_of(reservation, of_flavor, &Vec::from_iter(rooms.iter().filter(competes))));
        }
        rooms
    }
}
