//! The pods on the nodes, listed for the map and the metrics where Berth does not watch them all.

use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_model::pod::PartialPod;
use berth_report::answers::Occupant;
use kube::Client;
use kube::api::ListParams;
use tokio::sync::Mutex;

use super::listing::list;
use crate::object::{Object, decode};
use crate::source::Source;

/// A list is good for this many times as long as it took, which bounds the load on the API server.
const SHELF_LIFE: u32 = 50;
const SHORTEST_SHELF_LIFE: Duration = Duration::from_secs(2);

type Occupants = Arc<Vec<Occupant>>;

/// It holds the last list, and until when that is good.
#[derive(Clone, Default)]
pub(crate) struct Census(Arc<Mutex<Option<(Occupants, Instant)>>>);

impl Census {
    pub(crate) async fn occupants(&self, client: &Client) -> Result<Occupants, String> {
        let (Self(last), client) = (self.clone(), client.clone());
        // In a task of its own, so that a list which outlasts one asker serves the next.
        let taking = tokio::spawn(async move {
            let mut last = last.lock().await;
            if let Some((occupants, _)) = last.as_ref().filter(|(_, until)| *until > Instant::now()) {
                return Ok(occupants.clone());
            }
            let (started, wanted) = (Instant::now(), "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed");
            let occupant = |pod: Object| Occupant::of(pod.meta.namespace, &decode::<PartialPod>(&pod.json).0.digest()?);
            let pods = (Source::Pod.collection(""), ListParams::default().fields(wanted));
            let occupants = Arc::new(list(&client, pods, occupant).await?);
            *last = Some((occupants.clone(), Instant::now() + SHORTEST_SHELF_LIFE.max(started.elapsed() * SHELF_LIFE)));
            Ok(occupants)
        });
        taking.await.map_err(|error| error.to_string())?
    }
}
