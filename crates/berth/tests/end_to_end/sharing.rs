//! Past usage, its record, budgets and protected run time.

use berth_api::keys;
use serde_json::{Value, json};

use crate::support::{DedicatedCluster, KUEUE, Team, berth_reports, eventually, job, second, second_of};

const SAMPLE: &str = "/status/fairSharing/admissionFairSharingStatus";

fn cpu_seconds(usage: &Value, field: &str) -> i64 {
    (usage["rows"][0][field].as_f64().unwrap_or_default() * 3600.0).round() as i64
}

#[test]
fn the_queue_that_has_used_less_goes_first_even_after_a_restart() {
    let cluster = DedicatedCluster::with(
        json!({"admissionFairSharing": {"usageHalfLifeTime": "1h", "usageSamplingInterval": "1s"}}),
    );
    let team = Team::on(&cluster, "team", 2);
    team.add_local_queue("light");
    let scope = json!({"admissionMode": "UsageBasedAdmissionFairSharing"});
    team.cluster_queue.patch(json!({"spec": {"admissionScope": scope}}));
    let past = team.submit(job("past", 2));
    past.runs(2);
    let [heavy, light] = ["main", "light"].map(|queue| {
        let waiting = team.submit(job(queue, 2).label(keys::QUEUE, queue));
        waiting.waits_for_quota();
        waiting
    });
    team.cluster_queue.patch(json!({"spec": {"stopPolicy": "Hold"}}));
    light.waits_because("stopPolicy");
    let workload = past.workload();
    past.delete();
    workload.goes_away();
    team.local_queue.has("/status/admittedWorkloads", 0);
    team.local_queue
        .until(|queue| queue.pointer(SAMPLE).is_some_and(|sample| sample["consumedResources"]["cpu"] != "0"));

    cluster.restart_berth();
    let share = berth_reports(cluster.sandbox.kubeconfig(), "share", |_| true);
    assert_eq!(share["local_queues"][0]["name"], "light");
    assert!(share["local_queues"][1]["score"].as_f64().unwrap() > 0.0, "{share:#}");
    team.cluster_queue.patch(json!({"spec": {"stopPolicy": "None"}}));
    light.runs(2);
    heavy.waits_for_quota();
}

#[test]
fn the_usage_record_survives_a_crash_and_outlives_its_workloads_and_queues() {
    let cluster = DedicatedCluster::with(json!({}));
    let (team, admin) = (Team::on(&cluster, "team", 2), cluster.sandbox.kubeconfig());
    team.add_priority_class("urgent", 10);
    let victim = team.submit(job("victim", 2));
    let admitted = second_of(&victim.workload().condition("Admitted", "True"));
    berth_reports(admin, "usage", |usage| cpu_seconds(usage, "hours") >= 4);
    let urgent = team.submit(job("urgent", 2).label(keys::PRIORITY_CLASS, "urgent"));
    urgent.runs(2);
    let lost = 2 * (second_of(&victim.workload().condition("Admitted", "False")) - admitted);
    victim.workload().patch(json!({"spec": {"active": false}}));
    urgent.finish_pods(2);
    let [began, ended] = ["Admitted", "Finished"].map(|type_| second_of(&urgent.workload().condition(type_, "True")));
    let expected = [lost + 2 * (ended - began), lost];
    let is_right = |usage: &Value| ["hours", "lost_hours"].map(|field| cpu_seconds(usage, field)) == expected;

    cluster.restart_berth();
    berth_reports(admin, "usage", is_right);
    let pages = cluster.at("/api/v1/namespaces/kueue-system/configmaps");
    eventually(|| {
        let page = pages.list("labelSelector=berth.dev/usage").pop().ok_or("no page")?;
        let page: Value = serde_json::from_str(page["data"]["usage.json"].as_str().unwrap()).unwrap();
        (second(&page["through"]) > ended).then_some(()).ok_or("the page lags")
    });
    for job in [victim, urgent] {
        let workload = job.workload();
        job.delete();
        workload.goes_away();
    }
    team.local_queue.delete();
    cluster.restart_berth();
    assert_eq!(berth_reports(admin, "usage", is_right)["rows"][0]["queue"], "main");
}

#[test]
fn a_spent_budget_holds_new_work_and_leaves_running_work_alone() {
    let team = Team::new("budget", 4);
    let refusal = team.local_queue.try_patch(json!({"metadata": {"annotations": {keys::BUDGET: "cpu=1h/year"}}}));
    assert!(refusal.unwrap_err().to_string().contains("not day, week or month"));
    let mut misspelt = json!({"apiVersion": KUEUE, "kind": "LocalQueue", "spec": {"clusterQueue": "budget"}});
    misspelt["metadata"] = json!({"name": "other", "annotations": {keys::BUDGET: "cpus=1h/day"}});
    eventually(|| {
        Some(team.all(KUEUE, "localqueues").warnings(&misspelt))
            .filter(|warning| warning.contains("did you mean cpu?"))
            .ok_or("no warning")
    });

    team.local_queue.annotate(keys::BUDGET, "cpu=3s/month");
    let first = team.submit(job("first", 1));
    first.runs(1);
    berth_reports(team.cluster.sandbox.kubeconfig(), "usage -n budget", |usage| cpu_seconds(usage, "hours") > 4);
    let second = team.submit(job("second", 1));
    second.waits_because("has spent its budget cpu=3s/month; it renews on");
    assert_eq!(first.running_pods().len(), 1);
    team.local_queue.annotate(keys::BUDGET, Value::Null);
    second.runs(1);
}

#[test]
fn a_budget_counts_use_that_the_first_page_of_its_day_had_no_room_for() {
    let cluster = DedicatedCluster::with(json!({}));
    let (team, pages) = (Team::on(&cluster, "team", 2), cluster.at("/api/v1/namespaces/kueue-system/configmaps"));
    let now = jiff::Timestamp::now();
    let rows = Vec::from_iter((0..9000).map(|other| json!([format!("n{other}"), "main", "flavor", "cpu", 1, 0])));
    // The page's time is far enough back that a write is due as soon as a run ends.
    let full = json!({"version": 1, "through": now - jiff::SignedDuration::from_mins(2), "rows": rows}).to_string();
    let name = format!("berth-usage-{}", now.strftime("%F"));
    let metadata = json!({"name": name, "labels": {"berth.dev/usage": "true"}});
    let first_page = pages.create(json!({"metadata": metadata, "data": {"usage.json": full}}));

    let past = team.submit(job("past", 2));
    past.runs(2);
    berth_reports(cluster.sandbox.kubeconfig(), "usage -n team", |usage| cpu_seconds(usage, "hours") >= 8);
    let workload = past.workload();
    past.delete();
    workload.goes_away();
    first_page.until(|page| page["data"]["usage.json"] != full);
    assert!(pages.named(&format!("{name}.2")).get()["data"].to_string().contains("team"));

    cluster.restart_berth();
    team.local_queue.annotate(keys::BUDGET, "cpu=3s/month");
    team.submit(job("next", 1)).waits_because("has spent its budget");
}

#[test]
fn a_victim_has_its_minimum_run_time_and_is_then_preempted() {
    let team = Team::new("protected", 1);
    team.cluster_queue.annotate(keys::MIN_RUNTIME, "1h");
    team.add_priority_class("protected-urgent", 10);
    let victim = team.submit(job("victim", 1));
    let admitted = second_of(&victim.workload().condition("Admitted", "True"));
    let urgent = team.submit(job("urgent", 1).label(keys::PRIORITY_CLASS, "protected-urgent"));
    urgent.waits_because("minimum run time");
    team.cluster_queue.annotate(keys::MIN_RUNTIME, "10s");
    urgent.runs(1);
    assert!(second_of(&victim.workload().condition("Preempted", "True")) >= admitted + 10);
}
