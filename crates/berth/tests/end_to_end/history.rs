//! The history of runs, in the cluster and in PostgreSQL, and what the runs cost.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use berth_api::keys;
use serde_json::{Value, json};

use crate::support::{
    BERTH, DedicatedCluster, Job, Team, berth, berth_prints, berth_reports, block_on, eventually, job, outcome, second,
    tool,
};

const RUN_POSTGRESQL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/run-postgresql");

fn runs(history: &Value) -> &[Value] {
    history["runs"].as_array().unwrap()
}

/// Each run as `job outcome`, sorted.
fn outcomes(history: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut all = Vec::from_iter(
        runs(history).iter().map(|run| format!("{} {}", &text(&run["job"])[4..], text(&run["outcome"]))),
    );
    all.sort();
    all
}

fn delete(job: &Job) {
    let workload = job.workload();
    job.delete();
    workload.goes_away();
}

fn sum<'a>(rows: impl Iterator<Item = &'a Value>, field: &str) -> i64 {
    (rows.map(|row| row[field].as_f64().unwrap_or_default()).sum::<f64>() * if field == "hours" { 3600.0 } else { 1.0 })
        .round() as i64
}

#[test]
fn runs_outlive_their_jobs_and_a_crash_and_add_up_to_the_usage() {
    let cluster = DedicatedCluster::with(json!({}));
    let (team, other, admin) =
        (Team::on(&cluster, "team", 2), Team::on(&cluster, "other", 2), cluster.sandbox.kubeconfig());
    other.flavor.annotate(keys::PRICE, "cpu=1");
    other.local_queue.delete();
    let local = json!({"apiVersion": crate::support::KUEUE, "kind": "LocalQueue", "metadata": {"name": "main"}, "spec": {"clusterQueue": "team"}});
    other.all(crate::support::KUEUE, "localqueues").create(local).is("Active");
    team.add_priority_class("urgent", 10);
    // A second of one CPU costs 1, and later 2.
    team.flavor.annotate(keys::PRICE, "cpu=3600");
    let prices = cluster.at("/api/v1/namespaces/kueue-system/configmaps").named("berth-prices");
    prices.until(|map| map.to_string().contains("cpu=3600"));
    let (user, victim) = (team.user(), team.submit(job("victim", 2).annotation(keys::USER, "ada")));
    victim.runs(2);
    berth_reports(admin, "history", |history| {
        runs(history).iter().any(|run| run["resources"][0]["cost"].as_f64() >= Some(4.0))
    });
    let urgent = other.submit(job("urgent", 2).annotation(keys::USER, "bo").label(keys::PRIORITY_CLASS, "urgent"));
    urgent.runs(2);
    let waiting = team.submit(job("waiting", 1));
    waiting.waits_for_quota();
    delete(&waiting);
    team.flavor.annotate(keys::PRICE, "cpu=7200");
    prices.until(|map| map.to_string().contains("cpu=7200"));
    urgent.finish_pods(2);
    victim.runs(2);
    delete(&urgent);
    victim.finish_pods(2);
    victim.workload().is("Finished");
    // The job is deleted while Berth is down, and its last run is on no page.
    cluster.berth().kill().unwrap();
    let workload = victim.workload();
    victim.delete();
    cluster.restart_berth();
    workload.goes_away();
    cluster.restart_berth();

    let expected = ["urgent succeeded", "victim preempted", "victim succeeded", "waiting cancelled"];
    let history = berth_reports(admin, "history", |history| {
        outcomes(history).iter().filter(|run| !run.ends_with("excess_pods")).eq(expected)
    });
    let preempted = runs(&history).iter().find(|run| run["outcome"] == "preempted").unwrap();
    let preemptor = json!({"rule": "InClusterQueue", "cluster_queue": "team", "namespace": "other", "job": "job/urgent", "user": "bo"});
    assert_eq!(
        [&preempted["preemptor"], &preempted["nodes"], &preempted["user"]],
        [&preemptor, &json!(["east-0"]), &json!("ada")]
    );
    assert_eq!(
        preempted["resources"][0]["cost"],
        2.0 * (second(&preempted["ended_at"]) - second(&preempted["started_at"])) as f64
    );
    check_totals(admin);
    check_what_is_shown(admin, &user);
    check_replay(admin, cluster.sandbox.folder());
}

fn check_totals(admin: &Path) {
    for user in ["ada", "bo"] {
        let of_user = berth_reports(admin, &format!("history --user {user} --since 1d"), |_| true);
        let usage = berth_reports(admin, "usage --by user,clusterqueue", |_| true);
        for field in ["hours", "cost"] {
            let held = runs(&of_user).iter().flat_map(|run| run["resources"].as_array().unwrap());
            let rows = usage["rows"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|row| row["user"] == user && row["cluster_queue"] == "team");
            assert_eq!(sum(rows, field), sum(held, field), "{usage:#} {of_user:#}");
        }
    }
}

fn check_what_is_shown(admin: &Path, user: &Path) {
    berth_prints(admin, "why victim -n team", &["no longer exists", "Preempted by other/job/urgent (user bo)"]);
    let seen = [
        berth_prints(user, "history -o json", &["job/victim"]),
        berth_prints(user, "why victim", &["Preempted by a job of ClusterQueue team"]),
    ];
    assert!(!seen.concat().contains("urgent") && !seen.concat().contains("other"), "{seen:?}");
    assert!(berth(user, "history -n other").unwrap_err().contains("you may not read"));
    for (filter, count) in [
        ("victim --outcome preempted", 1),
        ("--flavor other", 0),
        ("--queue team --user bo --outcome succeeded", 1),
        ("--month 2020-01", 0),
        ("--limit 2", 2),
    ] {
        assert_eq!(runs(&berth_reports(admin, &format!("history {filter}"), |_| true)).len(), count, "{filter}");
    }
}

fn check_replay(admin: &Path, folder: &Path) {
    let [trace, queues] = ["history.json", "queues.yaml"].map(|name| folder.join(name));
    std::fs::write(&trace, berth(admin, "history -o json").unwrap()).unwrap();
    std::fs::write(&queues, berth(admin, "snapshot").unwrap()).unwrap();
    let replayed = outcome(Command::new(BERTH).args(["simulate", "-o=json", "--trace"]).args([trace, queues])).unwrap();
    let replayed: Value = serde_json::from_str(&replayed).unwrap();
    let jobs = Vec::from_iter(
        replayed["workloads"].as_array().unwrap().iter().map(|job| json!([job["namespace"], job["name"], job["user"]])),
    );
    assert_eq!(jobs, [json!(["team", "victim", "ada"]), json!(["other", "urgent", "bo"])]);
}

fn sql(folder: &Path, statement: &str) -> Result<String, String> {
    let url = std::fs::read_to_string(folder.join("url")).map_err(|error| error.to_string())?;
    let psql = Path::new(&tool("POSTGRES")).with_file_name("psql");
    outcome(Command::new(psql).args([url.trim(), "--no-psqlrc", "-At", "-c", statement]))
        .map(|text| text.trim().to_owned())
}

/// Returns the certificate.
fn write_server_certificate(folder: &Path) -> String {
    let signed = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    for (name, text) in [("server.crt", signed.cert.pem()), ("server.key", signed.signing_key.serialize_pem())] {
        std::fs::write(folder.join(name), text).unwrap();
        std::fs::set_permissions(folder.join(name), std::fs::Permissions::from_mode(0o600)).unwrap();
    }
    signed.cert.pem()
}

#[test]
fn postgresql_gets_every_run_once_though_it_is_down_for_a_while() {
    let (mut cluster, folder) = (DedicatedCluster::with(json!({})), tempfile::tempdir().unwrap());
    std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o755)).unwrap();
    let authority = write_server_certificate(folder.path());
    let (port, path) = (cluster.sandbox.reserve_port().unwrap(), folder.path().display().to_string());
    let tls = [
        "--ssl=on".to_owned(),
        format!("--ssl_cert_file={path}/server.crt"),
        format!("--ssl_key_file={path}/server.key"),
    ];
    let mut database =
        cluster.sandbox.spawn("postgresql", RUN_POSTGRESQL, [path, port.to_string()].into_iter().chain(tls)).unwrap();
    eventually(|| sql(folder.path(), "SELECT 1"));
    let (secret, url) =
        (cluster.sandbox.folder().join("url"), std::fs::read_to_string(folder.path().join("url")).unwrap());
    std::fs::write(&secret, format!("{}?sslmode=verify-full\r\n", url.trim())).unwrap();
    cluster.installation.flags.push(format!("--history-database={}", secret.display()));
    cluster.berth().kill().unwrap();
    *cluster.berth() =
        block_on(cluster.sandbox.run_controller(BERTH.as_ref(), &cluster.installation, json!({}))).unwrap();
    let (team, admin) = (Team::on(&cluster, "team", 2), cluster.sandbox.kubeconfig());
    let run = |name: &str| {
        let job = team.submit(job(name, 1).annotation(keys::USER, "o'hara; --"));
        job.runs(1);
        job.finish_pods(1);
        job.workload().is("Finished");
        delete(&job);
    };
    let has = |names: &str| {
        let found = || {
            sql(
                folder.path(),
                "SELECT string_agg(name, ' ' ORDER BY name) FROM berth_run_resources WHERE outcome = 'succeeded'",
            )
        };
        eventually(|| found().and_then(|found| if found == names { Ok(()) } else { Err(found) }));
    };

    // A server whose certificate is not trusted gets no password.
    eventually(|| {
        cluster.berth().log().unwrap().contains("invalid peer certificate").then_some(()).ok_or("no failure is logged")
    });
    std::fs::write(
        secret.with_file_name("ca.crt"),
        authority + &std::fs::read_to_string(secret.with_file_name("ca.crt")).unwrap(),
    )
    .unwrap();
    run("before");
    has("before");
    database.kill().unwrap();
    run("during");
    cluster.restart_berth();
    let recent = berth_reports(admin, "history --outcome succeeded", |_| true);
    assert_eq!(outcomes(&recent), ["before succeeded", "during succeeded"]);
    let health = cluster.at("/apis/berth.dev/v1/reports").named("health");
    health.until(|health| health.to_string().contains("history's database"));
    eventually(|| {
        if database.check().is_err() {
            database.restart().unwrap();
        }
        sql(folder.path(), "SELECT 1")
    });
    has("before during");
    health.until(|health| !health.to_string().contains("history's database"));

    check_that_it_answers_as_the_pages_did(&cluster);
    let password = std::fs::read_to_string(folder.path().join("password")).unwrap();
    assert!(!cluster.berth().log().unwrap().contains(password.trim()));
}

fn check_that_it_answers_as_the_pages_did(cluster: &DedicatedCluster) {
    let admin = cluster.sandbox.kubeconfig();
    let filters = [
        "before",
        "job/during",
        "--queue main --flavor team",
        "--since 1h --outcome succeeded",
        "--until 2020-01-01",
        "--mine",
        "--limit 1",
    ];
    let answers = || filters.map(|filter| berth_reports(admin, &format!("history {filter}"), |_| true)["runs"].take());
    let from_both = answers();
    cluster.at("/api/v1/namespaces/kueue-system/configmaps").named("berth-history-000001").delete();
    cluster.restart_berth();
    assert_eq!(answers(), from_both);
    let page = |query: &str| {
        cluster
            .at("/apis/berth.dev/v1/reports")
            .named(&format!("history?limit=1&outcome=succeeded&user=o%27hara%3B+--{query}"))
            .get()
    };
    let last = page(&format!("&after={}", page("")["next"].as_str().unwrap()));
    assert_eq!((outcomes(&last), &last["next"]), (vec!["before succeeded".to_owned()], &Value::Null));
    berth_prints(admin, "why before -n team", &["Succeeded. The job no longer exists"]);
}
