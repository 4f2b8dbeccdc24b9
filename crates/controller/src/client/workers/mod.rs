//! The connections of a MultiKueue manager to its workers. Each runs in tasks of its own.

mod credentials;
mod kubeconfig;
mod watch;

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use berth_api::config::{MultiKueue, Settings};
use berth_engine::Name;
use kube::Client;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::watch::{Selection, Step};
use super::send::send_http;
use crate::remote::{Failure, RemoteKind, Source, WorkerEvent};
use crate::request::{Outcome, Request};
use crate::watched_kind::Observation;

const BUFFER_SIZE: usize = 256;
const DISCOVERY_PAUSE: Duration = Duration::from_secs(30);

/// The clients for the workers, by name. The servers use them too.
#[derive(Clone, Default)]
pub(crate) struct WorkerClients(Arc<RwLock<BTreeMap<Name, Client>>>);

impl WorkerClients {
    pub(crate) fn get(&self, worker: &str) -> Option<Client> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(worker).cloned()
    }

    fn set(&self, worker: &Name, client: Option<Client>) {
        let mut all = self.0.write().unwrap_or_else(PoisonError::into_inner);
        all.remove(worker);
        all.extend(client.map(|client| (worker.clone(), client)));
    }
}

/// The message of a failed request. kube would add the output of a program that gets credentials.
pub(crate) fn describe(error: &kube::Error) -> String {
    match super::describe(error) {
        message if matches!(error, kube::Error::Auth(_)) || message.contains("auth exec") => {
            "the access provider has given no credentials".to_owned()
        }
        message => message,
    }
}

struct Link {
    source: Source,
    /// Tells its events from those of an earlier link to the same worker.
    serial: u64,
    /// Dropping it ends the link.
    _task: JoinSet<()>,
}

type Envelope = (Name, u64, WorkerEvent);

pub(crate) struct Links {
    home: Client,
    clients: WorkerClients,
    open: BTreeMap<Name, Link>,
    last_serial: u64,
    sender: mpsc::Sender<Envelope>,
    received: mpsc::Receiver<Envelope>,
}

impl Links {
    pub(crate) fn new(home: &Client, clients: WorkerClients) -> Self {
        let (sender, received) = mpsc::channel(BUFFER_SIZE);
        Self { home: home.clone(), clients, open: BTreeMap::new(), last_serial: 0, sender, received }
    }

    pub(crate) fn close_all(&mut self) {
        std::mem::take(&mut self.open).keys().for_each(|worker| self.clients.set(worker, None));
    }

    /// Opens and closes links, so that there is one for exactly these workers.
    pub(crate) fn keep_open<'a>(
        &mut self,
        workers: impl Iterator<Item = (&'a Name, &'a Source)>,
        settings: &Arc<Settings>,
    ) {
        let wanted = BTreeMap::from_iter(workers);
        let closed = self.open.extract_if(.., |worker, link| wanted.get(worker) != Some(&&link.source));
        closed.for_each(|(worker, _)| self.clients.set(&worker, None));
        for (worker, source) in wanted {
            let Some(rules) = settings.multikueue.as_ref().filter(|_| !self.open.contains_key(worker)) else {
                continue;
            };
            self.last_serial += 1;
            let (serial, mut task) = (self.last_serial, JoinSet::new());
            let (sender, clients, settings) = (self.sender.clone(), self.clients.clone(), settings.clone());
            let connection = Connection {
                worker: worker.clone(),
                serial,
                sender,
                clients,
                settings,
                rules: Arc::new(rules.clone()),
            };
            task.spawn(connection.run(self.home.clone(), source.clone()));
            self.open.insert(worker.clone(), Link { source: source.clone(), serial, _task: task });
        }
    }

    /// Waits until a link has news, and appends all that are ready.
    pub(crate) async fn receive(&mut self, into: &mut Vec<(Name, WorkerEvent)>) {
        let mut envelopes = Vec::new();
        self.received.recv_many(&mut envelopes, BUFFER_SIZE).await;
        let current = envelopes
            .into_iter()
            .filter(|(worker, serial, _)| self.open.get(worker).is_some_and(|link| link.serial == *serial));
        into.extend(current.map(|(worker, _, event)| (worker, event)));
    }

    pub(crate) fn send(
        &self,
        worker: &Name,
        request: Request,
        timeout: Duration,
    ) -> impl Future<Output = Outcome> + use<> {
        let (worker, client) = (worker.clone(), self.clients.get(worker));
        async move {
            let Some(client) = client else { return Outcome::Throttled(Duration::ZERO) };
            let outcome = match tokio::time::timeout(timeout, send_http(&client, &request, timeout)).await {
                Ok(outcome) => outcome.unwrap_or_else(|error| Outcome::Unknown(describe(&error))),
                Err(_) => Outcome::Unknown(format!("no answer within {timeout:.0?}")),
            };
            match &outcome {
                Outcome::Refused(why) | Outcome::Unknown(why) if !request.path.ends_with("/plans") => {
                    tracing::warn!(%worker, verb = ?request.verb, path = request.path, why, "A request to a worker failed");
                }
                _ => tracing::debug!(%worker, verb = ?request.verb, path = request.path, "A worker has answered"),
            }
            outcome
        }
    }
}

#[derive(Clone)]
struct Connection {
    worker: Name,
    serial: u64,
    sender: mpsc::Sender<Envelope>,
    clients: WorkerClients,
    settings: Arc<Settings>,
    rules: Arc<MultiKueue>,
}

impl Connection {
    async fn report(&self, event: WorkerEvent) {
        // Sending fails only while the process stops.
        drop(self.sender.send((self.worker.clone(), self.serial, event)).await);
    }

    /// Connects again whenever the credentials change.
    async fn run(self, home: Client, source: Source) {
        let mut tasks = JoinSet::new();
        self.report(WorkerEvent::Disconnected).await;
        if source == Source::Home {
            self.clients.set(&self.worker, Some(home.clone()));
            RemoteKind::external(&self.settings)
                .for_each(|kind| _ = tasks.spawn(self.clone().watch(home.clone(), kind, None)));
            return drop(tasks.join_all().await);
        }
        let (sender, mut kubeconfigs) = mpsc::channel(1);
        tasks.spawn(credentials::follow(home, source, (self.settings.namespace.clone(), self.rules.clone()), sender));
        let (mut last, mut watches) = (None, JoinSet::new());
        while let Some(kubeconfig) = kubeconfigs.recv().await {
            if last.replace(kubeconfig.clone()).as_ref() == Some(&kubeconfig) {
                continue;
            }
            watches.shutdown().await;
            self.report(WorkerEvent::Disconnected).await;
            let client = self.connect(kubeconfig).await;
            self.clients.set(&self.worker, client.clone());
            for (client, kind) in
                client.iter().flat_map(|client| RemoteKind::on_workers(&self.settings).map(move |kind| (client, kind)))
            {
                watches.spawn(self.clone().watch(client.clone(), kind, kind.label_selector(&self.rules.origin)));
            }
            // An access provider may succeed another time.
            last = last.filter(|_| client.is_some());
        }
    }

    async fn connect(&self, kubeconfig: Result<serde_json::Value, Failure>) -> Option<Client> {
        // An access provider's program may take long.
        let connected = tokio::task::spawn_blocking(move || kubeconfig::connect(kubeconfig?)).await;
        match connected.unwrap_or_else(|_| Err(Failure::of_connection("The connection cannot be set up"))) {
            Ok(client) => Some(client),
            Err(failure) => {
                self.report(WorkerEvent::Failed(failure)).await;
                None
            }
        }
    }

    async fn path(&self, client: &Client, kind: RemoteKind) -> String {
        let index = match kind {
            RemoteKind::Known(kind) => return kind.collection(""),
            RemoteKind::External(index) => index,
        };
        let framework = &self.rules.external_frameworks[index];
        let api = format!("{}/{}", framework.group, framework.version);
        loop {
            let served = tokio::time::timeout(DISCOVERY_PAUSE, client.list_api_group_resources(&api)).await;
            if let Ok(Ok(served)) = served.map(super::found) {
                let mut resources = served.into_iter().flat_map(|list| list.resources);
                if let Some(resource) = resources.find(|it| it.kind == framework.kind && !it.name.contains('/')) {
                    let path = berth_api::paths::collection(&api, &resource.name, "");
                    self.report(WorkerEvent::Resource(index, [api, resource.name])).await;
                    return path;
                }
                self.report(WorkerEvent::Observed(kind, Observation::Unserved)).await;
            }
            tokio::time::sleep(DISCOVERY_PAUSE).await;
        }
    }

    async fn watch(self, client: Client, kind: RemoteKind, labels: Option<String>) {
        let mut watch =
            watch::Watch::new(client.clone(), Selection { path: self.path(&client, kind).await, labels, fields: None });
        loop {
            let event = match watch.next().await {
                Step::Observed(observation) => WorkerEvent::Observed(kind, observation),
                Step::Broken => WorkerEvent::Broken(kind),
                Step::CannotList { message, .. } if kind == RemoteKind::WORKLOAD => {
                    WorkerEvent::Failed(Failure::of_connection(format!("Its Workloads cannot be listed: {message}")))
                }
                Step::CannotList { code: 404, .. } => WorkerEvent::Observed(kind, Observation::Unserved),
                Step::CannotList { code: 403, .. } => WorkerEvent::Observed(kind, Observation::Unreadable),
                Step::CannotList { .. } => WorkerEvent::Broken(kind),
            };
            self.report(event).await;
        }
    }
}
