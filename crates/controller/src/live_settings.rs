//! The settings in force. On OpenShift they change while the process runs.

use std::sync::Arc;

use berth_api::config::Settings;
use tokio::sync::watch;

#[derive(Debug, PartialEq)]
pub(crate) struct LiveSettings {
    pub(crate) settings: Arc<Settings>,
    /// Whether another controller runs, so that this one must decide nothing.
    pub(crate) must_yield: bool,
}

pub(crate) type SettingsReceiver = watch::Receiver<Arc<LiveSettings>>;
/// The latest one under which the scheduler has read the cluster.
pub(crate) type AppliedSettings = watch::Sender<Option<Arc<LiveSettings>>>;

impl LiveSettings {
    /// Settings that never change.
    pub(crate) fn fixed(settings: Settings) -> SettingsReceiver {
        watch::channel(Arc::new(Self { settings: Arc::new(settings), must_yield: false })).1
    }
}
