//! CA injection: sets `caBundle` in the objects that tell the API server which CA to trust.

use std::fmt;

use futures::{StreamExt, stream::BoxStream};
use k8s_openapi::ByteString;
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject, GetParams, PartialObjectMeta, PostParams},
    core::Request,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

/// A webhook configuration, or a CRD with a conversion webhook.
pub(super) struct Target {
    client: Client,
    resource: ApiResource,
    name: String,
    /// Whether this is one of several possible names. Berth's role need not allow all of them, so a 403 counts as not
    /// found.
    is_alternative: bool,
}

/// A target as it was read. A parsed CRD can take megabytes, so it stays text unless it must be changed.
pub(super) struct Snapshot {
    text: String,
    pub(super) bundles: Vec<Vec<u8>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PartialTarget {
    webhooks: Vec<Webhook>,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    conversion: Conversion,
}

#[derive(Default, Deserialize)]
struct Conversion {
    webhook: Option<Webhook>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Webhook {
    client_config: Option<ClientConfig>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientConfig {
    ca_bundle: Option<ByteString>,
}

impl Target {
    pub(super) fn new<K: Resource<DynamicType = ()>>(client: &Client, name: &str) -> Self {
        Self {
            client: client.clone(),
            resource: ApiResource::erase::<K>(&()),
            name: name.to_owned(),
            is_alternative: false,
        }
    }

    pub(super) fn any_of<K: Resource<DynamicType = ()>>(client: &Client, names: &[String]) -> Vec<Self> {
        names.iter().map(|name| Self { is_alternative: names.len() > 1, ..Self::new::<K>(client, name) }).collect()
    }

    /// `None` if the object does not exist.
    pub(super) async fn read(&self) -> kube::Result<Option<Snapshot>> {
        let request = self.requests().get(&self.name, &GetParams::default()).map_err(kube::Error::BuildRequest)?;
        let text = match self.client.request_text(request).await {
            Err(kube::Error::Api(status))
                if status.is_not_found() || (status.is_forbidden() && self.is_alternative) =>
            {
                return Ok(None);
            }
            reply => reply?,
        };
        let partial: PartialTarget = serde_json::from_str(&text).map_err(kube::Error::SerdeError)?;
        let webhooks = partial.webhooks.into_iter().chain(partial.spec.conversion.webhook);
        let configs = webhooks.filter_map(|webhook| webhook.client_config);
        Ok(Some(Snapshot { text, bundles: configs.map(|config| config.ca_bundle.unwrap_or_default().0).collect() }))
    }

    /// Sets every `caBundle` and nothing else. Fails with a conflict if the object has changed since the snapshot.
    pub(super) async fn inject(&self, snapshot: Snapshot, bundle: &[u8]) -> kube::Result<()> {
        let body = with_bundle(&snapshot.text, bundle).map_err(kube::Error::SerdeError)?;
        let request = self.requests().replace(&self.name, &PostParams::default(), body);
        self.client.request::<IgnoredAny>(request.map_err(kube::Error::BuildRequest)?).await.map(drop)
    }

    pub(super) fn changes(&self) -> BoxStream<'static, ()> {
        changes(Api::all_with(self.client.clone(), &self.resource), &self.name)
    }

    fn requests(&self) -> Request {
        Request::new(DynamicObject::url_path(&self.resource, None))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.resource.kind, self.name)
    }
}

/// Yields whenever the object may have changed. Errors yield too, so without the right to watch this polls.
pub(super) fn changes(api: Api<PartialObjectMeta<DynamicObject>>, name: &str) -> BoxStream<'static, ()> {
    let by_name = watcher::Config::default().fields(&format!("metadata.name={name}"));
    let events = watcher::watcher(api, by_name).default_backoff();
    events.filter_map(async |event| (!matches!(event, Ok(Event::Init | Event::InitApply(_)))).then_some(())).boxed()
}

fn with_bundle(object: &str, bundle: &[u8]) -> serde_json::Result<Vec<u8>> {
    let mut object: Value = serde_json::from_str(object)?;
    let set = |webhook: &mut Value| {
        if let Some(Value::Object(config)) = webhook.get_mut("clientConfig") {
            config.insert("caBundle".into(), json!(ByteString(bundle.to_vec())));
        }
    };
    object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten().for_each(set);
    object.pointer_mut("/spec/conversion/webhook").into_iter().for_each(set);
    serde_json::to_vec(&object)
}
