//! The fixed shape of one cohort tree: its members, and their quotas as dense tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{
    Amount, Borrower, Cluster, ClusterQueue, Flavor, MAX_QUOTA, Name, Policy, Quota, ResourceGroup, ResourceWeights,
    Synced, Time, VictimPolicy,
};

/// A queue or a cohort. Queues come first, so that a queue's number also indexes tables of queues.
pub(crate) type Member = usize;

/// One resource of one flavor.
pub(crate) type Slot = usize;

/// Flavors past this many in a group are not offered. It is the limit of the API.
pub(crate) const MAX_FLAVORS: usize = 64;

pub(crate) struct Layout {
    pub(crate) spec: Cluster,
    pub(crate) policy: Policy,
    pub(crate) queues: Vec<QueueLayout>,
    pub(crate) members: Vec<MemberLayout>,
    pub(crate) root: Member,
    pub(crate) slots: FxHashMap<(Name, Name), Slot>,
    /// For each slot, a number that the slots of its resource have in common.
    pub(crate) resource_of: Vec<usize>,
    /// The slots of each flavor.
    pub(crate) flavors: Vec<Vec<Slot>>,
    limits: Vec<Limits>,
    /// What must be known of nodes and pods to decide.
    pub(crate) needs: Synced,
    /// The flavors of the queues that look at nodes, each once.
    pub(crate) checked_flavors: Vec<Arc<Flavor>>,
    /// The active queues that keep a reservation.
    pub(crate) backfilling: Vec<Member>,
    /// Whether any queue may preempt in other queues.
    pub(crate) has_reclaiming_queue: bool,
    /// Whether any cohort ranks its members by what they have borrowed.
    pub(crate) ranks_borrowers: bool,
    #[cfg(test)]
    pub(crate) is_reference: bool,
}

pub(crate) struct QueueLayout {
    pub(crate) spec: Arc<ClusterQueue>,
    /// By group, flavor and resource.
    pub(crate) slots: Vec<Vec<Vec<Slot>>>,
    /// The weight of one unit of each resource, if the queue admits by usage.
    pub(crate) resource_weights: Option<Vec<(Name, f64)>>,
    /// The same for the scores of users, if any of its LocalQueues ranks them.
    pub(crate) user_weights: Option<Vec<(Name, f64)>>,
    /// Whether it is BestEffortFIFO and ranks by usage, and so keeps a reservation for the account that is next.
    pub(crate) reserves_for_share: bool,
    /// Whether any of its flavors is under `Warn`.
    pub(crate) admits_provisionally: bool,
}

#[derive(Default)]
pub(crate) struct MemberLayout {
    pub(crate) name: Name,
    pub(crate) parent: Option<Member>,
    pub(crate) children: Vec<Member>,
    pub(crate) weight: f64,
    /// The longest way down to a queue.
    pub(crate) height: u32,
    /// The slots that it or a descendant has a quota for, those of one resource together.
    pub(crate) slots: Vec<Slot>,
    /// By resource, the most that it could offer its children over all flavors.
    pub(crate) lendable: Vec<Amount>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Limits {
    /// Its own quota and what its children lend it.
    pub(crate) quota: Amount,
    /// The part of `quota` that it does not lend.
    pub(crate) kept: Amount,
    pub(crate) borrowing: Option<Amount>,
    /// What the member could use if no other member used anything.
    pub(crate) ceiling: Amount,
}

fn quotas(groups: &[ResourceGroup]) -> impl Iterator<Item = ((Name, Name), Quota)> {
    groups.iter().flat_map(|group| {
        group.flavors.iter().flat_map(|offer| {
            let slots = group.resources.iter().map(|resource| (offer.flavor.name.clone(), resource.clone()));
            slots.zip(offer.quotas.iter().copied().chain(std::iter::repeat(Quota::default())))
        })
    })
}

impl Layout {
    /// `spec` is one of the cluster's trees.
    pub(crate) fn new(spec: Cluster, policy: Policy) -> Self {
        let declared: Vec<_> = (spec.queues.iter().map(|(name, q)| (name, &q.cohort, q.weight, &q.groups)))
            .chain(spec.cohorts.iter().map(|(name, c)| (name, &c.parent, c.weight, &c.groups)))
            .collect();
        let cohorts: BTreeMap<_, _> = spec.cohorts.keys().zip(spec.queues.len()..).collect();
        let (mut slots, mut resources, mut resource_of) = (FxHashMap::default(), FxHashMap::default(), Vec::new());
        let (mut members, mut own) = (Vec::new(), Vec::new());
        for (name, parent, weight, groups) in declared {
            let parent = parent.as_ref().and_then(|parent| cohorts.get(parent).copied());
            members.push(MemberLayout { name: name.clone(), parent, weight: weight.max(0.0), ..Default::default() });
            let number = |key: (Name, Name)| {
                *slots.entry(key).or_insert_with_key(|(_, resource)| {
                    let next = resources.len();
                    resource_of.push(*resources.entry(resource.clone()).or_insert(next));
                    resource_of.len() - 1
                })
            };
            let (keys, quotas): (Vec<_>, Vec<_>) = quotas(groups).unzip();
            own.push(keys.into_iter().map(number).zip(quotas).collect::<BTreeMap<_, _>>());
        }
        let queues = Vec::from_iter(spec.queues.values().map(|queue| QueueLayout::new(queue, &policy, &slots)));
        let mut by_flavor = BTreeMap::<Name, Vec<Slot>>::new();
        slots.iter().for_each(|((flavor, _), slot)| by_flavor.entry(flavor.clone()).or_default().push(*slot));
        let root = members.iter().position(|member| member.parent.is_none()).unwrap_or_default();
        let limits = vec![Limits::default(); members.len() * slots.len()];
        let checking = spec.queues.values().filter(|queue| queue.checks_nodes());
        let need = |queue: &Arc<ClusterQueue>| if queue.checks_room() { Synced::NodesAndPods } else { Synced::Nodes };
        let needs = checking.clone().map(need).max().unwrap_or(Synced::Nothing);
        let by_name: BTreeMap<_, _> =
            checking.flat_map(|queue| queue.flavors()).map(|flavor| (&flavor.name, flavor)).collect();
        let checked_flavors = by_name.into_values().cloned().collect();
        let backfilling =
            (0..queues.len()).filter(|&queue| queues[queue].spec.active && queues[queue].reserves()).collect();
        let mut layout = Self {
            ranks_borrowers: spec.cohorts.values().any(|cohort| cohort.borrowing_half_life.is_some()),
            has_reclaiming_queue: spec.queues.values().any(|queue| queue.preemption.reclaim != VictimPolicy::Never),
            #[cfg(test)]
            is_reference: false,
            spec,
            policy,
            queues,
            members,
            root,
            slots,
            resource_of,
            flavors: by_flavor.into_values().collect(),
            limits,
            needs,
            checked_flavors,
            backfilling,
        };
        for member in 0..layout.members.len() {
            if let Some(parent) = layout.members[member].parent {
                layout.members[parent].children.push(member);
            }
        }
        layout.gather(root, &own);
        layout.spread(root, resources.len());
        for queue in 0..layout.queues.len() {
            let spec = layout.queues[queue].spec.clone();
            let of_accounts = spec.resource_weights.as_ref().filter(|_| layout.policy.usage_decay.is_some());
            [layout.queues[queue].resource_weights, layout.queues[queue].user_weights] =
                [of_accounts, spec.user_weights.as_ref()].map(|weights| Some(layout.compute_weights(queue, weights?)));
        }
        layout
    }

    fn compute_weights(&self, queue: Member, weights: &ResourceWeights) -> Vec<(Name, f64)> {
        let QueueLayout { spec, slots, .. } = &self.queues[queue];
        if let ResourceWeights::Given(resource_weights) = weights {
            return resource_weights.clone();
        }
        let mut resource_weights = Vec::new();
        for (group, flavors) in spec.groups.iter().zip(slots) {
            for (index, resource) in group.resources.iter().enumerate() {
                let usable: Amount = flavors.iter().map(|slots| self.limits(queue, slots[index]).ceiling).sum();
                resource_weights.extend((usable > 0).then(|| (resource.clone(), 1.0 / usable as f64)));
            }
        }
        resource_weights
    }

    /// The members that their cohort ranks by what they have borrowed, each with the cohort's half-life.
    pub(crate) fn ranked_borrowers(&self) -> impl Iterator<Item = (Member, Time)> {
        let cohorts = self.spec.cohorts.values().zip(&self.members[self.queues.len()..]);
        let ranking = cohorts.filter_map(|(cohort, member)| Some((&member.children, cohort.borrowing_half_life?)));
        ranking.flat_map(|(children, half_life)| children.iter().map(move |&child| (child, half_life)))
    }

    pub(crate) fn borrower(&self, member: Member) -> Borrower {
        let name = self.name(member).clone();
        if self.is_queue(member) { Borrower::ClusterQueue(name) } else { Borrower::Cohort(name) }
    }

    pub(crate) fn resource_weights(&self, queue: Member) -> Option<&[(Name, f64)]> {
        self.queues[queue].resource_weights.as_deref()
    }

    /// Sums quotas from the queues upwards.
    fn gather(&mut self, member: Member, own: &[BTreeMap<Slot, Quota>]) {
        let bounded = |amount: Amount| amount.clamp(0, MAX_QUOTA);
        let mut totals: BTreeMap<_, _> = own[member].iter().map(|(slot, q)| (*slot, bounded(q.nominal))).collect();
        for child in self.members[member].children.clone() {
            self.gather(child, own);
            self.members[member].height = self.members[member].height.max(self.members[child].height + 1);
            for &slot in &self.members[child].slots {
                let limits = self.limits(child, slot);
                *totals.entry(slot).or_default() += limits.quota - limits.kept;
            }
        }
        for (&slot, &quota) in &totals {
            let declared = own[member].get(&slot).copied().unwrap_or_default();
            let kept = declared.lending_limit.map_or(0, |lent| (quota - bounded(lent)).max(0));
            let cell = self.cell(member, slot);
            self.limits[cell] = Limits { quota, kept, borrowing: declared.borrowing_limit.map(bounded), ceiling: 0 };
        }
        let mut slots: Vec<_> = totals.into_keys().collect();
        slots.sort_by_key(|&slot| self.resource_of[slot]);
        self.members[member].slots = slots;
    }

    /// Works out ceilings from the root downwards.
    fn spread(&mut self, member: Member, resources: usize) {
        let mut lendable = vec![0; resources];
        for slot in 0..self.slot_count() {
            let Limits { quota, kept, borrowing, .. } = *self.limits(member, slot);
            let ceiling = self.members[member].parent.map_or(quota, |parent| {
                let reachable = kept + self.limits(parent, slot).ceiling;
                borrowing.map_or(reachable, |limit| reachable.min(quota + limit))
            });
            let cell = self.cell(member, slot);
            self.limits[cell].ceiling = ceiling;
            lendable[self.resource_of[slot]] += ceiling;
        }
        self.members[member].lendable = lendable;
        for child in self.members[member].children.clone() {
            self.spread(child, resources);
        }
    }

    pub(crate) fn slot_count(&self) -> usize {
        self.resource_of.len()
    }

    pub(crate) fn slot(&self, flavor: &Name, resource: &Name) -> Option<Slot> {
        self.slots.get(&(flavor.clone(), resource.clone())).copied()
    }

    pub(crate) fn cell(&self, member: Member, slot: Slot) -> usize {
        member * self.slot_count() + slot
    }

    pub(crate) fn limits(&self, member: Member, slot: Slot) -> &Limits {
        &self.limits[self.cell(member, slot)]
    }

    pub(crate) fn parent(&self, member: Member) -> Option<Member> {
        self.members[member].parent
    }

    /// The member and its ancestors, upwards.
    pub(crate) fn path(&self, member: Member) -> impl Iterator<Item = Member> {
        std::iter::successors(Some(member), |&member| self.parent(member))
    }

    pub(crate) fn is_queue(&self, member: Member) -> bool {
        member < self.queues.len()
    }

    pub(crate) fn checks_nodes(&self) -> bool {
        self.needs > Synced::Nothing
    }

    /// Whether searches may skip work that cannot change their result. The tests' reference scheduler skips none.
    pub(crate) fn takes_shortcuts(&self) -> bool {
        #[cfg(test)]
        return !self.is_reference;
        #[cfg(not(test))]
        true
    }

    pub(crate) fn is_fair(&self) -> bool {
        !self.policy.fair_sharing.is_empty()
    }

    pub(crate) fn name(&self, member: Member) -> &Name {
        &self.members[member].name
    }
}

impl QueueLayout {
    fn new(spec: &Arc<ClusterQueue>, policy: &Policy, slots: &FxHashMap<(Name, Name), Slot>) -> Self {
        let of_group = |group: &ResourceGroup| {
            let of_flavor = |flavor: &Name| {
                group.resources.iter().filter_map(|r| slots.get(&(flavor.clone(), r.clone())).copied()).collect()
            };
            group.flavors.iter().take(MAX_FLAVORS).map(|offer| of_flavor(&offer.flavor.name)).collect()
        };
        let is_by_usage =
            (policy.usage_decay.is_some() && spec.resource_weights.is_some()) || spec.user_weights.is_some();
        Self {
            spec: spec.clone(),
            slots: spec.groups.iter().map(of_group).collect(),
            resource_weights: None,
            user_weights: None,
            reserves_for_share: is_by_usage && !spec.strict && spec.backfill.is_none(),
            admits_provisionally: spec.admits_provisionally(),
        }
    }

    /// Whether it ranks its LocalQueues, or the users of a LocalQueue, by their usage.
    pub(crate) fn has_scores(&self) -> bool {
        self.resource_weights.is_some() || self.user_weights.is_some()
    }

    /// Whether it keeps a reservation for its first Workload that does not fit.
    pub(crate) fn reserves(&self) -> bool {
        self.spec.backfill.is_some() || self.reserves_for_share
    }
}
