//! The metrics, as Prometheus would scrape them.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use berth_api::keys;
use kube::config::Kubeconfig;
use serde_json::json;

use crate::support::{Cluster, DedicatedCluster, Team, block_on, eventually, job, job_with_cpus, tool};

const QUERIES: [&str; 2] =
    [include_str!("../../../../monitoring/alerts.yaml"), include_str!("../../../../monitoring/grafana.json")];

fn scrape(cluster: &Cluster, user: &Path, change: impl FnOnce(&mut kube::Config)) -> (u16, String) {
    let mut config = kube::Config::try_from(Kubeconfig::read_from(user).unwrap()).unwrap();
    config.cluster_url = format!("https://127.0.0.1:{}", cluster.installation.metrics_port).parse().unwrap();
    config.proxy_url = None;
    change(&mut config);
    block_on(async {
        let request = http::Request::get("/metrics").body(Vec::new().into()).unwrap();
        let (head, body) = kube::Client::try_from(config).unwrap().send(request).await.unwrap().into_parts();
        (head.status.as_u16(), String::from_utf8(body.collect_bytes().await.unwrap().into()).unwrap())
    })
}

/// Waits until the metrics have these lines. `wanted` leaves out the `replica_role` label.
#[track_caller]
fn has(cluster: &Cluster, user: &Path, wanted: &[&str]) -> String {
    eventually(|| {
        let (_, text) = scrape(cluster, user, |_| {});
        let plain = text.replace(",replica_role=\"standalone\"", "").replace('"', "");
        match wanted.iter().find(|line| !plain.lines().any(|actual| actual == **line)) {
            Some(line) => Err(format!("{line} is not in {plain}")),
            None => Ok(text),
        }
    })
}

fn passes_promtool(text: &str) {
    let mut check = Command::new(tool("PROMTOOL")).args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
    check.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    assert!(check.wait().unwrap().success());
}

#[test]
fn metrics_need_the_readers_role_have_kueues_names_and_go_with_their_objects() {
    let cluster = DedicatedCluster::with(json!({"metrics": {"enableClusterQueueResources": true}}));
    let team = Team::on(&cluster, "lab", 4).with_dedicated_nodes("Warn", &[("a", 1)]);
    let user = team.user();
    assert_eq!(scrape(&cluster, &user, |config| config.auth_info.token = None).0, 401);
    assert_eq!(scrape(&cluster, &user, |config| config.auth_info.token = Some("forged".into())).0, 401);
    assert_eq!(scrape(&cluster, &user, |_| {}).0, 403);
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "kueue-metrics-reader"});
    let binding = json!({"metadata": {"name": "reader"}, "roleRef": role, "subjects": [{"kind": "ServiceAccount", "name": "user", "namespace": "lab"}]});
    cluster.at("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings").create(binding);

    let gpus = json!({"nvidia.com/gpu": "2"});
    team.node("a-0").patch_status(json!({"capacity": gpus, "allocatable": gpus}));
    team.cluster_queue.patch(json!({"spec": {"cohortName": "all"}}));
    team.add_priority_class("high", 10);
    let (victim, done) = (team.submit(job_with_cpus("victim", 1, 3)), team.submit(job("done", 1)));
    victim.runs(1);
    done.runs(1);
    done.finish_pods(1);
    done.workload().is("Finished");
    let urgent = team.submit(job_with_cpus("urgent", 1, 2).label(keys::PRIORITY_CLASS, "high"));
    let large = team.submit(job("large", 5));
    let text = has(
        &cluster,
        &user,
        &[
            "kueue_pending_workloads{cluster_queue=lab,status=inadmissible} 2",
            "kueue_admitted_active_workloads{cluster_queue=lab} 1",
            "kueue_admitted_workloads_total{cluster_queue=lab,priority_class=} 2",
            "kueue_admission_wait_time_seconds_count{cluster_queue=lab,priority_class=high} 1",
            "kueue_finished_workloads{cluster_queue=lab} 1",
            "kueue_evicted_workloads_total{cluster_queue=lab,priority_class=,reason=Preempted,underlying_cause=} 1",
            "kueue_preempted_workloads_total{preempting_cluster_queue=lab,reason=InClusterQueue} 1",
            "kueue_cluster_queue_status{cluster_queue=lab,status=active} 1",
            "kueue_cluster_queue_resource_usage{cluster_queue=lab,cohort=all,flavor=lab,resource=cpu} 2",
            "kueue_cohort_subtree_quota{cohort=all,flavor=lab,resource=cpu} 4",
            "kueue_local_queue_resource_usage{flavor=lab,name=main,namespace=lab,resource=cpu} 2",
            "berth_waiting_workloads{cluster_queue=lab,reason=Quota} 1",
            "berth_waiting_workloads{cluster_queue=lab,reason=Impossible} 1",
            "berth_idle_gpus{flavor=lab,resource=nvidia.com/gpu} 2",
        ],
    );
    passes_promtool(&text);
    let words = QUERIES.iter().flat_map(|file| file.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    for name in words.filter(|word| word.starts_with("kueue_") || word.starts_with("berth_")) {
        assert!(text.contains(&format!("\n{name}{{")), "{name} is queried, but not served");
    }

    [victim, done, urgent, large].iter().for_each(|job| job.delete());
    [&team.local_queue, &team.cluster_queue].into_iter().for_each(|queue| queue.delete());
    eventually(|| match scrape(&cluster, &user, |_| {}) {
        (200, text) if !text.contains("\"lab\"") && !text.contains("\"all\"") => Ok(()),
        (_, text) => Err(text),
    });
}
