//! Replaces OpenShift's Kueue operator: derives the settings from the `Kueue` resource, writes its status, and creates
//! the defaults that the DataScienceCluster asks for.
//!
//! Every replica derives the settings for itself. Only the leader writes.

mod cache;
mod defaults;
mod discovery;
mod other_leaders;
mod status;

use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_api::config::Settings;
use berth_api::json::annotation;
use berth_install::openshift::settings::{self, ResolvedSettings};
use berth_install::openshift::status::OperatorStatus;
use berth_install::openshift::{MANAGED_CONFLICT, ManagementState, embedded};
use berth_model::sharing::describe_weights;
use jiff::Timestamp;
use kube::Client;
use serde_json::Value;
use tokio::sync::watch;

use self::cache::Cache;
use self::defaults::Defaults;
use self::discovery::Discovery;
use self::other_leaders::OtherLeaders;
use self::status::{LAST_GOOD, StatusWriter};
use crate::live_settings::{AppliedSettings, LiveSettings, SettingsReceiver};
use crate::watched_kind::WatchedKind;

/// The longest time between two passes. Leases expire and retries fall due without any watch event.
const TICK: Duration = Duration::from_secs(1);
/// The condition `Available` stays true if the scheduler applies new settings within this time.
const APPLY_GRACE: Duration = Duration::from_secs(5);

/// Switches the logging of every request on, or back to what the command line says.
pub type Verbosity = Box<dyn Fn(bool) + Send + Sync>;

pub(crate) struct Operator {
    client: Client,
    /// The settings from the Configuration file.
    base: Settings,
    set_verbose: Verbosity,
    cache: Cache,
    discovery: Discovery,
    defaults: Defaults,
    status_writer: StatusWriter,
    other_leaders: OtherLeaders,
    /// The UID of the `Kueue` resource, and its last spec that could be applied.
    last_good: Option<(Value, Value)>,
    status: OperatorStatus,
    sender: watch::Sender<Arc<LiveSettings>>,
    published_at: Instant,
    is_verbose: bool,
}

impl Operator {
    /// Returns once the settings are known.
    pub(crate) async fn start(client: Client, base: Settings, set_verbose: Verbosity) -> Self {
        let mut operator = Self {
            cache: Cache::watch(&client, &base.namespace),
            discovery: Discovery::default(),
            defaults: Defaults::default(),
            status_writer: StatusWriter::default(),
            other_leaders: OtherLeaders::default(),
            last_good: None,
            status: OperatorStatus::default(),
            sender: watch::Sender::new(Arc::new(LiveSettings { settings: Arc::new(base.clone()), must_yield: false })),
            published_at: Instant::now(),
            is_verbose: false,
            client,
            base,
            set_verbose,
        };
        while !operator.cache.has_platform_synced() {
            operator.cache.change().await;
        }
        operator.publish_settings().await;
        operator
    }

    pub(crate) fn settings(&self) -> SettingsReceiver {
        self.sender.subscribe()
    }

    pub(crate) async fn run(mut self, may_write: impl Fn() -> bool, applied_settings: AppliedSettings) {
        let mut applied_receiver = applied_settings.subscribe();
        loop {
            self.publish_settings().await;
            let latest = self.sender.borrow().clone();
            self.status.is_adopted =
                applied_receiver.borrow_and_update().as_ref().is_some_and(|applied| Arc::ptr_eq(applied, &latest));
            let mut has_more = false;
            if may_write() {
                has_more = !latest.must_yield && self.defaults.create_missing(&self.client, &self.cache).await;
                self.status.failures = self.defaults.failures();
                if self.status.is_adopted || self.published_at.elapsed() > APPLY_GRACE {
                    let last_good = self.last_good.as_ref().map(|(_, spec)| spec);
                    self.status_writer.write(&self.client, self.cache.kueue(), &self.status, last_good).await;
                }
            }
            tokio::select! {
                biased;
                () = self.cache.change() => {}
                _ = applied_receiver.changed() => {}
                () = tokio::time::sleep(if has_more { Duration::ZERO } else { TICK }) => {}
            }
        }
    }

    /// Derives the settings, and publishes them to the scheduler and the webhooks if they have changed.
    async fn publish_settings(&mut self) {
        let applied = self.apply().await;
        let (conflicts, must_yield) = self.conflicts().await;
        conflicts.iter().filter(|new| !self.status.conflicts.contains(new)).for_each(|new| tracing::warn!("{new}"));
        (self.status.conflicts, self.status.unsupported) = (conflicts, applied.unsupported);
        (self.status.ready_replicas, self.status.replicas) = self.discovery.replicas();
        self.status.has_cert_manager = self.discovery.has_cert_manager();
        if std::mem::replace(&mut self.is_verbose, applied.is_verbose) != applied.is_verbose {
            (self.set_verbose)(applied.is_verbose);
        }
        let live = LiveSettings { settings: Arc::new(applied.settings), must_yield };
        if **self.sender.borrow() != live {
            let frameworks = live.settings.integrations.frameworks.join(", ");
            tracing::info!(frameworks, must_yield, "The settings have changed");
            describe_weights(&live.settings).inspect(|reading| tracing::info!("In admission fair sharing, {reading}"));
            self.sender.send_replace(Arc::new(live));
            self.published_at = Instant::now();
        }
    }

    /// Applies the spec of the `Kueue` resource to the base settings. Falls back to its last good spec, and then to the
    /// base settings alone.
    async fn apply(&mut self) -> ResolvedSettings {
        let kueue = self.cache.kueue().unwrap_or(&Value::Null);
        let (uid, spec) = (&kueue["metadata"]["uid"], &kueue["spec"]);
        let remembered = self.last_good.take().filter(|(remembered, _)| remembered == uid).map(|(_, spec)| spec);
        let earlier = remembered.or_else(|| serde_json::from_str(annotation(kueue, LAST_GOOD)?).ok());
        let wanted = [spec].into_iter().chain(&earlier).flat_map(settings::api_versions).collect();
        self.discovery.refresh(&self.client, &self.base.namespace, wanted, !self.status.missing.is_empty()).await;
        let served = &self.discovery.served;
        let apply = |spec: &Value| settings::apply(&self.base, spec, served).map(|applied| (applied, spec.clone()));
        let (outcome, refusal) = match (!kueue.is_null()).then(|| apply(spec)) {
            None => (None, None),
            Some(Ok(outcome)) => (Some(outcome), None),
            Some(Err(why)) => (earlier.as_ref().and_then(|spec| apply(spec).ok()), Some(why.to_string())),
        };
        if let Some(why) = refusal.as_ref().filter(|_| refusal != self.status.refusal) {
            tracing::warn!(why, "The Kueue resource cannot be applied; the last good settings stay in force");
        }
        (self.status.refusal, self.status.missing) = (refusal, settings::missing(spec, served));
        let (applied, spec) = outcome.unzip();
        self.last_good = spec.map(|spec| (uid.clone(), spec));
        applied.unwrap_or_else(|| ResolvedSettings {
            settings: self.base.clone(),
            is_verbose: false,
            unsupported: Vec::new(),
        })
    }

    /// Messages about conflicting installations, and whether another Kueue controller may be running.
    async fn conflicts(&mut self) -> (Vec<String>, bool) {
        let component = self.cache.component();
        let is_embedded =
            component.as_ref().is_some_and(|component| component.management_state == ManagementState::Managed);
        let own_lease = self.base.leader_election.as_ref().map(|rules| (&*rules.lease_namespace, &*rules.lease_name));
        let others = self
            .cache
            .all(WatchedKind::KueueLease)
            .filter(|((namespace, name), _)| own_lease != Some((namespace, name)));
        // While the platform manages an embedded Kueue, an expired lease only means that it is restarting.
        let is_live = |lease: &&Value| is_embedded || embedded::is_held(lease, Timestamp::now());
        let live = Vec::from_iter(others.map(|(_, lease)| lease).filter(is_live));
        let other_leader = self.other_leaders.find(&self.client, &live, component.is_some()).await;
        let of_other_leader = other_leader.as_ref().map(|namespace| {
            format!("Another Kueue controller has its lease in namespace {namespace}, so Berth decides nothing until that one is removed")
        });
        (
            is_embedded.then(|| MANAGED_CONFLICT.join("; ")).into_iter().chain(of_other_leader).collect(),
            other_leader.is_some(),
        )
    }
}
