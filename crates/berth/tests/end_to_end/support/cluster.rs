//! Most tests share one cluster. Tests that need their own take turns, so that at most two clusters run.

use std::ops::{Deref, DerefMut};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use berth_api::duration;
use berth_install::manifests;
use berth_sandbox::{Installation, NodePool, Process, Sandbox};
use k8s_openapi::api::core::v1::Taint;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::kinds::every_kind;
use super::{Collection, KUEUE};

pub(crate) const BERTH: &str = env!("CARGO_BIN_EXE_berth");

pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(work)
}

/// A lock that a test must hold while it runs a cluster other than the shared one.
pub(crate) fn second_cluster() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A sandbox that runs Berth. It has one untainted node, and one tainted node in each of the pools `east` and `west`.
pub(crate) struct Cluster {
    berth: Mutex<Process>,
    pub(crate) installation: Installation,
    pub(crate) sandbox: Sandbox,
}

pub(crate) struct DedicatedCluster {
    cluster: Cluster,
    _turn: MutexGuard<'static, ()>,
}

impl DedicatedCluster {
    pub(crate) fn with(configuration: Value) -> Self {
        Self::installed(&manifests::Options::default(), configuration)
    }

    pub(super) fn installed(options: &manifests::Options, configuration: Value) -> Self {
        let _turn = second_cluster();
        Self {
            cluster: block_on(Cluster::start(&[], manifests::objects(options), Sandbox::apply, configuration)),
            _turn,
        }
    }

    /// With the gates for partitioned and shared devices.
    pub(crate) fn with_devices(configuration: Value) -> Self {
        let (_turn, objects) = (second_cluster(), manifests::objects(&manifests::Options::default()));
        Self {
            cluster: block_on(Cluster::start(
                &[Sandbox::DEVICE_GATES.to_owned()],
                objects,
                Sandbox::apply,
                configuration,
            )),
            _turn,
        }
    }

    pub(crate) fn with_api_server_flags(flags: &[String], objects: Vec<Value>) -> Self {
        let _turn = second_cluster();
        Self { cluster: block_on(Cluster::start(flags, objects, Sandbox::apply, json!({}))), _turn }
    }

    pub(crate) fn installed_by(
        objects: Vec<Value>,
        apply: impl AsyncFnOnce(&Sandbox, Vec<Value>) -> berth_sandbox::Result<()>,
    ) -> Self {
        let _turn = second_cluster();
        Self { cluster: block_on(Cluster::start(&[], objects, apply, json!({}))), _turn }
    }

    /// Applies new manifests over the installed ones, and restarts the controller with them.
    pub(crate) fn install(&mut self, options: &manifests::Options, configuration: Value) {
        self.installation = block_on(self.sandbox.install(manifests::objects(options))).unwrap();
        *self.berth() =
            block_on(self.sandbox.run_controller(BERTH.as_ref(), &self.installation, configuration)).unwrap();
    }
}

impl Deref for DedicatedCluster {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl DerefMut for DedicatedCluster {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}

impl Cluster {
    /// The cluster that tests share. It is never dropped; the sandbox's watchdogs remove it when the test process ends.
    pub(crate) fn shared() -> &'static Self {
        static SHARED: LazyLock<Cluster> = LazyLock::new(|| {
            block_on(Cluster::start(
                &[],
                manifests::objects(&manifests::Options::default()),
                Sandbox::apply,
                every_kind(),
            ))
        });
        &SHARED
    }

    async fn start(
        api_server_flags: &[String],
        objects: Vec<Value>,
        apply: impl AsyncFnOnce(&Sandbox, Vec<Value>) -> berth_sandbox::Result<()>,
        configuration: Value,
    ) -> Self {
        let mut sandbox = Sandbox::start_with(api_server_flags).await.unwrap();
        let installation = sandbox.install_by(objects, apply).await.unwrap();
        let berth = sandbox.run_controller(BERTH.as_ref(), &installation, configuration).await.unwrap();
        sandbox.start_controllers().await.unwrap();
        let pools = [NodePool::default(), pool("east"), pool("west")];
        sandbox.add_nodes(&pools, |text| duration::parse_annotation(text).ok()).await.unwrap();
        Self { berth: Mutex::new(berth), installation, sandbox }
    }

    pub(crate) fn berth(&self) -> MutexGuard<'_, Process> {
        self.berth.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn restart_berth(&self) {
        let mut berth = self.berth();
        berth.restart().unwrap();
        block_on(berth.wait_ready(self.installation.health_port)).unwrap();
    }

    pub(crate) fn at(&self, path: impl Into<String>) -> Collection {
        Collection::of(&self.sandbox, path)
    }

    pub(crate) fn kueue(&self, plural: &str) -> Collection {
        self.at(format!("/apis/{KUEUE}/{plural}"))
    }
}

fn pool(name: &str) -> NodePool {
    NodePool {
        name: name.into(),
        labels: [("pool".into(), name.into())].into(),
        taints: vec![Taint { key: "pool".into(), effect: "NoSchedule".into(), ..Taint::default() }],
        cpu: "1000".into(),
        // The tests that share the cluster leave their pods running.
        pods: 1000,
        ..NodePool::default()
    }
}
