//! Restarts, crashes and leader failover.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use berth_api::config::LEASE_NAME;
use berth_sandbox::Process;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{
    BERTH, Cluster, DedicatedCluster, KUEUE, Manifest, Team, block_on, eventually, job, merged, outcome,
};

#[test]
fn nothing_slips_past_and_nothing_is_lost_while_berth_is_down() {
    let cluster = DedicatedCluster::with(json!({}));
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

/// Starts a replica whose Lease outlasts any test's timeout, so that only resigning can free the Lease.
fn replica(cluster: &Cluster, name: &str, ports: [u16; 3]) -> Process {
    replica_with_lease(cluster, (name, LEASE_NAME), ports)
}

fn replica_with_lease(cluster: &Cluster, (name, lease): (&str, &str), ports: [u16; 3]) -> Process {
    let [webhook_port, health_port, aggregated_port] = ports;
    let installation = &cluster.installation;
    let election = json!({"leaderElect": true, "resourceName": lease, "leaseDuration": "1h", "renewDeadline": "10m", "retryPeriod": "1s"});
    let overrides = json!({
        "leaderElection": election,
        "webhook": {"port": webhook_port},
        "metrics": {"bindAddress": "0"},
        "visibilityServer": {"bindPort": aggregated_port},
        "health": {"healthProbeBindAddress": format!("127.0.0.1:{health_port}")},
    });
    let file = cluster.sandbox.folder().join(format!("{name}.yaml"));
    std::fs::write(&file, merged(installation.configuration(), overrides).to_string()).unwrap();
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
    let mut cluster = DedicatedCluster::with(json!({}));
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

fn bare_workload(name: &str) -> Manifest {
    let pods = json!({"name": "main", "count": 1, "template": job(name, 1).0["spec"]["template"]});
    let spec = json!({"queueName": "main", "podSets": [pods]});
    Manifest(json!({"apiVersion": KUEUE, "kind": "Workload", "metadata": {"name": name}, "spec": spec}))
}

#[test]
fn a_standby_that_lags_catches_up_with_many_workloads_without_listing_them_again() {
    let mut cluster = DedicatedCluster::with(json!({}));
    let ports = [(); 6].map(|()| cluster.sandbox.reserve_port().unwrap());
    // This replica stays a standby, since its Lease is held. It serves the webhooks while the other two change places.
    cluster.berth().kill().unwrap();
    let leases = cluster.at("/apis/coordination.k8s.io/v1/namespaces/kueue-system/leases");
    leases.create(
        json!({"metadata": {"name": "0-held"}, "spec": {"holderIdentity": "other", "leaseDurationSeconds": 3600}}),
    );
    let known = &cluster.installation;
    let _serving = replica_with_lease(
        &cluster,
        ("serving", "0-held"),
        [known.webhook_port, known.health_port, known.aggregated_port],
    );
    let mut leader = replica(&cluster, "leader", [ports[0], ports[1], ports[2]]);
    leader_other_than(&cluster, &json!("other"));
    let standby = replica(&cluster, "standby", [ports[3], ports[4], ports[5]]);

    let _team = Team::on(&cluster, "team", 1);
    let workloads = cluster.kueue("namespaces/team/workloads");
    let create_inactive = |numbers: Range<u32>| {
        let inactive = |number| bare_workload(&format!("inactive-{number}")).with(json!({"spec": {"active": false}}));
        numbers.for_each(|number| drop(workloads.create(inactive(number).0)));
    };
    std::thread::scope(|scope| {
        (0..4).for_each(|part| drop(scope.spawn(move || create_inactive(part * 1260..(part + 1) * 1260))))
    });
    let blocker = workloads.create(bare_workload("blocker").0);
    blocker.is("Admitted");
    let waiting = workloads.create(bare_workload("waiting").0);
    waiting.waits_because("Waiting for quota");

    // The standby misses that the quota passes to a more urgent Workload.
    let signal = |signal| kill_process(Pid::from_raw(standby.id().try_into().unwrap()).unwrap(), signal).unwrap();
    signal(Signal::STOP);
    let holder = workloads.create(bare_workload("holder").with(json!({"spec": {"priority": 10}})).0);
    holder.waits_because("Waiting for the Workloads that it preempted");
    blocker.delete();
    holder.is("Admitted");
    assert_eq!(block_on(leader.terminate()).unwrap().code(), Some(0));
    signal(Signal::CONT);

    let has_said = |words: &str| standby.log().unwrap().contains(words).then_some(()).ok_or(words.to_owned());
    // With the sandbox's old etcd, only a change of a Workload shows how far the watch of Workloads has come.
    let mut changes = 0..;
    eventually(|| {
        waiting.patch(json!({"metadata": {"annotations": {"change": changes.next().unwrap().to_string()}}}));
        has_said("Leading, and caught up")
    });
    has_said("Caught up without listing again").unwrap();
    workloads.create(bare_workload("last").0).waits_because("Waiting for quota");
    assert!(waiting.get()["status"]["admission"].is_null());
    holder.delete();
    waiting.is("Admitted");
}

#[test]
fn after_a_restore_of_etcd_berth_says_so_and_goes_by_what_the_backup_holds() {
    let mut cluster = DedicatedCluster::with(json!({}));
    let first = Team::on(&cluster, "team", 1).submit(bare_workload("first"));
    first.is("Admitted");
    let (workloads, backup) = (cluster.kueue("namespaces/team/workloads"), cluster.sandbox.folder().join("backup"));
    let copy = |from: &Path, to: &Path| drop(outcome(Command::new("cp").arg("-R").args([from, to])).unwrap());
    block_on(cluster.sandbox.restart(|data| copy(data, &backup))).unwrap();

    // Raises the resourceVersion, so that the restored cluster takes long to reach it again.
    let maps = cluster.at("/api/v1/namespaces/team/configmaps");
    (0..300).for_each(|number| drop(maps.create(json!({"metadata": {"name": format!("filler-{number}")}}))));
    first.delete();
    cluster.kueue("clusterqueues").named("team").has("/status/admittedWorkloads", 0);
    block_on(cluster.sandbox.restart(|data| {
        std::fs::remove_dir_all(data).unwrap();
        copy(&backup, data);
    }))
    .unwrap();

    let second = workloads.create(bare_workload("second").0);
    second.waits_because("Waiting for quota");
    assert!(cluster.berth().log().unwrap().contains("as after a restore of etcd"));
    first.delete();
    second.is("Admitted");
}

#[test]
fn the_lease_the_admissions_and_the_events_each_have_their_own_api_priority() {
    let cluster = DedicatedCluster::with(json!({}));
    cluster.berth().kill().unwrap();
    let known = &cluster.installation;
    let _leader = replica(&cluster, "leader", [known.webhook_port, known.health_port, known.aggregated_port]);
    let team = Team::on(&cluster, "team", 1);
    team.submit(job("train", 1)).runs(1);
    let levels = [
        ("berth-leader-election", "leader-election"),
        ("berth-controller", "berth-controller"),
        ("berth-background", "berth-background"),
    ];
    eventually(|| {
        let request = http::Request::get("/metrics").body(Vec::new()).unwrap();
        let metrics = block_on(cluster.sandbox.client().request_text(request)).unwrap();
        let has_served = |(schema, level): &(&str, &str)| {
            metrics
                .contains(&format!("dispatched_requests_total{{flow_schema=\"{schema}\",priority_level=\"{level}\"}}"))
        };
        levels
            .iter()
            .find(|pair| !has_served(pair))
            .map_or(Ok(()), |(schema, _)| Err(format!("{schema} has had no request")))
    });
}

#[test]
fn namespaces_can_be_deleted_once_the_last_replica_has_stopped() {
    let cluster = DedicatedCluster::with(json!({}));
    cluster.berth().set_variable("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    cluster.restart_berth();
    let team = Team::on(&cluster, "team", 1);
    let held = team.submit(job("held", 2).with(json!({"metadata": {"finalizers": ["example.com/held"]}})));
    let workload = held.workload();
    workload.waits_because("");
    let services = cluster.at("/apis/apiregistration.k8s.io/v1/apiservices");
    let registered = || {
        let found = services.list("labelSelector=app.kubernetes.io/name=kueue").into_iter();
        Vec::from_iter(found.map(|service| json!([service["metadata"]["name"], service["spec"]])))
    };
    let before = registered();
    assert_eq!(before.len(), 3);

    // While another replica is ready, a stopping replica leaves the APIServices in place.
    let labels = json!({"app.kubernetes.io/name": "kueue", "control-plane": "controller-manager"});
    let replica =
        json!({"metadata": {"name": "other", "labels": labels}, "spec": job("", 1).0["spec"]["template"]["spec"]});
    let other = cluster.at("/api/v1/namespaces/kueue-system/pods").create(replica);
    other.condition("Ready", "True");
    block_on(cluster.berth().terminate()).unwrap();
    assert_eq!(registered(), before);
    cluster.restart_berth();
    other.delete();
    block_on(cluster.berth().terminate()).unwrap();

    let namespace = cluster.at("/api/v1/namespaces").named("team");
    namespace.delete();
    for object in [&*held, &workload] {
        object.until(|object| object["metadata"]["deletionTimestamp"].is_string());
        let relabelled = json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "other"}}});
        assert!(object.try_patch(relabelled).unwrap_err().to_string().contains("failed calling webhook"));
        object.patch(json!({"metadata": {"finalizers": null}}));
    }
    namespace.goes_away();

    cluster.restart_berth();
    eventually(|| (registered() == before).then_some(()).ok_or("they are not all back"));
}

#[test]
fn on_openshift_it_is_alive_and_not_ready_while_it_waits_for_the_api_server() {
    let cluster = Cluster::shared();
    // `silent` is an API server that never responds. `probes` only reserves a port, and is closed for Berth to use.
    let [silent, probes] = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let address = probes.local_addr().unwrap();
    drop(probes);
    let kubeconfig = json!({
        "clusters": [{"name": "silent", "cluster": {"server": format!("https://{}", silent.local_addr().unwrap()), "insecure-skip-tls-verify": true}}],
        "contexts": [{"name": "silent", "context": {"cluster": "silent"}}],
        "current-context": "silent",
    });
    let configuration = json!({"health": {"healthProbeBindAddress": address.to_string()}});
    let [kubeconfig, configuration] = [("kubeconfig", kubeconfig), ("config", configuration)].map(|(flag, content)| {
        let file = cluster.sandbox.folder().join(format!("waiting.{flag}"));
        std::fs::write(&file, content.to_string()).unwrap();
        format!("--{flag}={}", file.display())
    });
    let _berth =
        cluster.sandbox.spawn("waiting", BERTH, ["controller", "--openshift", &kubeconfig, &configuration]).unwrap();
    let probe = |path: &str| {
        let (mut stream, mut reply) = (eventually(|| TcpStream::connect(address)), String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply.split(' ').nth(1).unwrap().to_owned()
    };
    assert_eq!([probe("/healthz"), probe("/readyz")], ["200", "503"]);
}
