//! `berth sandbox` runs jobs, keeps its keys private, and cleans up. `scripts/test-manual` runs the how-tos on it.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{BERTH, block_on, eventually, second_cluster};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/gpu-cluster");

struct KilledOnDrop(Child);

impl Drop for KilledOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn kubectl(kubeconfig: &Path, arguments: &[&str]) -> String {
    let cache = tempfile::tempdir().unwrap();
    let mut command = Command::new(berth_sandbox::binary("kubectl").unwrap());
    let output = command.env("KUBECONFIG", kubeconfig).env("KUBECACHEDIR", cache.path()).args(arguments).output();
    let output = output.unwrap();
    assert!(output.status.success(), "kubectl {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The command lines of the processes that mention `folder`, as any user of the machine can see them.
fn processes_mentioning(folder: &Path) -> Vec<String> {
    let listing = Command::new("ps").args(["-A", "-ww", "-o", "args"]).output().unwrap().stdout;
    let listing = String::from_utf8_lossy(&listing);
    listing.lines().filter(|line| line.contains(folder.to_str().unwrap())).map(str::to_owned).collect()
}

/// Whether this sandbox's etcd tells its version to a client without a certificate, on each of its two ports.
fn etcd_answers_without_certificate(folder: &Path) -> Vec<bool> {
    let processes = processes_mentioning(folder);
    let flags = processes.iter().flat_map(|line| line.split(' '));
    let urls = flags.filter_map(|flag| flag.strip_prefix("--listen-")?.split_once("-urls="));
    let answers = |(_, url): (&str, &str)| {
        let mut config = kube::Config::new(url.parse().unwrap());
        (config.accept_invalid_certs, config.default_retry) = (true, false);
        let request = http::Request::get("/version").body(Vec::new()).unwrap();
        block_on(async { kube::Client::try_from(config).unwrap().request_text(request).await.is_ok() })
    };
    urls.map(answers).collect()
}

#[test]
fn the_example_runs_in_the_sandbox_and_ctrl_c_leaves_nothing_behind() {
    let _turn = second_cluster();
    let folder = tempfile::tempdir().unwrap();
    let kubeconfig = folder.path().join("kubeconfig");
    let mut command = Command::new(BERTH);
    command.args(["sandbox", "--kubeconfig"]).arg(&kubeconfig).env("TMPDIR", folder.path()).stdout(Stdio::piped());
    let log = tempfile::NamedTempFile::new().unwrap();
    let complaints = || std::fs::read_to_string(&log).unwrap();
    let mut sandbox = KilledOnDrop(command.stderr(log.reopen().unwrap()).spawn().unwrap());
    let mut lines = BufReader::new(sandbox.0.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with("Ready")), "{}", complaints());

    kubectl(&kubeconfig, &["apply", "-f", EXAMPLE]);
    eventually(|| {
        let pods = kubectl(&kubeconfig, &["get", "pods", "--namespace=nlp", "--output=wide"]);
        let runs = |pod: &str| pod.contains("Running") && pod.contains("h100-");
        if pods.lines().any(runs) { Ok(()) } else { Err(pods) }
    });
    assert!(!complaints().contains("ERROR"), "{}", complaints());
    assert!(processes_mentioning(folder.path()).len() >= 6);
    let is_shared = kubeconfig.metadata().unwrap().permissions().mode() & 0o077 != 0;
    assert_eq!((is_shared, etcd_answers_without_certificate(folder.path())), (false, vec![false; 2]));

    kill_process(Pid::from_child(&sandbox.0), Signal::INT).unwrap();
    assert!(eventually(|| sandbox.0.try_wait().unwrap().ok_or("it is still running")).success());
    assert_eq!(processes_mentioning(folder.path()).len(), 0);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
