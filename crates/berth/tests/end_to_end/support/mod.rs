//! Helpers that keep the end-to-end tests short.

mod browser;
mod cluster;
mod hardware;
mod kinds;
mod kueue;
mod object;
mod platform;
mod team;

use std::fmt::Display;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

pub(crate) use self::browser::Browser;
pub(crate) use self::cluster::{BERTH, Cluster, DedicatedCluster, block_on, second_cluster};
pub(crate) use self::hardware::{HOSTNAME, job_with_cpus, node_of};
pub(crate) use self::kinds::{EXAMPLES, every_kind, example, gates, pod, stub_crd};
pub(crate) use self::kueue::{condition, workload_of};
pub(crate) use self::object::{Collection, KUEUE, Object, second, second_of};
pub(crate) use self::platform::{Platform, for_openshift};
pub(crate) use self::team::{Job, Manifest, Team, job};

/// Generous, because the tests may share two cores with a compiler.
const TIMEOUT: Duration = Duration::from_secs(90);

/// Retries until `attempt` succeeds. At the timeout, it panics with the last error.
#[track_caller]
pub(crate) fn eventually<T, E: Display>(mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match attempt() {
            Ok(found) => return found,
            Err(error) => assert!(Instant::now() < deadline, "gave up waiting: {error}"),
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Runs `berth`. Returns its standard output, or on failure its standard error.
pub(crate) fn berth(kubeconfig: &Path, arguments: &str) -> Result<String, String> {
    outcome(Command::new(BERTH).args(arguments.split(' ')).arg("--kubeconfig").arg(kubeconfig))
}

/// Runs a program. Returns its standard output, or on failure its standard error.
pub(crate) fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// Repeats a `berth` command until its output contains all of `words`.
#[track_caller]
pub(crate) fn berth_prints(kubeconfig: &Path, arguments: &str, words: &[&str]) -> String {
    eventually(|| {
        let text = berth(kubeconfig, arguments)?;
        if words.iter().all(|word| text.contains(word)) {
            Ok(text)
        } else {
            Err(format!("{words:?} are not in {text}"))
        }
    })
}

/// The path of a program that `scripts/test` installs, from this environment variable.
pub(crate) fn tool(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| variable.to_lowercase().replace('_', "-"))
}

/// Repeats a `berth` command until its JSON output meets the condition.
#[track_caller]
pub(crate) fn berth_reports(kubeconfig: &Path, arguments: &str, holds: impl Fn(&Value) -> bool) -> Value {
    eventually(|| {
        let text = berth(kubeconfig, &format!("{arguments} -o json"))?;
        Some(serde_json::from_str(&text).unwrap()).filter(&holds).ok_or(text)
    })
}

pub(crate) fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}
