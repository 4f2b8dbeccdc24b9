//! Why a Workload is pending: the reason as a value, and the one place that turns it into a message.
//!
//! To add a reason:
//!
//! 1. Add a variant to [`PendingReason`], and return it from the code that finds the problem, such as
//!    `catalog/routing.rs`.
//! 2. Build. The compiler asks for its `category`, its `code` and its message in this file, and for the advice in
//!    `diagnose` in the `report` crate's `diagnosis.rs`. [`PendingCategory`] says what each category affects.
//! 3. Test it in the controller's `simulation/scripted/`, and add it to `docs/reference/why.md` and `docs/administrators/troubleshooting.md`.
//!    A new label or annotation goes into the `api` crate's `keys.rs` and `docs/reference/annotations-and-flags.md`.
//!
//! A reason that the scheduler finds is a variant of the engine's [`Reason`] instead. The compiler then asks for its
//! `is_permanent` in the engine, and again for its category and message here and for its advice in `diagnose`.
//!
//! The Workload's condition and Event, the metrics, `berth why`, `queue`, `plan` and the simulator need no change.
//! `berth doctor` reports each reason that routing gives for a LocalQueue, if its advice has a step for administrators.
//! Leave numbers that change while a Workload is pending out of a message, since each change costs a write.

mod dependencies;
mod devices;
mod fine_codes;
mod flavors;
mod inactive;

use std::fmt::{self, Display};

use berth_engine::{ExceededLimit, JOBS, Name, Obstacle, PODS, Reason, SpentBudget};
use serde::{Deserialize, Serialize};

pub use self::devices::DeviceError;
pub use self::flavors::{ResourceNames, reservation_in_words, time_in_words};
pub use self::inactive::InactiveReason;
use berth_api::problem::Problems;

use crate::accounting::date_of;
use crate::amounts::{in_words, several};
use crate::resource_quota::{QuotaViolation, ViolationKind};
use crate::unavailable_nodes::{self, UnavailablePool, UnavailablePools};

pub const PROVISIONAL: &str = "Until a node can hold its pods, the job gets only quota that no other job can use";

/// Why a Workload has no quota.
#[derive(Clone, Debug, PartialEq)]
pub enum PendingReason {
    NamespaceTerminating(String),
    NoQueueNamed,
    NoLocalQueue {
        name: String,
        namespace: String,
    },
    LocalQueueStopped(String),
    NoClusterQueue {
        name: String,
        local: String,
    },
    ClusterQueueInactive {
        name: String,
        why: InactiveReason,
    },
    NamespaceNotSelected {
        queue: String,
        namespace: String,
    },
    Invalid(Problems),
    /// The API server would reject the pods of this pod set.
    PodsRefused {
        pod_set: Name,
        violations: Vec<String>,
    },
    /// A ResourceQuota of the Workload's namespace would reject some of its pods.
    ResourceQuota(Box<QuotaViolation>),
    Devices {
        pod_set: Name,
        why: DeviceError,
    },
    BudgetSpent {
        local: String,
        spent: SpentBudget,
    },
    /// Berth cannot list the kind of the Workload's owner.
    UnreadableKind(&'static str),
    /// Its job is left to MultiKueue, and this ClusterQueue sends no job to a worker.
    NoWorkers(Name),
    Gated(String),
    /// Some pods of the Workload's pod group are missing.
    MissingPods,
    /// Under concurrent admission, the Workload's variants wait in its place. Holds why the one for the best flavor does.
    Variants(Option<String>),
    /// These admission checks reported Retry or Rejected while the Workload had no quota, or was being evicted.
    FailedChecks(Vec<String>),
    /// The Workload is in its pending queue, but every node of the flavors that it could get is unavailable.
    NodesUnavailable {
        queue: Name,
        pools: Vec<UnavailablePool>,
    },
    InQueue {
        queue: Name,
        reason: Reason,
    },
}

/// A coarse class of [`PendingReason`]. The variants' names are public: they are `ground` in the JSON of `berth why`,
/// and a label of the metric that counts waiting Workloads. The category also ends the headline of `berth why`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PendingCategory {
    /// Its queue or its namespace has too little quota left. For this and the next two, `berth why` lists what runs.
    Quota,
    /// The nodes have no room for its pods.
    Nodes,
    /// Another Workload or a reservation goes first.
    Turn,
    /// It waits for its victims to stop, or to lose their protection.
    Preemption,
    /// A budget of its LocalQueue is spent.
    Budget,
    /// Its user holds as much as a queue allows each user.
    UserLimit,
    /// It waits for another job.
    Dependency,
    /// The room that it needs is reserved for maintenance, or for other queues.
    Reservation,
    /// Its queue is stopped. For `berth doctor` this is a warning, and any other category is a problem.
    Stopped,
    /// Something else must happen first, such as the removal of a gate. The headline adds no words for it.
    Gated,
    /// It was evicted, and is queued again after a pause.
    Backoff,
    /// Its admission checks have not passed.
    Checks,
    /// The job refers to an object that does not exist, or its queue is invalid. For this and the next, the job is
    /// said never to start as things stand.
    Misconfigured,
    /// No flavor of the job's queue could ever hold the job.
    Impossible,
    /// It has not been evaluated yet.
    #[default]
    Unjudged,
}

impl PendingCategory {
    /// The value of the label `reason` of the metric that counts waiting Workloads.
    pub fn label(self) -> &'static str {
        match self {
            Self::Quota => "Quota",
            Self::Nodes => "Nodes",
            Self::Turn => "Turn",
            Self::Preemption => "Preemption",
            Self::Budget => "Budget",
            Self::UserLimit => "UserLimit",
            Self::Dependency => "Dependency",
            Self::Reservation => "Reservation",
            Self::Stopped => "Stopped",
            Self::Gated => "Gated",
            Self::Backoff => "Backoff",
            Self::Checks => "Checks",
            Self::Misconfigured => "Misconfigured",
            Self::Impossible => "Impossible",
            Self::Unjudged => "Unjudged",
        }
    }

    pub fn is_permanent(self) -> bool {
        matches!(self, Self::Misconfigured | Self::Impossible)
    }
}

impl PendingReason {
    pub fn category(&self) -> PendingCategory {
        match self {
            Self::LocalQueueStopped(_) | Self::ClusterQueueInactive { why: InactiveReason::Stopped, .. } => {
                PendingCategory::Stopped
            }
            Self::BudgetSpent { .. } => PendingCategory::Budget,
            Self::Variants(_) => PendingCategory::Quota,
            Self::ResourceQuota(violation) if violation.is_permanent() => PendingCategory::Impossible,
            Self::ResourceQuota(_) => PendingCategory::Quota,
            Self::Gated(_) | Self::MissingPods => PendingCategory::Gated,
            Self::NodesUnavailable { .. } => PendingCategory::Nodes,
            Self::FailedChecks(_) | Self::ClusterQueueInactive { why: InactiveReason::InactiveChecks(_), .. } => {
                PendingCategory::Checks
            }
            Self::InQueue { reason, .. } => match reason {
                _ if reason.is_permanent() => PendingCategory::Impossible,
                Reason::Behind | Reason::WouldDelay { .. } | Reason::AnotherIsStarting => PendingCategory::Turn,
                Reason::PreemptionGated | Reason::Preempting | Reason::VictimsProtected => PendingCategory::Preemption,
                Reason::Unschedulable { .. } => PendingCategory::Nodes,
                Reason::UserLimit(_) => PendingCategory::UserLimit,
                Reason::Dependency(_) => PendingCategory::Dependency,
                Reason::NoFlavor { flavors, .. } if is_reserved(flavors) => PendingCategory::Reservation,
                Reason::NoFlavor { flavors, .. } if !lacks_quota(flavors) => PendingCategory::Nodes,
                Reason::NoFlavor { .. } | Reason::PreemptionCycle | Reason::QuotaKept => PendingCategory::Quota,
                Reason::QueueInactive | Reason::Uncovered { .. } => PendingCategory::Impossible,
            },
            Self::NoQueueNamed
            | Self::NoLocalQueue { .. }
            | Self::NoClusterQueue { .. }
            | Self::ClusterQueueInactive { .. }
            | Self::NamespaceNotSelected { .. }
            | Self::NamespaceTerminating(_)
            | Self::Invalid(_)
            | Self::PodsRefused { .. }
            | Self::Devices { .. }
            | Self::NoWorkers(_)
            | Self::UnreadableKind(_) => PendingCategory::Misconfigured,
        }
    }

    /// Whether the Workload waits until somebody changes it or its queue.
    pub fn needs_action(&self) -> bool {
        match self {
            Self::MissingPods | Self::ClusterQueueInactive { .. } | Self::LocalQueueStopped(_) => true,
            Self::BudgetSpent { spent, .. } => spent.renews_at.is_none(),
            // A pool that has no node at all may be one that an autoscaler is about to grow.
            Self::InQueue { reason: Reason::Unschedulable { flavors, .. }, .. } => {
                !flavors.iter().any(|(_, mismatch)| mismatch.lacks_pool())
            }
            _ => self.category().is_permanent(),
        }
    }

    /// For a list of many jobs. A wait for flavors is told by their names alone.
    pub fn summary(&self) -> String {
        let (reason, flavors) = match self {
            Self::InQueue { reason: reason @ Reason::NoFlavor { flavors, .. }, .. } => (reason, flavors),
            Self::InQueue { reason: Reason::Unschedulable { .. }, .. } => {
                return "No node that exists now can hold its pods".to_owned();
            }
            _ => return self.to_string(),
        };
        let awaited = Vec::from_iter(flavors.iter().filter(|(_, why)| why.is_temporary()).map(|(flavor, _)| &**flavor));
        match lacks_quota(flavors) {
            _ if is_reserved(flavors) => self.to_string(),
            true => format!("Waiting for quota of {}", awaited.join(" or ")),
            false if reason.is_permanent() => self.to_string(),
            false => format!("Waiting for room on {} nodes", awaited.join(" or ")),
        }
    }

    /// The `message` of the condition `QuotaReserved`. Unlike the text for people, it has each resource's exact name.
    pub fn condition_message(&self) -> String {
        let Self::InQueue { queue, reason } = self else { return self.to_string() };
        fmt::from_fn(|f| write_scheduler_reason(f, queue, reason, ResourceNames::Exact)).to_string()
    }

    /// The `reason` of the condition `QuotaReserved`, as Kueue gives it. A reason that Kueue lacks gets `Inadmissible`
    /// if somebody must change an object, and `Pending` if it can pass by itself.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NoQueueNamed
            | Self::NoLocalQueue { .. }
            | Self::LocalQueueStopped(_)
            | Self::NoClusterQueue { .. }
            | Self::ClusterQueueInactive { .. }
            | Self::NamespaceTerminating(_)
            | Self::Invalid(_)
            | Self::Devices { .. }
            | Self::NoWorkers(_)
            | Self::UnreadableKind(_) => "Inadmissible",
            Self::Gated(_) => "AdmissionGated",
            Self::InQueue { reason: Reason::AnotherIsStarting, .. } => "Waiting",
            Self::NamespaceNotSelected { .. }
            | Self::FailedChecks(_)
            | Self::Variants(_)
            | Self::MissingPods
            | Self::ResourceQuota(_)
            | Self::PodsRefused { .. }
            | Self::BudgetSpent { .. }
            | Self::NodesUnavailable { .. }
            | Self::InQueue { .. } => "Pending",
        }
    }
}

impl Display for PendingReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoQueueNamed => {
                write!(f, "It names no LocalQueue; give the job the label {}", berth_api::keys::QUEUE)
            }
            Self::NoLocalQueue { name, namespace } => {
                write!(f, "There is no LocalQueue {name} in namespace {namespace}; create it, or name another")
            }
            Self::LocalQueueStopped(name) => write!(f, "LocalQueue {name} is stopped by its stopPolicy"),
            Self::NoClusterQueue { name, local } => {
                write!(f, "LocalQueue {local} points to ClusterQueue {name}, which does not exist")
            }
            Self::ClusterQueueInactive { name, why } => write!(f, "ClusterQueue {name} is inactive: {why}"),
            Self::NamespaceNotSelected { queue, namespace } => {
                write!(f, "The namespaceSelector of ClusterQueue {queue} does not match namespace {namespace}")
            }
            Self::Invalid(problems) => write!(f, "The Workload is not valid: {problems}"),
            Self::NamespaceTerminating(name) => write!(f, "Namespace {name} is being deleted"),
            Self::PodsRefused { pod_set, violations } => {
                write!(f, "Kubernetes would refuse the pods of pod set {pod_set}: {}", violations.join("; "))
            }
            // The current usage is left out, so that the message need not be written again when the usage changes.
            Self::ResourceQuota(violation)
                if let QuotaViolation { quota, resource, kind: ViolationKind::InUse { asked, hard, .. } } =
                    &**violation =>
            {
                write!(
                    f,
                    "Waiting for room in ResourceQuota {quota}: its pods need {asked} {resource}. The namespace may \
                     use {hard}, and its other pods use too much of that"
                )
            }
            Self::ResourceQuota(violation) => violation.fmt(f),
            Self::Devices { pod_set, why } => write!(f, "The devices of pod set {pod_set} cannot be counted: {why}"),
            Self::BudgetSpent { local, spent: SpentBudget { name: budget, renews_at, .. } } => {
                write!(f, "LocalQueue {local} has spent its budget {budget}; ")?;
                match renews_at {
                    Some(moment) => write!(f, "it renews on {} at 00:00 UTC", date_of(*moment)),
                    None => write!(f, "an administrator must raise {}", berth_api::keys::BUDGET),
                }
            }
            Self::UnreadableKind(kind) => {
                write!(f, "It belongs to a {kind}, and Berth cannot list that kind; Berth's log says why")
            }
            Self::NoWorkers(queue) => write!(
                f,
                "Its job was submitted to run on a worker cluster, and ClusterQueue {queue} has no MultiKueue admission check; submit the job again"
            ),
            Self::MissingPods => {
                write!(f, "Some pods of its group are missing; it gets no quota until they are created again")
            }
            Self::Variants(why) => {
                write!(f, "Waiting for any flavor, with one Workload in the queue for each")?;
                why.iter().try_for_each(|why| write!(f, ". For the first: {why}"))
            }
            Self::Gated(gates) => write!(f, "Held until these admission gates are removed: {gates}"),
            Self::FailedChecks(names) => {
                write!(f, "Admission check {} asked for a pause; the job is queued again afterwards", names.join(", "))
            }
            Self::NodesUnavailable { queue, pools } => {
                write!(
                    f,
                    "Waiting for room on the nodes in ClusterQueue {queue}: {}",
                    unavailable_nodes::in_words(pools)
                )
            }
            Self::InQueue { queue, reason } => write_scheduler_reason(f, queue, reason, ResourceNames::Short),
        }
    }
}

/// Whether any flavor is blocked by quota that is in use, as opposed to only by its nodes.
fn lacks_quota(flavors: &[(Name, Obstacle)]) -> bool {
    flavors.iter().any(|(_, obstacle)| matches!(obstacle, Obstacle::InUse(_)))
}

/// Whether a Reservation keeps the Workload from every flavor that it waits for.
fn is_reserved(flavors: &[(Name, Obstacle)]) -> bool {
    let mut awaited = flavors.iter().filter(|(_, obstacle)| obstacle.is_temporary()).peekable();
    awaited.peek().is_some() && awaited.all(|(_, obstacle)| matches!(obstacle, Obstacle::Reserved { .. }))
}

/// An amount of a resource of a limit for each user: `4 GPUs`, `10 jobs`.
pub fn limit_in_words(resource: &str, amount: berth_engine::Amount) -> String {
    match resource {
        JOBS => several(amount, "job"),
        PODS => several(amount, "pod"),
        _ => in_words(resource, amount),
    }
}

/// What the user holds is left out, so that the message stays true while the user's other jobs come and go.
fn write_user_limit(f: &mut fmt::Formatter<'_>, queue: &str, limit: &ExceededLimit) -> fmt::Result {
    let ExceededLimit { user, local_queue, resource, most, asked, .. } = limit;
    let place = match local_queue.as_ref().and_then(|name| name.split_once('/')) {
        Some((_, local)) => format!("LocalQueue {local}"),
        None => format!("ClusterQueue {queue}"),
    };
    let rule = format!(
        "{place} lets each user hold at most {} ({}: {resource}={})",
        limit_in_words(resource, *most),
        berth_api::keys::PER_USER_LIMIT,
        crate::amounts::quantity(resource, *most),
    );
    if limit.is_too_large() {
        write!(f, "Cannot start for user {user}: it needs {}, and {rule}", limit_in_words(resource, *asked))
    } else {
        write!(f, "Waiting for other jobs of user {user} to end: {rule}")
    }
}

/// The message for a reason that the scheduler found.
fn write_scheduler_reason(
    f: &mut fmt::Formatter<'_>,
    queue: &str,
    reason: &Reason,
    names: ResourceNames,
) -> fmt::Result {
    match reason {
        Reason::QueueInactive => write!(f, "ClusterQueue {queue} is not admitting jobs"),
        Reason::Behind => {
            write!(f, "Waiting for its turn: ClusterQueue {queue} must first admit a Workload ahead of it")
        }
        Reason::Preempting => {
            write!(f, "Waiting for the Workloads that it preempted to stop; it gets their quota then")
        }
        Reason::PreemptionGated => write!(
            f,
            "Waiting for quota in ClusterQueue {queue}: it will preempt other Workloads once its preemptionGates are open"
        ),
        Reason::PreemptionCycle => write!(
            f,
            "Waiting for quota in ClusterQueue {queue}: it does not preempt, because the preempted Workloads would \
             then preempt others in an endless cycle"
        ),
        Reason::VictimsProtected => write!(
            f,
            "Waiting for quota in ClusterQueue {queue}: it will preempt other Workloads once they have had their \
             minimum run time ({})",
            berth_api::keys::MIN_RUNTIME
        ),
        Reason::QuotaKept => write!(
            f,
            "Waiting for quota in ClusterQueue {queue}: the free quota is kept for another Workload that goes first"
        ),
        Reason::WouldDelay { has_limit } => {
            let advice = if *has_limit { "a shorter time limit" } else { "a time limit" };
            write!(
                f,
                "Waiting for its turn in ClusterQueue {queue}: it fits, but could delay a Workload that has a \
                 backfill reservation. With {advice} (label {}) it may start sooner",
                berth_api::keys::TIME_LIMIT
            )
        }
        Reason::AnotherIsStarting => write!(f, "Waiting until the pods of every admitted Workload are ready"),
        Reason::UserLimit(limit) => write_user_limit(f, queue, limit),
        Reason::Dependency(unmet) => dependencies::write(f, unmet),
        Reason::Uncovered { pod_set, resource } => {
            write!(f, "Pod set {pod_set} requests {resource}; ClusterQueue {queue} has no quota for that resource")
        }
        Reason::Unschedulable { pod_set, flavors } => {
            let each = Vec::from_iter(flavors.iter().map(|(flavor, mismatch)| names.mismatch(flavor, mismatch)));
            write!(
                f,
                "Waiting for a node, or for idle quota in ClusterQueue {queue}: pod set {pod_set} {}. {PROVISIONAL}",
                each.join(". It ")
            )
        }
        Reason::NoFlavor { pod_set, flavors } => {
            let opening = match lacks_quota(flavors) {
                true => "Waiting for quota",
                false if is_reserved(flavors) => "Waiting for a reservation to end",
                false if reason.is_permanent() => "Cannot start",
                false => "Waiting for room on the nodes",
            };
            // The flavors that it waits for come before those that it can never get.
            let (awaited, ruled_out): (Vec<_>, Vec<_>) = flavors.iter().partition(|(_, why)| why.is_temporary());
            // A variant is for one flavor, and the others are no news.
            let is_news = |(_, why): &&(Name, Obstacle)| {
                *why != Obstacle::NotAllowed || flavors.iter().all(|(_, other)| other == why)
            };
            let in_order = awaited.into_iter().chain(ruled_out).filter(is_news);
            let each = Vec::from_iter(in_order.map(|(flavor, obstacle)| names.obstacle(flavor, obstacle)));
            write!(f, "{opening} in ClusterQueue {queue}: pod set {pod_set} {}", each.join(". It "))
        }
    }
}

impl UnavailablePools {
    /// The reason of a Workload in a pending queue. It blames unavailable nodes only if the Workload has no other
    /// flavor to wait for.
    pub fn wait(&self, queue: Name, reason: Reason) -> PendingReason {
        let Reason::NoFlavor { flavors, .. } = &reason else { return PendingReason::InQueue { queue, reason } };
        let pools = flavors.iter().filter(|(_, obstacle)| obstacle.is_temporary()).map(|(flavor, obstacle)| {
            self.get(flavor).filter(|pool| pool.is_fully_unavailable() && obstacle.lacks_room()).cloned()
        });
        match pools.collect::<Option<Vec<_>>>() {
            Some(pools) if !pools.is_empty() => PendingReason::NodesUnavailable { queue, pools },
            _ => PendingReason::InQueue { queue, reason },
        }
    }
}
