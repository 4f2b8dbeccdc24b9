//! Dependencies, Reservations, notices of eviction and trial runs.

use super::*;

const LIMIT: &str = "kueue.x-k8s.io/max-exec-time-seconds";

fn waiting_for(name: &str, list: &str) -> String {
    job(name, "1", ("0s", "100s"), "").replace("annotations: {", &format!("annotations: {{berth.dev/after: '{list}', "))
}

fn with_queue_annotations(annotations: &str, work: &[String]) -> Report {
    let queues = QUEUES
        .replace("metadata: {name: shared}", &format!("metadata: {{name: shared, annotations: {{{annotations}}}}}"));
    let files = [File::new("queues.yaml", queues), File::new("work.yaml", work.concat())];
    crate::run(Scenario::read(&files, &Default::default(), &mut |_, _| {}).unwrap(), &mut |_, _| {}).unwrap()
}

fn starts(report: &Report) -> Vec<Option<i64>> {
    report.workloads.iter().map(|workload| Some(workload.started_seconds?.0 / 1000)).collect()
}

#[test]
fn jobs_wait_for_the_outcomes_that_they_name() {
    let report = simulate(&[
        waiting_for("last", "job/second, job/late:failed"),
        waiting_for("second", "job/first"),
        waiting_for("beside", "job/second:started"),
        waiting_for("rescue", "job/first:failed"),
        job("first", "1", ("0s", "100s"), ""),
        job("late", "1", ("0s", "1h"), &format!("{LIMIT}: '500'")),
    ]);
    assert_eq!(starts(&report), [Some(500), Some(100), Some(100), None, Some(0), Some(0)]);
    assert!(report.workloads[3].waited_because.as_ref().unwrap().contains("but that job has succeeded"));
}

#[test]
fn a_maintenance_window_stays_empty() {
    let window = "---
apiVersion: scheduling.berth.dev/v1alpha1
kind: Reservation
metadata: {name: upgrade}
spec: {flavor: plain, start: '2024-01-01T01:00:00Z', duration: 1h}
";
    let report = simulate(&[
        window.to_owned(),
        job("short", "1", ("0s", "10m"), &format!("{LIMIT}: '600'")),
        job("long", "1", ("0s", "10m"), &format!("{LIMIT}: '4000'")),
        job("endless", "1", ("0s", "2h"), ""),
    ]);
    assert_eq!(starts(&report), [Some(0), Some(7200), Some(7200)]);
    assert!(report.workloads[1].waited_because.as_ref().unwrap().contains("Reservation upgrade"));
    let eviction = &report.preemptions[0];
    assert_eq!((&*eviction.preemptor, eviction.at_seconds), ("reservation/upgrade", Seconds(3_600_000)));
}

#[test]
fn a_preemptor_waits_for_the_notice() {
    let urgent = job("urgent", "4", ("1m", "1m"), "kueue.x-k8s.io/priority-class: urgent");
    let report =
        with_queue_annotations("berth.dev/eviction-notice: 5m", &[job("batch", "4", ("0s", "1h"), ""), urgent]);
    assert_eq!(starts(&report), [Some(420), Some(360)]);
}

#[test]
fn a_job_that_ends_early_does_so_in_its_trial_run_and_nobody_is_delayed() {
    let limited = |name, cpus, times, limit| job(name, cpus, times, &format!("{LIMIT}: '{limit}'"));
    let work = [
        limited("running", "3", ("0s", "1h"), 3600),
        limited("wide", "4", ("1s", "1h"), 3600),
        limited("sound", "1", ("2s", "2h"), 7200),
        limited("crashes", "1", ("3s", "30s"), 7200),
    ];
    let report = with_queue_annotations("berth.dev/backfill: Easy, berth.dev/trial-run: 2m", &work);
    assert_eq!(starts(&report), [Some(0), Some(3600), Some(7200), Some(122)]);
    assert_eq!((report.summary.trial_runs_ended, report.summary.trial_seconds_lost), (1, Seconds(120_000)));
    assert_eq!(report.workloads[2].outcome, Outcome::Finished);
}

/// For the first day.
fn reservation(name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: scheduling.berth.dev/v1alpha1\nkind: Reservation\nmetadata: {{name: {name}}}\nspec: {{flavor: plain, duration: 24h, {spec}}}\n"
    )
}

fn local_queue(name: &str) -> String {
    format!(
        "---\napiVersion: kueue.x-k8s.io/v1beta2\nkind: LocalQueue\nmetadata: {{name: {name}}}\nspec: {{clusterQueue: shared}}\n"
    )
}

fn in_queue(queue: &str, job: String) -> String {
    job.replace("queue-name: q,", &format!("queue-name: {queue},"))
}

fn in_strict_queue(work: &[String]) -> Report {
    let queues = QUEUES.replace("  namespaceSelector", "  queueingStrategy: StrictFIFO\n  namespaceSelector");
    let files = [File::new("queues.yaml", queues), File::new("work.yaml", work.concat())];
    crate::run(Scenario::read(&files, &Default::default(), &mut |_, _| {}).unwrap(), &mut |_, _| {}).unwrap()
}

#[test]
fn a_job_preempts_for_what_a_reservation_leaves() {
    let low = |name| job(name, "1", ("0s", "1h"), "");
    let urgent = job("urgent", "2", ("100s", "10s"), "kueue.x-k8s.io/priority-class: urgent");
    let report = simulate(&[reservation("part", "resources: {cpu: 2}"), low("a"), low("b"), urgent]);
    assert_eq!((starts(&report), report.preemptions.len()), (vec![Some(110), Some(110), Some(100)], 2));
}

#[test]
fn a_large_job_keeps_its_turn_beside_a_reservation() {
    let limited = |name: &str, cpu, at: u32| job(name, cpu, (&format!("{at}s"), "100s"), &format!("{LIMIT}: '100'"));
    let mut work = vec![reservation("part", "resources: {cpu: 1}"), limited("first", "1", 0), limited("large", "3", 1)];
    work.extend((1..6).map(|number| limited(&format!("small-{number}"), "1", number * 50)));
    for report in [in_strict_queue(&work), with_queue_annotations("berth.dev/backfill: Easy", &work)] {
        assert_eq!(starts(&report)[1], Some(100));
    }
}

#[test]
fn no_team_takes_the_room_of_another() {
    let mut work = Vec::from_iter(["a", "b", "c"].map(|team| {
        local_queue(team) + &reservation(team, &format!("resources: {{cpu: 1}}, localQueues: [default/{team}]"))
    }));
    work.extend(
        [("greedy", "a", "3"), ("fair", "a", "2"), ("second", "b", "1"), ("third", "c", "1")]
            .map(|(name, queue, cpu)| in_queue(queue, job(name, cpu, ("0s", "1h"), ""))),
    );
    assert_eq!(starts(&simulate(&work)), [86_400, 0, 0, 0].map(Some));
}

#[test]
fn a_team_passes_a_strict_head_that_waits_for_other_room() {
    let team = local_queue("team") + &reservation("demo", "resources: {cpu: 2}, localQueues: [default/team]");
    let work = [
        team,
        job("a", "2", ("0s", "1h"), ""),
        job("b", "2", ("1s", "1h"), ""),
        in_queue("team", job("demo", "2", ("2s", "1h"), "")),
    ];
    assert_eq!(starts(&in_strict_queue(&work)), [0, 3600, 2].map(Some));
}
