//! Messages that say why a pod set cannot get a flavor. Each completes the sentence "Pod set X …".

use berth_api::keys;
use berth_engine::{AdvanceReservation, NodeMismatch, Obstacle, Shortage, Time};
use jiff::Timestamp;

use super::devices;
use crate::amounts::{in_words, number_in_words, quantity, several};

/// How a message writes an amount of a resource.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ResourceNames {
    /// `8 GPUs`, for people.
    Short,
    /// `8 nvidia.com/gpu`, for conditions, in which Kueue's clients look for the resource's name.
    Exact,
}

/// A time as messages give it, which do not know their reader's time zone.
pub fn time_in_words(time: Time) -> String {
    let format = if time % 60_000 == 0 { "%Y-%m-%d %H:%M UTC" } else { "%Y-%m-%d %H:%M:%S UTC" };
    Timestamp::from_millisecond(time).unwrap_or(Timestamp::MAX).strftime(format).to_string()
}

/// Such as `Reservation upgrade has the room for maintenance from … to …`.
pub fn reservation_in_words(reservation: &AdvanceReservation) -> String {
    let (purpose, [start, end]) =
        (if reservation.is_maintenance() { "maintenance" } else { "other queues" }, reservation.span);
    let end = if end == Time::MAX { "until it is deleted".to_owned() } else { format!("to {}", time_in_words(end)) };
    format!("Reservation {} has the room for {purpose} from {} {end}", reservation.name, time_in_words(start))
}

impl ResourceNames {
    /// What is requested and what there is, such as `8 GPUs` and `4`.
    fn compare(self, shortages: &[Shortage]) -> [String; 2] {
        let named = |Shortage { resource, offered, .. }: &Shortage, amount| match self {
            // Where there is none of a resource, there may be GPUs of another vendor, so "GPUs" would mislead.
            Self::Short if *offered > 0 => in_words(resource, amount),
            _ => format!("{} {resource}", quantity(resource, amount)),
        };
        let list = |amount: fn(&Shortage) -> _| {
            Vec::from_iter(shortages.iter().map(|short| named(short, amount(short)))).join(" and ")
        };
        let offered = match (shortages, self) {
            ([only], Self::Short) => number_in_words(&only.resource, only.offered),
            ([only], Self::Exact) => quantity(&only.resource, only.offered).to_string(),
            _ => list(|short| short.offered),
        };
        [list(|short| short.asked), offered]
    }

    /// Why no node of a flavor can hold a pod.
    pub fn mismatch(self, flavor: &str, mismatch: &NodeMismatch) -> String {
        match mismatch {
            NodeMismatch::NoNode => format!(
                "cannot run on flavor {flavor}, which matches no node (check the flavor's nodeLabels, or set {} if its \
                 pool scales from zero)",
                keys::NODE_SHAPES
            ),
            NodeMismatch::RuledOut => format!(
                "cannot run on any node of flavor {flavor}, because of the nodes' taints or its own node selector, \
                 affinity or volumes"
            ),
            NodeMismatch::TooLarge(shortages) => {
                let [requested, offered] = self.compare(shortages);
                format!("needs {requested} on one node; {flavor} nodes have {offered}")
            }
            NodeMismatch::TooLargeForBestNode(shortages) => {
                let [requested, offered] = self.compare(shortages);
                format!(
                    "needs {requested} on one node; the {flavor} node that best meets its other needs has {offered}"
                )
            }
            NodeMismatch::TooFewDevices(shortage) if shortage.offered < shortage.asked => {
                format!("needs {}; {flavor} nodes have at most {}", devices::needed(shortage), shortage.offered)
            }
            NodeMismatch::TooFewDevices(shortage) => {
                format!(
                    "needs {}; no {flavor} node can give it that together with all else that it requests",
                    devices::needed(shortage)
                )
            }
            NodeMismatch::TooMany(pods) => {
                format!("has {pods} pods; {flavor} nodes cannot hold that many as requested, even when empty")
            }
        }
    }

    /// Why a pod set cannot get a flavor.
    pub fn obstacle(self, flavor: &str, obstacle: &Obstacle) -> String {
        match obstacle {
            Obstacle::Taint(taint) => {
                let value = if taint.value.is_empty() { String::new() } else { format!("={}", taint.value) };
                format!("has no toleration for the taint {}{value}:{} of flavor {flavor}", taint.key, taint.effect)
            }
            Obstacle::Label { key, value } => {
                format!("has a node selector or affinity that excludes {flavor} nodes, whose label is {key}={value}")
            }
            Obstacle::NotAllowed => {
                format!("is not for flavor {flavor}, which {} does not list", keys::ALLOWED_FLAVORS)
            }
            Obstacle::RunsElsewhere => format!("cannot grow on flavor {flavor}, since it runs on another flavor"),
            Obstacle::TooLarge(shortages) => {
                let [requested, offered] = self.compare(shortages);
                format!("needs {requested}; the queue's {flavor} quota allows at most {offered}")
            }
            Obstacle::InUse(shortages) => {
                let requested = shortages.iter().map(|Shortage { resource, asked, .. }| match self {
                    Self::Short => in_words(resource, *asked),
                    Self::Exact => format!("{} {resource}", quantity(resource, *asked)),
                });
                format!("needs {} of flavor {flavor}, more than is free", Vec::from_iter(requested).join(" and "))
            }
            Obstacle::Nodes(mismatch) | Obstacle::NoNodeYet(mismatch) => self.mismatch(flavor, mismatch),
            Obstacle::NoRoom(pods) => {
                format!("finds no room for {} on {flavor} nodes", several(pods, "pod"))
            }
            Obstacle::NoFreeDevices(pods, shortage) => {
                let each = if *pods > 1 { format!(" for each of {pods} pods") } else { String::new() };
                match self {
                    Self::Short => {
                        format!("needs {}{each}; {}", devices::needed(shortage), devices::free(shortage, *pods))
                    }
                    Self::Exact => {
                        format!("needs {}{each}, more than is free on {flavor} nodes", devices::needed(shortage))
                    }
                }
            }
            Obstacle::Reserved { reservation, has_limit } => {
                let why = if *has_limit {
                    "its time limit reaches into that"
                } else {
                    "it has no time limit that ends before that"
                };
                format!("cannot start on flavor {flavor}: {}, and {why}", reservation_in_words(reservation))
            }
            Obstacle::NoTopology => format!("requests a topology; flavor {flavor} has no topologyName"),
            Obstacle::NoLevel(level) => {
                format!("requests the topology level {level}; the Topology of flavor {flavor} has no such level")
            }
            Obstacle::OnlyTopology => {
                format!("has no topology annotation, which flavor {flavor} requires in this queue")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ResourceNames::{Exact, Short};
    use super::{NodeMismatch, Shortage};

    fn too_large(shortages: &[(&str, i128, i128)]) -> NodeMismatch {
        let each = shortages.iter().map(|&(name, asked, offered)| Shortage { resource: name.into(), asked, offered });
        NodeMismatch::TooLarge(each.collect())
    }

    #[test]
    fn people_read_gpus_and_conditions_have_the_name_of_the_resource() {
        let mismatch = too_large(&[("nvidia.com/gpu", 8, 4)]);
        assert_eq!(Short.mismatch("a100", &mismatch), "needs 8 GPUs on one node; a100 nodes have 4");
        assert_eq!(Exact.mismatch("a100", &mismatch), "needs 8 nvidia.com/gpu on one node; a100 nodes have 4");
    }

    #[test]
    fn a_resource_is_named_where_a_bare_number_or_gpus_would_be_ambiguous() {
        let two = too_large(&[("cpu", 1500, 1000), ("memory", 2 << 30, 1 << 30)]);
        let expected = "needs 1.5 CPUs and 2Gi memory on one node; small nodes have 1 CPU and 1Gi memory";
        assert_eq!(Short.mismatch("small", &two), expected);
        let other_vendor = too_large(&[("amd.com/gpu", 1, 0)]);
        assert_eq!(Short.mismatch("a100", &other_vendor), "needs 1 amd.com/gpu on one node; a100 nodes have 0");
    }
}
