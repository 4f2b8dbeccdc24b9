//! Plain Jobs on simulated nodes.
#![cfg(test)]

use std::{process::Command, time::Duration};

use berth_sandbox::{NodePool, Sandbox, binary};
use serde_json::{Value, json};

fn job(name: &str, run: &str) -> Value {
    let container = json!({"name": "main", "image": "trainer", "resources": {"limits": {"nvidia.com/gpu": 8}}});
    let sidecar = json!({"name": "logs", "image": "shipper", "restartPolicy": "Always"});
    let pod = json!({
        "restartPolicy": "Never",
        "initContainers": [{"name": "fetch", "image": "fetcher"}, sidecar],
        "containers": [container],
    });
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": "team", "annotations": {"berth.dev/simulate-run": run}},
        "spec": {"parallelism": 2, "completions": 2, "template": {"spec": pod}},
    })
}

fn kubectl(sandbox: &Sandbox, arguments: &str) -> String {
    let mut command = Command::new(binary("kubectl").unwrap());
    command.env("KUBECONFIG", sandbox.kubeconfig()).env("KUBECACHEDIR", sandbox.folder().join("kubectl"));
    let output = command.arg("--namespace=team").args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "kubectl {arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn processes_mentioning(text: &str) -> usize {
    let listing = Command::new("ps").args(["-A", "-ww", "-o", "args"]).output().unwrap().stdout;
    String::from_utf8_lossy(&listing).lines().filter(|line| line.contains(text)).count()
}

// The kubelet needs a thread of its own while kubectl blocks this one.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn jobs_run_on_simulated_nodes_and_nothing_is_left_afterwards() {
    let mut sandbox = Sandbox::start().await.unwrap();
    sandbox.start_controllers().await.unwrap();
    let pool = NodePool { count: 2, gpus: 8, ..NodePool::default() };
    sandbox.add_nodes(&[pool], |text| text.parse().ok().map(Duration::from_secs)).await.unwrap();
    kubectl(&sandbox, "create namespace team");

    sandbox.apply(vec![job("long", "3600")]).await.unwrap();
    kubectl(&sandbox, "wait job/long --for=jsonpath={.status.ready}=2 --timeout=3m");
    assert_eq!(kubectl(&sandbox, "get pods").matches("2/2     Running").count(), 2);

    // The second Job fits only once the first one's pods have stopped.
    sandbox.apply(vec![job("short", "1")]).await.unwrap();
    kubectl(&sandbox, "delete job/long --cascade=foreground --timeout=3m");
    kubectl(&sandbox, "wait job/short --for=condition=Complete --timeout=3m");
    assert_eq!(kubectl(&sandbox, "get pods").matches("0/2     Completed").count(), 2);

    let folder = sandbox.folder().display().to_string();
    assert!(processes_mentioning(&folder) >= 4);
    sandbox.shutdown().await.unwrap();
    assert_eq!(processes_mentioning(&folder), 0);
    assert!(!std::fs::exists(&folder).unwrap());
}
