//! What `berth why` and `berth queue` say of a pending job.

use berth_report::answers::{EstimateStatus, QueueQuery, StartEstimate, Why};
use berth_report::diagnosis::Actor;

use super::*;
use crate::query::forecast::Effort;
use crate::query::queue_report;
use crate::query::why::{self, NextStep};

impl Script {
    /// Also returns whether the forecast ran out of time.
    pub(super) fn why(&self, job: &str, timeout: Duration) -> (Why, bool) {
        let (why, NextStep::Forecast(snapshot)) =
            why::begin(&self.controller.view().unwrap(), (NAMESPACE, job), None).unwrap()
        else {
            panic!("{job} is not pending")
        };
        let found = snapshot.forecast(Effort::ThisJob(timeout));
        let was_cut_short = found.was_cut_short;
        (why::finish(&self.controller.view().unwrap(), why, found, None), was_cut_short)
    }

    fn last_start_in_queue(&self) -> StartEstimate {
        let estimated =
            queue_report::snapshot(&self.controller.view().unwrap(), None, &QueueQuery::default(), &Default::default())
                .unwrap()
                .estimate(Duration::MAX);
        queue_report::finish(&self.controller.view().unwrap(), None, estimated).waiting.pop().unwrap().start
    }
}

pub(super) fn labelled(job: Value, key: &str, value: &str) -> Value {
    merged(job, json!({"metadata": {"labels": {key: value}}}))
}

#[test]
fn a_forecast_for_one_job_says_when_it_needs_more_time_and_then_agrees_with_the_queue_report() {
    let mut script = Script::new(1);
    for number in 0..20 {
        script.create(JOB, labelled(job(&format!("job-{number:02}"), 1), keys::TIME_LIMIT, "60"));
    }
    assert!(script.why("job-19", Duration::ZERO).1);
    let ((why, was_cut_short), in_queue) = (script.why("job-19", Duration::MAX), script.last_start_in_queue());
    assert_eq!(in_queue.by, Some(after(script.server.now, Duration::from_secs(19 * 60))));
    assert_eq!((why.start, was_cut_short), (Some(in_queue), false));
}

#[test]
fn a_forecast_that_ran_out_of_time_gives_every_report_the_same_start_until_it_is_renewed() {
    let mut script = Script::new(1);
    for number in 0..3 {
        script.create(JOB, labelled(job(&format!("job-{number}"), 1), keys::TIME_LIMIT, "60"));
    }
    let snapshot =
        queue_report::snapshot(&script.controller.view().unwrap(), None, &QueueQuery::default(), &Default::default())
            .unwrap();
    snapshot.estimate(Duration::ZERO);
    let starts = |script: &Script| {
        let (start, listed) = (script.last_start_in_queue(), script.jobs("search=job-2").jobs.remove(0).start);
        assert_eq!([script.why("job-2", Duration::MAX).0.start, listed], [Some(start.clone()), Some(start.clone())]);
        start.outlook
    };
    assert_eq!(starts(&script), EstimateStatus::Unknown);
    script.wait(10);
    assert_eq!(starts(&script), EstimateStatus::Estimated);
}

#[test]
fn a_victim_that_does_not_stop_in_its_grace_period_is_an_administrators_to_look_at() {
    let mut script = Script::new(1);
    script.create(JOB, job("stuck", 1));
    script.edit(JOB, "stuck", json!({"status": {"active": 1}}));
    script.create(JOB, labelled(job("urgent", 1), keys::PRIORITY_CLASS, "urgent"));
    let explain = |script: &Script| {
        let (why, _) = script.why("urgent", Duration::MAX);
        assert_eq!(why.start, Some(script.last_start_in_queue()));
        assert!(why.stopping[0].job.as_ref().unwrap().ends_with("/job/stuck"));
        (why.stopping[0].is_overdue, why.start.unwrap().outlook, why.diagnosis.actor)
    };
    assert_eq!(explain(&script), (false, EstimateStatus::Estimated, Actor::Nobody));
    script.wait(100);
    assert_eq!(explain(&script), (true, EstimateStatus::Unknown, Actor::Administrator));
}

#[test]
fn an_urgent_job_that_would_have_to_borrow_is_told_why_it_does_not_preempt() {
    let mut script = Script::new(2);
    script.edit(WatchedKind::ClusterQueue, "main", json!({"spec": {"cohortName": "all"}}));
    let mut lender = script.get(WatchedKind::ClusterQueue, "main")["spec"].take();
    lender["preemption"] = json!({});
    script.create(WatchedKind::ClusterQueue, json!({"metadata": {"name": "lender"}, "spec": lender}));
    script.create(JOB, job("wide", 4));
    script.create(JOB, job("ordinary", 4));
    script.create(JOB, labelled(job("urgent", 4), keys::PRIORITY_CLASS, "urgent"));
    let hint = |job| script.why(job, Duration::MAX).0.details.into_iter().find(|detail| detail.subject == "preemption");
    assert!(hint("urgent").unwrap().text.ends_with("which is 2 CPUs of pool"));
    assert_eq!(hint("ordinary"), None);
}

#[test]
fn a_job_that_was_deleted_while_it_ran_says_nothing_of_how_long_jobs_run() {
    let mut script = Script::new(1);
    for name in ["cancelled", "running", "waiting"] {
        script.create(JOB, job(name, 1));
    }
    script.wait(10);
    script.remove(JOB, "cancelled");
    script.wait(1);
    assert!(script.is_started("running"));
    assert_eq!(script.last_start_in_queue().about, None);
}
