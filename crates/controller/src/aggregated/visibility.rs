//! Kueue's `pendingworkloads`, which has the same form in both versions.

use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::resource::Resource;
use crate::serving::{Questions, Refusal};
use crate::state::Pending;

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
    questions: &Questions,
    asked: &Resource<'_>,
    Paging { offset, limit }: Paging,
) -> Result<Value, Refusal> {
    let page =
        [offset, if limit == 0 { DEFAULT_LIMIT } else { limit.min(MAX_LIMIT) }].map(|own| own.try_into().unwrap_or(0));
    let (namespace, name) = (asked.namespace.map(str::to_owned), asked.name.to_owned());
    let line =
        questions.ask(move |state| state.pending(namespace.as_deref(), &name, page)).await?.ok_or_else(|| {
            let kind = if asked.namespace.is_some() { "LocalQueue" } else { "ClusterQueue" };
            Refusal::new(StatusCode::NOT_FOUND, format!("there is no {kind} {:?}", asked.name))
        })?;
    let items = Value::from_iter(line.iter().map(item));
    Ok(
        json!({"apiVersion": format!("{}/{}", asked.group, asked.version), "kind": KIND, "metadata": {}, "items": items}),
    )
}

fn item(Pending { meta, priority, local_queue, position, local_position }: &Pending) -> Value {
    let mut metadata =
        json!({"name": meta.name, "namespace": meta.namespace, "creationTimestamp": meta.creation_timestamp});
    if !meta.owner_references.is_empty() {
        let owners = meta.owner_references.iter();
        metadata["ownerReferences"] = owners
            .map(|own| json!({"apiVersion": own.api_version, "kind": own.kind, "name": own.name, "uid": own.uid}))
            .collect();
    }
    json!({
        "metadata": metadata, "priority": priority, "localQueueName": local_queue,
        "positionInClusterQueue": position, "positionInLocalQueue": local_position,
    })
}
