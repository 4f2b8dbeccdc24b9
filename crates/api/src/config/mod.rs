//! Kueue's Configuration file, v1beta2 or v1beta1, checked and resolved into [`Settings`].

mod devices;
mod features;
mod gate_table;
mod gates;
mod jobs;
mod metrics;
mod multikueue;
mod platform;
mod process;
mod scheduling;
mod section;
#[cfg(test)]
mod tests;
mod tls;

use std::fmt::{self, Display};
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::Value;

pub use self::devices::{DeviceClassMapping, DeviceSource};
pub use self::features::Features;
pub use self::gate_table::Gate;
pub use self::gates::FeatureGates;
pub use self::jobs::NAMESPACE_NAME;
pub use self::jobs::{ExternalFramework, Framework, Integrations};
pub use self::metrics::{CustomLabel, LabelOwner, Metrics};
pub use self::multikueue::{Dispatcher, MultiKueue};
pub use self::platform::Platform;
pub use self::process::{Address, CertManagement, HealthProbes, LeaderElection, RateLimit, Webhook};
pub use self::scheduling::{
    AdmissionFairSharing, FairSharing, PreemptionStrategy, QuotaCheckStrategy, RequeuingTimestamp, ResourceSettings,
    Retention, Transformation, TransformationStrategy, WaitForPodsReady, WeightUnits,
};
use self::section::{Diagnostics, Section, Version};
pub use self::tls::{Tls, TlsVersion};
use crate::capacity::CapacitySettings;
use crate::documents::{self, DocumentError};
use crate::names;
use crate::problem::{FieldPath, Problem, Problems};
use crate::validation::ValidationRules;

pub const GROUP: &str = "config.kueue.x-k8s.io";
pub const KIND: &str = "Configuration";
pub const DEFAULT_NAMESPACE: &str = "kueue-system";
pub const WEBHOOK_SERVICE: &str = "kueue-webhook-service";
pub const LEASE_NAME: &str = "c1f6bfd2.kueue.x-k8s.io";
/// The size limit of the file: four times what a ConfigMap can hold.
pub const MAX_BYTES: usize = 4 << 20;

/// Everything that the Configuration decides, with defaults applied. `None` always means "switched off".
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub namespace: String,
    pub health: HealthProbes,
    pub metrics: Option<Metrics>,
    pub visibility: Option<Address>,
    pub webhook: Webhook,
    pub leader_election: Option<LeaderElection>,
    pub internal_cert_management: Option<CertManagement>,
    pub tls: Tls,
    /// From `clientConnection`.
    pub rate_limit: Option<RateLimit>,
    pub manage_jobs_without_queue_name: bool,
    pub managed_jobs_namespace_selector: LabelSelector,
    pub integrations: Integrations,
    pub wait_for_pods_ready: Option<WaitForPodsReady>,
    pub fair_sharing: Option<FairSharing>,
    pub admission_fair_sharing: Option<AdmissionFairSharing>,
    pub resources: ResourceSettings,
    /// From `objectRetentionPolicies.workloads`.
    pub retention: Retention,
    pub multikueue: Option<MultiKueue>,
    pub gates: FeatureGates,
    /// From the command line.
    pub capacity: CapacitySettings,
    /// From the command line.
    pub sharing_units: WeightUnits,
    /// From the command line.
    pub platform: Platform,
    /// Whether the binary is run as `/manager`, as it is when only the image of Kueue's Deployment was replaced.
    pub runs_as_kueues_manager: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LoadedConfig {
    pub settings: Settings,
    /// One sentence for each setting that will have no effect.
    pub warnings: Vec<String>,
}

/// The settings that apply when no file is given.
impl Default for Settings {
    fn default() -> Self {
        Section::root(&Value::Null, &mut Diagnostics::default(), |root| read(root, None, None, &[]))
    }
}

impl Settings {
    /// Empty text gives the defaults. `gate_flag` is the value of `--feature-gates`, and `frameworks` has the job kinds
    /// that may be listed. Inside a cluster, the pod's own namespace is the default for `namespace` and for the lease.
    pub fn from_yaml_in(
        pod_namespace: Option<&str>,
        text: &str,
        gate_flag: Option<&str>,
        frameworks: &[Framework],
    ) -> Result<LoadedConfig, ConfigError> {
        let refuse = |line, message: String| Err(ConfigError::Unreadable(DocumentError { line, column: 1, message }));
        if text.len() > MAX_BYTES {
            return refuse(1, format!("the file is over the limit of {} MiB for a Configuration", MAX_BYTES >> 20));
        }
        let mut documents = documents::stream(text).map(|result| result.map_err(ConfigError::Unreadable));
        let document = documents.next().transpose()?;
        if let Some(second) = documents.next().transpose()? {
            return refuse(second.line, "a second document begins here; the file must hold one Configuration".into());
        }
        let value = document.as_ref().map_or(&Value::Null, |document| &document.value);
        load(value, gate_flag, pod_namespace, frameworks).map_err(|problems| {
            let line_of = |(index, problem): (usize, &Problem)| {
                let in_file = index < ConfigError::MAX_LOCATED && !problem.path.to_string().starts_with(gates::FLAG);
                let start = document.as_ref().filter(|_| in_file);
                (start.map(|start| documents::line_of(text, start.line, &problem.path)), problem.clone())
            };
            let mut located: Vec<_> = problems.iter().enumerate().map(line_of).collect();
            located.sort_by_key(|(line, _)| line.unwrap_or(usize::MAX));
            ConfigError::Invalid(located)
        })
    }

    pub fn from_value(value: Value, frameworks: &[Framework]) -> Result<LoadedConfig, Problems> {
        load(&value, None, None, frameworks)
    }

    /// The account under which the engine tracks a LocalQueue's usage. Without admission fair sharing, all LocalQueues
    /// share the empty account.
    pub fn account(&self, namespace: &str, local: &str) -> Arc<str> {
        self.admission_fair_sharing.as_ref().map(|_| format!("{namespace}/{local}").into()).unwrap_or_default()
    }

    /// The labels that metrics get from objects of this kind.
    pub fn custom_labels(&self, owner: LabelOwner) -> impl Iterator<Item = &CustomLabel> {
        self.metrics.iter().flat_map(|metrics| &metrics.custom_labels).filter(move |label| label.owner == owner)
    }

    pub fn rules(&self) -> ValidationRules {
        ValidationRules {
            admission_gated_by: self.gates.enabled(Gate::AdmissionGatedBy),
            concurrent_admission: self.gates.enabled(Gate::ConcurrentAdmission),
            elastic_jobs: self.gates.enabled(Gate::ElasticJobsViaWorkloadSlices),
            partial_admission: self.gates.enabled(Gate::PartialAdmission),
            pod_set_metadata: self.gates.enabled(Gate::WorkloadValidationForPodSetMetadata),
            priority_boost: self.gates.enabled(Gate::PriorityBoost),
            slice_size: self.gates.enabled(Gate::TASValidateWorkloadSliceSize),
            topology_aware_scheduling: self.gates.enabled(Gate::TopologyAwareScheduling),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    Unreadable(DocumentError),
    /// Every problem, with its line if it has one.
    Invalid(Vec<(Option<usize>, Problem)>),
}

impl ConfigError {
    /// Finding a problem's line parses the file again, so only this many problems get a line number.
    const MAX_LOCATED: usize = 100;
}

/// Shows one problem on each line.
impl Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problems = match self {
            Self::Unreadable(error) => return error.fmt(f),
            Self::Invalid(problems) => problems,
        };
        for (index, (line, problem)) in problems.iter().enumerate() {
            let place = line.map(|line| format!("line {line}: ")).unwrap_or_default();
            write!(f, "{}{place}{problem}", if index == 0 { "" } else { "\n" })?;
        }
        Ok(())
    }
}

fn load(
    value: &Value,
    gate_flag: Option<&str>,
    pod_namespace: Option<&str>,
    frameworks: &[Framework],
) -> Result<LoadedConfig, Problems> {
    let mut diagnostics = Diagnostics::default();
    // Stop at a wrong kind. Each key of such an object would be reported as unknown, which would hide the real problem.
    if let Some(kind) = value.get("kind").filter(|kind| !kind.is_null() && *kind != KIND) {
        let fix = if kind == "ConfigMap" { "; give the file that the ConfigMap holds" } else { "" };
        diagnostics.problems.invalid(FieldPath::new("kind"), kind, format_args!("must be {KIND}{fix}"));
        return Err(diagnostics.problems);
    }
    let settings = Section::root(value, &mut diagnostics, |root| read(root, gate_flag, pod_namespace, frameworks));
    diagnostics.problems.or(LoadedConfig { settings, warnings: diagnostics.warnings })
}

fn read(
    root: &mut Section<'_>,
    gate_flag: Option<&str>,
    pod_namespace: Option<&str>,
    frameworks: &[Framework],
) -> Settings {
    let (v1beta2, v1beta1) = (format!("{GROUP}/v1beta2"), format!("{GROUP}/v1beta1"));
    let version = root.choice("apiVersion", &[(&v1beta2, Version::V1beta2), (&v1beta1, Version::V1beta1)]);
    root.version = version.unwrap_or(Version::V1beta2);
    root.text("kind");
    let gates = gates::read(root, gate_flag);
    let namespace = root.parsed("namespace", |name: String| names::dns_label(&name).map(|()| name));
    let namespace = namespace.unwrap_or_else(|| pod_namespace.unwrap_or(DEFAULT_NAMESPACE).to_owned());
    process::check_unused(root);
    Settings {
        multikueue: root.section("multiKueue", |section| multikueue::read(section, &gates)),
        health: root.section("health", process::health),
        metrics: root.section("metrics", |section| metrics::read(section, &gates)),
        visibility: process::visibility(root, &gates),
        webhook: root.section("webhook", process::webhook),
        leader_election: root.section("leaderElection", |s| process::election(s, pod_namespace.unwrap_or(&namespace))),
        internal_cert_management: root.section("internalCertManagement", process::cert_management),
        tls: root.section("tls", |section| tls::read(section, &gates)),
        rate_limit: root.section("clientConnection", process::rate_limit),
        manage_jobs_without_queue_name: root.get("manageJobsWithoutQueueName").unwrap_or(false),
        managed_jobs_namespace_selector: jobs::namespace_selector(root, &namespace),
        integrations: root.section("integrations", |section| jobs::integrations(section, &gates, frameworks)),
        wait_for_pods_ready: root.section("waitForPodsReady", |s| scheduling::wait_for_pods_ready(s, &gates)),
        fair_sharing: root.optional("fairSharing", scheduling::fair_sharing).flatten(),
        admission_fair_sharing: scheduling::admission_fair_sharing(root, &gates),
        resources: root.section("resources", |section| scheduling::resources(section, &gates)),
        retention: root.section("objectRetentionPolicies", |s| s.section("workloads", scheduling::retention)),
        capacity: CapacitySettings::default(),
        sharing_units: WeightUnits::default(),
        platform: Platform::default(),
        runs_as_kueues_manager: false,
        namespace,
        gates,
    }
}
