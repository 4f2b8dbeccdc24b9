//! The nodes of each flavor that take no new pods at present, for example because they are cordoned.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use berth_api::finding::{Check, Finding};
use berth_engine::{Admission, Flavor, Name, Node};

/// Why a node takes no new pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeUnavailability {
    Cordoned,
    BeingDeleted,
    NotReady,
    /// The node has a taint with this key, which Kubernetes adds and removes by itself.
    Tainted(&'static str),
}

/// A flavor with at least one unavailable node.
#[derive(Clone, Debug, PartialEq)]
pub struct UnavailablePool {
    pub flavor: Name,
    /// The number of the flavor's nodes, available ones included.
    nodes: usize,
    unavailable: BTreeMap<NodeUnavailability, usize>,
    /// The arguments that make `kubectl get nodes` list the flavor's nodes.
    selector: String,
}

/// The flavors with unavailable nodes, by name.
#[derive(Clone, Debug, Default)]
pub struct UnavailablePools(BTreeMap<Name, UnavailablePool>);

/// Completes the sentence "the node is …".
impl Display for NodeUnavailability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cordoned => f.write_str("cordoned"),
            Self::BeingDeleted => f.write_str("being deleted"),
            Self::NotReady => f.write_str("not ready"),
            Self::Tainted(key) => write!(f, "tainted {key}"),
        }
    }
}

impl UnavailablePool {
    pub fn closed_nodes(&self) -> usize {
        self.unavailable.values().sum()
    }

    /// Whether every node of the flavor is unavailable.
    pub fn is_fully_unavailable(&self) -> bool {
        self.closed_nodes() == self.nodes
    }

    /// Why the nodes are unavailable, such as `cordoned or not ready`.
    pub fn causes(&self) -> String {
        Vec::from_iter(self.unavailable.keys().map(NodeUnavailability::to_string)).join(" or ")
    }

    fn is_only_cordoned(&self) -> bool {
        self.unavailable.keys().eq([&NodeUnavailability::Cordoned])
    }

    /// What an administrator can do.
    pub fn remedy(&self) -> String {
        let verb = if self.is_only_cordoned() { "uncordon" } else { "repair or uncordon" };
        format!("{verb} the nodes of flavor {}; to list them, run: kubectl get nodes{}", self.flavor, self.selector)
    }

    /// The finding for `berth doctor`. None while more than half of the nodes are available. Cordons are deliberate, so
    /// they are only a warning.
    pub fn finding(&self) -> Option<Finding> {
        let severity =
            if self.is_fully_unavailable() && !self.is_only_cordoned() { Check::problem } else { Check::warning };
        let effect = if self.is_fully_unavailable() { ", so no new pod can start there" } else { "" };
        (2 * self.closed_nodes() >= self.nodes)
            .then(|| severity(Check::Flavors, format!("Nodes are unavailable: {self}{effect}"), self.remedy()))
    }
}

/// For a fully unavailable pool the text has no count, so that a pending Workload's message does not keep changing.
impl Display for UnavailablePool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (flavor, causes, unavailable) = (&self.flavor, self.causes(), self.closed_nodes());
        if self.is_fully_unavailable() {
            return write!(f, "every node of flavor {flavor} is {causes}");
        }
        let verb = if unavailable == 1 { "is" } else { "are" };
        write!(f, "{unavailable} of the {} nodes of flavor {flavor} {verb} {causes}", self.nodes)
    }
}

impl UnavailablePools {
    pub fn of<'a>(flavors: impl Iterator<Item = &'a Flavor>, nodes: &[(&Node, Option<NodeUnavailability>)]) -> Self {
        let pool = |flavor: &Flavor| {
            let (mut count, mut unavailable) = (0, BTreeMap::new());
            for (_, unavailability) in nodes.iter().filter(|(node, _)| node.belongs_to(flavor)) {
                count += 1;
                unavailability.inspect(|unavailability| *unavailable.entry(*unavailability).or_default() += 1);
            }
            let labels = Vec::from_iter(flavor.node_labels.iter().map(|(key, value)| format!("{key}={value}")));
            let selector = if labels.is_empty() { String::new() } else { format!(" -l {}", labels.join(",")) };
            (!unavailable.is_empty()).then(|| UnavailablePool {
                flavor: flavor.name.clone(),
                nodes: count,
                unavailable,
                selector,
            })
        };
        Self(flavors.filter_map(pool).map(|pool| (pool.flavor.clone(), pool)).collect())
    }

    pub fn get(&self, flavor: &str) -> Option<&UnavailablePool> {
        self.0.get(flavor)
    }

    /// The pools of the flavors that an admission uses.
    pub fn of_admission(&self, admission: &Admission) -> Vec<UnavailablePool> {
        let is_assigned =
            |pool: &&UnavailablePool| admission.resources().any(|assigned| assigned.flavor == pool.flavor);
        self.0.values().filter(is_assigned).cloned().collect()
    }
}

/// Describes the pools in one clause.
pub fn in_words(pools: &[UnavailablePool]) -> String {
    Vec::from_iter(pools.iter().map(UnavailablePool::to_string)).join(", and ")
}

#[cfg(test)]
mod tests {
    use berth_api::finding::Severity;
    use berth_engine::{Obstacle, Reason};

    use super::*;
    use crate::pending::PendingReason;

    /// The flavor `any` gets one node for each entry.
    fn pools(unavailable: &[Option<NodeUnavailability>]) -> UnavailablePools {
        let node = Node::new("n".into(), Vec::new(), Vec::new(), &[]);
        let flavor = Flavor { name: "any".into(), ..Flavor::default() };
        UnavailablePools::of(
            [&flavor].into_iter(),
            &Vec::from_iter(unavailable.iter().map(|unavailability| (&node, *unavailability))),
        )
    }

    #[test]
    fn doctor_reports_a_pool_from_half_of_its_nodes_and_a_broken_one_as_a_problem() {
        let (cordoned, unready) = (Some(NodeUnavailability::Cordoned), Some(NodeUnavailability::NotReady));
        let found =
            |unavailable: &[_]| pools(unavailable).get("any")?.finding().map(|found| (found.severity, found.text));
        assert_eq!([found(&[None]), found(&[cordoned, None, None])], [None, None]);
        let half = "Nodes are unavailable: 1 of the 2 nodes of flavor any is cordoned";
        assert_eq!(found(&[cordoned, None]), Some((Severity::Warning, half.into())));
        assert_eq!(found(&[cordoned]).map(|(severity, _)| severity), Some(Severity::Warning));
        let whole =
            "Nodes are unavailable: every node of flavor any is cordoned or not ready, so no new pod can start there";
        assert_eq!(found(&[unready, cordoned]), Some((Severity::Problem, whole.into())));
    }

    #[test]
    fn unavailable_nodes_are_blamed_only_if_no_other_flavor_may_take_the_pods() {
        let blames_nodes = |other: Obstacle| {
            let flavors = vec![("any".into(), Obstacle::NoRoom(1)), ("other".into(), other)];
            let wait = pools(&[Some(NodeUnavailability::Cordoned)])
                .wait("q".into(), Reason::NoFlavor { pod_set: "main".into(), flavors });
            matches!(wait, PendingReason::NodesUnavailable { .. })
        };
        assert_eq!([Obstacle::NoTopology, Obstacle::NoRoom(1)].map(blames_nodes), [true, false]);
    }
}
