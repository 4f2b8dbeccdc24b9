//! Explains why the pods of an admitted Workload do not run, from their statuses and Events.

mod backoff;
mod events;
mod failures;
mod pod_view;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

pub use self::events::{FAILED_UPDATE, WarningEvent, diagnose_events, diagnose_pod_rejection};
use self::failures::PodFailure;
pub use self::pod_view::PodView;
use berth_api::keys;
use berth_model::amounts::several;
use berth_model::unavailable_nodes::{self, UnavailablePool};

use self::pod_view::text;
use crate::answers::{Detail, JobPhase, Why};
use crate::diagnosis::{Actor, Diagnosis};

/// The most distinct pod problems that a report lists.
const MAX_PROBLEMS: usize = 3;
const CRASH_LOOP: &str = "CrashLoopBackOff";

#[derive(Default)]
pub struct ExpectedPods {
    /// The number of pods that the Workload holds quota for.
    pub pods: u64,
    /// Whether an assigned flavor admits only what the nodes have room for.
    pub checks_room: bool,
    /// Why no node of the assigned flavors could hold the pods. Empty if a node could.
    pub mismatches: Vec<String>,
    /// The assigned flavors that have unavailable nodes.
    pub unavailable_pools: Vec<UnavailablePool>,
}

/// The object whose Events may explain more than the pods' statuses do.
#[derive(Debug, PartialEq)]
pub enum EventSubject {
    Job,
    /// The pod with this UID.
    Pod(String),
}

/// Why a pod is not running. The most informative problem comes first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum PodProblem {
    /// A container has run, and failed.
    Crash(String),
    Container(String),
    NoNode(String),
    Gated(String),
    /// The scheduler of this name has not looked at the pod yet.
    AwaitingScheduler(String),
    BeingSetUp,
}

impl PodProblem {
    fn of_container(container: &Value) -> Option<Self> {
        let (name, waiting) = (text(&container["name"]), &container["state"]["waiting"]);
        if failures::is_down(container) {
            return Some(Self::Crash(format!("container {name} has failed")));
        }
        let reason =
            waiting["reason"].as_str().filter(|reason| !["ContainerCreating", "PodInitializing"].contains(reason))?;
        // The pod's name is cut off, so that pods with the same problem are grouped.
        let message = text(&waiting["message"]).split(" pod=").next().unwrap_or_default();
        let words = format!("container {name} is in {reason}: {message}").trim_end_matches([':', ' ']).to_owned();
        Some(if reason == CRASH_LOOP { Self::Crash(words) } else { Self::Container(words) })
    }

    fn of(pod: &PodView) -> Option<Self> {
        let PodView { spec, status, .. } = pod;
        let (failing, refusal) =
            (pod.containers().find_map(Self::of_container), pod.condition("PodScheduled", "False"));
        Some(match (failing, spec.scheduling_gates.first(), refusal) {
            (Some(problem), ..) => problem,
            _ if status.phase == "Running" => return None,
            _ if !spec.node_name.is_empty() => PodProblem::BeingSetUp,
            (_, Some(gate), _) => PodProblem::Gated(text(&gate["name"]).to_owned()),
            (.., Some(refusal)) if refusal["reason"] != "SchedulingGated" => {
                PodProblem::NoNode(text(&refusal["message"]).to_owned())
            }
            _ => PodProblem::AwaitingScheduler(spec.scheduler_name.clone()),
        })
    }

    fn words(&self) -> String {
        match self {
            Self::Crash(words) | Self::Container(words) => words.clone(),
            Self::NoNode(message) => format!("the scheduler finds no node: {message}"),
            Self::Gated(gate) => format!("held by the scheduling gate {gate}"),
            Self::AwaitingScheduler(scheduler) => format!("not placed by {scheduler} yet"),
            Self::BeingSetUp => "being set up on a node".to_owned(),
        }
    }

    fn diagnosis(&self) -> Diagnosis {
        match self {
            Self::Crash(_) | Self::Container(_) => {
                Diagnosis::new(Actor::User, "It is admitted, but a container cannot run")
                    .user_can("fix its image, its command, or the Secrets and ConfigMaps that it uses")
            }
            Self::NoNode(message) if message.to_lowercase().contains("persistentvolumeclaim") => {
                Diagnosis::new(Actor::User, "It is admitted and holds its quota, but its pods wait for a volume")
                    .user_can("create its PersistentVolumeClaim, or find out why the claim is not bound")
            }
            Self::NoNode(_) => {
                Diagnosis::new(Actor::Administrator, "It is admitted and holds its quota, but its pods fit on no node")
                    .user_can("make its pods smaller, or check their selectors, tolerations and volumes")
                    .administrator_can(format!(
                        "set {}=Free on the flavor, to admit only jobs that fit on the nodes",
                        keys::CAPACITY_CHECK
                    ))
            }
            Self::Gated(gate) if !gate.starts_with(berth_api::resources::GROUP) => Diagnosis::new(
                Actor::User,
                "It is admitted and holds its quota, but its pods have a scheduling gate that is not Berth's",
            )
            .user_can(format!("remove the scheduling gate {gate}, or check the controller that should remove it")),
            Self::AwaitingScheduler(scheduler) if scheduler != "default-scheduler" => Diagnosis::new(
                Actor::User,
                "It is admitted and holds its quota, but its scheduler has not placed its pods",
            )
            .user_can(format!("check that the scheduler {scheduler}, its schedulerName, is running")),
            _ => Diagnosis::new(Actor::Nobody, "It is admitted, and its pods are starting"),
        }
    }
}

/// For pods that the scheduler finds no node for. None if Berth knows no more than the scheduler's message says.
fn lack_of_nodes(
    why: &mut Why,
    ExpectedPods { mismatches, unavailable_pools, .. }: &ExpectedPods,
) -> Option<Diagnosis> {
    if !mismatches.is_empty() {
        let cause = format!("It is admitted, but no existing node can hold its pods. {}", mismatches.join(". "));
        return Some(
            Diagnosis::new(Actor::User, cause)
                .user_can("make its pods smaller, or select another flavor's nodes")
                .administrator_can("add a node that fits, unless an autoscaler will"),
        );
    }
    let (whole, partly): (Vec<_>, Vec<_>) =
        unavailable_pools.iter().cloned().partition(UnavailablePool::is_fully_unavailable);
    why.details.extend(partly.iter().map(|pool| Detail::new("nodes", pool.to_string())));
    (!whole.is_empty()).then(|| {
        let cause = format!("It is admitted and holds its quota, but {}", unavailable_nodes::in_words(&whole));
        let administrator_can = whole.iter().map(UnavailablePool::remedy).collect();
        Diagnosis { administrator_can, ..Diagnosis::new(Actor::Administrator, cause) }
    })
}

/// For a job whose pods are all running, or that has no pods. `next_pod` is when its Job replaces a failed pod.
fn diagnose_pod_count(
    why: &mut Why,
    [running, expected]: [u64; 2],
    last: Option<&PodFailure>,
    next_pod: Option<Timestamp>,
) {
    let count = format!("{running} of its {} running", several(expected, "pod"));
    why.diagnosis = match last {
        Some(last) if next_pod.is_some() => last.diagnosis(
            &why.namespace,
            &format!("It is admitted, with {count}; a pod has failed, and its Job waits before it retries"),
        ),
        Some(last) if running < expected => last
            .diagnosis(&why.namespace, &format!("It is admitted, with {count}; a pod has failed and is not replaced")),
        _ if running == 0 && expected > 0 => {
            Diagnosis::new(Actor::Nobody, "It is admitted, but its controller has not created any pod")
                .user_can(format!("run: kubectl describe {} -n {}", why.job, why.namespace))
        }
        _ => {
            why.stage = JobPhase::Running;
            let count = if running < expected { count } else { format!("{} running", several(running, "pod")) };
            Diagnosis::new(Actor::Nobody, format!("It is admitted, with {count}"))
        }
    };
}

/// Completes the report for an admitted Workload. `jobs` are the `batch/v1` Jobs of its failed pods. Returns the object
/// whose Events are worth reading, if any.
pub fn diagnose_pods(
    why: &mut Why,
    (pods, jobs): (&[PodView], &[Value]),
    expected_pods: ExpectedPods,
) -> Option<EventSubject> {
    let (live, all_failures) =
        (Vec::from_iter(pods.iter().filter(|pod| !pod.has_ended())), failures::all_failures(pods));
    let next_pod = jobs.iter().filter_map(|job| backoff::next_pod(job, pods)).min();
    let next_restart = live.iter().flat_map(|pod| pod.containers()).filter_map(backoff::next_restart).min();
    (why.failures, why.next_try) = (failures::summary(&all_failures), next_pod.into_iter().chain(next_restart).min());
    why.details.extend(jobs.iter().find_map(backoff::retries_in_words).map(|words| Detail::new("retries", words)));

    let is_in_backoff = next_pod.is_some_and(|next| next > why.at);
    let lacks_pods = (live.len() as u64) < expected_pods.pods && !is_in_backoff;
    let mut problems = BTreeMap::<_, Vec<_>>::new();
    for (problem, pod) in live.iter().filter_map(|pod| Some((PodProblem::of(pod)?, pod))) {
        problems.entry(problem).or_default().push(pod);
    }
    let Some((worst, stuck)) = problems.first_key_value() else {
        // A Job may need fewer pods than it has quota for. Its failed pods then do not count as unreplaced.
        let unreplaced = all_failures.iter().find(|failure| failure.pod.has_failed());
        let unreplaced = unreplaced.filter(|_| jobs.is_empty() || next_pod.is_some() || live.is_empty());
        diagnose_pod_count(why, [live.len() as u64, expected_pods.pods], unreplaced, next_pod);
        return lacks_pods.then_some(EventSubject::Job);
    };
    let specific = match worst {
        PodProblem::Crash(_) => {
            let last = all_failures.iter().find(|failure| !failure.pod.has_failed());
            last.map(|last| last.diagnosis(&why.namespace, "It is admitted, but a container has failed"))
        }
        PodProblem::NoNode(_) => lack_of_nodes(why, &expected_pods),
        _ => None,
    };
    why.diagnosis = specific.unwrap_or_else(|| worst.diagnosis());
    if expected_pods.checks_room {
        why.diagnosis.administrator_can.retain(|step| !step.contains(keys::CAPACITY_CHECK));
    }
    let subject = match worst {
        _ if lacks_pods && why.diagnosis.actor == Actor::Nobody => Some(EventSubject::Job),
        PodProblem::BeingSetUp => Some(EventSubject::Pod(stuck[0].metadata.uid.clone())),
        PodProblem::Gated(gate) if gate.starts_with(berth_api::resources::GROUP) => {
            Some(EventSubject::Pod(stuck[0].metadata.uid.clone()))
        }
        _ => None,
    };
    let mut listed = Vec::from_iter(problems.iter().take(MAX_PROBLEMS));
    listed.sort_by_key(|(_, pods)| Reverse(pods.len()));
    why.details
        .extend(listed.into_iter().map(|(problem, pods)| Detail::new(several(pods.len(), "pod"), problem.words())));
    subject
}

/// Completes the report for a Workload that has failed.
pub fn diagnose_failure(why: &mut Why, pods: &[PodView]) {
    let all_failures = failures::all_failures(pods);
    why.failures = failures::summary(&all_failures);
    why.diagnosis
        .user_can
        .extend(all_failures.first().into_iter().flat_map(|last| last.diagnosis(&why.namespace, "").user_can));
}
