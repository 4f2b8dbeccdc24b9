//! Splits a cluster into cohort trees, which share nothing and are scheduled apart.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Cluster, ClusterQueue, Name};

/// The most cohorts from a queue up to its root.
pub const MAX_COHORT_DEPTH: usize = 32;

/// Why a cohort has no root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CohortError {
    /// Its parents lead into this cycle.
    Cycle(Vec<Name>),
    TooDeep,
}

/// Names a tree by its topmost member.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Root {
    Cohort(Name),
    Queue(Name),
}

impl Cluster {
    /// The cohort and its ancestors, upwards.
    pub fn cohort_path(&self, cohort: &Name) -> Result<Vec<Name>, CohortError> {
        let mut cohort_path = vec![cohort.clone()];
        while let Some(parent) = cohort_path.last().and_then(|name| self.cohorts.get(name)?.parent.as_ref()) {
            if let Some(start) = cohort_path.iter().position(|name| name == parent) {
                return Err(CohortError::Cycle(cohort_path.split_off(start)));
            }
            if cohort_path.len() == MAX_COHORT_DEPTH {
                return Err(CohortError::TooDeep);
            }
            cohort_path.push(parent.clone());
        }
        Ok(cohort_path)
    }

    /// Splits the cluster. Each part lists all its cohorts. A queue whose cohort has no root gets a tree to itself, and
    /// is inactive.
    pub(crate) fn trees(&self) -> BTreeMap<Root, Cluster> {
        let mut trees = BTreeMap::<Root, Cluster>::new();
        let mut roots = BTreeMap::new();
        for name in self.cohorts.keys().chain(self.queues.values().filter_map(|queue| queue.cohort.as_ref())) {
            roots.entry(name).or_insert_with(|| {
                let cohort_path = self.cohort_path(name).ok()?;
                let root = Root::Cohort(cohort_path.last()?.clone());
                let cohorts = &mut trees.entry(root.clone()).or_default().cohorts;
                for member in cohort_path {
                    cohorts
                        .entry(member)
                        .or_insert_with_key(|name| self.cohorts.get(name).cloned().unwrap_or_default());
                }
                Some(root)
            });
        }
        for (name, queue) in &self.queues {
            let alone = || Root::Queue(name.clone());
            let (root, queue) = match queue.cohort.as_ref().map(|cohort| roots.get(cohort).cloned().flatten()) {
                None => (alone(), queue.clone()),
                Some(Some(root)) => (root, queue.clone()),
                Some(None) => (alone(), Arc::new(ClusterQueue { cohort: None, active: false, ..(**queue).clone() })),
            };
            trees.entry(root).or_default().queues.insert(name.clone(), queue);
        }
        trees
    }
}
