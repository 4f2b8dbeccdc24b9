//! A control plane that runs Berth, with helpers to put load on both and measure them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use berth_install::manifests;
use berth_sandbox::{Process, Sandbox};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use http::Method;
use kube::Client;
use kube::core::WatchEvent;
use serde_json::{Value, json};

const CLIENTS: usize = 8;
/// The unit of CPU times in /proc, on every Linux.
const TICKS_PER_SECOND: f64 = 100.0;

pub(crate) struct Rig {
    client: Client,
    pub(crate) berth: Process,
    sandbox: Sandbox,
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
        let unlimited = json!({"clientConnection": {"qps": -1}, "integrations": {"frameworks": [framework]}});
        let berth = sandbox.run_controller(Path::new(env!("CARGO_BIN_EXE_berth")), &installation, unlimited).await?;
        Ok(Self { client: sandbox.client(), berth, sandbox })
    }

    /// The body of a `PATCH` is a merge patch.
    pub(crate) async fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        let content = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(method).uri(path).header("content-type", content);
        self.client.request(request.body(serde_json::to_vec(body)?)?).await.with_context(|| path.to_owned())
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
        tokio::spawn(following.inspect_err(|error| eprintln!("a watch ended: {error}")));
        Ok(starts)
    }

    pub(crate) async fn command(&self, arguments: &[&str]) -> Result<()> {
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_berth"));
        let output = command.args(arguments).arg("--kubeconfig").arg(self.sandbox.kubeconfig()).output().await?;
        anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    pub(crate) async fn writes(&self) -> Result<f64> {
        Ok(self.sandbox.writes().await?)
    }

    pub(crate) fn cpu_seconds(&self) -> Result<f64> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.berth.id()))?;
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        Ok(fields.skip(11).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / TICKS_PER_SECOND)
    }

    pub(crate) fn peak_mib(&self) -> Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.berth.id()))?;
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<u64>().ok());
        Ok(peak.context("no VmHWM")? / 1024)
    }

    /// Waits until Berth has no more writes to make, statuses and Events included.
    pub(crate) async fn wait_until_idle(&self) -> Result<()> {
        let mut before = f64::NAN;
        while std::mem::replace(&mut before, self.writes().await?) != before {
            tokio::time::sleep(Duration::from_millis(3500)).await;
        }
        Ok(())
    }
}
