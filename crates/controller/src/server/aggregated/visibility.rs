//! The subresource `pendingworkloads` of Kueue's visibility API. It is the same in both API versions.

use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::resource::RequestTarget;
use crate::query::pending::{self, PendingWorkload};
use crate::server::error::ApiError;
use crate::server::queries::QuerySender;

pub(super) const PENDING: &str = "pendingworkloads";
pub(super) const KIND: &str = "PendingWorkloadsSummary";
const DEFAULT_LIMIT: i64 = 1000;
const MAX_LIMIT: i64 = 100_000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Paging {
    offset: i64,
    limit: i64,
}

pub(super) async fn pending(
    queries: &QuerySender,
    target: &RequestTarget<'_>,
    Paging { offset, limit }: Paging,
) -> Result<Value, ApiError> {
    let page = [offset, if limit == 0 { DEFAULT_LIMIT } else { limit.min(MAX_LIMIT) }]
        .map(|count| count.try_into().unwrap_or(0));
    let (namespace, name) = (target.namespace.map(str::to_owned), target.name.to_owned());
    let workloads =
        queries.ask(move |view| pending::page(view, namespace.as_deref(), &name, page)).await?.ok_or_else(|| {
            let kind = if target.namespace.is_some() { "LocalQueue" } else { "ClusterQueue" };
            ApiError::new(StatusCode::NOT_FOUND, format!("there is no {kind} {:?}", target.name))
        })?;
    let items = Value::from_iter(workloads.iter().map(item));
    Ok(
        json!({"apiVersion": format!("{}/{}", target.group, target.version), "kind": KIND, "metadata": {}, "items": items}),
    )
}

fn item(PendingWorkload { meta, priority, local_queue, position, local_position }: &PendingWorkload) -> Value {
    let mut metadata =
        json!({"name": meta.name, "namespace": meta.namespace, "creationTimestamp": meta.creation_timestamp});
    if !meta.owner_references.is_empty() {
        let owners = meta.owner_references.iter();
        metadata["ownerReferences"] = owners
            .map(|owner| json!({"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid}))
            .collect();
    }
    json!({
        "metadata": metadata, "priority": priority, "localQueueName": local_queue,
        "positionInClusterQueue": position, "positionInLocalQueue": local_position,
    })
}
