//! What a kubelet would report about a pod in each phase.

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Container, Pod},
    apimachinery::pkg::apis::meta::v1::Time,
};
use serde_json::{Value, json};

const EXIT_ON_SIGTERM: i32 = 143;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    Running,
    Succeeded,
    Failed,
}

impl Phase {
    /// `None` until the pod has started.
    pub(super) fn of(pod: &Pod) -> Option<Self> {
        let name = pod.status.as_ref()?.phase.as_deref()?;
        [Self::Running, Self::Succeeded, Self::Failed].into_iter().find(|phase| phase.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Running => "Running",
            Self::Succeeded => "Succeeded",
            Self::Failed => "Failed",
        }
    }
}

/// A strategic merge patch, so that other controllers' conditions stay.
pub(super) fn patch(pod: &Pod, phase: Phase) -> Value {
    let now = Time(Timestamp::now());
    let started = pod.status.as_ref().and_then(|status| status.start_time.as_ref()).unwrap_or(&now);
    let (ready, reason) = match phase {
        Phase::Running => ("True", None),
        Phase::Succeeded => ("False", Some("PodCompleted")),
        Phase::Failed => ("False", Some("PodFailed")),
    };
    let readiness = |kind| json!({"type": kind, "status": ready, "reason": reason, "lastTransitionTime": now});
    let since_start = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": started});

    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let containers: Vec<_> = containers.map(|container| container_status(container, phase, started, &now)).collect();
    let init_containers = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    let init_containers: Vec<_> = init_containers
        .map(|container| match container.restart_policy.as_deref() {
            Some("Always") => container_status(container, phase, started, &now),
            _ => container_status(container, Phase::Succeeded, started, started),
        })
        .collect();
    json!({
        "phase": phase.name(),
        "startTime": started,
        "conditions": [
            since_start("PodScheduled"), since_start("Initialized"), readiness("ContainersReady"), readiness("Ready"),
        ],
        "initContainerStatuses": init_containers,
        "containerStatuses": containers,
    })
}

fn container_status(container: &Container, phase: Phase, started: &Time, now: &Time) -> Value {
    let ended = |code, reason| json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": now}});
    let state = match phase {
        Phase::Running => json!({"running": {"startedAt": started}}),
        Phase::Succeeded => ended(0, "Completed"),
        Phase::Failed => ended(EXIT_ON_SIGTERM, "Error"),
    };
    let running = phase == Phase::Running;
    json!({
        "name": container.name,
        "image": container.image,
        "imageID": "",
        "ready": running,
        "started": running,
        "restartCount": 0,
        "state": state,
    })
}
