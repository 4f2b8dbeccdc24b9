//! `berth sandbox`

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use berth_api::duration;
use berth_install::manifests;
use berth_sandbox::{NodePool, Process, Sandbox};
use k8s_openapi::api::core::v1::Taint;
use tokio::signal::unix::{SignalKind, signal};

const GPU: &str = "nvidia.com/gpu";
/// The pools of `examples/gpu-cluster`: the GPU model, the number of nodes, and the GPUs per node.
const GPU_POOLS: [(&str, u32, u32); 2] = [("h100", 2, 8), ("a100", 4, 4)];

/// Run a real Kubernetes control plane with simulated GPU nodes and Berth, until Ctrl-C
#[derive(clap::Args)]
#[command(after_help = "\
Needs etcd and Kubernetes 1.34: in $KUBEBUILDER_ASSETS, or as installed by scripts/install-kubernetes.
A pod runs for the time in its own or its Job's annotation berth.dev/simulate-run, or for 1h.")]
pub(crate) struct Options {
    /// Also write the kubeconfig to this new file, and remove it at the end
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// A Configuration for Berth. The sandbox replaces its ports, certificates and leader election
    #[arg(long, value_name = "FILE")]
    config: Vec<PathBuf>,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    crate::output::logging::start_for_terminal();
    let installed = || Ok(manifests::configuration(&manifests::Options::default().namespace));
    let file = crate::files::only("--config", &options.config, "put all settings in one file")?;
    let configuration = file.map_or_else(installed, |path| configuration(path))?;
    if let Some(path) = &options.kubeconfig {
        ensure!(!path.exists(), "{} exists already; name a new file", path.display());
    }
    tokio::runtime::Runtime::new()?.block_on(async {
        let [mut interrupt, mut terminate, mut hangup] =
            [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?];
        // Dropping the sandbox stops its processes and removes its files.
        tokio::select! {
            failure = serve(options, configuration) => failure,
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
            _ = hangup.recv() => Ok(()),
        }
    })
}

fn configuration(path: &Path) -> anyhow::Result<serde_json::Value> {
    let name = || path.display().to_string();
    let text = crate::files::configuration(path)?;
    berth_model::config::from_yaml(&text).with_context(name)?;
    Ok(berth_api::documents::read(&text)?.pop().map(|document| document.value).unwrap_or_default())
}

async fn serve(options: &Options, configuration: serde_json::Value) -> anyhow::Result<()> {
    eprintln!("Starting etcd, Kubernetes and Berth…");
    let mut sandbox = Sandbox::start().await?;
    let installation = sandbox.install(manifests::objects(&manifests::Options::default())).await?;
    let mut berth: Process = sandbox.run_controller(&std::env::current_exe()?, &installation, configuration).await?;
    sandbox.start_controllers().await?;
    sandbox.add_nodes(&pools(), |text| duration::parse_annotation(text).ok()).await?;
    let copy = options.kubeconfig.as_deref().map(|path| copy_of(sandbox.kubeconfig(), path)).transpose()?;
    let quoted = |path: &Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
    let kubectl = berth_sandbox::binary("kubectl").ok().and_then(|kubectl| Some(quoted(kubectl.parent()?)));
    println!("Ready. In another terminal:\n");
    println!("  export KUBECONFIG={}", quoted(copy.as_deref().unwrap_or(sandbox.kubeconfig())));
    kubectl.inspect(|folder| println!("  export PATH={folder}:\"$PATH\""));
    println!("  kubectl apply -f examples/gpu-cluster\n  kubectl get workloads -A\n");
    println!("Logs are in {}. Ctrl-C stops everything and removes it.", sandbox.folder().display());
    tokio::select! {
        failure = sandbox.failure() => Err(failure.into()),
        failure = berth.failure() => Err(failure.into()),
    }
}

/// Copies the kubeconfig to a file that only its owner can read, and that is removed on drop. Fails if a file or a link
/// of that name exists.
fn copy_of(kubeconfig: &Path, to: &Path) -> anyhow::Result<tempfile::TempPath> {
    let failed = || format!("cannot write {}", to.display());
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(to).with_context(failed)?;
    let copy = tempfile::TempPath::try_from_path(to).with_context(failed)?;
    std::io::copy(&mut File::open(kubeconfig)?, &mut file).with_context(failed)?;
    Ok(copy)
}

fn pools() -> Vec<NodePool> {
    let gpu_pool = |(model, count, gpus): (&str, u32, u32)| NodePool {
        name: model.to_owned(),
        count,
        gpus,
        labels: [("accelerator".to_owned(), model.to_owned())].into(),
        taints: vec![Taint { key: GPU.to_owned(), effect: "NoSchedule".to_owned(), ..Taint::default() }],
        cpu: (gpus * 16).to_string(),
        memory: format!("{}Gi", gpus * 128),
    };
    GPU_POOLS
        .into_iter()
        .map(gpu_pool)
        .chain([NodePool { name: "cpu".to_owned(), count: 2, ..NodePool::default() }])
        .collect()
}
