//! `berth controller`

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use berth_api::capacity::CapacitySettings;
use berth_api::config::Platform;
use berth_api::config::{LoadedConfig, Settings};
use berth_model::sharing::describe_weights;
use berth_report::answers::Difference;
use clap::{Args, CommandFactory, FromArgMatches};

use crate::cli::policy;
use crate::cluster::client::ApiClient;
use crate::cluster::client::ApiErrorExt;
use crate::cluster::installed::InstalledController;
use crate::files;
use crate::output::{escape, logging, terminal};

/// The file with the pod's namespace. Kubernetes mounts it in every pod that has a service account.
const POD_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
/// The flags that Kueue's controller has too, apart from the `--zap-…` logging flags.
const KUEUE_FLAGS: [&str; 3] = ["config", "feature-gates", "kubeconfig"];

/// Run the controller, which queues the jobs of a cluster
#[derive(clap::Args)]
pub(crate) struct Options {
    /// Kueue's Configuration, v1beta2 or v1beta1 [default: its defaults]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The Configuration to read if the file of --config does not exist
    #[arg(long, value_name = "FILE")]
    config_fallback: Option<PathBuf>,
    /// How to reach the cluster [default: $KUBECONFIG, ~/.kube/config or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Kueue's feature gates, such as PartialAdmission=false,ReclaimablePods=true
    #[arg(long, value_name = "GATES")]
    pub(crate) feature_gates: Option<String>,
    #[command(flatten)]
    policy: policy::Options,
    /// Leave the provisioning class check-capacity.autoscaling.x-k8s.io to the autoscaler
    #[arg(long)]
    check_capacity_by_autoscaler: bool,
    /// Follow the Kueue resource and the DataScienceCluster, and queue only in namespaces that have opted in
    #[arg(long)]
    openshift: bool,
    /// If this file exists, copy the history to the PostgreSQL database whose URL it holds
    #[arg(long, value_name = "FILE", default_value = berth_install::manifests::DATABASE_URL_FILE)]
    history_database: PathBuf,
    /// Run beside Kueue, write nothing, and print where Berth would have decided differently
    #[arg(long, conflicts_with = "openshift")]
    shadow: bool,
    /// How --shadow prints each difference [default: text]
    #[arg(short, long, value_name = "FORMAT", requires = "shadow", ignore_case = true)]
    output: Option<ShadowFormat>,
    #[command(flatten)]
    logging: logging::Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ShadowFormat {
    Text,
    Json,
}

/// The settings of the Berth that the cluster runs.
pub(super) fn installed_settings(client: &ApiClient) -> anyhow::Result<berth_api::config::Settings> {
    let Some(installed) = InstalledController::find(client)? else {
        eprintln!("berth: there is no Deployment of Berth, so the default Configuration is assumed");
        return Ok(Default::default());
    };
    anyhow::ensure!(!installed.runs_kueue(), "this cluster runs Kueue; use Kueue's tools, or swap first");
    let arguments = installed.arguments();
    let options = Options::for_manager(arguments.strip_prefix(&["controller"]).unwrap_or(&arguments))
        .map_err(|why| anyhow::anyhow!("cannot read the arguments of Berth's Deployment: {why}"))?;
    Ok(options.load(Some(installed.namespace()), |path| installed.file(client, &path.to_string_lossy()))?.settings)
}

pub(crate) fn run(options: &Options, is_manager: bool) -> anyhow::Result<()> {
    let LoadedConfig { mut settings, warnings } = {
        let namespace = std::fs::read_to_string(POD_NAMESPACE).ok();
        let namespace = namespace.as_deref().map(str::trim).filter(|namespace| !namespace.is_empty());
        options.load(namespace, |path| Ok(files::configuration_text(path)?))?
    };
    settings.runs_as_kueues_manager = is_manager;
    let (kubeconfig, verbosity) = (options.kubeconfig.as_deref(), logging::start(&options.logging));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace = settings.namespace, "Starting Berth");
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    describe_weights(&settings).inspect(|reading| tracing::info!("In admission fair sharing, {reading}"));
    if options.shadow {
        return Ok(berth_controller::shadow(settings, kubeconfig, |found| print(options.output, found))?);
    }
    Ok(berth_controller::run(settings, kubeconfig, &options.history_database, verbosity)?)
}

fn print(format: Option<ShadowFormat>, difference: &Difference) -> std::io::Result<()> {
    let Difference { at, namespace, job, kueue, berth, .. } = difference;
    let text = match format.unwrap_or(ShadowFormat::Text) {
        ShadowFormat::Json => serde_json::to_string(difference)?,
        ShadowFormat::Text => format!("{at:.0}  {namespace}/{job}\n  {}\n  {}", escape(kueue), escape(berth)),
    };
    writeln!(terminal::stdout(), "{text}")
}

/// Removes the flags that only Berth has, which Kueue would reject.
pub(crate) fn without_berth_flags<'a>(arguments: &[&'a str]) -> Vec<&'a str> {
    let parser = Options::augment_args(clap::Command::default());
    let (mut kept, mut words) = (Vec::new(), arguments.iter());
    while let Some(&word) = words.next() {
        let name = word.strip_prefix('-').and_then(|flag| flag.trim_start_matches('-').split('=').next());
        let name = name.filter(|name| !KUEUE_FLAGS.contains(name) && !name.starts_with("zap-"));
        match parser.get_arguments().find(|flag| name.is_some() && flag.get_long() == name) {
            Some(flag) if flag.get_action().takes_values() && !word.contains('=') => _ = words.next(),
            Some(_) => {}
            None => kept.push(word),
        }
    }
    kept
}

impl Options {
    /// Parses a Deployment's arguments as the binary would if it ran as `/manager`.
    pub(crate) fn for_manager(arguments: &[&str]) -> Result<Self, String> {
        let parser = super::Arguments::command();
        let words = ["manager"].iter().chain(arguments).map(OsString::from).collect();
        let words = crate::cli::arguments::arrange(&parser, crate::cli::arguments::for_manager(&parser, words));
        let in_short = |error: clap::Error| {
            error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
        };
        let found = parser.try_get_matches_from(words).map_err(in_short)?;
        Self::from_arg_matches(found.subcommand_matches("controller").ok_or("they name another command")?)
            .map_err(in_short)
    }

    /// Loads the settings of a controller that runs in `namespace`. `read` returns the text of a file in its pod.
    pub(crate) fn load(
        &self,
        namespace: Option<&str>,
        read: impl Fn(&Path) -> anyhow::Result<String>,
    ) -> anyhow::Result<LoadedConfig> {
        let given = self.config.as_deref().filter(|path| !path.as_os_str().is_empty());
        let mut file = given.map(|path| (path, read(path)));
        if let Some(path) = &self.config_fallback
            && file.as_ref().is_none_or(|(_, text)| text.as_ref().is_err_and(is_missing_file))
        {
            file = Some((path, read(path)));
        }
        let name = file.as_ref().map_or("the default Configuration".into(), |(path, _)| path.display().to_string());
        let text = file.map(|(_, text)| text).transpose().with_context(|| format!("cannot read {name}"))?;
        let LoadedConfig { mut settings, warnings } = Settings::from_yaml_in(
            namespace,
            &text.unwrap_or_default(),
            self.feature_gates.as_deref(),
            &berth_model::config::frameworks(),
        )
        .context(name)?;
        let (check, asks_autoscaler) = (self.policy.capacity_check, self.check_capacity_by_autoscaler);
        (settings.capacity, settings.sharing_units) =
            (CapacitySettings { check, asks_autoscaler }, self.policy.fair_sharing_units);
        Ok(LoadedConfig { settings: settings.on_platform(Platform::from_openshift_flag(self.openshift)), warnings })
    }
}

/// Whether a file does not exist, or the ConfigMap that it would be mounted from does not.
fn is_missing_file(error: &anyhow::Error) -> bool {
    let is_missing = |error: &std::io::Error| error.kind() == std::io::ErrorKind::NotFound;
    error.downcast_ref().is_some_and(is_missing) || error.is_not_found()
}

#[cfg(test)]
mod tests {
    #[test]
    fn flags_that_kueue_lacks_are_removed() {
        let given =
            ["--config", "/c", "--capacity-check", "Free", "--openshift", "--fair-sharing-units=kueue", "-zap-devel"];
        assert_eq!(super::without_berth_flags(&given), ["--config", "/c", "-zap-devel"]);
    }
}
