//! Dependencies, Reservations, notices of eviction and trial runs.

use berth_model::history::Outcome;

use super::estimates::labelled;
use super::*;

const MET: &str = "berth.dev/DependenciesMet";

fn waiting_for(name: &str, list: &str) -> Value {
    merged(job(name, 1), json!({"metadata": {"annotations": {keys::AFTER: list}}}))
}

fn limited(job: Value, seconds: u32) -> Value {
    labelled(job, keys::TIME_LIMIT, &seconds.to_string())
}

impl Script {
    fn annotate_queue(&mut self, annotations: Value) {
        self.edit(WatchedKind::ClusterQueue, "main", json!({"metadata": {"annotations": annotations}}));
    }

    fn in_seconds(&self, seconds: u64) -> String {
        format!("{:.0}", after(self.server.now, Duration::from_secs(seconds)))
    }

    fn reserve(&mut self, name: &str, (start, duration): (u64, &str), more: Value) {
        let spec = merged(json!({"flavor": "pool", "start": self.in_seconds(start), "duration": duration}), more);
        self.create(WatchedKind::Reservation, json!({"metadata": {"name": name}, "spec": spec}));
    }

    fn phase(&self, reservation: &str) -> String {
        self.get(WatchedKind::Reservation, reservation).text(&["status", "phase"]).to_owned()
    }

    /// A field of a condition of the Job's Workload.
    fn condition(&self, job: &str, type_: &str, field: &str) -> String {
        self.workload(&self.get(JOB, job)).condition(type_).map_or("", |it| it.text(&[field])).to_owned()
    }
}

#[test]
fn a_dependency_stays_met_when_its_job_is_deleted_and_berth_restarts() {
    let mut script = Script::new(4);
    script.create(JOB, waiting_for("train", "job/prepare, job/fetch"));
    script.wait(5);
    assert!(script.condition("train", "QuotaReserved", "message").contains("job/prepare, which does not exist yet"));
    script.create(JOB, job("prepare", 1));
    script.succeed("prepare");
    script.wait(5);
    script.remove(JOB, "prepare");
    script.restart();
    script.create(JOB, job("fetch", 1));
    script.wait(5);
    assert_eq!((script.is_started("train"), script.cpus_in_use()), (false, 1));
    script.succeed("fetch");
    assert!(script.is_started("train"));
}

#[test]
fn an_end_that_no_condition_has_recorded_is_found_in_the_history() {
    let mut script = Script::new(4);
    let prepare = script.create(JOB, job("prepare", 1));
    let train = script.create(JOB, waiting_for("train", "job/prepare, job/fetch"));
    script.wait(5);
    let before = script.workload(&train);
    script.succeed("prepare");
    script.wait(70);
    script.remove(WatchedKind::Workload, script.workload(&prepare).name());
    script.remove(JOB, "prepare");
    script.change(|server| drop(server.replace(WatchedKind::Workload, before)));
    script.restart();
    script.create(JOB, job("fetch", 1));
    script.succeed("fetch");
    assert!(script.is_started("train"));
}

#[test]
fn a_dependency_that_cannot_be_met_and_a_cycle_are_said_in_a_condition_and_an_event() {
    let mut script = Script::new(4);
    script.create(JOB, job("prepare", 1));
    for (name, list) in [("rescue", "job/prepare:failed"), ("hen", "job/egg"), ("egg", "job/hen")] {
        script.create(JOB, waiting_for(name, list));
    }
    script.succeed("prepare");
    script.wait(10);
    assert_eq!(
        ["rescue", "hen", "egg"].map(|job| script.condition(job, MET, "reason")),
        ["NeverMet", "Cycle", "Cycle"]
    );
    let events = script.events("CannotStart").join("\n");
    assert!(events.contains("but that job has succeeded") && events.contains("in a cycle"), "{events}");
    script.edit(JOB, "hen", json!({"metadata": {"annotations": {keys::AFTER: null}}}));
    script.wait(10);
    assert_eq!((script.is_started("hen"), &*script.condition("egg", MET, "reason")), (true, "Waiting"));
}

#[test]
fn a_job_that_is_paused_and_resumed_still_waits_for_its_dependency() {
    let mut script = Script::new(4);
    let train = script.create(JOB, waiting_for("train", "job/prepare"));
    for is_active in [false, true] {
        script.edit(WatchedKind::Workload, script.workload(&train).name(), json!({"spec": {"active": is_active}}));
        script.wait(5);
    }
    assert!(!script.is_started("train"));
}

#[test]
fn an_estimate_follows_a_chain() {
    let mut script = Script::new(4);
    script.create(JOB, limited(job("first", 1), 600));
    script.create(JOB, limited(waiting_for("second", "job/first"), 300));
    script.create(JOB, waiting_for("third", "job/second"));
    let start = script.why("third", Duration::MAX).0.start.unwrap();
    assert_eq!(start.by, Some(after(script.server.now, Duration::from_secs(900))));
}

#[test]
fn a_job_of_a_chain_or_a_fan_in_costs_no_more_writes_than_one_of_a_pair() {
    let writes_for_each = |count: usize, is_chain: bool| {
        let (mut script, name) = (Script::new(1), |number| format!("job/j{number}"));
        let before = script.sent.len();
        for number in 0..count {
            let first = if is_chain {
                number.max(1) - 1
            } else if number + 1 == count {
                0
            } else {
                number
            };
            script
                .create(JOB, waiting_for(&format!("j{number}"), &Vec::from_iter((first..number).map(name)).join(",")));
        }
        for number in 0..count {
            script.wait(1);
            assert!(script.is_started(&format!("j{number}")));
            script.succeed(&format!("j{number}"));
        }
        let of_jobs = |request: &&Request| request.path.contains("/workloads") || request.path.contains("/jobs");
        script.sent[before..].iter().filter(of_jobs).count() as f64 / count as f64
    };
    for is_chain in [true, false] {
        let [few, many] = [20, 80].map(|count| writes_for_each(count, is_chain));
        assert!(many <= few + 0.5 && many <= 9.0, "{few} and {many} writes");
    }
}

#[test]
fn a_window_keeps_out_a_long_job_and_evicts_one_without_a_limit_in_time_though_berth_restarts() {
    let mut script = Script::new(4);
    script.reserve("upgrade", (200, "1m"), json!({}));
    script.create(JOB, limited(job("long", 1), 300));
    script.create(JOB, limited(job("short", 1), 100));
    script.run_job(job("endless", 1));
    script.wait(100);
    script.restart();
    assert!(script.condition("long", "QuotaReserved", "message").contains("Reservation upgrade"));
    assert_eq!(
        (script.is_started("long"), script.is_started("endless"), &*script.phase("upgrade")),
        (false, true, "Upcoming")
    );
    script.wait(70);
    assert_eq!(
        (script.is_started("endless"), &*script.condition("endless", "Evicted", "reason")),
        (false, "Reservation")
    );
    script.remove(WatchedKind::Pod, "endless-0");
    script.wait(40);
    assert_eq!((&*script.phase("upgrade"), script.cpus_in_use()), ("Active", 0));
    script.wait(60);
    assert_eq!(
        (script.is_started("long"), script.is_started("endless"), &*script.phase("upgrade")),
        (true, true, "Ended")
    );
}

#[test]
fn reserved_room_is_for_its_queue_and_what_that_leaves_idle_is_on_record() {
    let mut script = Script::new(4);
    let demo = json!({"metadata": {"name": "demo", "namespace": NAMESPACE}, "spec": {"clusterQueue": "main"}});
    script.create(WatchedKind::LocalQueue, demo);
    script.reserve("demo", (0, "100s"), json!({"resources": {"cpu": "3"}, "localQueues": ["team/demo"]}));
    script.create(JOB, job("outsider", 2));
    script.create(JOB, labelled(job("show", 1), keys::QUEUE, "demo"));
    assert_eq!([script.is_started("outsider"), script.is_started("show")], [false, true]);
    script.wait(110);
    assert!(script.is_started("outsider"));
    let unused = script.history().into_iter().filter(|run| run.outcome == Outcome::UnusedReservation);
    let seconds: f64 = unused.map(|run| run.resources[0].hours * 3600.0).sum();
    assert!((seconds - 200.0).abs() < 4.0, "{seconds}");
}

#[test]
fn a_victim_runs_until_its_notice_ends_or_it_is_ready() {
    for is_ready_early in [false, true] {
        let mut script = Script::new(1);
        script.annotate_queue(json!({keys::EVICTION_NOTICE: "1m"}));
        script.run_job(job("victim", 1));
        let deadline = script.in_seconds(60);
        script.create(JOB, labelled(job("urgent", 1), keys::PRIORITY_CLASS, "urgent"));
        assert_eq!(script.get(WatchedKind::Pod, "victim-0").annotation(keys::EVICTION_AT), deadline);
        let start = script.why("urgent", Duration::MAX).0.start.unwrap().by.unwrap();
        assert!(start >= deadline.parse().unwrap(), "{start}");
        script.edit(
            JOB,
            "victim",
            json!({"metadata": {"annotations": {keys::READY_FOR_EVICTION: "2020-01-01T00:00:00Z"}}}),
        );
        script.wait(30);
        script.restart();
        script.wait(29);
        assert_eq!([script.is_started("victim"), script.is_started("urgent")], [true, false]);
        if is_ready_early {
            script.edit(JOB, "victim", json!({"metadata": {"annotations": {keys::READY_FOR_EVICTION: deadline}}}));
        } else {
            script.wait(1);
        }
        assert!(!script.is_started("victim"));
        script.remove(WatchedKind::Pod, "victim-0");
        assert!(script.is_started("urgent"));
    }
}

/// `wide` has a backfill reservation for when `running` ends, and one CPU is idle until then.
fn with_idle_room() -> Script {
    let mut script = Script::new(2);
    script.annotate_queue(json!({keys::BACKFILL: "Easy", keys::TRIAL_RUN: "20s"}));
    script.create(JOB, limited(job("running", 1), 600));
    script.wait(1);
    script.create(JOB, limited(job("wide", 2), 600));
    script.wait(1);
    script
}

#[test]
fn a_job_has_one_trial_run_which_costs_it_no_time_unless_it_opts_out() {
    let mut script = with_idle_room();
    script.create(
        JOB,
        merged(limited(job("shy", 1), 900), json!({"metadata": {"annotations": {keys::TRIAL_RUN: "false"}}})),
    );
    let tried = script.create(JOB, limited(job("tried", 1), 900));
    script.wait(10);
    script.restart();
    assert_eq!([script.is_started("shy"), script.is_started("tried")], [false, true]);
    script.wait(15);
    script.restart();
    script.wait(5);
    assert_eq!(
        (script.is_started("tried"), &*script.condition("tried", "berth.dev/TrialRun", "reason")),
        (false, "Over")
    );
    assert_eq!(script.workload(&tried).number("status", "accumulatedPastExecutionTimeSeconds"), 0);
}

#[test]
fn a_job_whose_turn_comes_during_its_trial_runs_on() {
    let mut script = with_idle_room();
    script.create(JOB, limited(job("tried", 1), 900));
    script.remove(JOB, "wide");
    script.wait(30);
    assert_eq!(
        (script.is_started("tried"), &*script.condition("tried", "berth.dev/TrialRun", "reason")),
        (true, "TurnHasCome")
    );
    assert_eq!(script.condition("tried", "Evicted", "reason"), "");
}
