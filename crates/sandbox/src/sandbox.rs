//! The running control plane, and the folder that holds its files.

use std::{
    ffi::OsString,
    fs::Permissions,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use futures::future::select_all;
use k8s_openapi::{
    ByteString,
    api::{authentication::v1::TokenRequest, core::v1::ServiceAccount},
};
use kube::{Api, Client, api::PostParams, config::Kubeconfig};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::task::JoinSet;
use tracing::{instrument::WithSubscriber, subscriber::NoSubscriber};

use crate::{
    DurationParser, Error, NodePool, Result, binary, control_plane,
    error::During,
    kubelet,
    pki::{Authority, save},
    ports::Ports,
    process::{Process, Watchdog},
};

const TOKEN_SECONDS: i64 = 365 * 24 * 60 * 60;

/// A running control plane. Dropping it stops every server and removes its folder.
pub struct Sandbox {
    client: Client,
    pub(crate) authority: Authority,
    port: u16,
    kubelet_port: u16,
    kubeconfig: PathBuf,
    feature_gates: Vec<String>,
    // The remaining fields are dropped in this order.
    kubelet: JoinSet<()>,
    /// Newest first, so that each server stops before the servers that it depends on.
    servers: Vec<Process>,
    ports: Ports,
    folder: TempDir,
    _folder_watchdog: Watchdog,
}

impl Sandbox {
    /// The flag for [`Sandbox::start_with`] that Kubernetes 1.34 needs for partitioned and shared devices.
    pub const DEVICE_GATES: &str =
        "--feature-gates=DRAPartitionableDevices=true,DRAConsumableCapacity=true,DRAExtendedResource=true";

    /// Starts etcd and kube-apiserver, and waits until they are ready.
    pub async fn start() -> Result<Self> {
        Self::start_with(&[]).await
    }

    /// Like [`Sandbox::start`], with more flags for kube-apiserver. kube-scheduler gets `--feature-gates` too.
    pub async fn start_with(api_server_flags: &[String]) -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("berth-sandbox-").permissions(Permissions::from_mode(0o700));
        let folder = builder.tempdir().during("make a temporary folder")?;
        let path = folder.path().to_owned();
        // The pause gives the servers' watchdogs time to kill the servers first.
        let folder_watchdog = Watchdog::start(r#"sleep 1; rm -rf -- "$1""#, &[path.as_os_str()])?;

        let mut ports = Ports::default();
        let (port, etcd_port, peer_port) = (ports.reserve()?, ports.reserve()?, ports.reserve()?);
        let authority = Authority::new("berth-sandbox")?;
        control_plane::save_etcd_keys(&path)?;
        control_plane::save_api_server_keys(&path, &authority)?;
        let admin = authority.client("admin", Some("system:masters"))?;
        let user =
            json!({"client-certificate-data": base64(&admin.certificate), "client-key-data": base64(&admin.key)});
        let kubeconfig = path.join("kubeconfig");
        save_kubeconfig(&kubeconfig, port, &authority, "default", &user)?;

        let mut sandbox = Self {
            client: connect(&kubeconfig)?,
            authority,
            port,
            kubelet_port: ports.reserve()?,
            kubeconfig,
            feature_gates: api_server_flags
                .iter()
                .filter(|flag| flag.starts_with("--feature-gates="))
                .cloned()
                .collect(),
            kubelet: JoinSet::new(),
            servers: Vec::new(),
            ports,
            folder,
            _folder_watchdog: folder_watchdog,
        };
        let etcd_listens = || async { tokio::net::TcpStream::connect(("127.0.0.1", etcd_port)).await.is_ok() };
        sandbox.start_server("etcd", control_plane::etcd_flags(&path, etcd_port, peer_port), etcd_listens).await?;
        let client = sandbox.client();
        let is_ready =
            || async { serves(&client, "/readyz").await && serves(&client, "/api/v1/namespaces/default").await };
        let flags = [&control_plane::api_server_flags(&path, port, etcd_port), api_server_flags].concat();
        sandbox.start_server("kube-apiserver", flags, is_ready).await?;
        Ok(sandbox)
    }

    /// Starts kube-scheduler and kube-controller-manager. Install CRDs first: the garbage collector looks for new
    /// kinds only twice a minute.
    pub async fn start_controllers(&mut self) -> Result<()> {
        let flags = [control_plane::client_flags(&self.kubeconfig), self.feature_gates.clone()].concat();
        self.start_server("kube-scheduler", flags, || async { true }).await?;
        let client = self.client();
        let has_acted = || serves(&client, "/api/v1/namespaces/default/serviceaccounts/default");
        let flags = control_plane::controller_manager_flags(&self.kubeconfig);
        self.start_server("kube-controller-manager", flags, has_acted).await?;
        self.check()
    }

    /// Creates the pools' Nodes. The first call also starts the simulated kubelet, which serves every Node.
    pub async fn add_nodes(&mut self, pools: &[NodePool], parse_duration: DurationParser) -> Result<()> {
        for pool in pools {
            pool.create(self.client(), self.kubelet_port).await?;
        }
        if self.kubelet.is_empty() {
            self.kubelet.spawn(kubelet::run(self.client(), parse_duration));
            self.kubelet.spawn(kubelet::logs::serve(self.client(), self.kubelet_port, &self.authority).await?);
        }
        Ok(())
    }

    /// Runs another program, logging to `{name}.log` in the sandbox's folder.
    pub fn spawn(
        &self,
        name: &str,
        program: impl AsRef<Path>,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<Process> {
        Process::start(name, program.as_ref(), arguments.into_iter().map(Into::into).collect(), self.folder())
    }

    /// A client with all permissions.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// How many writes the API server has answered so far, for all clients together, refused ones included.
    pub async fn writes(&self) -> Result<f64> {
        let mut request = http::Request::new(Vec::new());
        *request.uri_mut() = http::Uri::from_static("/metrics");
        let metrics = self.client().request_text(request).await.during("read the API server's metrics")?;
        let is_write = |line: &&str| {
            ["POST", "PUT", "PATCH", "APPLY", "DELETE"].iter().any(|verb| line.contains(&format!("verb=\"{verb}\"")))
        };
        let counters = metrics.lines().filter(|line| line.starts_with("apiserver_request_total{")).filter(is_write);
        Ok(counters.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
    }

    /// A self-contained kubeconfig with all permissions.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Writes a kubeconfig for an existing service account, with its namespace as the default one.
    pub async fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> Result<PathBuf> {
        let mut request = TokenRequest::default();
        request.spec.expiration_seconds = Some(TOKEN_SECONDS);
        let accounts = Api::<ServiceAccount>::namespaced(self.client(), namespace);
        let reply = accounts.create_token_request(name, &PostParams::default(), &request).await;
        let reply = reply.during(format!("get a token for ServiceAccount {namespace}/{name}"))?;
        let user = json!({"token": reply.status.map(|status| status.token)});
        let path = self.folder().join(format!("{namespace}.{name}.kubeconfig"));
        save_kubeconfig(&path, self.port, &self.authority, namespace, &user)?;
        Ok(path)
    }

    /// The temporary folder with the logs. Callers may add their own files.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A free loopback port that no other sandbox will choose while this one lives.
    pub fn reserve_port(&mut self) -> Result<u16> {
        self.ports.reserve()
    }

    /// Kills every server, lets `change` work on etcd's data folder, and starts them again.
    pub async fn restart(&mut self, change: impl FnOnce(&Path)) -> Result<()> {
        self.servers.iter_mut().try_for_each(Process::kill)?;
        change(&self.folder().join("etcd"));
        let client = self.client();
        for (place, server) in self.servers.iter_mut().rev().enumerate() {
            server.restart()?;
            // The first server is etcd. The API server waits for it, so it needs no readiness check.
            if place > 0 {
                server.wait_until("become ready", || serves(&client, "/readyz")).await?;
            }
        }
        Ok(())
    }

    /// Fails, with the end of its log, if a server has ended.
    pub fn check(&mut self) -> Result<()> {
        self.servers.iter_mut().rev().try_for_each(Process::check)
    }

    /// Resolves when a server ends, with an error that quotes its log.
    pub async fn failure(&mut self) -> Error {
        select_all(self.servers.iter_mut().rev().map(|server| Box::pin(server.failure()))).await.0
    }

    /// Does what dropping the sandbox does, but returns errors. The servers are killed, since they hold nothing to
    /// save.
    pub async fn shutdown(mut self) -> Result<()> {
        self.kubelet.shutdown().await;
        self.servers.iter_mut().try_for_each(Process::kill)?;
        self.folder.close().during("remove the sandbox's folder")
    }

    async fn start_server<F>(&mut self, name: &str, flags: Vec<String>, is_ready: impl Fn() -> F) -> Result<()>
    where
        F: Future<Output = bool>,
    {
        let mut server = self.spawn(name, binary(name)?, flags)?;
        let outcome = server.wait_until("become ready", is_ready).await;
        // If a server that was started earlier has exited, its error is the cause.
        self.check().and(outcome)?;
        self.servers.insert(0, server);
        Ok(())
    }
}

pub(crate) fn base64(text: &str) -> Value {
    json!(ByteString(text.into()))
}

fn save_kubeconfig(path: &Path, port: u16, authority: &Authority, namespace: &str, user: &Value) -> Result<()> {
    let name = "berth-sandbox";
    let cluster =
        json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": base64(&authority.pem())});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
        "current-context": name,
    });
    save(path, &format!("{config:#}\n"))
}

fn connect(kubeconfig: &Path) -> Result<Client> {
    let connect = || {
        let mut config = kube::Config::try_from(Kubeconfig::read_from(kubeconfig)?)?;
        // A proxy from the environment could not reach this machine's loopback address.
        config.proxy_url = None;
        Client::try_from(config)
    };
    connect().during(format!("load {}", kubeconfig.display()))
}

async fn serves(client: &Client, path: &str) -> bool {
    let Ok(request) = http::Request::get(path).body(Vec::new()) else { return false };
    // The client logs each failure as an error, but a server that is starting is expected to fail.
    client.request_text(request).with_subscriber(NoSubscriber::new()).await.is_ok()
}
