//! What the manager reads from a worker for a user: the pods and logs of a job, and its own rights there.

use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use berth_api::finding::{Check, Finding};
use berth_api::json::{items, name_of};
use berth_api::keys;
use berth_engine::Name;
use berth_install::multikueue::WorkerRule;
use berth_model::jobs::workload_of_pod;
use futures::future::join_all;
use http::StatusCode;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use kube::Client;
use kube::api::ListParams;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Server;
use crate::client::calls::list;
use crate::client::workers::describe;
use crate::query::workers;
use crate::server::auth::{User, authorize};
use crate::server::error::ApiError;
use crate::watched_kind::WatchedKind;

const TIMEOUT: Duration = Duration::from_secs(10);
const SELF_REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

/// The fields after `pod` are passed on to the worker.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LogQuery {
    #[serde(skip_serializing)]
    job: String,
    #[serde(default, skip_serializing)]
    pod: String,
    container: Option<String>,
    follow: Option<bool>,
    timestamps: Option<bool>,
    since_time: Option<String>,
    tail_lines: Option<u64>,
}

fn unreachable(cluster: &str, why: &str) -> ApiError {
    ApiError::new(StatusCode::BAD_GATEWAY, format!("Berth cannot read from cluster {cluster}: {why}"))
}

/// What `berth logs` needs of a pod. The right to read logs does not cover the rest.
fn trimmed(pod: &Value) -> Value {
    let names =
        |list: &str| Value::from_iter(items(&pod["spec"][list]).map(|container| json!({"name": container["name"]})));
    let pick = |part: &str, fields: [&str; 3]| Value::from_iter(fields.map(|field| (field, pod[part][field].clone())));
    json!({
        "metadata": pick("metadata", ["name", "uid", "creationTimestamp"]),
        "spec": {"containers": names("containers"), "initContainers": names("initContainers")},
        "status": pick("status", ["phase", "containerStatuses", "initContainerStatuses"]),
    })
}

impl Server {
    /// The worker, its client, and the job's pods there. None if no worker has the job.
    async fn remote_pods(
        &self,
        user: User,
        namespace: &str,
        query: &LogQuery,
    ) -> Result<Option<(Name, Client, Vec<Value>)>, ApiError> {
        let [verb, resource, subresource, scope] = ["get", "pods", "log", namespace].map(|text| Some(text.to_owned()));
        let logs =
            ResourceAttributes { verb, resource, subresource, namespace: scope, ..ResourceAttributes::default() };
        authorize(&self.client, user, &format!("the logs of pods in namespace {namespace}"), Some(logs)).await?;
        let (home, job) = (namespace.to_owned(), query.job.clone());
        let Some(run) = self.queries.ask(move |view| workers::remote_run(view, &home, &job)).await? else {
            return Ok(None);
        };
        let client = self.workers.get(&run.cluster).ok_or_else(|| unreachable(&run.cluster, "it is not connected"))?;
        let labels = run
            .job_name
            .map_or_else(|| keys::POD_SET.to_owned(), |name| format!("batch.kubernetes.io/job-name={name}"));
        let mut wanted = ListParams::default().labels(&format!("{labels},{}=true", keys::WORKER_POD));
        let is_name = query.pod.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
        wanted.field_selector = (is_name && !query.pod.is_empty()).then(|| format!("metadata.name={}", query.pod));
        let is_wanted = |pod: &Value| {
            workload_of_pod(pod).is_some_and(|name| run.workloads.iter().any(|it| **it == *name))
                && (query.pod.is_empty() || name_of(pod) == query.pod)
        };
        let path = WatchedKind::Pod.collection(namespace);
        let pods = list(&client, &path, wanted, |pod| is_wanted(&pod).then(|| trimmed(&pod))).await;
        let pods = pods.map_err(|why| {
            unreachable(&run.cluster, if why.contains("auth exec") { "it has no credentials" } else { &why })
        })?;
        Ok(Some((run.cluster, client, pods)))
    }

    pub(super) async fn pods_on_worker(&self, user: User, namespace: &str, query: LogQuery) -> Result<Value, ApiError> {
        let found = self.remote_pods(user, namespace, &query).await?;
        Ok(found.map_or_else(|| json!({"pods": []}), |(cluster, _, pods)| json!({"cluster": cluster, "pods": pods})))
    }

    pub(super) async fn log_on_worker(
        &self,
        user: User,
        namespace: &str,
        query: LogQuery,
    ) -> Result<Response, ApiError> {
        let found = self
            .remote_pods(user, namespace, &query)
            .await?
            .filter(|(.., pods)| !query.pod.is_empty() && !pods.is_empty());
        let (cluster, client, _) = found.ok_or_else(|| {
            ApiError::new(StatusCode::NOT_FOUND, format!("{} has no pod {:?} on a worker", query.job, query.pod))
        })?;
        let path = format!(
            "{}/log?{}",
            WatchedKind::Pod.path(namespace, &query.pod),
            serde_urlencoded::to_string(&query).unwrap_or_default()
        );
        let request = http::Request::get(path)
            .body(Vec::new().into())
            .map_err(|error| unreachable(&cluster, &error.to_string()))?;
        let response = tokio::time::timeout(TIMEOUT, client.send(request))
            .await
            .map_err(|_| unreachable(&cluster, "it does not answer"))?;
        let (head, body) = response.map_err(|error| unreachable(&cluster, &describe(&error)))?.into_parts();
        if !head.status.is_success() {
            return Err(unreachable(&cluster, &format!("it answers {}", head.status)));
        }
        Ok(([(http::header::CONTENT_TYPE, "text/plain")], Body::new(body)).into_response())
    }

    /// The rights that the manager lacks on its workers. Its watches show whether it may list.
    pub(super) async fn missing_rights(&self, scope: Option<String>) -> Result<Vec<Finding>, ApiError> {
        let connected = self.queries.ask(move |view| workers::connected(view, scope.as_deref())).await?;
        let checks = connected.into_iter().filter_map(|(name, rules)| {
            Some(tokio::time::timeout(TIMEOUT, check_rights(self.workers.get(&name)?, name, rules)))
        });
        Ok(join_all(checks).await.into_iter().flatten().flatten().collect())
    }
}

async fn check_rights(client: Client, worker: Name, rules: Vec<WorkerRule>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for WorkerRule { group, resource: whole, verbs, optional_for } in rules {
        let (resource, subresource) = whole.split_once('/').unwrap_or((whole, ""));
        let mut missing = Vec::new();
        for verb in verbs.iter().filter(|verb| !verbs.contains(&"watch") || !["list", "watch"].contains(verb)) {
            let review = json!({"spec": {"resourceAttributes": {"group": group, "resource": resource, "subresource": subresource, "verb": verb}}});
            let Ok(request) = http::Request::post(SELF_REVIEWS)
                .header(http::header::CONTENT_TYPE, "application/json")
                .body(review.to_string().into_bytes())
            else {
                continue;
            };
            missing.extend(
                client
                    .request::<Value>(request)
                    .await
                    .is_ok_and(|answer| answer["status"]["allowed"] != true)
                    .then_some(*verb),
            );
        }
        let (text, fix) = (
            format!("On worker {worker}, the manager may not {} {whole}", missing.join(" or ")),
            format!("run berth multikueue join {worker} again"),
        );
        findings.extend((!missing.is_empty()).then(|| match optional_for {
            Some(feature) => Check::Queues.warning(format!("{text}, which is needed for {feature}"), fix),
            None => Check::Queues.problem(text, fix),
        }));
    }
    findings
}
