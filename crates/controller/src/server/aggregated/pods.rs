//! Completes `berth why` for an admitted job from its pods, its child Jobs and its Events. The cache lacks those
//! details, so they are read for each query.

use std::collections::BTreeSet;

use berth_api::json::true_condition;
use berth_api::paths::collection;
use berth_engine::Name;
use berth_model::jobs::queue;
use berth_report::answers::{Detail, JobPhase, Why};
use berth_report::pod_diagnosis::{
    EventSubject, PodView, WarningEvent, diagnose_events, diagnose_failure, diagnose_pod_rejection, diagnose_pods,
};
use kube::api::ListParams;
use serde_json::Value;

use super::Server;
use crate::client::calls::list;
use crate::query::why::PodSearch;
use crate::watched_kind::WatchedKind;

/// The most Jobs of one Workload whose backoff is computed.
const MAX_JOBS: usize = 8;

impl Server {
    pub(super) async fn diagnose_pods(&self, mut why: Why, search: PodSearch) -> Why {
        let mut pods = match self.pods(&why.namespace, &search, "status.phase!=Succeeded").await {
            Ok(pods) => pods,
            Err(cause) => {
                why.details.push(Detail::new("pods", format!("Berth cannot list them: {cause}")));
                return why;
            }
        };
        if why.stage == JobPhase::Finished {
            diagnose_failure(&mut why, &pods);
            return why;
        }
        let mut jobs = Vec::new();
        let failing = BTreeSet::from_iter(pods.iter().filter(|pod| pod.has_failed()).filter_map(PodView::job));
        for name in failing.into_iter().take(MAX_JOBS) {
            jobs.extend(self.get_by_name(collection("batch/v1", "jobs", &why.namespace), name).await);
        }
        // A succeeded pod resets a Job's backoff, so those pods matter too.
        if jobs.iter().any(|job| job["status"]["succeeded"].as_u64() > Some(0)) {
            pods.extend(self.pods(&why.namespace, &search, "status.phase=Succeeded").await.unwrap_or_default());
        }
        let subjects = match diagnose_pods(&mut why, (&pods, &jobs), search.expectation) {
            Some(EventSubject::Pod(uid)) => vec![uid.into()],
            Some(EventSubject::Job) => search.makers,
            None => Vec::new(),
        };
        let events = self.warning_events(&why.namespace, &subjects).await;
        diagnose_events(&mut why, &events, &pods);
        why
    }

    async fn pods(&self, namespace: &str, search: &PodSearch, phases: &str) -> Result<Vec<PodView>, String> {
        let params = ListParams::default().fields(phases).labels(&search.label_selector);
        list(&self.client, &WatchedKind::Pod.collection(namespace), params, |pod: PodView| {
            pod.belongs_to(&search.workload).then_some(pod)
        })
        .await
    }

    /// None if there is no such object, or it cannot be read.
    async fn get_by_name(&self, collection: String, name: &str) -> Option<Value> {
        berth_api::names::dns_subdomain(name).ok()?;
        let params = ListParams::default().fields(&format!("metadata.name={name}"));
        list(&self.client, &collection, params, Some).await.ok()?.pop()
    }

    /// The warning Events about the objects with these UIDs. Empty under Kueue's role, which may not list Events.
    async fn warning_events(&self, namespace: &str, subjects: &[Name]) -> Vec<WarningEvent> {
        let fields = match subjects {
            [] => return Vec::new(),
            [only] => format!("regarding.uid={only},type=Warning"),
            _ => "type=Warning".to_owned(),
        };
        let (events, params) =
            (collection("events.k8s.io/v1", "events", namespace), ListParams::default().fields(&fields));
        let is_wanted = |event: &WarningEvent| subjects.iter().any(|uid| **uid == *event.subject());
        list(&self.client, &events, params, |event| is_wanted(&event).then_some(event)).await.unwrap_or_default()
    }

    /// Explains a queued Deployment whose pods the API server refuses to create. Such a pod has no Workload, so only
    /// the Deployment's status shows the problem.
    pub(super) async fn refused_deployment(&self, namespace: &str, name: &str) -> Option<Why> {
        let deployment = self.get_by_name(collection("apps/v1", "deployments", namespace), name).await?;
        let failure =
            true_condition(&deployment, "ReplicaFailure").filter(|failure| failure["reason"] == "FailedCreate")?;
        let message = failure["message"].as_str().unwrap_or_default();
        let [created, wanted] = ["status", "spec"].map(|part| deployment[part]["replicas"].as_u64().unwrap_or(0));
        Some(Why {
            at: jiff::Timestamp::now(),
            namespace: namespace.into(),
            job: format!("deployment/{name}"),
            stage: JobPhase::Starting,
            local_queue: Some(queue(&deployment)?.to_owned()),
            diagnosis: diagnose_pod_rejection(message, &format!("It has {created} of its {wanted} pods"), namespace),
            details: vec![Detail::new("FailedCreate", message)],
            ..Why::default()
        })
    }
}
