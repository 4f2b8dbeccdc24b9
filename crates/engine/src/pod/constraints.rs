//! Which nodes and flavors a pod accepts.

use std::sync::Arc;

use crate::{Flavor, Name, Node, Obstacle, Requirement, Taint, Toleration};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeConstraints {
    /// All must hold.
    pub selector: Vec<Requirement>,
    /// One term must hold entirely, if there are any.
    pub affinity: Vec<Vec<Requirement>>,
    pub tolerations: Vec<Toleration>,
    /// If not empty, only these flavors will do, since the pods join pods that already run on them.
    pub flavors: Vec<Name>,
    /// If set, a flavor that is not listed will not do, since the Workload's annotation says so.
    pub allowed_flavors: Option<Vec<Name>>,
    /// The terms of the preferred node affinity, each with its weight. Only placement within a topology heeds them.
    pub preferences: Vec<(u32, Vec<Requirement>)>,
}

impl NodeConstraints {
    /// Whether a pod with these constraints, and with the tolerations of the flavors, may run on the node.
    pub fn accept(&self, node: &Node, flavors: &[Arc<Flavor>]) -> bool {
        let tolerations = || flavors.iter().flat_map(|flavor| &flavor.tolerations);
        self.accept_if(node, |taint| tolerations().any(|toleration| toleration.tolerates(taint)))
    }

    /// Whether the node's labels meet the selector and the affinity.
    pub fn accept_labels(&self, node: &Node) -> bool {
        self.accept_if(node, |_| true)
    }

    /// Whether a pod with these constraints may run on the node, if it also tolerates the excused taints.
    pub(crate) fn accept_if(&self, node: &Node, is_excused: impl Fn(&Taint) -> bool) -> bool {
        let holds = |requirement: &Requirement| requirement.matches(node);
        let is_tolerated = |taint| self.tolerations.iter().any(|toleration| toleration.tolerates(taint));
        self.selector.iter().all(holds)
            && (self.affinity.is_empty() || self.affinity.iter().any(|term| !term.is_empty() && term.iter().all(holds)))
            && node.taints.iter().all(|taint| is_tolerated(taint) || is_excused(taint))
    }

    pub(crate) fn preference_for(&self, node: &Node) -> u64 {
        let met =
            self.preferences.iter().filter(|(_, term)| !term.is_empty() && term.iter().all(|it| it.matches(node)));
        met.map(|(weight, _)| u64::from(*weight)).sum()
    }

    /// Why the pod cannot take the flavor. A label that the flavor does not set may have any value on its nodes.
    pub fn obstacle(&self, flavor: &Flavor) -> Option<Obstacle> {
        if !self.flavors.is_empty() && !self.flavors.contains(&flavor.name) {
            return Some(Obstacle::RunsElsewhere);
        }
        if self.allowed_flavors.as_ref().is_some_and(|allowed| !allowed.contains(&flavor.name)) {
            return Some(Obstacle::NotAllowed);
        }
        let tolerated = |taint| self.tolerations.iter().chain(&flavor.tolerations).any(|t| t.tolerates(taint));
        if let Some(taint) = flavor.taints.iter().find(|taint| !tolerated(taint)) {
            return Some(Obstacle::Taint(taint.clone()));
        }
        let conflict = |term: &[Requirement]| {
            term.iter().find_map(|requirement| {
                let label = flavor.node_labels.get_key_value(&requirement.key)?;
                (!requirement.operator.accepts(label.1)).then_some(label)
            })
        };
        let in_every_term = || self.affinity.iter().rev().try_fold(None, |_, term| conflict(term).map(Some)).flatten();
        let (key, value) = conflict(&self.selector).or_else(in_every_term)?;
        Some(Obstacle::Label { key: key.clone(), value: value.clone() })
    }
}
