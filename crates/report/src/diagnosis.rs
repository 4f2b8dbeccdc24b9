//! Turns the reason why a job is pending into advice: who must act, and what they can do.
//!
//! `berth_model::pending` says how to add a reason.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use berth_api::spelling::nearest;
use berth_api::{keys, selector};
use berth_engine::{DependencyProblem, Name, NodeMismatch, Obstacle, QuotaBalance, Reason, Shortage};
use berth_model::amounts::{in_words, number_in_words};
use berth_model::catalog::Catalog;
use berth_model::dependencies::job_of_key;
use berth_model::jobs::JobDigest;
use berth_model::pending::{InactiveReason, PendingReason, ResourceNames, limit_in_words};
use berth_model::resource_quota::{QuotaViolation, ViolationKind};
use berth_model::unavailable_nodes::UnavailablePool;
use serde::{Deserialize, Serialize};

pub const CANNOT_START: &str = "This job can never start unless something changes";

/// The most names that one piece of advice lists.
const MAX_CHOICES: usize = 8;

/// Who must act for the job to start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Actor {
    #[default]
    Nobody,
    User,
    Administrator,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub cause: String,
    #[serde(rename = "mover")]
    pub actor: Actor,
    pub user_can: Vec<String>,
    pub administrator_can: Vec<String>,
}

impl Diagnosis {
    pub fn new(actor: Actor, cause: impl Display) -> Self {
        Self { cause: cause.to_string(), actor, ..Self::default() }
    }

    #[must_use]
    pub fn user_can(mut self, step: impl Display) -> Self {
        self.user_can.push(step.to_string());
        self
    }

    #[must_use]
    pub fn administrator_can(mut self, step: impl Display) -> Self {
        self.administrator_can.push(step.to_string());
        self
    }
}

/// The diagnosis on one line, for warnings and Events.
impl Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.user_can.iter().try_for_each(|step| write!(f, ". You can {step}"))?;
        self.administrator_can.iter().try_for_each(|step| write!(f, ". An administrator can {step}"))
    }
}

/// The known name that is closest to `wrong`, or else a list of the known names.
fn choices<'a>(wrong: &str, known: impl Iterator<Item = &'a String> + Clone) -> Option<String> {
    let names = known.map(String::as_str);
    let listed = || Some(Vec::from_iter(names.clone().take(MAX_CHOICES)).join(" or ")).filter(|all| !all.is_empty());
    nearest(wrong, names.clone()).map(str::to_owned).or_else(listed)
}

fn did_you_mean<'a>(wrong: &str, known: impl Iterator<Item = &'a String>) -> String {
    nearest(wrong, known.map(String::as_str)).map(|name| format!(", or use {name} instead")).unwrap_or_default()
}

pub fn diagnose(catalog: &Catalog, namespace: &str, pending: &PendingReason) -> Diagnosis {
    let of = |actor| Diagnosis::new(actor, pending);
    match pending {
        PendingReason::NoQueueNamed => without_queue(catalog, namespace, "", "It names no LocalQueue"),
        PendingReason::NoLocalQueue { name, .. } => without_queue(
            catalog,
            namespace,
            name,
            format_args!("There is no LocalQueue {name} in namespace {namespace}"),
        ),
        PendingReason::NamespaceTerminating(_) => of(Actor::User).user_can("submit it in another namespace"),
        PendingReason::LocalQueueStopped(name) => {
            of(Actor::Administrator).administrator_can(format!("run: berth resume localqueue {name} -n {namespace}"))
        }
        PendingReason::NoClusterQueue { name, .. } => of(Actor::Administrator).administrator_can(format!(
            "create ClusterQueue {name}{}",
            did_you_mean(name, catalog.cluster_queues.keys())
        )),
        PendingReason::ClusterQueueInactive { name, why } => {
            of(Actor::Administrator).administrator_can(activation_step(catalog, name, why))
        }
        PendingReason::NamespaceNotSelected { queue, .. } => {
            let wanted = catalog.cluster_queues.get(queue).and_then(|queue| queue.spec.namespace_selector.as_ref());
            of(Actor::Administrator).administrator_can(match wanted.map(selector::to_string) {
                Some(labels) => format!("label namespace {namespace} to match {labels}, or widen that selector"),
                None => format!("give ClusterQueue {queue} a namespaceSelector; {{}} matches all"),
            })
        }
        PendingReason::NoWorkers(_) | PendingReason::Invalid(_) | PendingReason::PodsRefused { .. } => of(Actor::User),
        PendingReason::Devices { why, .. } if why.is_for_user() => of(Actor::User),
        PendingReason::BudgetSpent { spent, .. } if spent.renews_at.is_some() => {
            of(Actor::Nobody).administrator_can(format!("raise the LocalQueue's {}", keys::BUDGET))
        }
        PendingReason::ResourceQuota(violation) => {
            Diagnosis { cause: pending.to_string(), ..diagnose_quota_violation(violation, namespace) }
        }
        PendingReason::MissingPods => {
            of(Actor::User).user_can("create new pods to replace the pods that failed or were deleted")
        }
        PendingReason::NodesUnavailable { pools, .. } => Diagnosis {
            administrator_can: pools.iter().map(UnavailablePool::remedy).collect(),
            ..of(Actor::Administrator)
        },
        PendingReason::Gated(_) => {
            of(Actor::Administrator).administrator_can("check the controllers that should remove these gates")
        }
        PendingReason::Devices { .. } | PendingReason::BudgetSpent { .. } | PendingReason::UnreadableKind(_) => {
            of(Actor::Administrator)
        }
        PendingReason::FailedChecks(_) | PendingReason::Variants(_) => of(Actor::Nobody),
        PendingReason::InQueue { queue, reason } => diagnose_in_queue(catalog, of(Actor::Nobody), queue, reason),
    }
}

/// Adds the actor and the advice for a reason that the scheduler found.
fn diagnose_in_queue(catalog: &Catalog, diagnosis: Diagnosis, queue: &str, reason: &Reason) -> Diagnosis {
    let by = |actor| Diagnosis { actor, ..diagnosis.clone() };
    match reason {
        Reason::QueueInactive => by(Actor::Administrator),
        Reason::PreemptionGated => by(Actor::Nobody),
        Reason::Uncovered { resource, .. } => {
            let covered =
                catalog.cluster_queues.get(queue).into_iter().flat_map(|queue| queue.spec.covered_resources());
            by(Actor::User)
                .user_can(format!("remove its request for {resource}{}", did_you_mean(resource, covered)))
                .administrator_can(format!("add {resource} to the quota of ClusterQueue {queue}"))
        }
        Reason::NoFlavor { flavors, .. } if reason.is_permanent() => {
            let user_can = steps(flavors, user_step);
            let administrator_can = steps(flavors, |obstacle| match obstacle {
                Obstacle::TooLarge(_) => Some("raise the queue's quota of flavor".to_owned()),
                Obstacle::Nodes(NodeMismatch::NoNode) => Some("add nodes to flavor".to_owned()),
                _ => None,
            });
            let actor = if user_can.is_empty() { Actor::Administrator } else { Actor::User };
            Diagnosis { actor, user_can, administrator_can, ..diagnosis }
        }
        Reason::Unschedulable { flavors, .. } => {
            let may_grow = flavors.iter().any(|(_, mismatch)| mismatch.lacks_pool());
            let obstacles = flavors.iter().map(|(name, mismatch)| (name.clone(), Obstacle::Nodes(mismatch.clone())));
            let actor = if may_grow { Actor::Administrator } else { Actor::User };
            Diagnosis { actor, user_can: steps(&Vec::from_iter(obstacles), user_step), ..diagnosis }.administrator_can(
                format!(
                    "add a node that fits, or set {} on the flavor if an autoscaler can add one",
                    keys::NODE_SHAPES
                ),
            )
        }
        Reason::UserLimit(limit) => {
            let raise = format!("raise {} in the queue's {}", limit.resource, keys::PER_USER_LIMIT);
            let diagnosis = match limit.is_too_large() {
                true if limit.most == 0 => by(Actor::Administrator),
                true => {
                    by(Actor::User).user_can(format!("request at most {}", limit_in_words(&limit.resource, limit.most)))
                }
                false => diagnosis.user_can(format!(
                    "cancel another job; the user holds {} now",
                    limit_in_words(&limit.resource, limit.held)
                )),
            };
            diagnosis.administrator_can(raise)
        }
        Reason::Dependency(unmet) if unmet.problem.is_some() => {
            let again = unmet.problem == Some(DependencyProblem::OtherOutcome);
            let again = again.then(|| format!("delete {} and submit it again", job_of_key(&unmet.dependency.job)));
            Diagnosis { user_can: Vec::from_iter(again), ..by(Actor::User) }
                .user_can(format!("change or remove its annotation {}", keys::AFTER))
        }
        Reason::Dependency(unmet) if unmet.is_missing => by(Actor::User).user_can(format!(
            "submit {}, or correct the annotation {}",
            job_of_key(&unmet.dependency.job),
            keys::AFTER
        )),
        // These pass by themselves.
        Reason::Dependency(_)
        | Reason::Behind
        | Reason::Preempting
        | Reason::PreemptionCycle
        | Reason::VictimsProtected
        | Reason::QuotaKept
        | Reason::WouldDelay { .. }
        | Reason::AnotherIsStarting
        | Reason::NoFlavor { .. } => diagnosis,
    }
}

/// Why a job is not queued. None if it should be queued, either by itself or through an ancestor.
pub fn why_not_queued(catalog: &Catalog, namespace: &str, job: &JobDigest) -> Option<Diagnosis> {
    let (settings, kind) = (&catalog.settings, job.kind);
    let by_administrator =
        |cause: String, step: String| Diagnosis::new(Actor::Administrator, cause).administrator_can(step);
    Some(if !kind.is_enabled(settings) {
        by_administrator(
            format!("Berth is not set up to queue the kind {}", kind.kind),
            format!("add {} to the Configuration's integrations.frameworks", kind.framework),
        )
    } else if catalog.namespace_policy(namespace).is_some_and(|namespace_policy| !namespace_policy.is_managed) {
        let wanted = selector::to_string(&settings.managed_jobs_namespace_selector);
        by_administrator(
            format!("Berth does not queue jobs in namespace {namespace}"),
            format!("label the namespace to match {wanted}"),
        )
    } else if !kind.asks_for_queue(job.queue.is_some(), settings) {
        let mut diagnosis =
            without_queue(catalog, namespace, "", "It names no LocalQueue, so Berth does not manage it");
        // The queue of a job that is not suspended cannot be changed.
        for step in diagnosis.user_can.iter_mut().filter(|_| !job.is_suspended) {
            *step = format!("delete it, {step}, and submit it again");
        }
        diagnosis
    } else if job.is_exempt {
        Diagnosis::new(
            Actor::Nobody,
            "It has no pods of its own, or it was created before Berth began to queue its kind",
        )
    } else {
        return None;
    })
}

fn without_queue(catalog: &Catalog, namespace: &str, wrong: &str, cause: impl Display) -> Diagnosis {
    match choices(wrong, catalog.local_queues.get(namespace).into_iter().flat_map(|queues| queues.keys())) {
        Some(names) => Diagnosis::new(Actor::User, cause).user_can(format!("set its label {} to {names}", keys::QUEUE)),
        None => Diagnosis::new(Actor::Administrator, cause)
            .administrator_can(format!("create a LocalQueue in namespace {namespace}, which has none")),
    }
}

/// What an administrator can do to activate an inactive ClusterQueue.
pub fn activation_step(catalog: &Catalog, queue: &str, why: &InactiveReason) -> String {
    let first = |names: &[String]| names.first().cloned().unwrap_or_default();
    match why {
        InactiveReason::Stopped => format!("run: berth resume clusterqueue {queue}"),
        InactiveReason::Terminating => "point its LocalQueues to another ClusterQueue".to_owned(),
        InactiveReason::MissingFlavors(names) => {
            format!(
                "create ResourceFlavor {}{}",
                names.join(" and "),
                did_you_mean(&first(names), catalog.flavors.keys())
            )
        }
        InactiveReason::MissingChecks(names) => format!("create AdmissionCheck {}", names.join(" and ")),
        InactiveReason::MissingTopologies(names) => format!("create Topology {}", names.join(" and ")),
        InactiveReason::InactiveChecks(names) => format!("run: kubectl describe admissioncheck {}", names.join(" ")),
        InactiveReason::Cohort(name, _) => format!("run: kubectl edit cohort {name}"),
        InactiveReason::Invalid(_) | InactiveReason::MultiKueue { .. } => {
            format!("run: kubectl edit clusterqueue {queue}")
        }
    }
}

fn diagnose_quota_violation(violation: &QuotaViolation, namespace: &str) -> Diagnosis {
    let QuotaViolation { quota, resource, kind } = violation;
    let raise = format!("raise {resource} in ResourceQuota {quota}: kubectl edit resourcequota {quota} -n {namespace}");
    match kind {
        ViolationKind::Unstated { container } => {
            Diagnosis::new(Actor::User, violation).user_can(format!("set {resource} for container {container}"))
        }
        ViolationKind::TooLarge { hard, .. } => Diagnosis::new(Actor::Administrator, violation)
            .user_can(format!("request at most {hard} {resource} in total"))
            .administrator_can(raise),
        ViolationKind::InUse { .. } => Diagnosis::new(Actor::Administrator, violation)
            .user_can(format!("stop other pods of namespace {namespace}, or wait until they end"))
            .administrator_can(raise),
    }
}

/// Lists each distinct step once, followed by the flavors that it applies to.
fn steps(flavors: &[(Name, Obstacle)], step: impl Fn(&Obstacle) -> Option<String>) -> Vec<String> {
    let mut all = BTreeMap::<_, Vec<&str>>::new();
    for (flavor, obstacle) in flavors {
        step(obstacle).into_iter().for_each(|step| all.entry(step).or_default().push(flavor));
    }
    all.into_iter().map(|(step, flavors)| format!("{step} {}", flavors.join(" or "))).collect()
}

fn user_step(obstacle: &Obstacle) -> Option<String> {
    let most = |shortages: &[Shortage]| {
        let each = shortages.iter().map(|short| (short.offered > 0).then(|| in_words(&short.resource, short.offered)));
        each.collect::<Option<Vec<_>>>().map(|all| all.join(" and "))
    };
    let step = match obstacle {
        Obstacle::Taint(taint) => format!("add a toleration for {}", taint.key),
        Obstacle::Label { key, .. } => format!("change its node selector or affinity for {key}"),
        Obstacle::TooLarge(shortages) => format!("request at most {} in total", most(shortages)?),
        Obstacle::Nodes(NodeMismatch::TooLarge(shortages) | NodeMismatch::TooLargeForBestNode(shortages)) => {
            format!("request at most {} per pod", most(shortages)?)
        }
        Obstacle::Nodes(NodeMismatch::RuledOut) => "change its tolerations, node selector or affinity".to_owned(),
        Obstacle::Nodes(NodeMismatch::TooFewDevices(_)) => "claim fewer or other devices for each pod".to_owned(),
        Obstacle::Nodes(NodeMismatch::TooMany(_)) => "request fewer pods or a wider topology level".to_owned(),
        Obstacle::NoTopology | Obstacle::NoLevel(_) | Obstacle::OnlyTopology => {
            "change its topology annotation".to_owned()
        }
        Obstacle::Nodes(NodeMismatch::NoNode)
        | Obstacle::NoNodeYet(_)
        | Obstacle::RunsElsewhere
        | Obstacle::NotAllowed
        | Obstacle::Reserved { .. }
        | Obstacle::InUse(_)
        | Obstacle::NoFreeDevices(..)
        | Obstacle::NoRoom(_) => {
            return None;
        }
    };
    Some(step + ", to be eligible for")
}

/// Why a Workload cannot get one flavor, with the current usage.
pub fn obstacle_in_words(queue: &str, balances: &[QuotaBalance], (flavor, obstacle): &(Name, Obstacle)) -> String {
    let shortage = |Shortage { resource, asked, offered }: &Shortage| {
        let number = |amount| number_in_words(resource, amount);
        let free = if *offered > 0 { format!("quota for only {}", number(*offered)) } else { "no quota".to_owned() };
        let needs = format!("needs {}; {free} is free", in_words(resource, *asked));
        let Some(balance) = balances.iter().find(|balance| (&balance.flavor, &balance.resource) == (flavor, resource))
        else {
            return needs;
        };
        let lent = if balance.lends > 0 { format!(", has lent {},", number(balance.lends)) } else { String::new() };
        let borrowing = match offered - (balance.owns - balance.uses - balance.lends).max(0) {
            more @ 1.. => format!("can borrow {} more", number(more)),
            _ => "cannot borrow more".to_owned(),
        };
        let (uses, owns) = (number(balance.uses), number(balance.owns));
        format!("{needs} (ClusterQueue {queue} owns {owns}, uses {uses}{lent} and {borrowing})")
    };
    let message = ResourceNames::Short.obstacle(flavor, obstacle);
    match obstacle {
        Obstacle::InUse(shortages) => Vec::from_iter(shortages.iter().map(shortage)).join(". It also "),
        Obstacle::NoFreeDevices(..) | Obstacle::NoRoom(_) | Obstacle::Reserved { .. } => message,
        Obstacle::NoNodeYet(_) => format!("{message} (fits only if the pool grows)"),
        _ => format!("{message} (never fits)"),
    }
}
