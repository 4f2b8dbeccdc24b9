//! Earmarks: room on particular nodes that a reservation needs from some moment on. Until then anyone may use it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::host::{View, pods_within, subtract};
use super::{Ask, Footprint, Index, NodeCache, Outlook};
use crate::ending::Ending;
use crate::{Name, Time, WorkloadId};

/// Priority, then age. It is all that Workloads of different cohort trees are compared by.
pub(crate) type Seniority = (Reverse<i64>, Time, WorkloadId);

#[derive(Clone, PartialEq)]
pub(crate) struct Earmark {
    pub(crate) holder: Seniority,
    pub(crate) at: Time,
    lots: BTreeMap<Index, Lot>,
}

/// An earmark's part of one host.
#[derive(Clone, Default, PartialEq)]
struct Lot {
    pods: Vec<(Arc<Footprint>, u32)>,
    /// Those on the host who will be gone by then.
    leavers: Vec<WorkloadId>,
}

impl Earmark {
    /// How many such pods can stay on the host for good, beside those that a trial has added.
    pub(super) fn left_over(
        &self,
        (nodes, index): (&NodeCache, Index),
        (view, added): (&View, &[(Arc<Footprint>, u32)]),
        footprint: &Footprint,
    ) -> u32 {
        let host = &nodes.hosts[index];
        let Some((lot, node)) = self.lots.get(&index).zip(host.node.as_ref()) else { return u32::MAX };
        if lot.pods.iter().any(|(other, _)| other.clashes(footprint)) {
            return 0;
        }
        let mut view = View { outlook: Outlook::Later, ..view.clone() };
        view.gone.extend(&lot.leavers);
        let mut free = host.free_in(&view);
        lot.pods.iter().chain(added).for_each(|(other, pods)| subtract(&mut free, node, other, *pods));
        pods_within(&free, node, footprint)
    }
}

impl NodeCache {
    /// The room that the asks get once these Workloads are gone.
    pub(crate) fn earmark(&self, holder: Seniority, at: Time, asks: &[Ask], gone: &[WorkloadId]) -> Option<Earmark> {
        let seating = self.trial(Outlook::Later, Some(holder.2)).without(gone.iter().copied()).seat(asks)?;
        Some(Earmark { holder, at, lots: self.lots(asks.iter().zip(seating.0), gone) })
    }

    /// Room for the asks on every node that could hold any of their pods, for when nobody knows which will be free.
    pub(crate) fn earmark_all(&self, holder: Seniority, at: Time, asks: &[Ask], gone: &[WorkloadId]) -> Earmark {
        let trial = self.trial(Outlook::Empty, None);
        let everywhere = |ask: &Ask| {
            let (pool, guest) = (self.pool(ask), trial.guest(ask));
            let spots = pool.hosts.iter().map(|&index| (index, trial.fit(index, &guest).min(ask.count)));
            Vec::from_iter(spots.filter(|(_, pods)| *pods > 0))
        };
        Earmark { holder, at, lots: self.lots(asks.iter().map(|ask| (ask, everywhere(ask))), gone) }
    }

    fn lots<'a>(
        &self,
        seating: impl Iterator<Item = (&'a Ask, Vec<(Index, u32)>)>,
        gone: &[WorkloadId],
    ) -> BTreeMap<Index, Lot> {
        let mut lots = BTreeMap::<Index, Lot>::new();
        for (ask, spots) in seating {
            for (index, pods) in spots {
                lots.entry(index).or_default().pods.push((ask.profile.footprint.clone(), pods));
            }
        }
        for (id, index) in gone.iter().flat_map(|&id| self.homes(id).map(move |index| (id, index))) {
            lots.entry(index).and_modify(|lot| lot.leavers.push(id));
        }
        lots
    }

    /// Each with its queue.
    pub(crate) fn earmarks(&self) -> impl Iterator<Item = (&Name, &Arc<Earmark>)> {
        self.earmarks.iter()
    }

    /// Tells the other cohort trees what the queue's reservation needs.
    pub(crate) fn announce(&mut self, queue: &Name, earmark: Option<&Arc<Earmark>>) {
        if self.earmarks.get(queue) != earmark {
            let old = self.earmarks.remove(queue);
            self.news.hosts.extend(old.iter().flat_map(|old| old.lots.keys()));
            self.earmarks.extend(earmark.map(|new| (queue.clone(), new.clone())));
        }
    }

    pub(crate) fn set_ending(&mut self, id: WorkloadId, ending: Option<(Ending, Name)>) {
        let old = self.ending_of.remove(&id);
        old.and_then(|old| self.endings.remove(&old));
        if let Some((ending, queue)) = ending {
            self.ending_of.insert(id, ending);
            self.endings.insert(ending, (ending, queue));
            if old.is_some_and(|old| old != ending) && !self.earmarks.is_empty() {
                self.news.hosts.extend(Vec::from_iter(self.homes(id)));
            }
        }
    }

    /// In order, each with its queue.
    pub(crate) fn endings(&self) -> impl Iterator<Item = &(Ending, Name)> {
        self.endings.iter_from(&Ending::FIRST)
    }
}
