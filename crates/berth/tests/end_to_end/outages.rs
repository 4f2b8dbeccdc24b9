//! Berth stops, dies and hands over.

use berth_sandbox::Process;
use serde_json::{Value, json};

use crate::support::{BERTH, Cluster, OwnCluster, Team, block_on, eventually, job, merged};

#[test]
fn nothing_slips_past_and_nothing_is_lost_while_berth_is_down() {
    let cluster = OwnCluster::with(json!({}));
    let team = Team::on(&cluster, "team", 2);
    let [staying, ending] = ["staying", "ending"].map(|name| team.submit(job(name, 1)));
    let pod = staying.runs(1)[0]["metadata"]["uid"].clone();
    ending.runs(1);
    let next = team.submit(job("next", 1));
    next.waits_for_quota();
    let wide = team.submit(job("wide", 2));
    wide.waits_for_quota();

    cluster.berth().kill().unwrap();
    let refusal = team.jobs().dry_run(&job("queued", 1).0).unwrap_err();
    assert!(refusal.contains("failed calling webhook"), "{refusal}");
    team.submit(job("plain", 1).without_queue()).runs(1);
    ending.finish_pods(1);
    ending.is("Complete");

    cluster.restart_berth();
    next.runs(1);
    ending.workload().is("Finished");
    wide.waits_for_quota();
    team.uses_cpus(2);
    assert_eq!(staying.runs(1)[0]["metadata"]["uid"], pod);

    assert_eq!(block_on(cluster.berth().terminate()).unwrap().code(), Some(0));
}

/// Its lease lasts longer than any story waits, so only a resignation can free it.
fn replica(cluster: &Cluster, name: &str, [webhook_port, health_port, aggregated_port]: [u16; 3]) -> Process {
    let installation = &cluster.installation;
    let election = json!({"leaderElect": true, "leaseDuration": "1h", "renewDeadline": "10m", "retryPeriod": "1s"});
    let own = json!({
        "leaderElection": election,
        "webhook": {"port": webhook_port},
        "metrics": {"bindAddress": "0"},
        "visibilityServer": {"bindPort": aggregated_port},
        "health": {"healthProbeBindAddress": format!("127.0.0.1:{health_port}")},
    });
    let file = cluster.sandbox.folder().join(format!("{name}.yaml"));
    std::fs::write(&file, merged(installation.configuration(), own).to_string()).unwrap();
    let (file, kubeconfig) = (file.to_str().unwrap(), installation.kubeconfig.to_str().unwrap());
    let arguments = ["controller", "--config", file, "--kubeconfig", kubeconfig];
    let mut replica = cluster.sandbox.spawn(name, BERTH, arguments).unwrap();
    block_on(replica.wait_ready(health_port)).unwrap();
    replica
}

fn leader_other_than(cluster: &Cluster, former: &Value) -> Value {
    let leases = cluster.at("/apis/coordination.k8s.io/v1/namespaces/kueue-system/leases");
    let holder = || Some(leases.list("").pop()?["spec"]["holderIdentity"].take());
    eventually(|| holder().filter(|name| name.is_string() && name != "" && name != former).ok_or("no new leader"))
}

#[test]
fn a_standby_serves_webhooks_and_takes_over_from_a_leader_that_resigns() {
    let mut cluster = OwnCluster::with(json!({}));
    cluster.berth().kill().unwrap();
    let ports = [(); 3].map(|()| cluster.sandbox.reserve_port().unwrap());
    let mut leader = replica(&cluster, "leader", ports);
    let first = leader_other_than(&cluster, &Value::Null);
    let known = &cluster.installation;
    let _standby = replica(&cluster, "standby", [known.webhook_port, known.health_port, known.aggregated_port]);

    let team = Team::on(&cluster, "team", 1);
    let before = team.submit(job("before", 1));
    before.runs(1);
    assert_eq!(block_on(leader.terminate()).unwrap().code(), Some(0));
    leader_other_than(&cluster, &first);

    let after = team.submit(job("after", 1));
    after.waits_for_quota();
    before.finish_pods(1);
    after.runs(1);
}
