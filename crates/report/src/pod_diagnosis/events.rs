//! Reads the warning Events of a job or a pod, which say why a pod was not created or cannot be set up.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::pod_view::{PodView, timestamp};
use crate::answers::{Detail, JobPhase, Why};
use crate::diagnosis::{Actor, Diagnosis};

/// The reason of Berth's Event for a write that the API server rejects, or accepts without effect.
pub const FAILED_UPDATE: &str = "FailedUpdate";

/// The fields of a warning Event that the diagnosis uses.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WarningEvent {
    reason: String,
    note: String,
    regarding: Value,
    series: Value,
    event_time: Option<Timestamp>,
    deprecated_last_timestamp: Option<Timestamp>,
}

impl WarningEvent {
    /// The UID of the object that the Event is about.
    pub fn subject(&self) -> &str {
        self.regarding["uid"].as_str().unwrap_or_default()
    }

    fn last_seen(&self) -> Option<Timestamp> {
        timestamp(&self.series["lastObservedTime"]).or(self.deprecated_last_timestamp).or(self.event_time)
    }

    fn is_relevant(&self) -> bool {
        let is_failure = self.reason.starts_with("Failed") && self.reason != "FailedCreateWorkload";
        is_failure || refusing_quota(&self.note).is_some()
    }

    /// Whether the Event's object has created a pod since the Event.
    fn is_outdated(&self, pods: &[PodView]) -> bool {
        let mut made = pods.iter().filter(|pod| pod.controller().is_some_and(|owner| owner["uid"] == self.subject()));
        let Some(seen) = self.last_seen() else { return false };
        // Both times are in whole seconds, and a pod may be stored just after another pod of the job was rejected.
        made.any(|pod| pod.metadata.creation_timestamp.is_some_and(|at| at.as_second() > seen.as_second() + 1))
    }
}

/// Parses a rejection by a ResourceQuota. Returns its name, the details, and whether it is exceeded, as opposed to
/// demanding a request or limit that the pod lacks.
fn refusing_quota(message: &str) -> Option<(&str, &str, bool)> {
    [("exceeded quota: ", true), ("failed quota: ", false)].into_iter().find_map(|(marker, is_exceeded)| {
        let (name, details) = message.split_once(marker)?.1.split_once([',', ':'])?;
        Some((name, details.trim(), is_exceeded))
    })
}

/// For a job whose pods the API server rejects with `message`. `cause` is the beginning of the sentence.
pub fn diagnose_pod_rejection(message: &str, cause: &str, namespace: &str) -> Diagnosis {
    let Some((quota, details, is_exceeded)) = refusing_quota(message) else {
        return Diagnosis::new(Actor::User, format!("{cause}, but Kubernetes cannot set up its pods"));
    };
    let cause = format!("{cause}, but ResourceQuota {quota} of namespace {namespace} refuses pods ({details})");
    if !is_exceeded {
        return Diagnosis::new(Actor::User, cause)
            .user_can("delete it, set these requests or limits, and submit it again");
    }
    Diagnosis::new(Actor::Administrator, cause)
        .user_can(format!("request less, or stop other pods of namespace {namespace}"))
        .administrator_can(format!("raise the quota: kubectl edit resourcequota {quota} -n {namespace}"))
}

/// Updates the report from the latest relevant Event.
pub fn diagnose_events(why: &mut Why, events: &[WarningEvent], pods: &[PodView]) {
    let current = events.iter().filter(|event| event.is_relevant() && !event.is_outdated(pods));
    let Some(WarningEvent { reason, note, .. }) = current.max_by_key(|event| event.last_seen()) else { return };
    why.details.push(Detail::new(reason, note));
    (why.stage, why.next_try) = (JobPhase::Starting, None);
    why.diagnosis = if reason == FAILED_UPDATE {
        Diagnosis::new(Actor::Administrator, "It is admitted, but the API server does not let Berth start its pods")
            .administrator_can(
                "change the policy or the webhook that the message names, so that it allows Berth's update",
            )
    } else {
        diagnose_pod_rejection(note, "It is admitted", &why.namespace)
    };
}
