//! Answers, as victims are tried one by one, whether a preemptor would fit. Only their hosts are counted again.

use rustc_hash::FxHashMap;

use super::trial::Trial;
use super::{Ask, Index, NodeCache, Outlook};
use crate::WorkloadId;

pub(crate) struct Probe<'a> {
    trial: Trial<'a>,
    asks: &'a [Ask],
    /// For each ask, how many pods each host of its pool can take, and their sum. Empty until it is asked for.
    room: Vec<(FxHashMap<Index, u32>, u64)>,
}

impl<'a> Probe<'a> {
    pub(crate) fn new(nodes: &'a NodeCache, asker: WorkloadId, asks: &'a [Ask], ended: &[WorkloadId]) -> Self {
        Self { trial: nodes.trial(Outlook::Later, Some(asker)).without(ended.iter().copied()), asks, room: Vec::new() }
    }

    fn count_all(&mut self) {
        let count = |ask: &Ask| {
            let (pool, guest) = (self.trial.nodes.pool(ask), self.trial.guest(ask));
            let each: FxHashMap<_, _> =
                pool.hosts.iter().map(|&index| (index, self.trial.fit(index, &guest))).collect();
            let sum = each.values().copied().map(u64::from).sum();
            (each, sum)
        };
        self.room = self.asks.iter().map(count).collect();
    }

    pub(crate) fn set_gone(&mut self, id: WorkloadId, is_gone: bool) {
        let nodes = self.trial.nodes;
        self.trial.set_gone(id, is_gone);
        if nodes.homes(id).any(|index| nodes.far_reaching.contains(&index)) {
            self.room.clear();
        }
        for (ask, (each, sum)) in self.asks.iter().zip(&mut self.room) {
            let guest = self.trial.guest(ask);
            for index in nodes.homes(id) {
                if let Some(known) = each.get_mut(&index) {
                    let fit = self.trial.fit(index, &guest);
                    *sum = *sum + u64::from(fit) - u64::from(std::mem::replace(known, fit));
                }
            }
        }
    }

    pub(crate) fn fits(&mut self) -> bool {
        if self.room.is_empty() {
            self.count_all();
        }
        let is_sum_enough = matches!(self.asks, [only] if only.profile.topology_request.is_none());
        self.asks.iter().zip(&self.room).all(|(ask, (_, sum))| *sum >= ask.count.into())
            && (is_sum_enough || self.trial.fits(self.asks))
    }
}
