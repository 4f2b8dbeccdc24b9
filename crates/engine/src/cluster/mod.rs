//! What administrators set up: flavors, queues, cohorts and policies.

mod cohorts;
mod reservations;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use self::cohorts::Root;
pub use self::cohorts::{CohortError, MAX_COHORT_DEPTH};
pub(crate) use self::reservations::amount_of;
pub use self::reservations::{AdvanceReservation, Amounts, ReservationProblem, ReservedRoom};
use crate::{Amount, Labels, Name, Node, NodeConstraints, Taint, Time, Toleration, UserLimit};

/// The default of [`UsageDecay::interval`].
const SAMPLING_INTERVAL: Time = 300_000;

/// Settings that hold for every queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    /// The strategies of fair sharing, in order. With none, admission and preemption are classical.
    pub fair_sharing: Vec<FairStrategy>,
    /// Under fair sharing, a queue that stays within its own quota reclaims whatever the shares are.
    pub reclaim_within_nominal: bool,
    /// Under fair sharing, Workloads that need not borrow go before those that must.
    pub non_borrowers_first: bool,
    /// Whether priority orders the Workloads of different queues.
    pub priority_across_queues: bool,
    /// Whether a resource that a queue has no quota for is free there, instead of unavailable.
    pub ignore_uncovered: bool,
    /// Admit nothing while any Workload is still starting.
    pub one_start_at_a_time: bool,
    /// How usage decays under admission fair sharing. If None, no usage is recorded and no queue admits by usage.
    pub usage_decay: Option<UsageDecay>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            fair_sharing: Vec::new(),
            reclaim_within_nominal: true,
            non_borrowers_first: true,
            priority_across_queues: true,
            ignore_uncovered: false,
            one_start_at_a_time: false,
            usage_decay: None,
        }
    }
}

impl Policy {
    /// How often scores are brought up to date, and for how long an admission is charged in advance.
    pub(crate) fn sampling_interval(&self) -> Time {
        self.usage_decay.map_or(SAMPLING_INTERVAL, |usage_decay| usage_decay.interval)
    }

    /// For rankings that have a half-life of their own.
    pub(crate) fn decay_with(&self, half_life: Time) -> UsageDecay {
        UsageDecay { half_life, interval: self.sampling_interval() }
    }
}

/// What the preemptor's share, with its Workload admitted, must be for another queue to lose a Workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FairStrategy {
    /// At most the other queue's share after the preemption.
    AtMostFinalShare,
    /// Less than the other queue's share before the preemption.
    BelowInitialShare,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cluster {
    pub queues: BTreeMap<Name, Arc<ClusterQueue>>,
    /// A cohort that is named but not listed has no quota and no parent.
    pub cohorts: BTreeMap<Name, Arc<Cohort>>,
    /// The oldest first.
    pub reservations: Vec<Arc<AdvanceReservation>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Flavor {
    pub name: Name,
    pub node_labels: Labels,
    /// Only the taints that keep pods off a node.
    pub taints: Vec<Taint>,
    /// Given to every pod that takes the flavor.
    pub tolerations: Vec<Toleration>,
    pub check: CapacityCheck,
    /// Pods that request any of these resources, or with none listed all pods, are checked as under `Free`.
    pub free_for: Option<Vec<Name>>,
    /// The sizes of nodes that may not exist yet.
    pub shapes: Vec<Vec<(Name, Amount)>>,
    /// The node labels of its topology's levels, from the widest to the narrowest.
    pub topology: Option<Vec<Name>>,
    /// Whether nodes are made for a Workload once it has quota, so that it cannot be placed before.
    pub awaits_nodes: bool,
}

/// What a flavor's nodes must have before a pod set gets it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum CapacityCheck {
    #[default]
    Off,
    /// If no node is large enough for a pod, the pod set gets only quota that no other Workload can use.
    Warn,
    /// Some node must be large enough for a pod.
    Shape,
    /// The nodes must have room for all pods now.
    Free,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    pub nominal: Amount,
    pub borrowing_limit: Option<Amount>,
    pub lending_limit: Option<Amount>,
}

/// Resources that a pod set takes from one and the same flavor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceGroup {
    pub resources: Vec<Name>,
    /// In order of preference.
    pub flavors: Vec<FlavorQuotas>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FlavorQuotas {
    pub flavor: Arc<Flavor>,
    /// One for each resource of the group.
    pub quotas: Vec<Quota>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cohort {
    pub parent: Option<Name>,
    pub groups: Vec<ResourceGroup>,
    pub weight: f64,
    /// If set, the member that has lately borrowed least is the first to borrow.
    pub borrowing_half_life: Option<Time>,
}

impl Default for Cohort {
    fn default() -> Self {
        Self { parent: None, groups: Vec::new(), weight: 1.0, borrowing_half_life: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterQueue {
    pub cohort: Option<Name>,
    pub groups: Vec<ResourceGroup>,
    pub weight: f64,
    /// An inactive queue admits nothing and loses nothing to preemption. It still lends, and its use still counts.
    pub active: bool,
    /// StrictFIFO: a Workload that cannot start blocks the Workloads behind it. Never set together with `backfill`.
    pub strict: bool,
    pub backfill: Option<Backfill>,
    /// For Workloads without a time limit of their own.
    pub default_limit: Option<Time>,
    pub preemption: Preemption,
    pub fungibility: Fungibility,
    /// If set, the queue admits by usage: the account with the least recent usage is admitted first, and the account
    /// with the most is preempted first.
    pub resource_weights: Option<ResourceWeights>,
    /// Set if any of its LocalQueues ranks its users by their usage.
    pub user_weights: Option<ResourceWeights>,
    pub user_limit: Option<UserLimit>,
    /// For how long its Workloads cannot be preempted.
    pub min_runtime: Time,
    /// For how long its victims are warned before they are stopped.
    pub eviction_notice: Time,
    /// How long a trial run lasts. It has an effect only with `backfill`.
    pub trial_run: Option<Time>,
}

/// The head of the queue holds a reservation. Other Workloads may start before it only if they do not delay it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backfill {
    /// Within a priority, overdue Workloads go first, oldest first. The rest follow by their time limits.
    pub shortest_first: bool,
    pub overdue_after: Time,
}

impl ClusterQueue {
    pub(crate) fn is_shortest_first(&self) -> bool {
        self.backfill.is_some_and(|backfill| backfill.shortest_first)
    }

    /// A Workload that was queued at or before the returned time is overdue.
    pub(crate) fn overdue_cutoff(&self, now: Time) -> Time {
        self.backfill.map_or(Time::MIN, |backfill| now.saturating_sub(backfill.overdue_after))
    }

    pub fn flavors(&self) -> impl Iterator<Item = &Arc<Flavor>> {
        self.groups.iter().flat_map(|group| &group.flavors).map(|offer| &offer.flavor)
    }

    /// Whether the queue could run a pod on the node, whatever their sizes. It must offer the pod a flavor of that node
    /// for each of the `resources` that it covers, and the pod must accept the node with those flavors' tolerations.
    pub fn may_use_node(&self, node: &Node, constraints: &NodeConstraints, resources: &[Name]) -> bool {
        let mut flavors = Vec::new();
        for group in self.groups.iter().filter(|group| resources.iter().any(|name| group.resources.contains(name))) {
            let may_get =
                |quota: &Quota| quota.nominal > 0 || (self.cohort.is_some() && quota.borrowing_limit != Some(0));
            let is_usable = |offer: &&FlavorQuotas| {
                let mut quotas = group.resources.iter().zip(&offer.quotas);
                node.belongs_to(&offer.flavor)
                    && constraints.obstacle(&offer.flavor).is_none()
                    && quotas.all(|(name, quota)| may_get(quota) || !resources.contains(name))
            };
            let before = flavors.len();
            flavors.extend(group.flavors.iter().filter(is_usable).map(|offer| offer.flavor.clone()));
            if flavors.len() == before {
                return false;
            }
        }
        constraints.accept(node, &flavors)
    }

    /// The flavors of these names, each once.
    pub fn flavors_named<'a>(&self, names: impl Iterator<Item = &'a Name> + Clone) -> Vec<Arc<Flavor>> {
        self.flavors().filter(|flavor| names.clone().any(|name| *name == flavor.name)).cloned().collect()
    }
}

/// How much the usage of each resource adds to an account's score.
#[derive(Clone, Debug, PartialEq)]
pub enum ResourceWeights {
    /// A resource counts by the fraction that is used of what the queue could use.
    Fractions,
    /// The weight of one unit of each resource. Each is finite and not negative.
    Given(Vec<(Name, f64)>),
}

impl Default for ClusterQueue {
    fn default() -> Self {
        Self {
            cohort: None,
            groups: Vec::new(),
            weight: 1.0,
            active: true,
            strict: false,
            backfill: None,
            default_limit: None,
            preemption: Preemption::default(),
            fungibility: Fungibility::default(),
            resource_weights: None,
            user_weights: None,
            user_limit: None,
            min_runtime: 0,
            eviction_notice: 0,
            trial_run: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Preemption {
    pub within_queue: VictimPolicy,
    pub reclaim: VictimPolicy,
    pub while_borrowing: Option<BorrowingPreemption>,
}

impl Preemption {
    pub(crate) fn allows_any(self) -> bool {
        [self.within_queue, self.reclaim] != [VictimPolicy::Never; 2]
    }
}

/// Which Workloads a Workload may preempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum VictimPolicy {
    #[default]
    Never,
    LowerPriority,
    LowerOrNewerEqualPriority,
    Any,
}

impl VictimPolicy {
    /// Whether a preemptor of the priority `preemptor` may preempt any Workloads of the priority `victim`.
    pub(crate) fn reaches(self, victim: i64, preemptor: i64) -> bool {
        match self {
            Self::Never => false,
            Self::LowerPriority => victim < preemptor,
            Self::LowerOrNewerEqualPriority => victim <= preemptor,
            Self::Any => true,
        }
    }
}

/// Lets a Workload that must borrow preempt borrowers of lower priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BorrowingPreemption {
    pub max_victim_priority: Option<i64>,
}

/// When to try the next flavor of a group, although the present flavor would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fungibility {
    pub next_if_borrowing: bool,
    pub next_if_preempting: bool,
    /// Among the flavors tried, avoid borrowing before avoiding preemption.
    pub prefer_preemption: bool,
}

impl Fungibility {
    /// Whether a flavor with free quota is chosen over every flavor that needs preemption, wherever it stands.
    pub(crate) fn prefers_free_quota(self) -> bool {
        self.next_if_preempting && !self.prefer_preemption
    }
}

impl Default for Fungibility {
    fn default() -> Self {
        Self { next_if_borrowing: false, next_if_preempting: true, prefer_preemption: false }
    }
}

/// How fast past usage is forgotten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UsageDecay {
    /// With 0, past usage does not count at all.
    pub half_life: Time,
    pub interval: Time,
}

impl UsageDecay {
    /// The weight that the most recent `span` has in the moving average.
    pub(crate) fn share_of(self, span: Time) -> f64 {
        if self.half_life == 0 { 0.0 } else { 1.0 - self.remnant_after(span) }
    }

    pub(crate) fn remnant_after(self, span: Time) -> f64 {
        if self.half_life == 0 { 0.0 } else { (-(span.max(0) as f64) / self.half_life as f64).exp2() }
    }
}

impl Flavor {
    pub(crate) fn levels(&self) -> &[Name] {
        self.topology.as_deref().unwrap_or_default()
    }
}
