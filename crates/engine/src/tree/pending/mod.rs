//! A pending Workload, with its requests resolved against the resource groups of its queue.

mod bucket;
pub(super) mod exposure;
pub(super) mod groups;
pub(super) mod queue;
pub(super) mod quota_bound;
pub(super) mod scores;
pub(super) mod supply;

use std::cmp::Reverse;
use std::sync::Arc;

use smallvec::SmallVec;

use super::quota::layout::{Layout, MAX_FLAVORS, Member, Slot};
use crate::DeviceNeeds;
use crate::expected_end::ENDLESS;
use crate::node_cache::Seniority;
use crate::workload::total;
use crate::{
    Amount, ClusterQueue, Name, NodeConstraints, Obstacle, PODS, PodSet, Policy, ResourceGroup, Synced, Time,
    TopologyRequest, Workload, WorkloadId,
};

/// The position of a Workload in its pending queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SortKey {
    pub(crate) priority: Reverse<i64>,
    /// The time limit if the shortest goes first, and otherwise the same for all Workloads.
    pub(crate) length: Time,
    pub(crate) queued_at: Time,
    pub(crate) id: WorkloadId,
}

impl SortKey {
    pub(crate) const FRONT: Self =
        Self { priority: Reverse(i64::MAX), length: Time::MIN, queued_at: Time::MIN, id: WorkloadId(0) };

    pub(crate) fn of(id: WorkloadId, workload: &Workload, queue: &ClusterQueue) -> Self {
        let length = if queue.is_shortest_first() { queue.time_left(workload).unwrap_or(ENDLESS) } else { Time::MIN };
        Self { priority: Reverse(workload.priority), length, queued_at: workload.queued_at, id }
    }

    pub(crate) fn by_age(self) -> Self {
        Self { length: Time::MIN, ..self }
    }

    /// The key that decides which Workload gets the reservation. Workloads queued by `cutoff` are overdue, and go by
    /// age.
    pub(crate) fn in_reservation_order(self, cutoff: Time) -> Self {
        if self.queued_at <= cutoff { self.by_age() } else { self }
    }

    pub(crate) fn seniority(self) -> Seniority {
        Seniority { priority: self.priority, queued_at: self.queued_at, id: self.id }
    }

    /// Its seniority beside the Workloads of other queues in its tree, where priority may be set not to count.
    pub(crate) fn seniority_in_tree(self, policy: &Policy) -> Seniority {
        let priority = if policy.priority_across_queues { self.priority } else { Reverse(0) };
        Seniority { priority, ..self.seniority() }
    }

    pub(crate) fn next(self) -> Self {
        Self { id: WorkloadId(self.id.0.saturating_add(1)), ..self }
    }
}

/// One pod set's need of a flavor from one resource group.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Need {
    pub(crate) pod_set: usize,
    pub(crate) group: usize,
    /// A bit for each flavor of the group that the pods can run on.
    pub(crate) flavors: u64,
    /// For each requested resource, its index in the group and the index of its amount in [`Sizes`].
    pub(crate) resources: SmallVec<[(usize, usize); 3]>,
}

impl Need {
    pub(crate) fn allows(&self, flavor: usize) -> bool {
        self.flavors >> flavor & 1 == 1
    }

    pub(crate) fn has_choice(&self) -> bool {
        self.flavors.count_ones() > 1
    }

    /// For each flavor that the pods can run on, the slots of the group's resources.
    pub(crate) fn offers<'a>(&self, layout: &'a Layout, queue: Member) -> impl Iterator<Item = &'a Vec<Slot>> {
        let offers = layout.queues[queue].slots[self.group].iter().enumerate();
        offers.filter(|(flavor, _)| self.allows(*flavor)).map(|(_, slots)| slots)
    }
}

/// What a Workload asks for, without the amounts. Workloads of one class can be compared by their sizes alone.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct RequestClass {
    pub(crate) needs: Vec<Need>,
    /// A pod set, and a resource that it requests but the queue has no quota for.
    pub(crate) uncovered: Option<(usize, Name)>,
    /// For each pod set with a profile, if the tree checks nodes.
    pub(crate) node_needs: Vec<NodeNeeds>,
}

/// What a pod set asks of nodes, without the amounts.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct NodeNeeds {
    constraints: Arc<NodeConstraints>,
    topology_request: Option<TopologyRequest>,
    resources: Vec<Name>,
    devices: Option<Arc<DeviceNeeds>>,
}

/// An amount for each resource of each need.
pub(crate) type Sizes = SmallVec<[Amount; 3]>;

#[derive(Clone)]
pub(crate) struct Pending {
    pub(crate) key: SortKey,
    pub(crate) queue: Member,
    pub(crate) workload: Arc<Workload>,
    pub(crate) class: Arc<RequestClass>,
    pub(super) per_pod: Sizes,
    /// What all pods of a set take together, beside `per_pod`. Empty if that is nothing.
    pub(super) shared: Box<[Amount]>,
    /// Numbers that make the Workload harder to admit the larger they are. First come its sizes with the fewest pods
    /// that it accepts. Then, for each of `node_needs`, that number of pods and the requests of one pod. Last, where
    /// there are reservations, its length and the time at which it was queued.
    pub(crate) min_sizes: Sizes,
    /// What is left of its time limit, or the length of its trial run.
    pub(crate) length: Time,
    /// It asks for a trial run, and so must respect every backfill reservation.
    pub(crate) is_trial: bool,
}

impl Pending {
    /// `share` may swap the class for an equal class that is in memory already.
    pub(crate) fn new(
        layout: &Layout,
        queue: Member,
        id: WorkloadId,
        workload: Arc<Workload>,
        share: impl FnOnce(RequestClass) -> Arc<RequestClass>,
    ) -> Self {
        let rules = &*layout.queues[queue].spec;
        let groups = &rules.groups;
        let (mut class, mut per_pod, mut min_sizes) = (RequestClass::default(), Sizes::new(), Sizes::new());
        let mut shared = Sizes::new();
        for (pod_set, pods) in workload.pod_sets.iter().enumerate() {
            let for_topology = group_for_topology(pods, rules);
            for (group, spec) in groups.iter().enumerate() {
                if for_topology != Some(group) && !uses_any(pods, &spec.resources) {
                    continue;
                }
                let mut resources = SmallVec::new();
                for (position, resource) in spec.resources.iter().enumerate() {
                    if let Some(each) =
                        request(pods, resource).or((for_topology == Some(group) && position == 0).then_some(0))
                    {
                        resources.push((position, per_pod.len()));
                        per_pod.push(each);
                        shared.push(pods.shared(resource));
                        min_sizes.push(pods.amount(resource, each, pods.min_count.min(pods.count)));
                    }
                }
                if !resources.is_empty() {
                    let offers = 0..spec.flavors.len().min(MAX_FLAVORS);
                    let usable = offers.filter(|&flavor| flavor_obstacle(pods, rules, group, flavor).is_none());
                    let flavors = usable.map(|flavor| 1 << flavor).sum();
                    class.needs.push(Need { pod_set, group, flavors, resources });
                }
            }
            if class.uncovered.is_none() && !layout.policy.ignore_uncovered {
                let mut asked = pods.requests.iter().filter(|(name, each)| pods.amount(name, *each, pods.count) > 0);
                let missing = asked.find(|(name, _)| !groups.iter().any(|group| group.resources.contains(name)));
                class.uncovered = missing.map(|(name, _)| (pod_set, name.clone()));
            }
        }
        for pods in workload.pod_sets.iter().filter(|_| layout.checks_nodes()) {
            let Some(profile) = &pods.profile else { continue };
            min_sizes.push(pods.min_count.min(pods.count).into());
            min_sizes.extend(profile.requests.iter().map(|(_, each)| *each));
            class.node_needs.push(NodeNeeds {
                constraints: profile.constraints.clone(),
                topology_request: profile.topology_request.clone(),
                devices: profile.footprint.devices.clone(),
                resources: profile.requests.iter().map(|(name, _)| name.clone()).collect(),
            });
        }
        let length = rules.time_left(&workload).unwrap_or(ENDLESS);
        let meets_reservations = !layout.backfilling.is_empty() || layout.needs == Synced::NodesAndPods;
        min_sizes.extend(meets_reservations.then_some(Amount::from(length)));
        min_sizes.extend(rules.is_shortest_first().then_some(Amount::from(workload.queued_at)));
        Self {
            key: SortKey::of(id, &workload, rules),
            queue,
            workload,
            class: share(class),
            per_pod,
            shared: if shared.iter().any(|amount| *amount > 0) { shared[..].into() } else { Box::default() },
            min_sizes,
            length,
            is_trial: false,
        }
    }

    /// What so many pods take of the resource whose amount has this index.
    pub(crate) fn amount(&self, size: usize, pods: u32) -> Amount {
        total(self.per_pod[size], pods) + self.shared.get(size).map_or(0, |shared| total(*shared, pods.min(1)))
    }

    pub(crate) fn id(&self) -> WorkloadId {
        self.key.id
    }
}

/// Why the pods cannot take a flavor of the group, whatever their size.
pub(crate) fn flavor_obstacle(pods: &PodSet, queue: &ClusterQueue, group: usize, flavor: usize) -> Option<Obstacle> {
    let (covered, flavor) = (&queue.groups[group].resources, &queue.groups[group].flavors[flavor].flavor);
    pods.constraints.obstacle(flavor).or_else(|| pods.profile.as_ref()?.topology_obstacle(flavor, covered, queue))
}

/// Pods that ask for a topology but for no quota still need a flavor with a topology. Returns the group to take it
/// from.
fn group_for_topology(pods: &PodSet, queue: &ClusterQueue) -> Option<usize> {
    pods.profile.as_ref()?.topology_request.as_ref()?;
    let has_topology = |group: &ResourceGroup| group.flavors.iter().any(|offer| offer.flavor.topology.is_some());
    let is_used = queue.groups.iter().any(|group| has_topology(group) && uses_any(pods, &group.resources));
    let first = queue.groups.iter().position(has_topology).unwrap_or(0);
    (!is_used).then_some(first)
}

/// A request of zero is no reason to take a flavor. It is only listed under a flavor that another request has taken.
fn uses_any(pods: &PodSet, resources: &[Name]) -> bool {
    resources.iter().any(|resource| request(pods, resource).is_some_and(|each| pods.amount(resource, each, 1) > 0))
}

/// What one pod requests. A queue that covers the resource `pods` is charged 1 for each pod.
fn request(pods: &PodSet, resource: &Name) -> Option<Amount> {
    if &**resource == PODS {
        return Some(1);
    }
    pods.requests.iter().find(|(name, _)| name == resource).map(|(_, each)| *each)
}
