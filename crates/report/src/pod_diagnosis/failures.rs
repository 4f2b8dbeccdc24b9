//! How the pods of a job have failed, and what the user can do about that.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use super::pod_view::{PodView, text, timestamp};
use crate::answers::FailureSummary;
use crate::diagnosis::{Actor, Diagnosis};

const OUT_OF_MEMORY: &str = "OOMKilled";
/// The most causes that a report lists.
const MAX_CAUSES: usize = 3;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Cause<'a> {
    Exit {
        container: &'a str,
        reason: &'a str,
        code: i64,
    },
    /// Kubernetes ended the pod, for example because its node ran short of memory or was shut down.
    Ended {
        reason: &'a str,
    },
    Unknown,
}

/// The failures of one pod, or of one of its containers.
pub(super) struct PodFailure<'a> {
    pub(super) pod: &'a PodView,
    cause: Cause<'a>,
    /// The status message of a pod that Kubernetes ended.
    message: &'a str,
    times: u64,
    at: Option<Timestamp>,
    /// Whether the container has restarted, so that the failed run's log needs `kubectl logs --previous`.
    was_restarted: bool,
}

fn failed_exit<'a>(container: &'a Value, state: &str) -> Option<(Cause<'a>, Option<Timestamp>)> {
    let end = &container[state]["terminated"];
    let (reason, code) = (text(&end["reason"]), end["exitCode"].as_i64()?);
    let cause = Cause::Exit { container: text(&container["name"]), reason, code };
    (code != 0 || reason == OUT_OF_MEMORY).then(|| (cause, timestamp(&end["finishedAt"])))
}

/// Whether the container has ended with a failure, and has not been restarted.
pub(super) fn is_down(container: &Value) -> bool {
    failed_exit(container, "state").is_some()
}

impl<'a> PodFailure<'a> {
    fn of_container(pod: &'a PodView, container: &'a Value) -> Option<Self> {
        let (cause, at) = failed_exit(container, "state").or_else(|| failed_exit(container, "lastState"))?;
        let is_running = container["state"]["running"].is_object();
        let times = container["restartCount"].as_u64().unwrap_or(0).saturating_add((!is_running).into()).max(1);
        Some(Self { pod, cause, message: "", times, at, was_restarted: !is_down(container) })
    }

    /// A failed pod counts once, by its first cause, since its other containers are often merely stopped with it.
    fn of_failed(pod: &'a PodView) -> Self {
        let disruption = pod.condition("DisruptionTarget", "True");
        let ended = Some((pod.status.reason.as_str(), pod.status.message.as_str()))
            .filter(|(reason, _)| !reason.is_empty())
            .or(disruption.map(|condition| (text(&condition["reason"]), text(&condition["message"]))));
        let exits = pod.containers().filter_map(|container| Self::of_container(pod, container));
        let first_exit = exits.min_by_key(|exit| (!exit.is_out_of_memory(), exit.was_restarted, exit.at));
        let whole = |cause, message| Self { pod, cause, message, times: 1, at: pod.ended_at(), was_restarted: false };
        match (ended, first_exit) {
            (Some((reason, message)), _) => whole(Cause::Ended { reason }, message),
            (None, Some(exit)) => Self { at: exit.at.or(pod.ended_at()), ..exit },
            (None, None) => whole(Cause::Unknown, ""),
        }
    }

    fn is_out_of_memory(&self) -> bool {
        matches!(self.cause, Cause::Exit { reason: OUT_OF_MEMORY, .. })
    }

    fn words(&self) -> String {
        let words = match self.cause {
            Cause::Exit { container, reason: OUT_OF_MEMORY, code } => {
                format!("container {container} was OOMKilled (exit code {code})")
            }
            Cause::Exit { container, reason: "" | "Error", code } => {
                format!("container {container} exited with code {code}")
            }
            Cause::Exit { container, reason, code } => {
                format!("container {container} ended with {reason} (exit code {code})")
            }
            Cause::Ended { reason } => format!("Kubernetes ended the pod ({reason}): {}", self.message),
            Cause::Unknown => "the pod's status gives no cause".to_owned(),
        };
        words.trim_end_matches([' ', ':', '.']).to_owned()
    }

    pub(super) fn diagnosis(&self, namespace: &str, cause: &str) -> Diagnosis {
        let (pod, previous) = (&self.pod.metadata.name, if self.was_restarted { " --previous" } else { "" });
        let describe = format!("run: kubectl describe pod {pod} -n {namespace}");
        match self.cause {
            Cause::Exit { container, reason: OUT_OF_MEMORY, .. } => Diagnosis::new(Actor::User, cause).user_can(
                format!("raise the memory request and limit of container {container}, or make it use less memory"),
            ),
            Cause::Exit { container, .. } => Diagnosis::new(Actor::User, cause)
                .user_can(format!("run: kubectl logs {pod} -c {container}{previous} -n {namespace}")),
            Cause::Ended { reason: "Evicted" | "DeadlineExceeded" } | Cause::Unknown => {
                Diagnosis::new(Actor::User, cause).user_can(describe)
            }
            Cause::Ended { .. } => Diagnosis::new(Actor::Nobody, cause).user_can(describe),
        }
    }
}

/// The failures of all pods, latest first.
pub(super) fn all_failures(pods: &[PodView]) -> Vec<PodFailure<'_>> {
    let (failed, live) = (pods.iter().filter(|pod| pod.has_failed()), pods.iter().filter(|pod| !pod.has_ended()));
    let restarts =
        live.flat_map(|pod| pod.containers().filter_map(|container| PodFailure::of_container(pod, container)));
    let mut all_failures = Vec::from_iter(failed.map(PodFailure::of_failed).chain(restarts));
    all_failures.sort_by_key(|failure| Reverse(failure.at));
    all_failures
}

/// Groups the failures by cause, latest first.
pub(super) fn summary(all_failures: &[PodFailure]) -> Vec<FailureSummary> {
    let (mut failures, mut indexes) = (Vec::new(), BTreeMap::new());
    for failure in all_failures {
        let index = *indexes.entry(&failure.cause).or_insert_with(|| {
            let pod = failure.pod.metadata.name.clone();
            failures.push(FailureSummary { cause: failure.words(), times: 0, last_at: failure.at, pod });
            failures.len() - 1
        });
        failures[index].times = failures[index].times.saturating_add(failure.times);
    }
    failures.truncate(MAX_CAUSES);
    failures
}
