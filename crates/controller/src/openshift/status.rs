//! Writes the status of the `Kueue` resource, and the annotation with its last good spec.

use std::time::{Duration, Instant};

use berth_api::json::annotation;
use berth_install::openshift::KUEUE_NAME;
use berth_install::openshift::status::OperatorStatus;
use jiff::Timestamp;
use kube::Client;
use serde_json::{Value, json};

use crate::client::calls::patch;
use crate::watched_kind::WatchedKind;

/// Holds the last spec that could be applied, as JSON. A process that starts while the spec is invalid falls back to
/// it.
pub(super) const LAST_GOOD: &str = "berth.dev/last-good-spec";
const RETRY_DELAY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct StatusWriter {
    /// The resourceVersion that the last write was based on, and the time of that write.
    written: Option<(Value, Instant)>,
}

impl StatusWriter {
    /// Sends at most one write. The next write waits until the watch has delivered this one.
    pub(super) async fn write(
        &mut self,
        client: &Client,
        kueue: Option<&Value>,
        operator_status: &OperatorStatus,
        last_good: Option<&Value>,
    ) {
        let Some(kueue) = kueue else { return };
        let version = &kueue["metadata"]["resourceVersion"];
        if self.written.as_ref().is_some_and(|(written, at)| written == version && at.elapsed() < RETRY_DELAY) {
            return;
        }
        let status = operator_status.status(kueue, Timestamp::now());
        let is_stored = status.as_object().into_iter().flatten().all(|(field, value)| kueue["status"][field] == *value);
        let unstored = last_good.map(Value::to_string).filter(|spec| annotation(kueue, LAST_GOOD) != Some(spec));
        let (part, change) = match unstored {
            _ if !is_stored => ("/status", json!({"metadata": {"resourceVersion": version}, "status": status})),
            Some(spec) => ("", json!({"metadata": {"resourceVersion": version, "annotations": {LAST_GOOD: spec}}})),
            None => return,
        };
        self.written = Some((version.clone(), Instant::now()));
        if let Err(why) = patch(client, &(WatchedKind::Kueue.path("", KUEUE_NAME) + part), &change).await {
            tracing::warn!(why, "Cannot write to the Kueue resource; trying again");
        }
    }
}
