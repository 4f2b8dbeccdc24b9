//! `berth sandbox`

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use berth_api::config::Platform;
use berth_api::duration;
use berth_api::json::put_item;
use berth_install::manifests;
use berth_install::openshift::{DASHBOARD_CONFIG, DATA_SCIENCE_CLUSTER, HARDWARE_PROFILE, NOTEBOOK, OptionalKind};
use berth_model::devices::made_up;
use berth_sandbox::{NodePool, Process, Sandbox};
use k8s_openapi::api::core::v1::Taint;
use serde_json::{Value, json};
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
    /// Copy the history to the PostgreSQL database whose URL this file holds, once the file exists
    #[arg(long, value_name = "FILE")]
    history_database: Option<PathBuf>,
    /// Run Berth as on OpenShift, with stand-ins for OpenShift AI's resources but none of its operators
    #[arg(long)]
    openshift: bool,
    /// Add two nodes whose two A100 GPUs are claimed through dynamic resource allocation, whole or as MIG partitions
    #[arg(long)]
    mig: bool,
    /// Also start this many worker clusters, which get the nodes. The first cluster becomes their MultiKueue manager
    #[arg(long, value_name = "COUNT", default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=8), conflicts_with_all = ["openshift", "mig"])]
    workers: u8,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    crate::output::logging::start_for_terminal();
    let installed = || Ok(manifests::configuration(&manifests::Options::default().namespace));
    let file = crate::files::only("--config", &options.config, "put all settings in one file")?;
    let mut configuration = file.map_or_else(installed, |path| configuration(path))?;
    if options.mig && configuration["resources"]["deviceClassMappings"].is_null() {
        configuration["resources"]["deviceClassMappings"] = json!([made_up::mapping()]);
    }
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

fn configuration(path: &Path) -> anyhow::Result<Value> {
    let name = || path.display().to_string();
    let text = crate::files::configuration(path)?;
    berth_model::config::from_yaml(&text).with_context(name)?;
    Ok(berth_api::documents::read(&text)?.pop().map(|document| document.value).unwrap_or_default())
}

async fn start(options: &Options, configuration: Value, has_nodes: bool) -> anyhow::Result<(Sandbox, Process)> {
    let mut sandbox = Sandbox::start_with(options.mig.then(|| Sandbox::DEVICE_GATES.to_owned()).as_slice()).await?;
    if options.openshift {
        sandbox.apply(openshift_ai_stand_ins()).await?;
    }
    let platform = Platform::from_openshift_flag(options.openshift);
    let objects = manifests::objects(&manifests::Options { platform, ..manifests::Options::default() });
    let mut installation = sandbox.install(objects).await?;
    let database = options.history_database.clone().unwrap_or_else(|| sandbox.folder().join("no-database"));
    installation.flags.push(format!("--history-database={}", database.display()));
    let berth = sandbox.run_controller(&std::env::current_exe()?, &installation, configuration).await?;
    sandbox.start_controllers().await?;
    if has_nodes {
        sandbox.add_nodes(&pools(), |text| duration::parse_annotation(text).ok()).await?;
    }
    if options.mig {
        let labels = [("accelerator".to_owned(), "mig".to_owned())].into();
        sandbox
            .add_nodes(&[NodePool { name: "mig".to_owned(), count: 2, labels, ..NodePool::default() }], |_| None)
            .await?;
        let slices = ["mig-0", "mig-1"].map(|node| made_up::resource_slices(node, 2));
        sandbox.apply([made_up::device_classes(), slices.concat()].concat()).await?;
    }
    Ok((sandbox, berth))
}

/// Writes a kubeconfig with the contexts `manager`, `worker-1` and so on, and joins the workers to the manager.
async fn join_workers(clusters: &[(Sandbox, Process)]) -> anyhow::Result<PathBuf> {
    let name = |index| if index == 0 { "manager".to_owned() } else { format!("worker-{index}") };
    let mut all = json!({"apiVersion": "v1", "kind": "Config", "current-context": name(0)});
    for (index, (sandbox, _)) in clusters.iter().enumerate() {
        let (own, name) = (serde_json::from_slice::<Value>(&std::fs::read(sandbox.kubeconfig())?)?, name(index));
        put_item(&mut all, "/clusters", json!({"name": name, "cluster": own["clusters"][0]["cluster"]}));
        put_item(&mut all, "/users", json!({"name": name, "user": own["users"][0]["user"]}));
        put_item(&mut all, "/contexts", json!({"name": name, "context": {"cluster": name, "user": name}}));
    }
    let path = clusters[0].0.folder().join("fleet.kubeconfig");
    serde_json::to_writer(File::options().write(true).create_new(true).mode(0o600).open(&path)?, &all)?;
    for worker in (1..clusters.len()).map(name) {
        let mut join = std::process::Command::new(std::env::current_exe()?);
        join.args(["multikueue", "join", &worker, "--worker-context", &worker, "--kubeconfig"]).arg(&path);
        let output = tokio::task::spawn_blocking(move || join.output()).await??;
        ensure!(output.status.success(), "cannot join {worker}: {}", String::from_utf8_lossy(&output.stderr));
    }
    Ok(path)
}

async fn serve(options: &Options, configuration: Value) -> anyhow::Result<()> {
    eprintln!("Starting etcd, Kubernetes and Berth…");
    let mut clusters = Vec::new();
    for index in 0..=options.workers {
        clusters.push(start(options, configuration.clone(), index > 0 || options.workers == 0).await?);
    }
    let sandbox = &clusters[0].0;
    let kubeconfig = if options.workers > 0 { join_workers(&clusters).await? } else { sandbox.kubeconfig().to_owned() };
    let copy = options.kubeconfig.as_deref().map(|path| copy_of(&kubeconfig, path)).transpose()?;
    let quoted = |path: &Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
    let kubectl = berth_sandbox::binary("kubectl").ok().and_then(|kubectl| Some(quoted(kubectl.parent()?)));
    println!("Ready. In another terminal:\n");
    println!("  export KUBECONFIG={}", quoted(copy.as_deref().unwrap_or(&kubeconfig)));
    kubectl.inspect(|folder| println!("  export PATH={folder}:\"$PATH\""));
    if options.openshift {
        println!("  berth openshift status\n");
    } else if options.workers > 0 {
        println!("  kubectl config get-contexts\n  berth top\n");
    } else {
        println!("  kubectl apply -f examples/gpu-cluster\n  kubectl get workloads -A\n");
    }
    println!("Logs are in {}. Ctrl-C stops everything and removes it.", sandbox.folder().display());
    let failures = clusters.iter_mut().map(|(sandbox, berth)| {
        Box::pin(async {
            tokio::select! {
                failure = sandbox.failure() => failure,
                failure = berth.failure() => failure,
            }
        })
    });
    Err(futures::future::select_all(failures).await.0.into())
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

/// The CRDs and objects of an OpenShift AI in which queueing is not switched on yet.
fn openshift_ai_stand_ins() -> Vec<Value> {
    let applications = "opendatahub";
    let mut objects = [DATA_SCIENCE_CLUSTER, DASHBOARD_CONFIG, HARDWARE_PROFILE, NOTEBOOK].map(stand_in_crd).to_vec();
    objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": applications}}));
    objects.push(json!({
        "apiVersion": DATA_SCIENCE_CLUSTER.api_version(),
        "kind": DATA_SCIENCE_CLUSTER.name,
        "metadata": {"name": "default-dsc"},
        "spec": {"components": {"kueue": {"managementState": "Removed"}}},
    }));
    objects.push(json!({
        "apiVersion": DASHBOARD_CONFIG.api_version(),
        "kind": DASHBOARD_CONFIG.name,
        "metadata": {"name": "odh-dashboard-config", "namespace": applications},
        "spec": {"dashboardConfig": {"disableKueue": true}},
    }));
    objects
}

/// A CRD for the kind's newest version, which accepts any field.
fn stand_in_crd(kind: OptionalKind) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", kind.plural, kind.group)},
        "spec": {
            "group": kind.group,
            "scope": if kind == DATA_SCIENCE_CLUSTER { "Cluster" } else { "Namespaced" },
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [{"name": kind.versions.first(), "served": true, "storage": true, "schema": schema}],
        },
    })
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
        ..NodePool::default()
    };
    GPU_POOLS
        .into_iter()
        .map(gpu_pool)
        .chain([NodePool { name: "cpu".to_owned(), count: 2, ..NodePool::default() }])
        .collect()
}
