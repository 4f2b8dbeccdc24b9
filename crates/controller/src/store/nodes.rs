//! Nodes. Their sizes and labels are kept in the engine's node cache, so the store keeps only why some take no pods.

use berth_engine::Name;
use berth_model::catalog::Catalog;
use berth_model::node::PartialNode;
use berth_model::unavailable_nodes::NodeUnavailability;
use rustc_hash::FxHashMap;
use rustc_hash::FxHashSet;

use crate::change::{Change, Changes};
use crate::object::{Object, decode};

#[derive(Default)]
pub(crate) struct Nodes {
    /// The nodes that take no new pods, by name.
    pub(crate) unavailable: FxHashMap<Name, NodeUnavailability>,
    /// Rises with each change of `unavailable`.
    pub(crate) version: u64,
    /// The nodes with the taint `node.kubernetes.io/unreachable`.
    pub(crate) unreachable: FxHashSet<Name>,
}

impl Nodes {
    pub(super) fn put(&mut self, Object { meta, json }: &Object, catalog: &mut Catalog, changes: &mut Changes) {
        let (parts, problems) = decode::<PartialNode>(json);
        if !problems.is_empty() {
            tracing::warn!(node = %meta.name, %problems, "Parts of a Node cannot be read and are ignored");
        }
        let digest = Box::new(parts.digest());
        self.set_unavailability(&meta.name, digest.unavailability);
        self.unreachable.extend(digest.is_unreachable.then(|| meta.name.clone()));
        changes.push_back(Change::Node { digest, is_first: !catalog.has_nodes });
        catalog.has_nodes = true;
    }

    pub(super) fn remove(&mut self, name: &Name, changes: &mut Changes) {
        self.set_unavailability(name, None);
        changes.push_back(Change::NodeDeleted(name.clone()));
    }

    fn set_unavailability(&mut self, name: &Name, cause: Option<NodeUnavailability>) {
        self.version += u64::from(self.unavailable.remove(name) != cause);
        self.unreachable.remove(name);
        self.unavailable.extend(cause.map(|cause| (name.clone(), cause)));
    }
}
