//! Lists the pods on all nodes, for `berth nodes` and the idle GPU metrics, when Berth does not keep all pods in its
//! cache.

use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_model::pod::PartialPod;
use berth_report::answers::PodOnNode;
use kube::Client;
use kube::api::ListParams;
use tokio::sync::Mutex;

use crate::client::calls::list;
use crate::object::{Object, decode};
use crate::watched_kind::WatchedKind;

/// A list is cached for this many times as long as it took, which bounds the load on the API server.
const CACHE_TTL_FACTOR: u32 = 50;
const MIN_CACHE_TTL: Duration = Duration::from_secs(2);

type Pods = Arc<Vec<PodOnNode>>;

/// Holds the last list, and when it expires.
#[derive(Clone, Default)]
pub(super) struct PodLister(Arc<Mutex<Option<(Pods, Instant)>>>);

impl PodLister {
    pub(super) async fn pods(&self, client: &Client) -> Result<Pods, String> {
        let (Self(cached), client) = (self.clone(), client.clone());
        // The list runs in its own task, so that it completes for the next caller even if this caller gives up.
        let listing = tokio::spawn(async move {
            let mut cached = cached.lock().await;
            if let Some((pods, _)) = cached.as_ref().filter(|(_, until)| *until > Instant::now()) {
                return Ok(pods.clone());
            }
            let (started, running_on_nodes) =
                (Instant::now(), "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed");
            let digest = |pod: Object| PodOnNode::of(pod.meta.namespace, &decode::<PartialPod>(&pod.json).0.digest()?);
            let params = ListParams::default().fields(running_on_nodes);
            let pods = Arc::new(list(&client, &WatchedKind::Pod.collection(""), params, digest).await?);
            *cached = Some((pods.clone(), Instant::now() + MIN_CACHE_TTL.max(started.elapsed() * CACHE_TTL_FACTOR)));
            Ok(pods)
        });
        listing.await.map_err(|error| error.to_string())?
    }
}
