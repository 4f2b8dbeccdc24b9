//! A waiting Workload in the terms of its queue.

use std::cmp::Reverse;
use std::sync::Arc;

use smallvec::SmallVec;

use super::layout::{Layout, MAX_FLAVORS, Member, Slot};
use crate::ending::ENDLESS;
use crate::node_cache::Seniority;
use crate::workload::total;
use crate::{
    Amount, ClusterQueue, Name, NodeConstraints, Obstacle, PODS, PodSet, Synced, Time, TopologyRequest, Workload,
    WorkloadId,
};

/// A place in line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place {
    pub(super) priority: Reverse<i64>,
    /// Its time limit if the shortest goes first, and otherwise the same for all.
    pub(super) length: Time,
    pub(super) queued_at: Time,
    pub(super) id: WorkloadId,
}

impl Place {
    pub(super) const FRONT: Self =
        Self { priority: Reverse(i64::MAX), length: Time::MIN, queued_at: Time::MIN, id: WorkloadId(0) };

    pub(crate) fn of(id: WorkloadId, workload: &Workload, queue: &ClusterQueue) -> Self {
        let length = if queue.is_shortest_first() { queue.time_left(workload).unwrap_or(ENDLESS) } else { Time::MIN };
        Self { priority: Reverse(workload.priority), length, queued_at: workload.queued_at, id }
    }

    pub(super) fn by_age(self) -> Self {
        Self { length: Time::MIN, ..self }
    }

    /// Where it stands for the reservation, if those who were queued by the cutoff are overdue.
    pub(crate) fn in_turn(self, cutoff: Time) -> Self {
        if self.queued_at <= cutoff { self.by_age() } else { self }
    }

    pub(super) fn seniority(self) -> Seniority {
        (self.priority, self.queued_at, self.id)
    }

    pub(super) fn next(self) -> Self {
        Self { id: WorkloadId(self.id.0.saturating_add(1)), ..self }
    }
}

/// One pod set's need of a flavor from one resource group.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Need {
    pub(super) pod_set: usize,
    pub(super) group: usize,
    /// A bit for each flavor of the group that the pods can run on.
    pub(super) flavors: u64,
    /// Which of the group's resources, and where its amount is among the sizes.
    pub(super) resources: SmallVec<[(usize, usize); 3]>,
}

impl Need {
    pub(super) fn allows(&self, flavor: usize) -> bool {
        self.flavors >> flavor & 1 == 1
    }

    pub(super) fn has_choice(&self) -> bool {
        self.flavors.count_ones() > 1
    }

    /// For each flavor that the pods can run on, the slots of the group's resources.
    pub(super) fn offers<'a>(&self, layout: &'a Layout, queue: Member) -> impl Iterator<Item = &'a Vec<Slot>> {
        let offers = layout.queues[queue].slots[self.group].iter().enumerate();
        offers.filter(|(flavor, _)| self.allows(*flavor)).map(|(_, slots)| slots)
    }
}

/// What a Workload asks for, without the amounts.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Form {
    pub(super) needs: Vec<Need>,
    /// A pod set and a resource of it that the queue has no quota for.
    pub(super) uncovered: Option<(usize, Name)>,
    /// For each pod set, in a queue that looks at nodes.
    pub(super) sites: Vec<Site>,
}

/// What a pod set asks of nodes, without the amounts.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Site {
    constraints: Arc<NodeConstraints>,
    topology_request: Option<TopologyRequest>,
    resources: Vec<Name>,
}

/// An amount for each resource of each need.
pub(super) type Sizes = SmallVec<[Amount; 3]>;

#[derive(Clone)]
pub(super) struct Demand {
    pub(super) place: Place,
    pub(super) queue: Member,
    pub(super) workload: Arc<Workload>,
    pub(super) form: Arc<Form>,
    pub(super) per_pod: Sizes,
    /// With the fewest pods that it accepts. Then, for each site, that number and what one pod takes of its node.
    /// Last, what else makes it harder to admit where there are reservations: its length, and how new it is.
    pub(super) least: Sizes,
    /// Its time limit.
    pub(super) length: Time,
}

impl Demand {
    /// `share` may swap the form for an equal one that is in memory already.
    pub(super) fn new(
        layout: &Layout,
        queue: Member,
        id: WorkloadId,
        workload: Arc<Workload>,
        share: impl FnOnce(Form) -> Arc<Form>,
    ) -> Self {
        let rules = &*layout.queues[queue].spec;
        let groups = &rules.groups;
        let (mut form, mut per_pod, mut least) = (Form::default(), Sizes::new(), Sizes::new());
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
                        least.push(total(each, pods.min_count.min(pods.count)));
                    }
                }
                if !resources.is_empty() {
                    let offers = 0..spec.flavors.len().min(MAX_FLAVORS);
                    let usable = offers.filter(|&flavor| mismatch(pods, rules, group, flavor).is_none());
                    let flavors = usable.map(|flavor| 1 << flavor).sum();
                    form.needs.push(Need { pod_set, group, flavors, resources });
                }
            }
            if form.uncovered.is_none() && !layout.policy.ignore_uncovered {
                let mut asked = pods.requests.iter().filter(|(_, each)| total(*each, pods.count) > 0);
                let missing = asked.find(|(name, _)| !groups.iter().any(|group| group.resources.contains(name)));
                form.uncovered = missing.map(|(name, _)| (pod_set, name.clone()));
            }
        }
        for pods in workload.pod_sets.iter().filter(|_| layout.checks_nodes()) {
            let Some(profile) = &pods.profile else { continue };
            least.push(pods.min_count.min(pods.count).into());
            least.extend(profile.requests.iter().map(|(_, each)| *each));
            form.sites.push(Site {
                constraints: profile.constraints.clone(),
                topology_request: profile.topology_request.clone(),
                resources: profile.requests.iter().map(|(name, _)| name.clone()).collect(),
            });
        }
        let length = rules.time_left(&workload).unwrap_or(ENDLESS);
        let meets_reservations = !layout.backfilling.is_empty() || layout.needs == Synced::NodesAndPods;
        least.extend(meets_reservations.then_some(Amount::from(length)));
        least.extend(rules.is_shortest_first().then_some(Amount::from(workload.queued_at)));
        Self { place: Place::of(id, &workload, rules), queue, workload, form: share(form), per_pod, least, length }
    }

    pub(super) fn id(&self) -> WorkloadId {
        self.place.id
    }
}

/// Why the pods cannot take a flavor of the group, whatever their size.
pub(super) fn mismatch(pods: &PodSet, queue: &ClusterQueue, group: usize, flavor: usize) -> Option<Obstacle> {
    let (covered, flavor) = (&queue.groups[group].resources, &queue.groups[group].flavors[flavor].flavor);
    pods.constraints.obstacle(flavor).or_else(|| pods.profile.as_ref()?.topology_obstacle(flavor, covered, queue))
}

/// Pods that ask for a topology and for no quota still need a flavor that has one. This is the group to take it from.
fn group_for_topology(pods: &PodSet, queue: &ClusterQueue) -> Option<usize> {
    pods.profile.as_ref()?.topology_request.as_ref()?;
    let has_topology = |group: &crate::ResourceGroup| group.flavors.iter().any(|offer| offer.flavor.topology.is_some());
    let is_used = queue.groups.iter().any(|group| has_topology(group) && uses_any(pods, &group.resources));
    let first = queue.groups.iter().position(has_topology).unwrap_or(0);
    (!is_used).then_some(first)
}

/// A request of zero is no reason to take a flavor. It is only listed under one that another request has taken.
fn uses_any(pods: &PodSet, resources: &[Name]) -> bool {
    resources.iter().any(|resource| request(pods, resource).is_some_and(|each| each > 0))
}

/// A queue that covers `pods` is charged one for each.
fn request(pods: &PodSet, resource: &Name) -> Option<Amount> {
    if &**resource == PODS {
        return Some(1);
    }
    pods.requests.iter().find(|(name, _)| name == resource).map(|(_, each)| *each)
}
