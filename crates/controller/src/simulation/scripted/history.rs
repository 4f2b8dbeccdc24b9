//! How often the history is written, how large it gets, and what happens if it cannot be written.

use berth_model::history::{HistoryPage, MAX_PAGES, Outcome as RunOutcome, Run, moment};
use berth_report::answers::{HistoryQuery, Selection};

use super::*;
use crate::query::history;

impl Script {
    /// Follows the pages of the report, with few runs on each.
    pub(super) fn history(&self) -> Vec<Run> {
        let (mut all, mut query) = (Vec::new(), HistoryQuery { limit: 7, ..HistoryQuery::default() });
        loop {
            let selection = Selection::new(query.clone(), None, Default::default());
            let found = history::snapshot(&self.controller.view().unwrap(), &selection).search(&selection);
            let answer = selection.answer(found.runs, None, &found.prices, found.at);
            all.extend(answer.runs);
            query.after = answer.next;
            if query.after.is_none() {
                return all;
            }
        }
    }

    pub(super) fn succeed(&mut self, name: &str) {
        self.edit(JOB, name, json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}));
    }

    fn history_writes(&self) -> usize {
        self.sent.iter().filter(|request| request.json()["metadata"]["labels"]["berth.dev/history"] == "true").count()
    }
}

#[test]
fn ten_runs_share_a_write_once_the_first_few_are_stored() {
    let (mut script, mut writes) = (Script::new(1), Vec::new());
    for number in 0..200 {
        script.create(JOB, job(&format!("j{number}"), 1));
        script.wait(1);
        script.succeed(&format!("j{number}"));
        writes.push(script.history_writes());
    }
    // The clock allows one more write each minute.
    assert!(writes[199] - writes[119] <= 8 + 2, "{writes:?}");
    script.wait(60);
    assert!(script.server.list(WatchedKind::Workload).all(|workload| !workload.has_finalizers()));
    script.restart();
    assert_eq!(script.history().iter().filter(|run| run.outcome == RunOutcome::Succeeded).count(), 200);
}

#[test]
fn the_oldest_page_makes_room_and_its_runs_are_not_recorded_again() {
    let mut script = Script::new(1);
    script.create(JOB, job("old", 1));
    script.succeed("old");
    script.wait(5);
    let (mut page, _) = HistoryPage::read(&script.get(WatchedKind::History, &HistoryPage::name(1))).unwrap();
    for number in 2..=MAX_PAGES as u32 + 1 {
        let run = Run {
            id: number.to_string().into(),
            ended_at: Some(moment(script.server.now.as_millisecond())),
            ..Run::default()
        };
        let (stored, _) = page.next().with_runs(number, [run].iter());
        page = HistoryPage::read(&stored).unwrap().0;
        script.create(WatchedKind::History, stored);
    }
    script.restart();
    script.wait(120);
    assert_eq!(script.server.names(WatchedKind::History).len(), MAX_PAGES);
    assert!(script.history().iter().all(|run| run.job != "job/old"));
}

#[test]
fn a_page_that_cannot_be_read_is_left_alone() {
    let mut script = Script::new(1);
    let later = script
        .create(WatchedKind::History, json!({"metadata": {"name": HistoryPage::name(1)}, "data": {"version": "2"}}));
    script.create(JOB, job("train", 1));
    script.succeed("train");
    script.wait(5);
    script.restart();
    assert_eq!(
        (script.get(WatchedKind::History, later.name()), script.server.names(WatchedKind::History).len()),
        (later, 2)
    );
    assert_eq!(script.history().len(), 1);
}

#[test]
fn no_workload_waits_for_a_history_that_is_refused() {
    let mut script = Script::new(1);
    let train = script.create(JOB, job("train", 1));
    script.succeed("train");
    assert!(script.workload(&train).has_finalizers());
    script.server.now = after(script.server.now, Duration::from_secs(5));
    script.controller.advance(script.server.now);
    while let Some((ticket, request)) = script.controller.next_request(true) {
        let outcome = if request.path.contains("configmaps") {
            Outcome::Refused("forbidden".into())
        } else {
            script.server.serve(&request)
        };
        script.controller.finish_request(ticket, outcome, script.server.now);
        script.publish();
    }
    assert!(!script.workload(&train).has_finalizers());
    script.remove(JOB, "train");
    script.wait(5);
    script.restart();
    assert_eq!(script.history()[0].job, "job/train");
}

#[test]
fn each_way_for_a_run_to_end_has_its_outcome() {
    let mut script = Script::new(4);
    script.create(JOB, merged(job("slow", 1), json!({"metadata": {"labels": {keys::TIME_LIMIT: "3"}}})));
    let [paused, _, _] = ["paused", "deleted", "running"].map(|name| script.create(JOB, job(name, 1)));
    script.create(JOB, job("waiting", 9));
    let held = script.create(JOB, job("held", 9));
    script.wait(5);
    for job in [&paused, &held] {
        script.edit(WatchedKind::Workload, script.workload(job).name(), json!({"spec": {"active": false}}));
    }
    ["slow", "deleted", "waiting", "held"].into_iter().for_each(|name| script.remove(JOB, name));
    script.wait(5);
    let mut runs = Vec::from_iter(
        script.history().iter().map(|run| format!("{} {} {}", run.job, run.outcome.name(), run.resources.len())),
    );
    runs.sort();
    assert_eq!(
        runs,
        [
            "job/deleted cancelled 1",
            "job/held cancelled 0",
            "job/paused evicted 1",
            "job/running running 1",
            "job/slow timed_out 1",
            "job/waiting cancelled 0"
        ]
    );
}

#[test]
fn pods_that_outlive_their_job_count_as_a_job_of_its_user() {
    let mut script = Script::new(4);
    script.edit(
        WatchedKind::LocalQueue,
        "main",
        json!({"metadata": {"annotations": {keys::PER_USER_LIMIT: "jobs=1"}}}),
    );
    let of_ada = |name| merged(job(name, 1), json!({"metadata": {"annotations": {keys::USER: "ada"}}}));
    script.run_job(of_ada("first"));
    script.remove(JOB, "first");
    script.create(JOB, of_ada("second"));
    script.wait(5);
    assert!(!script.is_started("second"));
    script.end_pod("first-0");
    assert!(script.is_started("second"));
}
