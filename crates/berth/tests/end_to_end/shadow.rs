//! `berth controller --shadow`. The test acts as Kueue.

use berth_install::manifests;
use serde_json::{Value, json};

use crate::support::{BERTH, DedicatedCluster, Team, block_on, eventually, job, workload_of};

#[test]
fn it_reports_where_it_differs_and_writes_nothing() {
    let cluster = DedicatedCluster::with(json!({}));
    let (team, idle) = (Team::on(&cluster, "team", 2), Team::on(&cluster, "idle", 1));
    cluster.without_berth();
    block_on(cluster.sandbox.apply(manifests::shadow(&manifests::Options::default()))).unwrap();
    let account = block_on(cluster.sandbox.service_account_kubeconfig("kueue-system", "berth-shadow")).unwrap();
    let submit = |team: &Team, name, pods| {
        team.kueue_stores(workload_of(&team.submit(job(name, pods).with(json!({"spec": {"suspend": true}})))))
    };
    let forgotten = submit(&idle, "forgotten", 1);
    let untouched = forgotten.get();

    let arguments = ["controller", "--shadow", "--output=json", "--kubeconfig", account.to_str().unwrap()];
    let mut shadow = cluster.sandbox.spawn("shadow", BERTH, arguments).unwrap();
    let differences = |count: usize| {
        eventually(|| {
            let log = shadow.log().unwrap();
            let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            let found = Vec::from_iter(lines.filter(|line| line["berthWould"].is_string()));
            if found.len() == count { Ok(found) } else { Err(log) }
        })
    };
    let first = differences(1).remove(0);
    assert_eq!([&first["job"], &first["berthWould"]], ["job/forgotten", "admit"]);

    team.kueue_admits(&submit(&team, "agreed", 2), None);
    team.kueue_admits(&submit(&team, "excess", 1), None);
    let second = differences(2).remove(1);
    assert_eq!([&second["job"], &second["berthWould"]], ["job/excess", "hold"]);
    assert!(second["berth"].as_str().unwrap().contains("quota"), "{second}");

    assert_eq!(block_on(shadow.terminate()).unwrap().code(), Some(0));
    assert_eq!(forgotten.get(), untouched);
    let log = shadow.log().unwrap();
    assert!(!log.contains("forbidden") && !log.contains("ERROR"), "{log}");
}
