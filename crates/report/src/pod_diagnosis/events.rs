//! What the warning Events of a job or a pod add: why a pod was not made, or cannot be set up.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::pod_view::{PodView, moment};
use crate::answers::{Detail, JobPhase, Why};
use crate::diagnosis::{Actor, Diagnosis};

/// The reason of Berth's Event for a write that the API server refuses, or accepts without effect.
pub const FAILED_UPDATE: &str = "FailedUpdate";

/// The parts of a warning Event that matter.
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
    /// The UID of the object that it is about.
    pub fn subject(&self) -> &str {
        self.regarding["uid"].as_str().unwrap_or_default()
    }

    fn last_seen(&self) -> Option<Timestamp> {
        moment(&self.series["lastObservedTime"]).or(self.deprecated_last_timestamp).or(self.event_time)
    }

    fn is_telling(&self) -> bool {
        let is_failure = self.reason.starts_with("Failed") && self.reason != "FailedCreateWorkload";
        is_failure || refusing_quota(&self.note).is_some()
    }

    /// Whether the object that it is about has made a pod since.
    fn is_outdated(&self, pods: &[PodView]) -> bool {
        let mut made = pods.iter().filter(|pod| pod.controller().is_some_and(|owner| owner["uid"] == self.subject()));
        let Some(seen) = self.last_seen() else { return false };
        // Both times are in whole seconds, and a pod may be stored just after its sibling was refused.
        made.any(|pod| pod.metadata.creation_timestamp.is_some_and(|at| at.as_second() > seen.as_second() + 1))
    }
}

/// From the API server's refusal: the name of the ResourceQuota, what it says of it, and whether it is used up.
fn refusing_quota(message: &str) -> Option<(&str, &str, bool)> {
    [("exceeded quota: ", true), ("failed quota: ", false)].into_iter().find_map(|(marker, is_exceeded)| {
        let (name, particulars) = message.split_once(marker)?.1.split_once([',', ':'])?;
        Some((name, particulars.trim(), is_exceeded))
    })
}

/// For a job that lacks pods because the API server refuses them with this message. `cause` begins the sentence.
pub fn diagnose_pod_rejection(message: &str, cause: &str, namespace: &str) -> Diagnosis {
    let Some((quota, particulars, is_exceeded)) = refusing_quota(message) else {
        return Diagnosis::new(Actor::User, format!("{cause}, but Kubernetes cannot set up its pods"));
    };
    let cause = format!("{cause}, but ResourceQuota {quota} of namespace {namespace} refuses pods ({particulars})");
    if !is_exceeded {
        return Diagnosis::new(Actor::User, cause).user_can("submit it anew with those requests or limits set");
    }
    Diagnosis::new(Actor::Administrator, cause)
        .user_can(format!("ask for less, or stop other pods of namespace {namespace}"))
        .administrator_can(format!("raise it: kubectl edit resourcequota {quota} -n {namespace}"))
}

/// Adds what Kubernetes has last complained of.
pub fn diagnose_events(why: &mut Why, complaints: &[WarningEvent], pods: &[PodView]) {
    let current = complaints.iter().filter(|complaint| complaint.is_telling() && !complaint.is_outdated(pods));
    let Some(WarningEvent { reason, note, .. }) = current.max_by_key(|complaint| complaint.last_seen()) else { return };
    why.details.push(Detail::new(reason, note));
    (why.stage, why.next_try) = (JobPhase::Starting, None);
    why.diagnosis = if reason == FAILED_UPDATE {
        Diagnosis::new(Actor::Administrator, "It is admitted, but the API server does not let Berth start its pods")
            .administrator_can("change the policy or the webhook that the message names, so that it lets Berth through")
    } else {
        diagnose_pod_rejection(note, "It is admitted", &why.namespace)
    };
}
