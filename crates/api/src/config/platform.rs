//! The distribution of Kubernetes that Berth runs on, and what differs between distributions.

use std::time::Duration;

use super::Settings;
use crate::keys;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Platform {
    #[default]
    Kubernetes,
    OpenShift,
}

impl Platform {
    /// The platform that `--openshift`, or its absence, selects.
    pub fn from_openshift_flag(is_set: bool) -> Self {
        if is_set { Self::OpenShift } else { Self::Kubernetes }
    }

    /// Whether Berth also acts as the Kueue operator, and so takes its settings from the `Kueue` resource.
    pub fn has_operator(self) -> bool {
        self == Self::OpenShift
    }

    /// Whether a kind of job can start or stop being queued while Berth runs, through an edit of the `Kueue` resource.
    pub fn job_kinds_can_change(self) -> bool {
        self.has_operator()
    }

    /// Whether the API server calls the job webhooks only for namespaces that are labelled as managed.
    pub fn webhooks_see_only_managed_namespaces(self) -> bool {
        self == Self::OpenShift
    }
}

impl Settings {
    /// Applies what the platform requires, whatever the Configuration or the `Kueue` resource says.
    #[must_use]
    pub fn on_platform(mut self, platform: Platform) -> Self {
        if platform == Platform::OpenShift {
            let labels = self.managed_jobs_namespace_selector.match_labels.get_or_insert_default();
            labels.insert(keys::OPENSHIFT_MANAGED_LABEL.to_owned(), "true".to_owned());
            // OpenShift's convention. It lets a leader outlast a minute without the API server, as in an upgrade.
            if let Some(lease) = self.leader_election.as_mut().filter(|lease| !lease.has_given_durations) {
                [lease.lease_duration, lease.renew_deadline, lease.retry_period] =
                    [137, 107, 26].map(Duration::from_secs);
            }
        }
        Self { platform, ..self }
    }
}
