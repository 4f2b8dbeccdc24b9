//! Dependencies, Reservations, `berth drain` and notices of eviction.

use berth_api::keys;
use serde_json::{Value, json};

use crate::support::{
    Cluster, DedicatedCluster, Team, berth, berth_prints, berth_reports, eventually, job, merged, second, second_of,
};

const RESERVATIONS: &str = "/apis/scheduling.berth.dev/v1alpha1/reservations";

fn reservation(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "scheduling.berth.dev/v1alpha1", "kind": "Reservation", "metadata": {"name": name}, "spec": spec})
}

#[test]
fn a_job_waits_without_quota_for_the_jobs_that_it_names() {
    let team = Team::new("chain", 1);
    let refusal = team.jobs().dry_run(&job("typo", 1).annotation(keys::AFTER, "job/prepare:ok").0).unwrap_err();
    assert!(refusal.contains("write succeeded, failed, ended or started"), "{refusal}");
    let train = team.submit(job("train", 1).annotation(keys::AFTER, "job/prepare"));
    let rescue = team.submit(job("rescue", 1).annotation(keys::AFTER, "job/prepare:failed"));
    train.waits_because("job/prepare, which does not exist yet");
    let prepare = team.submit(job("prepare", 1).label(keys::TIME_LIMIT, "3600"));
    prepare.runs(1);
    berth_reports(&team.user(), "why train", |why| why["ground"] == "Dependency" && why["start"]["by"].is_string());
    prepare.finish_pods(1);
    train.runs(1);
    rescue.waits_because("but that job has succeeded");
    team.sees_event(&rescue, "CannotStart");
}

#[test]
fn a_reservation_is_planned_checked_and_honoured() {
    let (team, all) = (Team::new("reserved", 4), Cluster::shared().at(RESERVATIONS));
    let admin = team.cluster.sandbox.kubeconfig();
    team.submit(job("endless", 1)).runs(1);
    berth_prints(admin, "drain --flavor reserved --by +1h --dry-run", &["reserved/job/endless", "evicted"]);
    berth(admin, "create reservation upgrade --flavor reserved --start +1h --duration 2h").unwrap();
    all.named("upgrade").has("/status/phase", "Upcoming");
    berth_prints(admin, "list reservation", &["upgrade", "maintenance", "Upcoming"]);

    let demo =
        json!({"flavor": "reserved", "duration": "3h", "resources": {"cpu": 2}, "localQueues": ["reserved/main"]});
    assert!(
        all.dry_run(&reservation("demo", demo.clone())).unwrap_err().contains("Reservation upgrade has the same room")
    );
    let too_large = merged(demo, json!({"duration": "10m", "resources": {"cpu": 8}}));
    assert!(all.warnings(&reservation("demo", too_large)).contains("allows only 4"));
    let invalid = reservation("demo", json!({"flavor": "reserved", "duration": "soon"}));
    assert!(all.dry_run(&invalid).unwrap_err().contains("spec.duration"));

    let long = team.submit(job("long", 1).label(keys::TIME_LIMIT, "7200"));
    long.waits_because("Reservation upgrade");
    team.submit(job("short", 1).label(keys::TIME_LIMIT, "600")).runs(1);
    berth_prints(&team.user(), "why endless", &["eviction", "Reservation upgrade"]);
    berth(admin, "delete reservation upgrade").unwrap();
    long.runs(1);
}

#[test]
fn a_drained_nodes_job_moves_and_loses_no_retry() {
    let cluster = DedicatedCluster::with(json!({}));
    let (team, admin) =
        (Team::on(&cluster, "moved", 100).with_dedicated_nodes("Warn", &[("a", 1)]), cluster.sandbox.kubeconfig());
    let fragile = team.submit(job("fragile", 1).with(json!({"spec": {"backoffLimit": 0}})));
    fragile.runs_on(&["a-0"]);
    team.add_node("a", 1);
    berth(admin, "drain moved-a-0 --wait").unwrap();
    fragile.runs_on(&["a-1"]);
    assert_eq!((fragile.evictions(), &fragile.get()["status"]["failed"]), (vec![json!("Reservation")], &Value::Null));
}

#[test]
fn a_victims_pod_is_told_when_it_stops_and_its_job_can_end_the_notice() {
    let team = Team::new("noticed", 1);
    team.cluster_queue.annotate(keys::EVICTION_NOTICE, "1h");
    team.add_priority_class("noticed-high", 100);
    let victim = team.submit(job("victim", 1));
    victim.runs(1);
    let urgent = team.submit(job("urgent", 1).label(keys::PRIORITY_CLASS, "noticed-high"));
    let at = eventually(|| {
        victim.runs(1)[0]["metadata"]["annotations"][keys::EVICTION_AT].as_str().map(str::to_owned).ok_or("no notice")
    });
    assert_eq!(second(&json!(at)) - second_of(&victim.workload().condition("Evicted", "True")), 3600);
    urgent.waits_because("to stop");
    victim.annotate(keys::READY_FOR_EVICTION, at);
    urgent.runs(1);
}

#[test]
fn jobs_run_where_the_crd_of_reservations_is_missing() {
    let mut objects = berth_install::manifests::objects(&Default::default());
    objects.retain(|object| object["metadata"]["name"] != "reservations.scheduling.berth.dev");
    let cluster = DedicatedCluster::with_api_server_flags(&[], objects);
    Team::on(&cluster, "plain", 1).submit(job("train", 1)).runs(1);
    assert!(
        berth(cluster.sandbox.kubeconfig(), "drain --flavor plain")
            .unwrap_err()
            .contains("this cluster has no Reservations")
    );
}
