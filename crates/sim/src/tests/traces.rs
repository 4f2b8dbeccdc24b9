//! Logs in the Standard Workload Format, time limits, and a second policy.

use super::*;
use crate::{Extras, Trace};

/// A row with this job number, submit time, run time, processor count, time limit and status.
fn row([number, at, run, size, limit, status]: [i64; 6]) -> String {
    format!("{number} {at} -1 {run} -1 3.5 -1 {size} {limit} -1 {status} 1 1 -1 1 -1 -1 -1\n")
}

fn scenario(overrides: &str, log: &str) -> Result<Scenario, String> {
    let trace = Trace::read("log.swf", log.as_bytes()).map_err(|error| error.to_string())?;
    let extras = Extras { trace: Some(trace), overriding_files: 1, ..Extras::default() };
    Scenario::read(&[File::new("other.yaml", overrides), File::new("queues.yaml", QUEUES)], &extras, &mut |_, _| {})
        .map_err(|error| error.to_string())
}

fn replay(overrides: &str, log: &str) -> Result<Report, String> {
    Ok(crate::run(scenario(overrides, log)?, &mut |_, _| {}).unwrap())
}

fn annotated(annotations: &str) -> String {
    QUEUES.replace("{name: shared}", &format!("{{name: shared, annotations: {{{annotations}}}}}"))
}

fn spans(report: &Report) -> Vec<[i64; 2]> {
    report
        .workloads
        .iter()
        .map(|workload| [workload.started_seconds, workload.ended_seconds].map(|at| at.unwrap().0 / 1000))
        .collect()
}

#[test]
fn rows_that_did_not_run_are_counted_and_a_job_that_ends_at_its_limit_has_finished() {
    let skipped =
        [[1, 0, 9, 1, 9, 5], [2, -1, 9, 1, 9, 1], [3, 0, -1, 1, 9, 1], [4, 0, 9, -1, 9, 1], [5, 0, 9, 1, 9, 2]];
    let ran = [[6, 0, 9, 1, 9, 0], [7, 0, 10, 1, 9, 1], [7, 0, 99, 2, -1, -1]];
    let report = replay("", &String::from_iter(skipped.into_iter().chain(ran).map(row))).unwrap();
    assert_eq!(report.summary.skipped_trace_rows, 5);
    assert_eq!(spans(&report), [[0, 9], [0, 9], [0, 99]]);
    let facts =
        Vec::from_iter(report.workloads.iter().map(|workload| (&*workload.name, workload.pods, workload.outcome)));
    assert_eq!(
        facts,
        [("job-6", 1, Outcome::Finished), ("job-7", 1, Outcome::OutOfTime), ("job-7-2", 2, Outcome::Finished)]
    );
}

#[test]
fn a_log_reads_the_same_however_it_was_saved() {
    let clean = row([1, 5, 10, 4, 20, 1]) + &row([2, 6, 10, 1, 20, 1]);
    let saved = [
        format!("\u{feff}; Version: 2.2\r\n\r\n{}", clean.replace('\n', " ; done\r\n")),
        clean.replace(' ', "\t"),
        clean.replace(' ', ","),
        format!("; old\r{}", clean.replace('\n', "\r")),
        format!("\u{feff}{}", clean.trim_end()),
    ];
    for log in saved {
        assert_eq!(spans(&replay("", &log).unwrap()), [[5, 15], [15, 25]], "{log:?}");
    }
}

#[test]
fn a_log_in_seconds_since_1970_starts_at_its_first_job() {
    let log = row([1, 1_700_000_100, 10, 4, 20, 1]) + &row([2, 1_700_000_000, 10, 1, 20, 1]);
    assert_eq!(spans(&replay("", &log).unwrap()), [[0, 10], [100, 110]]);
    let refusal = replay("", &(log + &row([3, 0, 10, 1, 20, 1]))).unwrap_err();
    assert!(refusal.starts_with("log.swf:3: field 2 (submit time): \"0\" is a time from the start"), "{refusal}");
}

#[test]
fn a_log_is_known_by_its_rows_whatever_its_name() {
    let log = format!("{}{}", "; a long header\n".repeat(50), row([1, 0, 10, 4, 20, 1]));
    let extras = Extras { trace: Some(Trace::read("standard input", log.as_bytes()).unwrap()), ..Extras::default() };
    let scenario = Scenario::read(&[File::new("queues.yaml", QUEUES)], &extras, &mut |_, _| {}).unwrap();
    assert_eq!(spans(&crate::run(scenario, &mut |_, _| {}).unwrap()), [[0, 10]]);
    let refusal = Trace::read("standard input", log.replace("3.5", "").as_bytes()).err().unwrap().to_string();
    assert!(refusal.starts_with("standard input:51: has 17 field(s)"), "{refusal}");
}

#[test]
fn a_malformed_row_is_named_by_its_line() {
    let log = format!("; header\n1 2 3\n{}", row([1, 0, 77, 1, 9, 1]).replace("77", "NaN"));
    let refusal = replay("", &(log + &row([2, 0, 7, 1, 9, 1]).replace("3.5", "n/a"))).unwrap_err();
    assert!(refusal.contains("log.swf:4: field 6: \"n/a\""), "{refusal}");
    assert!(refusal.starts_with("log.swf:2: has 3 field(s)"), "{refusal}");
    assert!(refusal.contains("log.swf:3: field 4 (run time): \"NaN\""), "{refusal}");
}

#[test]
fn each_order_starts_the_same_jobs_at_its_own_times() {
    let log = [
        [1, 0, 100, 2, 100, 1],
        [2, 1, 100, 4, 100, 1],
        [3, 2, 200, 2, 200, 1],
        [4, 3, 50, 2, 60, 1],
        [5, 4, 10, 4, 10, 1],
    ];
    let starts = |annotations| {
        let report = replay(&annotated(annotations), &String::from_iter(log.map(row))).unwrap();
        Vec::from_iter(spans(&report).into_iter().map(|[start, _]| start))
    };
    assert_eq!(starts(""), [0, 202, 2, 100, 302]);
    assert_eq!(starts("berth.dev/backfill: easy"), [0, 100, 200, 3, 400]);
    assert_eq!(starts("berth.dev/backfill: ShortestFirst"), [0, 110, 210, 3, 100]);
    assert_eq!(starts("berth.dev/backfill: ShortestFirst, berth.dev/overdue-after: 97s"), [0, 100, 200, 3, 400]);
}

#[test]
fn a_policy_with_a_local_queue_of_its_own_takes_the_trace() {
    let other = QUEUES.replace("shared", "other").replace("{name: q}", "{name: r}");
    let report = replay(&other, &row([1, 0, 9, 1, 9, 1])).unwrap();
    assert_eq!(report.workloads[0].cluster_queue.as_deref(), Some("other"));
}

#[test]
fn the_default_limit_counts_all_runs_and_a_deadline_each_one() {
    let plain = job("plain", "2", ("0s", "1h"), "");
    let with_deadline =
        job("deadline", "2", ("0s", "1h"), "").replacen("spec:\n", "spec:\n  activeDeadlineSeconds: 300\n", 1);
    let urgent = job("urgent", "4", ("40s", "10s"), "kueue.x-k8s.io/priority-class: urgent");
    let report =
        replay(&(annotated("berth.dev/default-time-limit: 100s") + &plain + &with_deadline + &urgent), "").unwrap();
    assert_eq!(spans(&report), [[50, 110], [50, 350], [40, 50]]);
}

#[test]
fn an_empty_log_and_a_policy_that_replaces_nothing_are_warned_of() {
    let stray = QUEUES.split("---").find(|object| object.contains("kind: ClusterQueue")).unwrap();
    let warnings = scenario(&stray.replace("shared", "stray"), "; nothing\n").unwrap().warnings.join("\n");
    assert!(warnings.contains("log.swf has no rows") && warnings.contains("stray of --compare gets no"), "{warnings}");
}
