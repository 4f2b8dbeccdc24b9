//! The queues and the nodes without any Workload, for threads other than the one that decides.

use std::sync::{Arc, Mutex, PoisonError};

use berth_engine::{EmptyCluster, Node};
use berth_model::catalog::{Catalog, engine_policy};
use berth_model::digest::SpecDigest;
use berth_model::pending::PendingReason;
use berth_report::advice::Adviser;

use crate::state::State;

pub(crate) struct Surroundings {
    pub(crate) catalog: Catalog,
    nodes: Vec<Arc<Node>>,
    /// Made when it is first needed.
    idle: Mutex<Option<EmptyCluster>>,
}

impl Surroundings {
    pub(crate) fn adviser(&self) -> Adviser<'_, std::slice::Iter<'_, Arc<Node>>> {
        Adviser { catalog: &self.catalog, nodes: self.nodes.iter() }
    }

    pub(crate) fn lasting_wait(&self, namespace: &str, spec: &SpecDigest) -> Option<PendingReason> {
        let (catalog, mut idle) = (&self.catalog, self.idle.lock().unwrap_or_else(PoisonError::into_inner));
        let made = || EmptyCluster::new(engine_policy(&catalog.settings), catalog.cluster(), self.nodes.iter());
        catalog.lasting_wait(namespace, spec, idle.get_or_insert_with(made))
    }
}

impl State {
    pub(in crate::state) fn adviser(&self) -> Adviser<'_, impl Iterator<Item = &Arc<Node>> + Clone> {
        Adviser { catalog: &self.catalog, nodes: self.engine.node_cache().nodes() }
    }

    pub(in crate::state) fn surroundings(&self) -> Surroundings {
        let nodes = self.engine.node_cache().nodes().cloned().collect();
        Surroundings { catalog: self.catalog.clone(), nodes, idle: Mutex::default() }
    }
}
