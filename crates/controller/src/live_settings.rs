//! The settings in force. On OpenShift they follow the `Kueue` resource, and so change while the process runs.

use std::sync::Arc;

use berth_api::config::Settings;
use tokio::sync::watch;

#[derive(Debug, PartialEq)]
pub(crate) struct LiveSettings {
    pub(crate) settings: Arc<Settings>,
    /// Whether another Kueue controller is running. Berth then makes no decisions.
    pub(crate) must_yield: bool,
}

pub(crate) type SettingsReceiver = watch::Receiver<Arc<LiveSettings>>;
/// The latest settings under which the scheduler has finished listing the cluster.
pub(crate) type AppliedSettings = watch::Sender<Option<Arc<LiveSettings>>>;

impl LiveSettings {
    /// Settings that never change.
    pub(crate) fn fixed(settings: Settings) -> SettingsReceiver {
        watch::channel(Arc::new(Self { settings: Arc::new(settings), must_yield: false })).1
    }
}
