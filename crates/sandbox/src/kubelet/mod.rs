//! A simulated kubelet for every Node: pods change phase as real ones would, but no container runs.

pub(crate) mod logs;
mod pod_worker;
mod status;

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
};

const REQUESTS_IN_FLIGHT: usize = 16;

/// Reads the value of a `berth.dev/simulate-run` or `berth.dev/simulate-stop` annotation.
pub type DurationParser = fn(&str) -> Option<Duration>;

struct Kubelet {
    client: Client,
    parse_duration: DurationParser,
    requests: Semaphore,
}

/// Spawns a task for each bound pod. The task receives the pod's updates, and ends when the pod is gone.
pub(crate) async fn run(client: Client, parse_duration: DurationParser) {
    let bound = watcher::Config::default().fields("spec.nodeName!=");
    let mut events = pin!(watcher::watcher(Api::<Pod>::all(client.clone()), bound).default_backoff());
    let kubelet = Arc::new(Kubelet { client, parse_duration, requests: Semaphore::new(REQUESTS_IN_FLIGHT) });
    let mut pods = HashMap::<_, watch::Sender<Arc<Pod>>>::new();
    let mut listed = HashSet::new();
    let mut workers = JoinSet::new();
    while let Some(event) = events.next().await {
        while workers.try_join_next().is_some() {}
        if let Ok(Event::InitApply(pod)) = &event {
            listed.insert(pod.uid());
        }
        match event {
            Ok(Event::Apply(pod) | Event::InitApply(pod)) => match pods.get(&pod.uid()) {
                Some(updates) => drop(updates.send_replace(Arc::new(pod))),
                None => {
                    let updates = pods.entry(pod.uid()).or_insert(watch::Sender::new(Arc::new(pod)));
                    workers.spawn(pod_worker::run(kubelet.clone(), updates.subscribe()));
                }
            },
            Ok(Event::Delete(pod)) => drop(pods.remove(&pod.uid())),
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitDone) => pods.retain(|uid, _| listed.contains(uid)),
            Err(error) => tracing::debug!(%error, "the simulated kubelet's watch failed"),
        }
    }
}
