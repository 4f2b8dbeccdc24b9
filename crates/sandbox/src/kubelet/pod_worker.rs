//! The lifecycle of one simulated pod, from its binding to its removal.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    Kubelet,
    status::{self, Phase},
};

const RUN_ANNOTATION: &str = "berth.dev/simulate-run";
const STOP_ANNOTATION: &str = "berth.dev/simulate-stop";
const DEFAULT_RUN: Duration = Duration::from_secs(60 * 60);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
struct Timing {
    run: Duration,
    stop: Duration,
}

#[derive(Debug, PartialEq)]
enum Step {
    Enter(Phase),
    Remove,
    Wait(Duration),
}

/// `running` is the time since the pod was first seen running, and `stopping` the time since it was first seen deleted.
fn next_step(pod: &Pod, timing: Timing, running: Duration, stopping: Option<Duration>) -> Step {
    let grace = Duration::from_secs(pod.metadata.deletion_grace_period_seconds.unwrap_or(0).try_into().unwrap_or(0));
    let run_left = timing.run.saturating_sub(running);
    let stop_left = stopping.map(|stopping| timing.stop.min(grace).saturating_sub(stopping));
    match (Phase::of(pod), stop_left) {
        (None, None) => Step::Enter(Phase::Running),
        (None, Some(_)) => Step::Enter(Phase::Failed),
        (Some(Phase::Running), _) if run_left.is_zero() => Step::Enter(Phase::Succeeded),
        (Some(Phase::Running), Some(Duration::ZERO)) => Step::Enter(Phase::Failed),
        (Some(Phase::Running), _) => Step::Wait(run_left.min(stop_left.unwrap_or(Duration::MAX))),
        (Some(_), Some(_)) if !grace.is_zero() => Step::Remove,
        (Some(_), _) => Step::Wait(Duration::MAX),
    }
}

pub(super) async fn run(kubelet: Arc<Kubelet>, mut updates: watch::Receiver<Arc<Pod>>) {
    let first = updates.borrow().clone();
    let timing = loop {
        match kubelet.timing(&first).await {
            Ok(timing) => break timing,
            Err(error) => tracing::debug!(pod = first.name_any(), %error, "cannot read the pod's Job"),
        }
        sleep(RETRY_PAUSE).await;
    };
    drop(first);
    let (mut started, mut deleted) = (None, None);
    loop {
        let pod = updates.borrow_and_update().clone();
        let since = |moment: &mut Option<Instant>| moment.get_or_insert_with(Instant::now).elapsed();
        let running = Phase::of(&pod).map_or(Duration::ZERO, |_| since(&mut started));
        let stopping = pod.metadata.deletion_timestamp.as_ref().map(|_| since(&mut deleted));
        let outcome = match next_step(&pod, timing, running, stopping) {
            Step::Enter(phase) => kubelet.enter(&pod, phase).await.map(|()| Duration::MAX),
            Step::Remove => kubelet.remove(&pod).await.map(|()| Duration::MAX),
            Step::Wait(pause) => Ok(pause),
        };
        let pause = outcome.unwrap_or_else(|error| {
            tracing::debug!(pod = pod.name_any(), %error, "cannot update the pod");
            RETRY_PAUSE
        });
        if let Ok(Err(_gone)) = timeout(pause, updates.changed()).await {
            return;
        }
    }
}

impl Kubelet {
    async fn timing(&self, pod: &Pod) -> kube::Result<Timing> {
        let inherited = self.job_annotations(pod).await?;
        let read = |annotation| {
            let value = pod.annotations().get(annotation).or(inherited.get(annotation))?;
            let duration = (self.parse_duration)(value);
            if duration.is_none() {
                let (namespace, pod) = (pod.namespace(), pod.name_any());
                tracing::warn!(
                    namespace,
                    pod,
                    annotation,
                    value,
                    "not a duration such as 90s or 2h; using the default"
                );
            }
            duration
        };
        // A server, such as a Deployment's pod, never ends by itself.
        let is_server = pod.spec.as_ref().and_then(|spec| spec.restart_policy.as_deref()) == Some("Always");
        let default_run = if is_server { Duration::MAX } else { DEFAULT_RUN };
        Ok(Timing { run: read(RUN_ANNOTATION).unwrap_or(default_run), stop: read(STOP_ANNOTATION).unwrap_or_default() })
    }

    async fn job_annotations(&self, pod: &Pod) -> kube::Result<BTreeMap<String, String>> {
        let owner = pod.owner_references().iter().find(|owner| owner.kind == "Job" && owner.api_version == "batch/v1");
        let Some(owner) = owner else { return Ok(BTreeMap::new()) };
        let _permit = self.requests.acquire().await;
        let jobs = Api::<Job>::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default());
        let job = jobs.get_opt(&owner.name).await?.filter(|job| job.metadata.uid.as_ref() == Some(&owner.uid));
        Ok(job.and_then(|job| job.metadata.annotations).unwrap_or_default())
    }

    async fn enter(&self, pod: &Pod, phase: Phase) -> kube::Result<()> {
        let _permit = self.requests.acquire().await;
        let patch =
            json!({"metadata": {"resourceVersion": pod.resource_version()}, "status": status::patch(pod, phase)});
        self.pods_beside(pod).patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Strategic(patch)).await?;
        Ok(())
    }

    async fn remove(&self, pod: &Pod) -> kube::Result<()> {
        let _permit = self.requests.acquire().await;
        let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
        let at_once = DeleteParams::default().grace_period(0).preconditions(same_pod);
        self.pods_beside(pod).delete(&pod.name_any(), &at_once).await?;
        Ok(())
    }

    fn pods_beside(&self, pod: &Pod) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMING: Timing = Timing { run: seconds(100), stop: seconds(20) };

    const fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    fn pod(phase: &str, grace: Option<i64>) -> Pod {
        let pod = json!({"metadata": {"deletionGracePeriodSeconds": grace}, "status": {"phase": phase}});
        serde_json::from_value(pod).unwrap()
    }

    #[test]
    fn a_pod_succeeds_after_its_run_time() {
        assert_eq!(next_step(&pod("Running", None), TIMING, seconds(40), None), Step::Wait(seconds(60)));
        assert_eq!(next_step(&pod("Running", None), TIMING, seconds(100), None), Step::Enter(Phase::Succeeded));
    }

    #[test]
    fn a_deleted_pod_fails_after_its_stop_delay_and_is_then_removed() {
        let step = |phase, stopping| next_step(&pod(phase, Some(30)), TIMING, seconds(1), Some(seconds(stopping)));
        assert_eq!(step("Running", 5), Step::Wait(seconds(15)));
        assert_eq!(step("Running", 20), Step::Enter(Phase::Failed));
        assert_eq!(step("Failed", 20), Step::Remove);
    }

    #[test]
    fn the_grace_period_cuts_the_stop_delay_short() {
        assert_eq!(next_step(&pod("Running", Some(3)), TIMING, seconds(1), Some(seconds(0))), Step::Wait(seconds(3)));
    }

    #[test]
    fn a_pod_that_only_a_finalizer_holds_is_left_alone() {
        assert_eq!(next_step(&pod("Failed", Some(0)), TIMING, seconds(1), Some(seconds(1))), Step::Wait(Duration::MAX));
    }
}
