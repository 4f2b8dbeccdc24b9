//! Why the pods of an admitted Workload do not run, by what Kubernetes says of them.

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
use self::failures::Incident;
pub use self::pod_view::PodView;
use berth_api::keys;
use berth_model::amounts::several;
use berth_model::unavailable_nodes::{self, UnavailablePool};

use self::pod_view::text;
use crate::answers::{Detail, JobPhase, Why};
use crate::diagnosis::{Actor, Diagnosis};

/// The most ways of being stuck that are told.
const MAX_TROUBLES: usize = 3;
const CRASH_LOOP: &str = "CrashLoopBackOff";

#[derive(Default)]
pub struct ExpectedPods {
    /// How many the Workload holds quota for.
    pub pods: u64,
    /// Why no node of their flavors could hold them, if that is so.
    pub mismatches: Vec<String>,
    /// Among their flavors.
    pub unavailable_pools: Vec<UnavailablePool>,
}

/// Whose Events may say more than the pods do.
#[derive(Debug, PartialEq)]
pub enum EventSubject {
    Job,
    /// By its UID.
    Pod(String),
}

/// From the most telling to the least.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Trouble {
    /// A container has run, and failed.
    Crash(String),
    Container(String),
    NoNode(String),
    Gated(String),
    /// By the scheduler of this name.
    Unjudged(String),
    BeingSetUp,
}

impl Trouble {
    fn of_container(container: &Value) -> Option<Self> {
        let (name, waiting) = (text(&container["name"]), &container["state"]["waiting"]);
        if failures::is_down(container) {
            return Some(Self::Crash(format!("container {name} has failed")));
        }
        let reason =
            waiting["reason"].as_str().filter(|reason| !["ContainerCreating", "PodInitializing"].contains(reason))?;
        // It may name the pod, which would set each pod's trouble apart.
        let message = text(&waiting["message"]).split(" pod=").next().unwrap_or_default();
        let words = format!("container {name} is in {reason}: {message}").trim_end_matches([':', ' ']).to_owned();
        Some(if reason == CRASH_LOOP { Self::Crash(words) } else { Self::Container(words) })
    }

    fn of(pod: &PodView) -> Option<Self> {
        let PodView { spec, status, .. } = pod;
        let (failing, refusal) =
            (pod.containers().find_map(Self::of_container), pod.condition("PodScheduled", "False"));
        Some(match (failing, spec.scheduling_gates.first(), refusal) {
            (Some(trouble), ..) => trouble,
            _ if status.phase == "Running" => return None,
            _ if !spec.node_name.is_empty() => Trouble::BeingSetUp,
            (_, Some(gate), _) => Trouble::Gated(text(&gate["name"]).to_owned()),
            (.., Some(refusal)) if refusal["reason"] != "SchedulingGated" => {
                Trouble::NoNode(text(&refusal["message"]).to_owned())
            }
            _ => Trouble::Unjudged(spec.scheduler_name.clone()),
        })
    }

    fn words(&self) -> String {
        match self {
            Self::Crash(words) | Self::Container(words) => words.clone(),
            Self::NoNode(message) => format!("the scheduler finds no node: {message}"),
            Self::Gated(gate) => format!("held by the scheduling gate {gate}"),
            Self::Unjudged(scheduler) => format!("not placed by {scheduler} yet"),
            Self::BeingSetUp => "being set up on a node".to_owned(),
        }
    }

    fn diagnosis(&self) -> Diagnosis {
        match self {
            Self::Crash(_) | Self::Container(_) => {
                Diagnosis::new(Actor::User, "It is admitted, but a container cannot run")
                    .user_can("mend its image, its command, or the Secrets and ConfigMaps that it names")
            }
            Self::NoNode(_) => {
                Diagnosis::new(Actor::Administrator, "It is admitted and holds its quota, but no node takes its pods")
                    .user_can("make its pods smaller, or check their selectors, tolerations and volumes")
                    .administrator_can(format!(
                        "set {}=Free on the flavor, to admit only what fits",
                        keys::CAPACITY_CHECK
                    ))
            }
            Self::Gated(gate) if !gate.starts_with(berth_api::resources::GROUP) => {
                Diagnosis::new(Actor::User, "It is admitted and holds its quota, but its pods have a gate of their own")
                    .user_can(format!("remove the scheduling gate {gate}, or see to whatever should"))
            }
            Self::Unjudged(scheduler) if scheduler != "default-scheduler" => Diagnosis::new(
                Actor::User,
                "It is admitted and holds its quota, but its scheduler has not placed its pods",
            )
            .user_can(format!("check that its schedulerName, {scheduler}, is one that runs")),
            _ => Diagnosis::new(Actor::Nobody, "It is admitted, and its pods are on their way"),
        }
    }
}

/// For pods that the scheduler finds no node for. None if nothing is known beyond the scheduler's message.
fn lack_of_nodes(
    why: &mut Why,
    ExpectedPods { mismatches, unavailable_pools, .. }: &ExpectedPods,
) -> Option<Diagnosis> {
    if !mismatches.is_empty() {
        let cause =
            format!("It is admitted, but waits for a node that does not exist at present. {}", mismatches.join(". "));
        return Some(
            Diagnosis::new(Actor::User, cause)
                .user_can("make its pods smaller, or select another flavor's nodes")
                .administrator_can("add such a node, unless an autoscaler will"),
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

/// For a job whose pods all run, or that has none. `next_pod` is when its Job replaces one that has failed.
fn judge_count(why: &mut Why, [running, expected]: [u64; 2], last: Option<&Incident>, next_pod: Option<Timestamp>) {
    let count = format!("{running} of its {} running", several(expected, "pod"));
    why.diagnosis = match last {
        Some(last) if next_pod.is_some() => {
            last.diagnosis(&why.namespace, &format!("It is admitted, with {count}; its Job backs off after a failure"))
        }
        Some(last) if running < expected => last
            .diagnosis(&why.namespace, &format!("It is admitted, with {count}; a pod has failed and is not replaced")),
        _ if running == 0 && expected > 0 => {
            Diagnosis::new(Actor::Nobody, "It is admitted, but its controller has made no pod for it")
                .user_can(format!("run: kubectl describe {} -n {}", why.job, why.namespace))
        }
        _ => {
            why.stage = JobPhase::Running;
            let count = if running < expected { count } else { format!("{} running", several(running, "pod")) };
            Diagnosis::new(Actor::Nobody, format!("It is admitted, with {count}"))
        }
    };
}

/// Completes the answer for an admitted Workload. `jobs` are the `batch/v1` Jobs of its failed pods.
pub fn diagnose_pods(
    why: &mut Why,
    (pods, jobs): (&[PodView], &[Value]),
    expectation: ExpectedPods,
) -> Option<EventSubject> {
    let (live, incidents) = (Vec::from_iter(pods.iter().filter(|pod| !pod.has_ended())), failures::incidents(pods));
    let next_pod = jobs.iter().filter_map(|job| backoff::next_pod(job, pods)).min();
    let next_restart = live.iter().flat_map(|pod| pod.containers()).filter_map(backoff::next_restart).min();
    (why.failures, why.next_try) = (failures::summary(&incidents), next_pod.into_iter().chain(next_restart).min());
    why.details.extend(jobs.iter().find_map(backoff::retries_in_words).map(|words| Detail::new("retries", words)));

    let is_pausing = next_pod.is_some_and(|next| next > why.at);
    let lacks_pods = (live.len() as u64) < expectation.pods && !is_pausing;
    let mut troubles = BTreeMap::<_, Vec<_>>::new();
    for (trouble, pod) in live.iter().filter_map(|pod| Some((Trouble::of(pod)?, pod))) {
        troubles.entry(trouble).or_default().push(pod);
    }
    let Some((worst, stuck)) = troubles.first_key_value() else {
        // A Job that needs fewer pods than it has quota for is not short of the ones that failed.
        let unreplaced = incidents.iter().find(|incident| incident.pod.has_failed());
        let unreplaced = unreplaced.filter(|_| jobs.is_empty() || next_pod.is_some() || live.is_empty());
        judge_count(why, [live.len() as u64, expectation.pods], unreplaced, next_pod);
        return lacks_pods.then_some(EventSubject::Job);
    };
    let particular = match worst {
        Trouble::Crash(_) => {
            let last = incidents.iter().find(|incident| !incident.pod.has_failed());
            last.map(|last| last.diagnosis(&why.namespace, "It is admitted, but a container has failed"))
        }
        Trouble::NoNode(_) => lack_of_nodes(why, &expectation),
        _ => None,
    };
    why.diagnosis = particular.unwrap_or_else(|| worst.diagnosis());
    let suspect = match worst {
        _ if lacks_pods && why.diagnosis.mover == Actor::Nobody => Some(EventSubject::Job),
        Trouble::BeingSetUp => Some(EventSubject::Pod(stuck[0].metadata.uid.clone())),
        Trouble::Gated(gate) if gate.starts_with(berth_api::resources::GROUP) => {
            Some(EventSubject::Pod(stuck[0].metadata.uid.clone()))
        }
        _ => None,
    };
    let mut told = Vec::from_iter(troubles.iter().take(MAX_TROUBLES));
    told.sort_by_key(|(_, pods)| Reverse(pods.len()));
    why.details
        .extend(told.into_iter().map(|(trouble, pods)| Detail::new(several(pods.len(), "pod"), trouble.words())));
    suspect
}

/// Completes the answer for a Workload that has failed.
pub fn diagnose_failure(why: &mut Why, pods: &[PodView]) {
    let incidents = failures::incidents(pods);
    why.failures = failures::summary(&incidents);
    why.diagnosis
        .user_can
        .extend(incidents.first().into_iter().flat_map(|last| last.diagnosis(&why.namespace, "").user_can));
}
