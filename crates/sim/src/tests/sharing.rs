//! Sharing by past usage, budgets, protected run time, devices and the record of it all.

use serde_json::{Value, json};

use crate::{File, Outcome, Report, Scenario, Seconds};

const GPU: &str = "nvidia.com/gpu";
const KUEUE: &str = "kueue.x-k8s.io/v1beta2";
const HOUR: i64 = 3_600_000;

fn merged(mut object: Value, change: Value) -> Value {
    json_patch::merge(&mut object, &change);
    object
}

fn configuration(rest: Value) -> Value {
    merged(json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}), rest)
}

fn cluster_queue((resource, quota): (&str, u32), change: Value) -> [Value; 2] {
    let flavors = json!([{"name": "any", "resources": [{"name": resource, "nominalQuota": quota}]}]);
    let spec =
        json!({"namespaceSelector": {}, "resourceGroups": [{"coveredResources": [resource], "flavors": flavors}]});
    [
        json!({"apiVersion": KUEUE, "kind": "ResourceFlavor", "metadata": {"name": "any"}}),
        merged(json!({"apiVersion": KUEUE, "kind": "ClusterQueue", "metadata": {"name": "lab"}, "spec": spec}), change),
    ]
}

fn local_queue(name: &str, change: Value) -> Value {
    let queue =
        json!({"apiVersion": KUEUE, "kind": "LocalQueue", "metadata": {"name": name}, "spec": {"clusterQueue": "lab"}});
    merged(queue, change)
}

fn workload((queue, number): (&str, usize), gpus: u32, [at, run]: [i64; 2]) -> Value {
    let times = json!({"berth.dev/simulate-at": format!("{at}ms"), "berth.dev/simulate-run": format!("{run}ms")});
    let pod = json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {GPU: gpus}}}]}});
    json!({
        "apiVersion": KUEUE, "kind": "Workload",
        "metadata": {"name": format!("{queue}-{number}"), "annotations": times},
        "spec": {"queueName": queue, "podSets": [{"name": "main", "template": pod}]},
    })
}

fn simulate(objects: impl IntoIterator<Item = Value>) -> Report {
    let text: String = objects.into_iter().map(|object| format!("---\n{object}\n")).collect();
    crate::run(
        Scenario::read(&[File::new("all.yaml", text)], &Default::default(), &mut |_, _| {}).unwrap(),
        &mut |_, _| {},
    )
    .unwrap()
}

/// Each team's percentage of the first 30 days' GPU-hours. The teams are weighted 1:1:2, and each submits enough to
/// fill the queue alone. No share is a whole number of jobs. The second team has ten times as many jobs as the others,
/// whose jobs take 4 GPUs for 5 to 15 hours.
fn month(strategy: &str, (small_gpus, shortening): (u32, f64)) -> [f64; 3] {
    let sharing = json!({"admissionFairSharing": {"usageHalfLifeTime": "168h"}});
    let mut queue = json!({"spec": {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}}});
    match strategy {
        "Easy" => queue["metadata"] = json!({"annotations": {"berth.dev/backfill": strategy}}),
        _ => queue["spec"]["queueingStrategy"] = json!(strategy),
    }
    let mut objects = Vec::from(cluster_queue((GPU, 44), queue));
    objects.push(configuration(sharing));
    let teams = [("a", 1, (600, 4, 1.0)), ("b", 1, (6000, small_gpus, shortening)), ("c", 2, (600, 4, 1.0))];
    for (name, weight, (jobs, gpus, shortening)) in teams {
        objects.push(local_queue(name, json!({"spec": {"fairSharing": {"weight": weight}}})));
        let run =
            |number: usize| (5 * HOUR + (number as i64 * 7_919_000 + weight * HOUR) % (10 * HOUR)) as f64 / shortening;
        objects.extend((0..jobs).map(|number| workload((name, number), gpus, [0, run(number) as i64])));
    }
    let report = simulate(objects);
    let in_month = || report.usage_by_day.iter().filter(|row| row.day.unwrap().to_string().as_str() < "2024-01-31");
    let all: f64 = in_month().map(|row| row.hours).sum();
    assert!(all > 0.9 * 44.0 * 720.0, "the GPUs were idle: {all}");
    teams.map(|(name, ..)| {
        let last = report
            .workloads
            .iter()
            .filter(|workload| workload.name.starts_with(name))
            .map(|workload| workload.started_seconds)
            .max();
        assert!(last > Some(Some(Seconds(720 * HOUR))), "team {name} ran out of work");
        100.0 * in_month().filter(|row| row.queue.as_deref() == Some(name)).map(|row| row.hours).sum::<f64>() / all
    })
}

#[test]
fn over_a_month_gpu_hours_follow_the_weights_and_not_the_number_of_jobs() {
    for (strategy, small) in
        [("StrictFIFO", (1, 2.5)), ("StrictFIFO", (4, 10.0)), ("BestEffortFIFO", (4, 10.0)), ("Easy", (1, 2.5))]
    {
        let shares = month(strategy, small);
        println!("{strategy}, small jobs of {} GPUs: {shares:.2?}", small.0);
        let are_fair = shares.iter().zip([25.0, 25.0, 50.0]).all(|(share, due)| (share / due - 1.0).abs() <= 0.03);
        assert!(are_fair, "{strategy} {small:?}: {shares:?}");
    }
}

#[test]
fn narrow_jobs_earn_a_team_no_more_than_its_share_under_the_default_strategy() {
    for small in [(1, 2.5), (2, 5.0)] {
        let shares = month("BestEffortFIFO", small);
        println!("BestEffortFIFO, small jobs of {} GPUs: {shares:.2?}", small.0);
        let are_fair = shares.iter().zip([25.0, 25.0, 50.0]).all(|(share, due)| (share - due).abs() <= 3.0);
        assert!(are_fair, "{small:?}: {shares:?}");
    }
}

/// Each one's percentage of the first 30 days' GPU-hours, and of the 14 days from the 8th. `a` has the 44 GPUs to itself
/// for a week, and leaves a long backlog. From then on all three have jobs waiting.
fn after_a_head_start(setup: Vec<Value>, submitted_by: impl Fn(&str, Value) -> Value) -> [[f64; 3]; 2] {
    let mut objects = setup;
    for (name, at) in [("a", 0), ("b", 168 * HOUR), ("c", 168 * HOUR)] {
        let run = |number: usize| 5 * HOUR + (number as i64 * 7_919_000) % (10 * HOUR);
        objects.extend((0..1000).map(|number| submitted_by(name, workload((name, number), 4, [at, run(number)]))));
    }
    let report = simulate(objects);
    [[0, 720], [168, 504]].map(|[from, to]| {
        let hours = ["a", "b", "c"].map(|name| {
            let runs =
                report.workloads.iter().filter(|job| job.name.starts_with(name)).filter_map(|job| job.last_run());
            runs.map(|[start, end]| (end.0.min(to * HOUR) - start.0.max(from * HOUR)).max(0) as f64).sum::<f64>()
        });
        hours.map(|own| 100.0 * own / hours.iter().sum::<f64>())
    })
}

/// Without a ranking, the oldest jobs take everything.
fn assert_ranking_evens_out(annotation: &str, shares: impl Fn(Value) -> [[f64; 3]; 2]) {
    let [without, week, month] = [json!({}), json!({annotation: "7d"}), json!({annotation: "30d"})]
        .map(|annotations| shares(json!({"metadata": {"annotations": annotations}})));
    println!("{annotation}: without {without:.1?}, 7d {week:.1?}, 30d {month:.1?}");
    assert!(without[0][0] > 99.0 && week[1][0] < 25.0 && month[1][0] < week[1][0], "{without:?} {week:?} {month:?}");
    assert!(
        month[0].iter().all(|share| (share - 33.3).abs() < 6.0) && (week[0][1] - week[0][2]).abs() < 2.0,
        "{week:?} {month:?}"
    );
}

#[test]
fn over_a_month_the_user_who_had_the_queue_alone_lets_the_others_catch_up() {
    assert_ranking_evens_out("berth.dev/rank-users-by-usage", |ranking| {
        let setup = cluster_queue((GPU, 44), json!({})).into_iter().chain([local_queue("q", ranking)]).collect();
        after_a_head_start(setup, |user, job| {
            merged(job, json!({"metadata": {"annotations": {"berth.dev/user": user}}, "spec": {"queueName": "q"}}))
        })
    });
}

#[test]
fn over_a_month_the_team_that_borrowed_everything_lets_the_others_catch_up() {
    assert_ranking_evens_out("berth.dev/rank-borrowers-by-usage", |ranking| {
        let mut setup = Vec::from(cluster_queue((GPU, 44), json!({"spec": {"cohortName": "all"}})));
        setup.push(merged(json!({"apiVersion": KUEUE, "kind": "Cohort", "metadata": {"name": "all"}}), ranking));
        for name in ["a", "b", "c"] {
            let [_, borrower] =
                cluster_queue((GPU, 0), json!({"metadata": {"name": name}, "spec": {"cohortName": "all"}}));
            setup.extend([borrower, local_queue(name, json!({"spec": {"clusterQueue": name}}))]);
        }
        after_a_head_start(setup, |_, job| job)
    });
}

#[test]
fn a_spent_budget_holds_new_work_until_it_renews_and_leaves_running_work_alone() {
    let budget = json!({"metadata": {"annotations": {"berth.dev/budget": "nvidia.com/gpu=8h/day"}}});
    let work = [[0, 5 * HOUR], [HOUR, HOUR], [4 * HOUR, HOUR]].into_iter().enumerate();
    let work = work.map(|(number, times)| workload(("q", number), 2, times));
    let report = simulate(cluster_queue((GPU, 8), json!({})).into_iter().chain([local_queue("q", budget)]).chain(work));
    let starts = Vec::from_iter(report.workloads.iter().map(|workload| workload.started_seconds.unwrap().0 / HOUR));
    assert_eq!((starts, report.workloads[0].ended_seconds), (vec![0, 1, 24], Some(Seconds(5 * HOUR))));
    let why = report.workloads[2].waited_because.as_deref().unwrap();
    assert!(why.contains("nvidia.com/gpu=8h/day") && why.contains("renews on 2024-01-02"), "{why}");
}

#[test]
fn a_budget_of_nothing_never_renews() {
    let budget = json!({"metadata": {"annotations": {"berth.dev/budget": "nvidia.com/gpu=0h/month"}}});
    let objects = [local_queue("q", budget), workload(("q", 0), 1, [0, HOUR])];
    let report = simulate(cluster_queue((GPU, 8), json!({})).into_iter().chain(objects));
    assert_eq!((report.workloads[0].outcome, report.summary.end_seconds), (Outcome::NeverAdmitted, Seconds(0)));
}

#[test]
fn a_victim_is_preempted_the_moment_that_its_protection_ends_and_its_hours_count_as_lost() {
    let queue = json!({
        "metadata": {"annotations": {"berth.dev/min-runtime": "2h"}},
        "spec": {"preemption": {"withinClusterQueue": "LowerPriority"}},
    });
    let urgent = merged(workload(("q", 1), 4, [HOUR, HOUR]), json!({"spec": {"priority": 10}}));
    let objects = [local_queue("q", json!({})), workload(("q", 0), 4, [0, 5 * HOUR]), urgent];
    let report = simulate(cluster_queue((GPU, 4), queue).into_iter().chain(objects));
    assert_eq!(report.preemptions[0].at_seconds, Seconds(2 * HOUR));
    assert!(report.workloads[1].waited_because.as_deref().unwrap().contains("minimum run time"));
    assert_eq!((report.usage[0].hours, report.usage[0].lost_hours), (32.0, 8.0));
}

#[test]
fn claimed_devices_count_under_their_mapped_name() {
    let mappings =
        json!({"resources": {"deviceClassMappings": [{"name": "gpus", "deviceClassNames": ["gpu.example.com"]}]}});
    let requests = json!([{"name": "gpu", "exactly": {"deviceClassName": "gpu.example.com", "count": 3}}]);
    let template = json!({
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate",
        "metadata": {"name": "three"}, "spec": {"spec": {"devices": {"requests": requests}}},
    });
    let pod = json!({"containers": [{"name": "main"}], "resourceClaims": [{"name": "own", "resourceClaimTemplateName": "three"}]});
    let pod_sets = json!({"spec": {"podSets": [{"name": "main", "template": {"spec": pod}}]}});
    let work = [0, 1].map(|number| merged(workload(("q", number), 0, [0, HOUR]), pod_sets.clone()));
    let setup = [configuration(mappings), template, local_queue("q", json!({}))];
    let report = simulate(cluster_queue(("gpus", 4), json!({})).into_iter().chain(setup).chain(work));
    assert_eq!(report.workloads[1].started_seconds, Some(Seconds(HOUR)));
    assert_eq!((&*report.usage[0].resource, report.usage[0].hours), ("gpus", 6.0));
}
