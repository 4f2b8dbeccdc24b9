//! `berth olm`

use std::io::Write;
use std::path::PathBuf;

use berth_install::manifests::{self, olm};

use crate::output::{logging, terminal};

/// What the Operator Lifecycle Manager needs to install Berth on OpenShift
#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the manifests of the bundle, as a JSON list
    Bundle(Image),
    /// Apply the manifests for OpenShift that are missing or outdated
    Install {
        #[command(flatten)]
        image: Image,
        /// How to reach the cluster [default: $KUBECONFIG, ~/.kube/config or the pod's service account]
        #[arg(long, value_name = "FILE")]
        kubeconfig: Option<PathBuf>,
    },
    /// Do nothing until SIGTERM, so that the installer's pod stays ready
    Wait,
}

#[derive(clap::Args)]
struct Image {
    /// Berth's container image, by its digest if the cluster pulls from a mirror
    #[arg(long)]
    image: String,
}

impl Image {
    fn checked(&self) -> anyhow::Result<&str> {
        manifests::Options { image: self.image.clone(), ..Default::default() }.validate()?;
        Ok(&self.image)
    }
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    match &options.command {
        Command::Bundle(image) => {
            Ok(writeln!(terminal::stdout(), "{}", serde_json::to_string_pretty(&olm::bundle(image.checked()?))?)?)
        }
        Command::Install { image, kubeconfig } => {
            drop(logging::start(&logging::Options::default()));
            Ok(berth_controller::install(image.checked()?, kubeconfig.as_deref())?)
        }
        Command::Wait => Ok(berth_controller::wait_for_signal()?),
    }
}
