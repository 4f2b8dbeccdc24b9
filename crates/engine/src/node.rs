//! A node's labels, taints and allocatable resources, apart from the pods on it.

use rustc_hash::FxHashSet;

use crate::symbol::Symbol;
use crate::{Amount, Flavor, Name, Taint};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// In a [`crate::Requirement`], stands for the node's name. No label can have this key.
pub const NODE_NAME: &str = "metadata:name";

/// Whether the resource is a GPU or the like, which packing keeps together before anything else.
pub fn is_accelerator(resource: &str) -> bool {
    let Some((_, name)) = resource.split_once('/') else { return false };
    matches!(name, "gpu" | "gpu.shared" | "tpu" | "gaudi" | "neuron" | "i915" | "xe") || name.starts_with("mig-")
}

/// Whether a node takes pods at present.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeHealth {
    Schedulable,
    /// Cordoned, under pressure, or not ready for a short while. Its pods go on.
    Unschedulable,
    /// Gone, or not ready for so long that its pods count as lost.
    #[default]
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub name: Name,
    /// Sorted by key.
    labels: Box<[(Name, Name)]>,
    pub(crate) has_hostname: bool,
    /// Only the taints that keep pods off the node and do not clear by themselves.
    pub(crate) taints: Vec<Taint>,
    pub(crate) allocatable: Box<[Allocatable]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Allocatable {
    name: Name,
    pub(crate) symbol: Symbol,
    pub(crate) amount: i64,
    pub(crate) is_accelerator: bool,
}

impl Node {
    pub fn new(name: Name, mut labels: Vec<(Name, Name)>, taints: Vec<Taint>, allocatable: &[(Name, Amount)]) -> Self {
        labels.sort();
        let resource = |(name, amount): &(Name, Amount)| Allocatable {
            name: name.clone(),
            symbol: Symbol::of(name),
            amount: narrow(*amount),
            is_accelerator: is_accelerator(name),
        };
        let allocatable = allocatable.iter().filter(|(_, amount)| *amount > 0).map(resource).collect();
        let has_hostname = labels.iter().any(|(key, _)| &**key == HOSTNAME);
        Self { name, labels: labels.into(), has_hostname, taints, allocatable }
    }

    pub fn label(&self, key: &str) -> Option<&Name> {
        if key == NODE_NAME {
            return Some(&self.name);
        }
        self.labels.binary_search_by(|(known, _)| (**known).cmp(key)).ok().map(|index| &self.labels[index].1)
    }

    /// The resources of which the node has more than zero.
    pub fn resources(&self) -> impl Iterator<Item = (&Name, Amount)> {
        self.allocatable.iter().map(|resource| (&resource.name, resource.amount.into()))
    }

    pub fn allocatable(&self, resource: &str) -> Amount {
        self.resources().find(|(name, _)| ***name == *resource).map_or(0, |(_, amount)| amount)
    }

    pub fn belongs_to(&self, flavor: &Flavor) -> bool {
        flavor.node_labels.iter().all(|(key, value)| self.label(key).is_some_and(|label| **label == **value))
            && flavor.levels().iter().all(|level| self.label(level).is_some())
    }

    pub(crate) fn position(&self, resource: Symbol) -> Option<usize> {
        self.allocatable.iter().position(|known| known.symbol == resource)
    }

    /// Whether both nodes are in the same domain at the last of these levels.
    pub(crate) fn is_beside(&self, other: &Self, levels: &[Name]) -> bool {
        levels.iter().all(|level| self.label(level) == other.label(level))
    }

    /// Shares equal strings between nodes. A GPU node has a hundred labels, nearly all the same as on other nodes.
    pub(crate) fn intern(&mut self, known: &mut FxHashSet<Name>) {
        let labels = self.labels.iter_mut().flat_map(|(key, value)| [key, value]);
        for interned in labels.chain(self.allocatable.iter_mut().map(|resource| &mut resource.name)) {
            match known.get(interned) {
                Some(shared) => *interned = shared.clone(),
                None => drop(known.insert(interned.clone())),
            }
        }
    }
}

/// Kubernetes counts in 64 bits too.
pub(crate) fn narrow(amount: Amount) -> i64 {
    i64::try_from(amount.max(0)).unwrap_or(i64::MAX)
}
