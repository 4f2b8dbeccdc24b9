//! `berth manifests`

use std::io::Write;

use berth_api::manifests;

/// Print everything that installs Berth, as one YAML stream
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  berth manifests --image my-registry/berth:0.1.0 | kubectl apply --server-side -f -"
)]
pub(crate) struct Options {
    /// The namespace that Berth runs in
    #[arg(short, long, default_value_t = manifests::Options::default().namespace)]
    namespace: String,
    /// The container image, whose entry point must be the berth binary
    #[arg(long, default_value_t = manifests::Options::default().image)]
    image: String,
    /// For OpenShift: add the Kueue resource's CRD and the webhooks for workbenches, and pass --openshift
    #[arg(long)]
    openshift: bool,
    /// Have cert-manager issue the serving certificate, which Berth otherwise makes for itself
    #[arg(long)]
    cert_manager: bool,
}

pub(crate) fn run(Options { namespace, image, openshift, cert_manager }: Options) -> anyhow::Result<()> {
    let options = manifests::Options { namespace, image, is_for_openshift: openshift, uses_cert_manager: cert_manager };
    options.validate()?;
    Ok(std::io::stdout().write_all(manifests::yaml(&options).as_bytes())?)
}
