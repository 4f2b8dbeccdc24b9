//! The figures of `--compare`. The queue has 4 CPUs unless a test says otherwise.

use super::{QUEUES, job};
use crate::{Comparison, File, Report, Scenario, Seconds, Waits};

const URGENT: &str = "kueue.x-k8s.io/priority-class: urgent";
const OTHER_TEAM: &str = "---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: other}, spec: {clusterQueue: shared}}
";

fn run(queues: &str, jobs: &[String]) -> Report {
    let files = [File::new("queues.yaml", queues), File::new("jobs.yaml", jobs.concat())];
    crate::run(Scenario::read(&files, &Default::default(), &mut |_, _| {}).unwrap(), &mut |_, _| {}).unwrap()
}

fn compare([first, second]: [&str; 2], jobs: &[String]) -> [Comparison; 2] {
    let (first, second) = (run(first, jobs), run(second, jobs));
    [Comparison::of(&first, Some(&second)), Comparison::of(&second, Some(&first))]
}

fn of_other_team(job: &str) -> String {
    job.replace("queue-name: q", "queue-name: other")
}

/// The Workloads that are counted, those still waiting, and the mean and the longest wait in seconds.
fn numbers(waits: Option<&Waits>) -> (usize, usize, i64, i64) {
    let waits = waits.unwrap();
    (waits.workloads, waits.still_waiting, waits.mean_seconds.round() as i64, waits.longest_seconds.0 / 1000)
}

#[test]
fn a_policy_gains_nothing_by_never_admitting_a_job() {
    // With 4 CPUs, `wide` waits 100s and ends at 300s. With 3 it is never admitted, and that run ends at 100s.
    let jobs = [job("narrow", "2", ("0s", "100s"), ""), job("wide", "4", ("0s", "200s"), "")];
    let smaller = QUEUES.replace("nominalQuota: 4", "nominalQuota: 3");
    assert_eq!(run(&smaller, &jobs).summary.longest_wait_seconds, Seconds(0));
    let [all, refusing] = compare([QUEUES, &smaller], &jobs);
    assert_eq!(numbers(all.overall.waits.as_ref()), (2, 0, 50, 100));
    assert_eq!(numbers(refusing.overall.waits.as_ref()), (2, 1, 150, 300));
    // The slowdown of `wide` is 300/200, or (300 + 200)/200. That of `narrow` is 1.
    let slowdown = |run: &Comparison| (run.overall.waits.unwrap().mean_bounded_slowdown * 100.0).round() as i64;
    assert_eq!([slowdown(&all), slowdown(&refusing)], [125, 175]);
    assert_eq!((refusing.overall.never_admitted, &refusing.unfinished_only_here[..]), (1, &[1][..]));
    assert_eq!(numbers(refusing.size(4)), (1, 1, 300, 300));
}

#[test]
fn a_job_that_no_policy_admits_is_counted_but_is_in_neither_wait() {
    let jobs =
        [job("huge", "9", ("0s", "10s"), ""), job("a", "4", ("0s", "60s"), ""), job("b", "4", ("0s", "60s"), "")];
    let [four, eight] = compare([QUEUES, &QUEUES.replace("nominalQuota: 4", "nominalQuota: 8")], &jobs);
    assert_eq!([&four, &eight].map(|run| numbers(run.overall.waits.as_ref())), [(2, 0, 30, 60), (2, 0, 0, 0)]);
    assert_eq!([&four, &eight].map(|run| (run.overall.never_admitted, run.unfinished_only_here.len())), [(1, 0); 2]);
}

#[test]
fn a_team_that_loses_its_queue_keeps_its_row_and_its_jobs_keep_their_size() {
    let jobs = [job("ours", "4", ("0s", "100s"), ""), of_other_team(&job("theirs", "2", ("40s", "50s"), ""))];
    let [with, without] = compare([&format!("{QUEUES}{OTHER_TEAM}"), QUEUES], &jobs);
    let team = &with.teams[0].team;
    assert_eq!(team.to_string(), "default/other");
    assert_eq!(numbers(with.team(team).unwrap().waits.as_ref()), (1, 0, 60, 60));
    assert_eq!(numbers(without.team(team).unwrap().waits.as_ref()), (1, 1, 110, 110));
    assert_eq!(numbers(without.size(2)), (1, 1, 110, 110));
}

#[test]
fn a_job_is_recognised_after_it_has_moved_to_another_namespace() {
    let huge = job("huge", "9", ("0s", "10s"), "");
    let moved = huge.replace("name: huge", "name: huge\n  namespace: moved");
    let queues = QUEUES.replace("{name: q}", "{name: q, namespace: moved}");
    let (before, after) = (run(QUEUES, &[huge]), run(&queues, &[moved]));
    let comparison = Comparison::of(&after, Some(&before));
    assert_eq!(comparison.teams[0].team.to_string(), "moved/q");
    assert_eq!((comparison.overall.waits, comparison.unfinished_only_here), (None, vec![]));
}

#[test]
fn each_team_has_its_waits_and_the_hours_that_it_lost() {
    // With preemption, `batch` loses 30 minutes of 4 CPUs and waits for an hour. Without, `urgent` waits 90 minutes.
    let jobs = [job("batch", "4", ("0s", "2h"), ""), of_other_team(&job("urgent", "1", ("30m", "1h"), URGENT))];
    let preempting = format!("{QUEUES}{OTHER_TEAM}");
    let [with, without] = compare([&preempting, &preempting.replace("LowerPriority", "Never")], &jobs);
    let teams = |run: &Comparison| {
        Vec::from_iter(run.teams.iter().map(|each| {
            let (figures, team) = (&each.figures, &each.team);
            format!("{team} {} {} {}", numbers(figures.waits.as_ref()).2, figures.preemptions, figures.lost_cpu_hours)
        }))
    };
    assert_eq!(teams(&with), ["default/other 0 0 0", "default/q 3600 1 2"]);
    assert_eq!(teams(&without), ["default/other 5400 0 0", "default/q 0 0 0"]);
}

#[test]
fn a_job_that_a_default_time_limit_cuts_short_is_unfinished() {
    let annotation = format!("{{name: shared, annotations: {{{}: 30s}}}}", berth_api::keys::DEFAULT_TIME_LIMIT);
    let [_, limited] =
        compare([QUEUES, &QUEUES.replace("{name: shared}", &annotation)], &[job("a", "1", ("0s", "1m"), "")]);
    assert_eq!((limited.overall.out_of_time, limited.unfinished_only_here), (1, vec![0]));
}
