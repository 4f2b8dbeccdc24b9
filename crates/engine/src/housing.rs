//! The engine's face towards nodes: what it is told of them, and how that reaches the trees.

use std::sync::Arc;

use crate::ending::Ending;
use crate::engine::Entry;
use crate::node_cache::Ask;
use crate::{Admission, Engine, NodeCache, WorkloadId};

/// What the engine has been told in full. A cohort tree that needs more decides nothing meanwhile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Synced {
    Nothing,
    Nodes,
    #[default]
    NodesAndPods,
}

impl Engine {
    pub fn node_cache(&self) -> &NodeCache {
        &self.nodes
    }

    pub fn node_cache_mut(&mut self) -> &mut NodeCache {
        &mut self.nodes
    }

    pub fn synced(&self) -> Synced {
        self.synced
    }

    pub fn set_synced(&mut self, synced: Synced) {
        if std::mem::replace(&mut self.synced, synced) != synced {
            self.nodes.is_unlisted = synced == Synced::Nothing;
            self.nodes.reshape();
            self.house_all(self.entries.keys().copied().collect());
        }
    }

    /// Those with a placement go first, so that the others are seated around them.
    pub(crate) fn house_all(&mut self, mut ids: Vec<WorkloadId>) {
        let is_loose = |id: &WorkloadId| {
            self.allocation(*id).map(|held| held.admission.pod_sets.iter().all(|given| given.placement.is_none()))
        };
        ids.retain(|id| is_loose(id).is_some());
        ids.sort_by_cached_key(|id| (is_loose(id), *id));
        ids.into_iter().for_each(|id| self.house(id));
    }

    /// Keeps room for a Workload that holds quota.
    pub(crate) fn house(&mut self, id: WorkloadId) {
        self.post_ending(id);
        match self.asks(id).filter(|_| self.synced == Synced::NodesAndPods) {
            Some((asks, admission)) => self.nodes.honour(id, asks, &admission),
            None => self.nodes.withdraw(id),
        }
    }

    /// Lets the reservations of other cohort trees count on the room that the Workload will leave.
    pub(crate) fn post_ending(&mut self, id: WorkloadId) {
        let ending = self.entries.get(&id).and_then(|Entry { workload, allocation }| {
            let allocation =
                allocation.as_ref().filter(|_| workload.pod_sets.iter().any(|pods| pods.profile.is_some()))?;
            Some((Ending::of(id, self.queue(&workload.queue)?, workload, allocation), workload.queue.clone()))
        });
        self.nodes.set_ending(id, ending);
    }

    fn asks(&self, id: WorkloadId) -> Option<(Vec<Ask>, Arc<Admission>)> {
        let Entry { workload, allocation } = self.entries.get(&id)?;
        let admission =
            &allocation.as_ref().filter(|_| workload.pod_sets.iter().any(|p| p.profile.is_some()))?.admission;
        Some((Ask::all(self.queue(&workload.queue), workload, admission), admission.clone()))
    }

    /// Finds seats for the pods of an admitted Workload that have lost theirs, or were waiting for nodes to be made.
    /// The Workload holds the returned admission from now on. Nobody is preempted for it.
    pub fn relocate(&mut self, id: WorkloadId) -> Option<Arc<Admission>> {
        let (mut asks, old) = self.asks(id).filter(|_| self.synced == Synced::NodesAndPods)?;
        let is_placed = |ask: &Ask| old.pod_sets[ask.pod_set].placement.is_some();
        asks.retain(|ask| ask.count > 0 && (ask.needs_room() || is_placed(ask) || !ask.levels().is_empty()));
        // Kueue also assigns nodes to pods that the scheduler might refuse there. Such an assignment can move too.
        for ask in asks.iter_mut().filter(|ask| is_placed(ask) && !ask.levels().is_empty() && !ask.profile.is_modelled)
        {
            Arc::make_mut(&mut ask.profile).is_modelled = true;
        }
        let (seating, mut admission) = (self.nodes.reseat(id, &asks)?, (*old).clone());
        self.nodes.state(&asks, &seating, &mut admission);
        for ask in &asks {
            // Pods that were started without a gate cannot be told anything, and those with one must be.
            let (given, before) = (&mut admission.pod_sets[ask.pod_set], &old.pod_sets[ask.pod_set].placement);
            if before.is_some() && given.placement.is_none() {
                return None;
            }
            given.placement.take_if(|_| before.is_none() && ask.levels().is_empty());
        }
        self.nodes.promise(id, &asks, &seating, Some(&admission));
        let allocation = self.entries.get_mut(&id)?.allocation.as_mut()?;
        allocation.admission = Arc::new(admission);
        Some(allocation.admission.clone())
    }

    /// Wakes the trees whose nodes have changed or gained room, and says whether there was any such news.
    pub(crate) fn spread_news(&mut self) -> bool {
        let Some(news) = self.nodes.take_news() else { return false };
        let mut concerned = rustc_hash::FxHashMap::default();
        for index in self.watchful.clone() {
            let tree = &mut self.trees[index];
            let mut flavors = tree.layout.checked_flavors.iter();
            if tree.has_waiting()
                && flavors
                    .any(|own| *concerned.entry(own.name.clone()).or_insert_with(|| self.nodes.concerns(&news, own)))
            {
                tree.reconsider(news.is_reshaped, &self.nodes);
                self.stir(index);
            }
        }
        true
    }
}
