//! The settings in force. On OpenShift they change while the process runs.

use std::sync::Arc;

use berth_api::config::Settings;
use tokio::sync::watch;

#[derive(Debug, PartialEq)]
pub(crate) struct Directive {
    pub(crate) settings: Arc<Settings>,
    /// Whether another controller runs, so that this one must decide nothing.
    pub(crate) must_yield: bool,
}

pub(crate) type Directives = watch::Receiver<Arc<Directive>>;
/// The latest one under which the scheduler has read the cluster.
pub(crate) type Adoption = watch::Sender<Option<Arc<Directive>>>;

impl Directive {
    /// Settings that never change.
    pub(crate) fn for_good(settings: Settings) -> Directives {
        watch::channel(Arc::new(Self { settings: Arc::new(settings), must_yield: false })).1
    }
}
