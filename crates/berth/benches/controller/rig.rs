//! A control plane that runs Berth, with helpers to put load on both and measure them.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use berth_install::manifests::{self, MUTATING_CONFIGURATION, VALIDATING_CONFIGURATION};
use berth_sandbox::{Installation, Process, Sandbox};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use http::Method;
use kube::Client;
use kube::config::Kubeconfig;
use kube::core::WatchEvent;
use serde_json::{Value, json};

use crate::report;

pub(crate) const CLIENTS: usize = 8;
/// The name of a Lease that nobody renews or releases, and that does not expire.
const HELD_LEASE: &str = "held";

pub(crate) struct Rig {
    client: Client,
    /// Has the controller's service account.
    berth_client: Client,
    pub(crate) berth: Process,
    pub(crate) installation: Installation,
    pub(crate) sandbox: Sandbox,
}

pub(crate) fn configuration(framework: &str) -> Value {
    json!({"clientConnection": {"qps": -1}, "integrations": {"frameworks": [framework]}})
}

async fn send(client: &Client, (method, content): (Method, &str), path: &str, body: &Value) -> Result<Value> {
    let request =
        http::Request::builder().method(method).uri(path).header("content-type", format!("application/{content}"));
    client.request(request.body(serde_json::to_vec(body)?)?).await.with_context(|| path.to_owned())
}

/// When each object was first seen to have started.
#[derive(Clone, Default)]
pub(crate) struct Starts(Arc<Mutex<HashMap<String, Instant>>>);

impl Starts {
    fn note(&self, name: &str) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(name.to_owned()).or_insert_with(Instant::now);
    }

    pub(crate) fn forget(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }

    pub(crate) async fn until<T>(&self, found: impl Fn(&HashMap<String, Instant>) -> Option<T>) -> T {
        loop {
            if let Some(found) = found(&self.0.lock().unwrap_or_else(PoisonError::into_inner)) {
                return found;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

impl Rig {
    pub(crate) async fn start(framework: &str) -> Result<Self> {
        let mut sandbox = Sandbox::start().await?;
        let installation = sandbox.install(manifests::objects(&manifests::Options::default())).await?;
        let berth = sandbox.run_controller(&report::berth(), &installation, configuration(framework)).await?;
        let berth_client = Client::try_from(kube::Config::try_from(Kubeconfig::read_from(&installation.kubeconfig)?)?)?;
        Ok(Self { client: sandbox.client(), berth_client, berth, installation, sandbox })
    }

    /// The controller serves the webhooks and the reports, and never leads.
    pub(crate) async fn with_standby() -> Result<Self> {
        let mut rig = Self::start("batch/job").await?;
        let lease = json!({"metadata": {"name": HELD_LEASE}, "spec": {"holderIdentity": "nobody", "leaseDurationSeconds": 86_400}});
        let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", rig.installation.namespace);
        rig.call(Method::POST, &leases, &lease).await?;
        rig.berth.kill()?;
        let overrides = json!({"leaderElection": {"leaderElect": true, "resourceName": HELD_LEASE}});
        rig.berth = rig.spawn_replica("standby", &overrides)?;
        rig.berth.wait_ready(rig.installation.health_port).await?;
        Ok(rig)
    }

    pub(crate) fn spawn_replica(&self, name: &str, overrides: &Value) -> Result<Process> {
        let (mut all, file) = (configuration("batch/job"), self.sandbox.folder().join(format!("{name}.yaml")));
        json_patch::merge(&mut all, &self.installation.configuration());
        json_patch::merge(&mut all, overrides);
        std::fs::write(&file, all.to_string())?;
        let (file, kubeconfig) = (file.display().to_string(), self.installation.kubeconfig.display().to_string());
        Ok(self.sandbox.spawn(name, report::berth(), ["controller", "--config", &file, "--kubeconfig", &kubeconfig])?)
    }

    pub(crate) async fn delete_webhooks(&self) -> Result<()> {
        for (kind, name) in [("mutating", MUTATING_CONFIGURATION), ("validating", VALIDATING_CONFIGURATION)] {
            let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/{name}");
            self.call(Method::DELETE, &path, &json!({})).await?;
        }
        Ok(())
    }

    /// The body of a `PATCH` is a merge patch.
    pub(crate) async fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        let content = if method == Method::PATCH { "merge-patch+json" } else { "json" };
        send(&self.client, (method, content), path, body).await
    }

    /// `how` has the method, and the content type without `application/`.
    pub(crate) async fn call_as_berth(&self, how: (Method, &str), path: &str, body: &Value) -> Result<Value> {
        send(&self.berth_client, how, path, body).await
    }

    /// Like [`Self::call_all`], but it keeps no response.
    pub(crate) async fn call_each(&self, method: Method, calls: impl Iterator<Item = (String, Value)>) -> Result<()> {
        let calls = futures::stream::iter(calls)
            .map(async |(path, body)| self.call(method.clone(), &path, &body).await.map(drop));
        calls.buffer_unordered(CLIENTS).try_collect().await
    }

    pub(crate) async fn call_all(
        &self,
        method: Method,
        calls: impl Iterator<Item = (String, Value)>,
    ) -> Result<Vec<Value>> {
        let calls =
            futures::stream::iter(calls).map(async |(path, body)| self.call(method.clone(), &path, &body).await);
        calls.buffer_unordered(CLIENTS).try_collect().await
    }

    /// Records when objects start, from now on. The API server closes a watch that falls behind, so it is resumed.
    pub(crate) async fn watch(&self, collection: &str, has_started: fn(&Value) -> bool) -> Result<Starts> {
        let path = format!("{collection}{}", if collection.contains('?') { '&' } else { '?' });
        let mut last: Value =
            self.client.request(http::Request::get(format!("{path}limit=1")).body(Vec::new())?).await?;
        let (client, starts) = (self.client.clone(), Starts::default());
        let seen = starts.clone();
        let following = async move {
            while let Some(version) = last["metadata"]["resourceVersion"].as_str() {
                let request = http::Request::get(format!("{path}watch=1&resourceVersion={version}")).body(Vec::new())?;
                let mut events = std::pin::pin!(client.request_events::<Value>(request).await?);
                while let Some(event) = events.try_next().await? {
                    match event {
                        WatchEvent::Added(object) | WatchEvent::Modified(object) => last = object,
                        WatchEvent::Error(status) => anyhow::bail!("{status}"),
                        _ => continue,
                    }
                    if let Some(name) = last["metadata"]["name"].as_str().filter(|_| has_started(&last)) {
                        seen.note(name);
                    }
                }
            }
            anyhow::Ok(())
        };
        // Each watch ends with its API server. That is worth saying only while a case still waits for it.
        let listeners = Arc::downgrade(&starts.0);
        tokio::spawn(following.inspect_err(move |error| {
            if listeners.strong_count() > 0 {
                eprintln!("a watch ended: {error}");
            }
        }));
        Ok(starts)
    }

    pub(crate) async fn command(&self, arguments: &[&str]) -> Result<()> {
        let mut command = tokio::process::Command::new(report::berth());
        command.kill_on_drop(true);
        let output = command.args(arguments).arg("--kubeconfig").arg(self.sandbox.kubeconfig()).output().await?;
        anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    pub(crate) async fn writes(&self) -> Result<f64> {
        Ok(self.sandbox.writes().await?)
    }

    /// Runs a command, and returns its peak resident memory in MiB.
    pub(crate) fn peak_of_command(&self, arguments: &[&str]) -> Result<u64> {
        let mut command = std::process::Command::new(report::berth());
        report::peak_of(
            command.args(arguments).arg("--kubeconfig").arg(self.sandbox.kubeconfig()).stdout(Stdio::null()).spawn()?,
        )
    }

    pub(crate) fn cpu_time(&self) -> Result<Duration> {
        Ok(report::cpu_times(self.berth.id())?[0])
    }

    pub(crate) async fn api_server_cpu_time(&self) -> Result<Duration> {
        let metrics = self.client.request_text(http::Request::get("/metrics").body(Vec::new())?).await?;
        let seconds = metrics.lines().find_map(|line| line.strip_prefix("process_cpu_seconds_total "));
        Ok(Duration::try_from_secs_f64(seconds.context("the API server does not report its CPU time")?.parse()?)?)
    }

    pub(crate) fn peak_memory(&self) -> Result<String> {
        Ok(format!("{} MiB", report::mebibytes(self.berth.id(), "VmHWM").context("Berth has ended")?))
    }

    /// Waits until Berth has no more writes to make, statuses and Events included.
    pub(crate) async fn wait_until_idle(&self) -> Result<()> {
        // A leader goes on renewing its Lease.
        const RENEWALS: f64 = 3.0;
        let mut before = f64::MIN;
        while std::mem::replace(&mut before, self.writes().await?) + RENEWALS < before {
            tokio::time::sleep(Duration::from_millis(3500)).await;
        }
        Ok(())
    }
}
