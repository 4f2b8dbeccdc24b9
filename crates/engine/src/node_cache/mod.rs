//! The nodes, the pods on them, and the room that is promised to pods which are not there yet.

mod bounds;
mod earmarks;
mod footprint;
mod gang;
mod grid;
mod host;
mod node;
mod pools;
mod probe;
mod profile;
mod promises;
mod repair;
mod shape;
mod sizes;
mod trial;
mod vacancy;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use self::bounds::Bounds;
pub(crate) use self::earmarks::{Earmark, Seniority};
pub use self::footprint::{AntiAffinity, Footprint, HostPort, PODS};
pub(crate) use self::gang::Seating;
pub(crate) use self::host::Outlook;
use self::host::{Bond, Host};
pub use self::host::{BoundPod, PodId, PodSetKey, PodState};
pub use self::node::{HOSTNAME, NODE_NAME, Node, NodeHealth, is_accelerator};
use self::pools::Pools;
pub(crate) use self::probe::Probe;
pub(crate) use self::profile::{Ask, Scrutiny};
pub use self::profile::{Placement, PodProfile, TopologyRequest};
use self::promises::Part;
pub use self::repair::{PlacementProblem, WorkloadProgress};
pub use self::shape::{NodeMismatch, node_mismatch};
use self::sizes::NodesBySize;
pub use self::vacancy::FreeCapacity;
use crate::ending::Ending;
use crate::sorted::Sorted;
use crate::{Name, WorkloadId};

/// A host by its place among them.
type Index = usize;

#[derive(Clone, Default)]
pub struct NodeCache {
    hosts: Vec<Host>,
    unused: Vec<Index>,
    by_name: FxHashMap<Name, Index>,
    by_hostname: FxHashMap<Name, Index>,
    pods: FxHashMap<PodId, Index>,
    promises: FxHashMap<WorkloadId, Vec<Part>>,
    /// For each Workload, the hosts on which it has pods or seats, with the number of those entries.
    presence: FxHashMap<WorkloadId, BTreeMap<Index, u32>>,
    /// The hosts with a pod that refuses company, and those of them where it does so beyond its own node.
    averse: BTreeSet<Index>,
    far_reaching: BTreeSet<Index>,
    pools: Pools,
    bounds: Bounds,
    sizes: NodesBySize,
    /// Whether it has been told of only some nodes, or of none.
    pub(crate) is_unlisted: bool,
    /// The same for the pods of queued jobs.
    are_pods_unlisted: bool,
    /// Rises whenever a pod of a Workload comes to a node, changes there or leaves it.
    pub(crate) pod_changes: u64,
    text: FxHashSet<Name>,
    text_in_use: usize,
    news: News,
    /// Workloads whose seats may no longer be good.
    shaken: BTreeSet<WorkloadId>,
    /// Workloads that found no better seats, and should try again when room frees.
    homeless: BTreeSet<WorkloadId>,
    generation: u64,
    /// By the queue that holds the reservation.
    earmarks: BTreeMap<Name, Arc<Earmark>>,
    /// Of the Workloads that may be on nodes, each with its queue.
    endings: Sorted<Ending, (Ending, Name)>,
    ending_of: FxHashMap<WorkloadId, Ending>,
}

/// What has happened that could change a verdict.
#[derive(Clone, Default)]
pub(crate) struct News {
    /// A node came, went, or changed in more than its health.
    pub(crate) is_reshaped: bool,
    /// Room may have freed on any node.
    is_general: bool,
    hosts: BTreeSet<Index>,
}

impl NodeCache {
    pub fn put_node(&mut self, mut node: Node, health: NodeHealth) {
        let index = self.host_named(&node.name);
        if self.hosts[index].node.as_deref() == Some(&node) {
            return self.set_health(&node.name, health);
        }
        if self.text.len() > 2 * self.text_in_use {
            self.text.retain(|text| Arc::strong_count(text) > 1);
            self.text_in_use = self.text.len();
        }
        node.share_text(&mut self.text);
        self.replace_node(index, Some(Arc::new(node)), health);
    }

    /// Shares the node with the fleet that it comes from.
    pub(crate) fn put_open_node(&mut self, node: Arc<Node>) {
        let index = self.host_named(&node.name);
        self.replace_node(index, Some(node), NodeHealth::Schedulable);
    }

    pub fn remove_node(&mut self, name: &str) {
        if let Some(&index) = self.by_name.get(name) {
            self.replace_node(index, None, NodeHealth::Failed);
        }
    }

    fn replace_node(&mut self, index: Index, node: Option<Arc<Node>>, health: NodeHealth) {
        let hostname = |node: &Option<Arc<Node>>| node.as_ref()?.label(HOSTNAME).cloned();
        if let Some(old) = hostname(&self.hosts[index].node).filter(|old| self.by_hostname.get(old) == Some(&index)) {
            self.by_hostname.remove(&old);
        }
        self.by_hostname.extend(hostname(&node).map(|new| (new, index)));
        (self.hosts[index].node, self.hosts[index].health) = (node, health);
        self.reshape();
        self.shake(index);
        self.refresh(index);
        self.regain_pods(index);
    }

    /// Pods that were given up with their node may be running after all.
    fn regain_pods(&mut self, index: Index) {
        for owner in Vec::from_iter(self.hosts[index].tenants.iter().filter_map(|(_, tenant)| tenant.owner)) {
            self.follow_pod(owner, index);
        }
    }

    pub fn set_health(&mut self, name: &str, health: NodeHealth) {
        let Some(&index) = self.by_name.get(name).filter(|&&index| self.hosts[index].node.is_some()) else { return };
        if std::mem::replace(&mut self.hosts[index].health, health) != health {
            self.news.hosts.insert(index);
            self.bounds.note_gain(index);
            self.shake(index);
            self.regain_pods(index);
        }
    }

    pub fn health(&self, name: &str) -> NodeHealth {
        self.by_name.get(name).map_or(NodeHealth::Failed, |&index| self.hosts[index].health)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> + Clone {
        self.hosts.iter().filter_map(|host| host.node.as_ref())
    }

    pub fn node(&self, name: &str) -> Option<&Arc<Node>> {
        self.hosts[*self.by_name.get(name)?].node.as_ref()
    }

    /// The node that a selector on its hostname label finds.
    pub fn node_at(&self, hostname: &str) -> Option<&Arc<Node>> {
        self.hosts[*self.by_hostname.get(hostname)?].node.as_ref()
    }

    /// Rises whenever a node comes, goes, or changes in more than its health.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn put_pod(&mut self, id: PodId, node: &Name, tenant: BoundPod) {
        let index = self.host_named(node);
        self.pod_changes += u64::from(tenant.owner.is_some());
        if self.pods.get(&id) == Some(&index)
            && let Some((_, known)) = self.hosts[index].tenants.iter_mut().find(|(known, _)| *known == id)
            && known.owner == tenant.owner
        {
            let before = std::mem::replace(known, tenant.clone());
            if (before.state == PodState::Terminating) != (tenant.state == PodState::Terminating) {
                self.news.hosts.insert(index);
            }
            return if before != tenant {
                self.refresh(index)
            };
        }
        self.remove_pod(id);
        let (index, owner) = (self.host_named(node), tenant.owner);
        self.pods.insert(id, index);
        self.hosts[index].tenants.push((id, tenant));
        let may_spoil_claim = self.hosts[index].seats.iter().any(|seats| seats.bond == Bond::Claimed);
        self.news.hosts.extend(may_spoil_claim.then_some(index));
        if let Some(owner) = owner {
            self.enter(owner.0, index);
            self.follow_pod(owner, index);
        }
        self.refresh(index);
    }

    pub fn remove_pod(&mut self, id: PodId) {
        let Some(index) = self.pods.remove(&id) else { return };
        let tenants = &mut self.hosts[index].tenants;
        let Some(position) = tenants.iter().position(|(known, _)| *known == id) else { return };
        let owner = tenants.swap_remove(position).1.owner;
        if let Some(owner) = owner {
            self.pod_changes += 1;
            self.leave(owner.0, index);
            self.shed_at(owner, index);
        }
        self.refresh(index);
    }

    /// Removes the Workload's seats and its pods.
    pub fn remove_workload(&mut self, id: WorkloadId) {
        self.withdraw(id);
        let tenants = self.homes(id).flat_map(|index| &self.hosts[index].tenants);
        let own = tenants.filter(|(_, tenant)| tenant.owner.is_some_and(|owner| owner.0 == id));
        own.map(|(pod, _)| *pod).collect::<Vec<_>>().into_iter().for_each(|pod| self.remove_pod(pod));
    }

    /// The pods that were told to stop.
    pub(crate) fn leaving_pods(&self) -> impl Iterator<Item = PodId> {
        let tenants = self.hosts.iter().flat_map(|host| &host.tenants);
        tenants.filter(|(_, tenant)| tenant.state == PodState::Terminating).map(|(pod, _)| *pod)
    }

    fn host_named(&mut self, name: &Name) -> Index {
        if let Some(&index) = self.by_name.get(name) {
            return index;
        }
        let index = self.unused.pop().unwrap_or(self.hosts.len());
        self.hosts.resize_with(self.hosts.len().max(index + 1), Host::default);
        self.hosts[index].name = name.clone();
        self.by_name.insert(name.clone(), index);
        index
    }

    fn enter(&mut self, id: WorkloadId, index: Index) {
        *self.presence.entry(id).or_default().entry(index).or_default() += 1;
    }

    fn leave(&mut self, id: WorkloadId, index: Index) {
        let hosts = self.presence.entry(id).or_default();
        match hosts.get_mut(&index) {
            Some(entries @ 2..) => *entries -= 1,
            _ => drop(hosts.remove(&index)),
        }
        if hosts.is_empty() {
            self.presence.remove(&id);
        }
    }

    fn homes(&self, id: WorkloadId) -> impl DoubleEndedIterator<Item = Index> {
        self.presence.get(&id).into_iter().flat_map(|hosts| hosts.keys().copied())
    }

    /// Draws the conclusions from a change on a host.
    fn refresh(&mut self, index: Index) {
        let host = &mut self.hosts[index];
        let has_freed = host.recount();
        if has_freed {
            self.news.hosts.insert(index);
            self.bounds.note_gain(index);
        }
        self.averse.remove(&index);
        self.averse.extend(host.has_averse_pods.then_some(index));
        let mut aversions = host.tenants.iter().flat_map(|(_, tenant)| &tenant.footprint.aversions);
        let reaches_far = host.has_averse_pods && aversions.any(|aversion| aversion.scope.is_some());
        self.news.is_general |= self.far_reaching.remove(&index) && has_freed;
        self.far_reaching.extend(reaches_far.then_some(index));
        if host.is_forgotten() && self.by_name.get(&host.name) == Some(&index) {
            self.by_name.remove(&host.name);
            *host = Host::default();
            self.unused.push(index);
        } else if host.is_in_question() {
            self.shake(index);
        }
    }

    fn shake(&mut self, index: Index) {
        let promised = self.hosts[index].seats.iter().filter(|seats| seats.bond != Bond::Claimed);
        self.shaken.extend(promised.map(|seats| seats.owner.0));
    }

    /// The Workloads that may have had a [`PlacementProblem`] since the last call, or may now find the room that they lacked.
    pub fn take_affected(&mut self) -> BTreeSet<WorkloadId> {
        if self.has_news() {
            self.shaken.append(&mut self.homeless);
        }
        std::mem::take(&mut self.shaken)
    }

    /// Nodes or flavors have changed.
    pub(crate) fn reshape(&mut self) {
        (self.pools, self.bounds, self.sizes) = Default::default();
        self.generation += 1;
        self.news.is_reshaped = true;
    }

    fn has_news(&self) -> bool {
        self.news.is_reshaped || self.news.is_general || !self.news.hosts.is_empty()
    }

    pub(crate) fn take_news(&mut self) -> Option<News> {
        self.has_news().then(|| {
            self.shaken.append(&mut self.homeless);
            std::mem::take(&mut self.news)
        })
    }

    pub(crate) fn concerns(&self, news: &News, flavor: &crate::Flavor) -> bool {
        let mut nodes = news.hosts.iter().filter_map(|&index| self.hosts[index].node.as_ref());
        news.is_reshaped || news.is_general || nodes.any(|node| node.belongs_to(flavor))
    }
}
