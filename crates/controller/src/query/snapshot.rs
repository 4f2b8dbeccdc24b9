//! A copy of the queues and the nodes, without any Workload, for use on other threads than the scheduler's.

use std::sync::{Arc, Mutex, PoisonError};

use berth_engine::{EmptyCluster, Engine, Node};
use berth_model::catalog::{Catalog, engine_policy};
use berth_model::digest::SpecDigest;
use berth_model::intake::Intake;
use berth_model::pending::PendingReason;
use berth_report::warnings::Adviser;

use crate::store::Store;

pub(crate) struct ClusterSnapshot {
    pub(crate) catalog: Catalog,
    nodes: Vec<Arc<Node>>,
    /// Made when it is first needed.
    empty_cluster: Mutex<Option<EmptyCluster>>,
}

impl ClusterSnapshot {
    pub(crate) fn of(store: &Store, engine: &Engine) -> Self {
        let nodes = engine.node_cache().nodes().cloned().collect();
        Self { catalog: store.catalog.clone(), nodes, empty_cluster: Mutex::default() }
    }

    pub(crate) fn adviser(&self) -> Adviser<'_, std::slice::Iter<'_, Arc<Node>>> {
        Adviser { catalog: &self.catalog, nodes: self.nodes.iter() }
    }

    /// Why the Workload could not start even in an empty cluster, if it could not.
    pub(crate) fn permanent_reason(&self, namespace: &str, spec: &SpecDigest) -> Option<PendingReason> {
        let (catalog, mut empty) = (&self.catalog, self.empty_cluster.lock().unwrap_or_else(PoisonError::into_inner));
        let new = || EmptyCluster::new(engine_policy(&catalog.settings), catalog.cluster(), self.nodes.iter());
        Intake::new(catalog, namespace, spec).permanent_reason(empty.get_or_insert_with(new))
    }
}
