//! `berth controller`

use std::path::PathBuf;

use anyhow::Context;
use berth_api::capacity::{CapacityCheck, CapacitySettings, parse_check};
use berth_api::config::{Loaded, Settings};
use berth_api::sharing::Units;

use crate::logging;

/// Kubernetes puts it into every pod that has a service account.
const POD_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// Queue the jobs of a cluster
#[derive(clap::Args)]
pub(crate) struct Options {
    /// Kueue's Configuration, v1beta2 or v1beta1 [default: its defaults]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How to reach the cluster [default: $KUBECONFIG, ~/.kube/config or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Kueue's feature gates, such as PartialAdmission=false,ReclaimablePods=true
    #[arg(long, value_name = "GATES")]
    feature_gates: Option<String>,
    /// What nodes must have, on flavors without the annotation berth.dev/capacity-check: Off, Warn, Shape or Free
    #[arg(long, value_name = "CHECK", default_value = "Warn", value_parser = parse_check)]
    capacity_check: CapacityCheck,
    /// Leave the provisioning class check-capacity.autoscaling.x-k8s.io to the autoscaler
    #[arg(long)]
    check_capacity_by_autoscaler: bool,
    /// How admissionFairSharing's weights are read: natural (bytes per GiB; with no weights, fractions) or kueue (raw)
    #[arg(long, value_name = "UNITS", default_value = "natural")]
    fair_sharing_units: Units,
    /// Follow the Kueue resource and the DataScienceCluster, and queue only in namespaces that have opted in
    #[arg(long)]
    openshift: bool,
    #[command(flatten)]
    logging: logging::Options,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let Loaded { mut settings, warnings } = load(options)?;
    settings.capacity =
        CapacitySettings { check: options.capacity_check, asks_autoscaler: options.check_capacity_by_autoscaler };
    settings.sharing_units = options.fair_sharing_units;
    let settings = if options.openshift { settings.on_openshift() } else { settings };
    let verbosity = logging::start(&options.logging);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace = settings.namespace, "Starting Berth");
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    settings.sharing_reading().inspect(|reading| tracing::info!("In admission fair sharing, {reading}"));
    Ok(berth_controller::run(settings, options.kubeconfig.as_deref(), verbosity)?)
}

fn load(Options { config, feature_gates, .. }: &Options) -> anyhow::Result<Loaded> {
    let config = config.as_ref().filter(|path| !path.as_os_str().is_empty());
    let name = config.map_or("the default Configuration".into(), |path| path.display().to_string());
    let text = config.map(std::fs::read_to_string).transpose().with_context(|| format!("cannot read {name}"))?;
    let namespace = std::fs::read_to_string(POD_NAMESPACE).ok();
    let namespace = namespace.as_deref().map(str::trim).filter(|namespace| !namespace.is_empty());
    Settings::from_yaml_in(namespace, &text.unwrap_or_default(), feature_gates.as_deref()).context(name)
}
