//! The fleet as it would be with some pods gone and others added. It changes nothing.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::host::{Free, View, pods_within, subtract};
use super::{Ask, Earmark, Footprint, Index, NodeCache, NodeHealth, Outlook};
use crate::{Name, WorkloadId};

/// Hosts, each with a number of pods.
pub(super) type Spots = Vec<(Index, u32)>;

pub(crate) struct Trial<'a> {
    pub(super) nodes: &'a NodeCache,
    view: View,
    /// The hosts on which the view leaves somebody out, with the number of such Workloads.
    lifted: FxHashMap<Index, u32>,
    added: FxHashMap<Index, Vec<(Arc<Footprint>, u32)>>,
}

/// A pod, with what is worked out once for all hosts.
pub(super) struct Guest<'a> {
    footprint: &'a Footprint,
    /// Node labels, each with a value under which some pod refuses its company.
    banned: Vec<(&'a Name, &'a Name)>,
    is_loner: bool,
    /// Without a topology, a pod is sent to its node by the hostname label.
    needs_hostname: bool,
    avoids: &'a [Arc<Earmark>],
}

impl NodeCache {
    pub(crate) fn trial(&self, outlook: Outlook, asker: Option<WorkloadId>) -> Trial<'_> {
        let lifted = asker.into_iter().flat_map(|id| self.homes(id)).map(|index| (index, 1)).collect();
        Trial { nodes: self, view: View::new(outlook, asker), lifted, added: FxHashMap::default() }
    }

    /// Whether more than its size and its nodes may keep the pod out, so that its failure says nothing of others.
    pub(crate) fn may_clash(&self, footprint: &Footprint) -> bool {
        let hosts = self.averse.iter().map(|&index| &self.hosts[index]);
        let view = View::new(Outlook::Now, None);
        footprint.is_picky() || hosts.flat_map(|host| host.load(&view)).any(|(other, _)| other.clashes(footprint))
    }
}

impl<'a> Trial<'a> {
    pub(crate) fn without(mut self, gone: impl Iterator<Item = WorkloadId>) -> Self {
        gone.for_each(|id| self.set_gone(id, true));
        self
    }

    pub(super) fn set_gone(&mut self, id: WorkloadId, is_gone: bool) {
        if if is_gone { self.view.gone.insert(id) } else { self.view.gone.remove(&id) } {
            for index in self.nodes.homes(id) {
                let lifted = self.lifted.entry(index).or_default();
                *lifted = if is_gone { *lifted + 1 } else { *lifted - 1 };
            }
        }
    }

    pub(super) fn add(&mut self, footprint: &Arc<Footprint>, spots: &[(Index, u32)]) {
        for &(index, pods) in spots {
            self.added.entry(index).or_default().push((footprint.clone(), pods));
        }
    }

    /// Undoes the latest addition.
    pub(super) fn retract(&mut self, spots: &[(Index, u32)]) {
        spots.iter().for_each(|(index, _)| drop(self.added.get_mut(index).and_then(Vec::pop)));
    }

    pub(super) fn guest<'b>(&self, ask: &'b Ask) -> Guest<'b>
    where
        'a: 'b,
    {
        let (footprint, mut banned) = (&*ask.profile.footprint, Vec::new());
        for host in self.nodes.far_reaching.iter().map(|&index| &self.nodes.hosts[index]) {
            let staying = host.tenants.iter().filter(|(_, tenant)| self.view.counts(tenant));
            let aversions = staying.flat_map(|(_, tenant)| &tenant.footprint.aversions);
            let scopes = aversions.filter(|own| own.may_match(footprint)).filter_map(|own| own.scope.as_ref());
            banned.extend(scopes.filter_map(|scope| Some((scope, host.node.as_ref()?.label(scope)?))));
        }
        banned.sort_unstable();
        banned.dedup();
        let (is_loner, needs_hostname) = (footprint.clashes(footprint), ask.levels().is_empty());
        Guest { footprint, banned, is_loner, needs_hostname, avoids: &ask.avoids }
    }

    pub(super) fn free(&self, index: Index) -> Cow<'a, Free> {
        let host = &self.nodes.hosts[index];
        let is_as_counted = match self.view.outlook {
            Outlook::Now => true,
            Outlook::Later => !host.has_leavers,
            Outlook::Bound => host.seats.is_empty(),
            Outlook::Firm | Outlook::BoundToStay | Outlook::Empty => false,
        };
        let mut free = if is_as_counted && self.lifted.get(&index).is_none_or(|lifted| *lifted == 0) {
            Cow::Borrowed(&host.free)
        } else {
            Cow::Owned(host.free_in(&self.view))
        };
        if let Some((added, node)) = self.added.get(&index).zip(host.node.as_ref()) {
            added.iter().for_each(|(footprint, pods)| subtract(free.to_mut(), node, footprint, *pods));
        }
        free
    }

    /// How many more such pods the host can take.
    pub(super) fn fit(&self, index: Index, guest: &Guest) -> u32 {
        let (host, footprint) = (&self.nodes.hosts[index], guest.footprint);
        let Some(node) = &host.node else { return 0 };
        let is_open = host.health == NodeHealth::Schedulable && (node.has_hostname || !guest.needs_hostname);
        if !is_open && self.view.outlook != Outlook::Empty {
            return 0;
        }
        let mut pods = pods_within(&self.free(index), node, footprint);
        for earmark in guest.avoids {
            let added = self.added.get(&index).map_or(&[][..], Vec::as_slice);
            pods = pods.min(earmark.left_over((self.nodes, index), (&self.view, added), footprint));
        }
        let clashes = || {
            let mut added = self.added.get(&index).into_iter().flatten();
            let may_clash = host.has_averse_pods || footprint.is_picky();
            added.any(|(other, pods)| *pods > 0 && other.clashes(footprint))
                || (may_clash && host.load(&self.view).any(|(other, _)| other.clashes(footprint)))
                || guest.banned.iter().any(|(scope, value)| node.label(scope) == Some(value))
        };
        if pods == 0 || clashes() { 0 } else { pods.min(if guest.is_loner { 1 } else { u32::MAX }) }
    }
}
