//! What the reports `jobs`, `timeline` and `top` say of jobs in every state.

use berth_report::answers::{JobCounts, JobFilter, JobList, QueueQuery, TimelineQuery};

use super::*;
use crate::query::forecast::Forecaster;
use crate::query::{hardware, job_list, queue_report, timeline};

impl Script {
    pub(super) fn jobs(&self, query: &str) -> JobList {
        let uri = format!("/?{query}").parse().unwrap();
        let (view, query) = (self.controller.view().unwrap(), axum::extract::Query::try_from_uri(&uri).unwrap().0);
        job_list::finish(&view, None, job_list::snapshot(&view, None, query).select(Duration::MAX))
    }

    fn names(&self, query: &str) -> String {
        Vec::from_iter(self.jobs(query).jobs.iter().map(|job| job.job.trim_start_matches("job/"))).join(" ")
    }

    fn set_phase(&mut self, pod: &str, phase: &str) {
        self.edit(WatchedKind::Pod, pod, json!({"status": {"phase": phase}}));
    }
}

fn limited(name: &str, pods: u32, seconds: u32) -> Value {
    merged(job(name, pods), json!({"metadata": {"labels": {keys::TIME_LIMIT: seconds.to_string()}}}))
}

#[test]
fn an_admitted_job_runs_only_once_all_its_pods_do() {
    let mut script = Script::new(2);
    script.run_job(job("train", 2));
    let state = |script: &Script| {
        let team = hardware::top(&script.controller.view().unwrap(), None).teams.remove(0);
        (script.jobs("").jobs[0].state, team.starting, team.running)
    };
    script.set_phase("train-0", "Running");
    assert_eq!(state(&script), (JobFilter::Starting, 1, 0));
    script.set_phase("train-1", "Running");
    assert_eq!(state(&script), (JobFilter::Running, 0, 1));
    let crashing = json!([{"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]);
    script.edit(WatchedKind::Pod, "train-1", json!({"status": {"containerStatuses": crashing}}));
    assert_eq!(state(&script), (JobFilter::Starting, 1, 0));
}

#[test]
fn a_job_that_has_ended_keeps_its_size_and_its_nodes_through_a_restart() {
    let mut script = Script::new(2);
    script.run_job(job("train", 2));
    assert_eq!((script.names("node=node"), script.names("node=other")), ("train".to_owned(), String::new()));
    script.wait(60);
    ["train-0", "train-1"].into_iter().for_each(|pod| script.set_phase(pod, "Succeeded"));
    let complete = json!([{"type": "Complete", "status": "True"}]);
    script.edit(JOB, "train", json!({"status": {"succeeded": 2, "conditions": complete}}));
    script.restart();
    let ended = script.jobs("state=ended").jobs.remove(0);
    assert_eq!((ended.has_succeeded, ended.amounts[0].amount), (Some(true), 2.0));
    assert_eq!((&*ended.nodes[0].node, ended.nodes[0].pods), ("node", 2));
    assert_eq!(ended.ended_at.unwrap().duration_since(ended.started_at.unwrap()).as_secs(), 60);
    assert_eq!(script.names("node=node"), "");
}

#[test]
fn jobs_without_a_workload_are_listed_with_the_cause() {
    let mut script = Script::new(1);
    script.create(JOB, merged(job("classless", 1), json!({"metadata": {"labels": {keys::PRIORITY_CLASS: "nope"}}})));
    let unlabelled = json!({"metadata": {"labels": {keys::QUEUE: null}}, "spec": {"suspend": false}});
    script.run_job(merged(job("unlabelled", 1), unlabelled));
    assert_eq!(script.names("node=node"), "unlabelled");
    let list = script.jobs("");
    assert_eq!(list.counts, JobCounts { blocked: 1, inactive: 1, ..JobCounts::default() });
    assert!(list.jobs[0].reason.contains("nope") && list.jobs[1].reason.contains("LocalQueue"), "{list:?}");

    let view = script.controller.view().unwrap();
    let estimated = queue_report::snapshot(&view, None, &QueueQuery::default(), &Default::default())
        .unwrap()
        .estimate(Duration::MAX);
    let listed = queue_report::finish(&view, None, estimated).without_workload;
    assert_eq!(Vec::from_iter(listed.iter().map(|job| &*job.job)), ["job/classless"]);
}

#[test]
fn the_list_is_searched_sorted_and_paged() {
    let mut script = Script::new(3);
    for (name, pods) in [("fit-b", 3), ("fit-c", 1), ("tune-a", 2), ("vast", 9)] {
        script.create(JOB, limited(name, pods, 600));
        script.wait(1);
    }
    for (query, names) in [
        ("", "vast fit-b fit-c tune-a"),
        ("state=waiting", "fit-c tune-a"),
        ("search=FIT", "fit-b fit-c"),
        ("search=job/+-c", "fit-c"),
        ("search=nothing", ""),
        ("sort=size", "vast fit-b tune-a fit-c"),
        ("sort=name&reverse=true&offset=1&limit=2", "tune-a fit-c"),
        ("sort=start", "fit-b fit-c tune-a vast"),
        ("flavor=pool&state=waiting", "fit-c tune-a"),
        ("flavor=other", ""),
        (&format!("search={NAMESPACE}/tune"), "tune-a"),
        ("cluster_queue=other", ""),
    ] {
        assert_eq!(script.names(query), names, "{query}");
    }
    assert_eq!(script.jobs("search=tune").jobs[0].reason, "Waiting for quota of pool");
    let page = script.jobs("state=waiting&limit=1");
    assert_eq!((page.total, page.counts.blocked, page.counts.starting), (2, 1, 1));
}

#[test]
fn the_timeline_has_each_run_and_shows_other_namespaces_only_as_a_sum() {
    let mut script = Script::new(2);
    for job in [limited("first", 2, 600), limited("second", 2, 60), job("third", 1)] {
        let container = json!({"name": "main", "resources": {"limits": {"nvidia.com/gpu": "1"}}});
        script.create(JOB, merged(job, json!({"spec": {"template": {"spec": {"containers": [container]}}}})));
    }
    let guest = json!({"metadata": {"name": "guest", "namespace": "guest"}, "spec": {"clusterQueue": "main"}});
    script.change(|server| drop(server.create(WatchedKind::LocalQueue, guest).unwrap()));
    let view = script.controller.view().unwrap();
    let spans = |scope| {
        let runs = timeline::forecast(Forecaster::of(&view), TimelineQuery::default(), Duration::MAX);
        let pools = timeline::finish(&view, scope, runs).pools;
        let second = |at: Option<Timestamp>| at.map(|at| at.duration_since(view.store.now).as_secs());
        let spans = pools.into_iter().flat_map(|pool| pool.spans);
        Vec::from_iter(
            spans.map(|span| (span.job.map(|job| job.name), span.amount, second(span.start), second(span.end))),
        )
    };
    let named = |name: &str| Some(format!("job/{name}"));
    let expected = [
        (named("first"), 2.0, None, Some(600)),
        (named("second"), 2.0, Some(600), Some(660)),
        (named("third"), 1.0, Some(660), None),
    ];
    assert_eq!(spans(None), expected);
    assert_eq!(spans(Some("guest")), [(None, 2.0, None, Some(660)), (None, 1.0, Some(660), None)]);
}

#[test]
fn a_preempted_job_waits_since_its_eviction_and_a_link_to_a_workload_without_a_job_names_the_workload() {
    let mut script = Script::new(1);
    script.create(JOB, job("victim", 1));
    script.wait(600);
    script.create(JOB, merged(job("urgent", 1), json!({"metadata": {"labels": {keys::PRIORITY_CLASS: "urgent"}}})));
    let victim = script.jobs("state=waiting").jobs.remove(0);
    assert_eq!(
        (victim.since.unwrap().duration_since(victim.submitted_at).as_secs(), &*victim.subject),
        (600, "job/victim")
    );

    let owner =
        json!({"apiVersion": "example.com/v1", "kind": "Render", "name": "film", "uid": "1", "controller": true});
    script.create(
        WatchedKind::Workload,
        merged(bare_workload("frames", 1), json!({"metadata": {"ownerReferences": [owner]}})),
    );
    let external = script.jobs("search=film").jobs.remove(0);
    assert_eq!([external.job, external.subject], ["render/film", "workload/frames"]);
}

#[test]
fn a_job_that_reaches_its_time_limit_has_ended() {
    let mut script = Script::new(1);
    script.create(JOB, limited("slow", 1, 60));
    script.wait(60);
    script.wait(5);
    let ended = script.jobs("state=ended").jobs.remove(0);
    assert_eq!(ended.ended_at.unwrap().duration_since(ended.started_at.unwrap()).as_secs(), 60);
}

#[test]
fn a_stopped_queue_is_reported_even_if_no_job_waits_in_it() {
    let mut script = Script::new(1);
    let cause =
        |script: &Script| hardware::top(&script.controller.view().unwrap(), None).teams.remove(0).inactive_because;
    assert_eq!(cause(&script), None);
    script.edit(WatchedKind::ClusterQueue, "main", json!({"spec": {"stopPolicy": "Hold"}}));
    assert!(cause(&script).unwrap().contains("stopped"));
}
