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
