//! `berth sandbox`, used as `docs/getting-started.md` describes.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{BERTH, block_on, eventually, outcome, second_cluster};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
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

/// Splits a line into words without its numbers, since times and counts vary between runs.
fn without_numbers(line: &str) -> Vec<&str> {
    line.split_whitespace().filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect()
}

/// Runs each block of commands in the page, and checks that the text block after it appears in the output.
fn follow_getting_started(exports: &str) {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/getting-started.md")).unwrap();
    let blocks = page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    let is_done = |text: &str| text.starts_with("cargo install") || text == "berth sandbox\n";
    let (done, rest): (Vec<_>, Vec<_>) = blocks.partition(|(_, text)| is_done(text));
    assert!(done.len() == 2 && rest.len() > 5);
    let (cache, mut printed) = (tempfile::tempdir().unwrap(), String::new());
    for (language, text) in rest {
        if language == "sh" {
            let script = format!("berth() {{ \"$BERTH\" \"$@\"; }}\n{exports}\n{text}");
            let mut shell = Command::new("bash");
            shell.args(["-ec", &script]).current_dir(ROOT).env("BERTH", BERTH).env("KUBECACHEDIR", cache.path());
            printed = outcome(shell.env("TZ", noon_zone())).unwrap_or_else(|complaint| panic!("{text}{complaint}"));
        } else {
            let is_printed =
                |line: &str| printed.lines().any(|actual| without_numbers(actual) == without_numbers(line));
            assert!(text.lines().all(is_printed), "{text} is not in {printed}");
        }
    }
}

/// A time zone in which it is about noon, so that an hour from now is still today.
fn noon_zone() -> String {
    format!("NOON{}", jiff::Timestamp::now().as_second() / 3600 % 24 - 12)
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
    let exports = lines.by_ref().map(Result::unwrap).filter(|line| line.contains("export ")).take(2);
    follow_getting_started(&Vec::from_iter(exports).join("\n"));
    assert!(!complaints().contains("ERROR"), "{}", complaints());

    kubectl(&kubeconfig, &["apply", "-f", EXAMPLE]);
    eventually(|| {
        let pods = kubectl(&kubeconfig, &["get", "pods", "--namespace=nlp", "--output=wide"]);
        let runs = |pod: &str| pod.contains("Running") && pod.contains("h100-");
        if pods.lines().any(runs) { Ok(()) } else { Err(pods) }
    });
    assert!(processes_mentioning(folder.path()).len() >= 6);
    let is_shared = kubeconfig.metadata().unwrap().permissions().mode() & 0o077 != 0;
    assert_eq!((is_shared, etcd_answers_without_certificate(folder.path())), (false, vec![false; 2]));

    kill_process(Pid::from_child(&sandbox.0), Signal::INT).unwrap();
    assert!(eventually(|| sandbox.0.try_wait().unwrap().ok_or("it is still running")).success());
    assert_eq!(processes_mentioning(folder.path()).len(), 0);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
