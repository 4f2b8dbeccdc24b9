use serde_json::json;

use super::*;
use crate::accounting::tests::{HOUR, at, consumer, gpus};
use crate::accounting::{IntervalEnd, UsageInterval, UsageLedger, UsageMeter};

/// A line of a page, as version 1 has it.
const VERSION_1: &str = r#"{"id":"u1/1803898800","namespace":"nlp","job":"job/train","workload":"job-train-1a2b3","user":"ada","local_queue":"train","cluster_queue":"all","priority":5,"time_limit_seconds":7200,"submitted_at":"2027-03-01T10:00:00Z","started_at":"2027-03-01T11:00:00Z","ended_at":"2027-03-01T13:00:00Z","outcome":"preempted","message":"Preempted by a job","preemptor":{"rule":"InClusterQueue","cluster_queue":"all","namespace":"vision","job":"job/urgent","user":"bo"},"pods":2,"resources":[{"flavor":"h100","resource":"nvidia.com/gpu","amount":4.0,"last_amount":2.0,"hours":5.0,"cost":12.0}],"nodes":["a","b"],"node_count":2,"pod_sets":[{"count":2,"min_count":1,"requests":{"nvidia.com/gpu":"2"},"placement":{"nodeSelector":{"zone":"a"}}}]}"#;

fn example() -> Run {
    serde_json::from_str(VERSION_1).unwrap()
}

/// An hour of a GPU costs 2 until noon, and 3 from then on.
fn prices() -> PriceList {
    let mut list = PriceList::default();
    for (since, price) in [(0, 2.0), (at("2027-03-01T12:00:00Z"), 3.0)] {
        list.set("h100", &[("nvidia.com/gpu".to_owned(), price)].into(), since);
    }
    list
}

#[test]
fn version_1_of_a_run_is_read_whole() {
    assert_eq!(serde_json::to_string(&example()).unwrap(), VERSION_1);
}

#[test]
fn a_page_takes_runs_until_it_is_full_and_the_next_page_says_when_they_had_ended() {
    let runs = Vec::from_iter((0..700).map(|number| Run {
        id: run_id(&format!("u{number}"), None),
        ended_at: Some(moment(number)),
        ..example()
    }));
    let (first, added) = HistoryPage::default().with_runs(1, runs[..100].iter());
    let (second, more) = HistoryPage::read(&first).unwrap().0.with_runs(1, runs[added..].iter());
    let (page, stored) = HistoryPage::read(&second).unwrap();
    assert_eq!((added, more, page.is_full, &stored[..]), (100, 400, true, &runs[..500]));
    assert_eq!(page.runs_with(&["u499", "ada"]), runs[499..500]);
    let (next, _) = page.next().with_runs(2, runs[500..].iter());
    assert_eq!(
        (HistoryPage::read(&next).unwrap().0.after, &next["metadata"]["name"]),
        (Some(499), &json!("berth-history-000002"))
    );
}

#[test]
fn a_page_that_is_damaged_or_of_a_later_version_is_refused() {
    let (page, _) = HistoryPage::default().with_runs(1, [example()].iter());
    for (field, value, cause) in
        [("/data/version", "2", "version \"2\""), ("/binaryData/runs.jsonl.gz", "AAAA", "cannot be read")]
    {
        let mut changed = page.clone();
        *changed.pointer_mut(field).unwrap() = json!(value);
        assert!(HistoryPage::read(&changed).unwrap_err().contains(cause));
    }
}

#[test]
fn a_run_that_shrinks_has_its_hours_and_costs_though_the_earlier_notes_are_dropped() {
    let (start, queues) = (at("2027-03-01T11:00:00Z"), || ["train", "all"].map(Name::from));
    let first = UsageInterval::new(queues(), &gpus(4), [start, start + HOUR / 2], IntervalEnd::Resized, &[]);
    let last = UsageInterval::new(queues(), &gpus(2), [start, start + 2 * HOUR], IntervalEnd::Preempted, &[first]);
    assert_eq!(RunResource::all(last.run_total(&[]), [start, start + 2 * HOUR], &prices()), example().resources);
}

#[test]
fn the_parts_of_a_run_in_two_periods_add_up_to_the_whole() {
    let cut = at("2027-03-01T11:45:00Z");
    let parts = [[0, cut], [cut, Time::MAX]].map(|period| {
        let mut run = example();
        run.limit_to(period, &prices(), 0);
        (run.resources[0].hours, run.cost())
    });
    assert_eq!(parts, [(2.5, 5.0), (2.5, 7.0)]);
}

#[test]
fn a_run_counts_once_as_usage_whatever_was_seen_of_its_workload() {
    let [start, _] = example().span().unwrap();
    for has_seen_start in [false, true] {
        let (mut ledger, mut meter) = (UsageLedger::default(), UsageMeter::default());
        let run = Run {
            resources: vec![RunResource { last_amount: None, hours: 8.0, ..example().resources[0].clone() }],
            ..example()
        };
        if has_seen_start {
            meter.hold(&mut ledger, (consumer("nlp"), gpus(4)), [start; 2]);
        }
        meter.record_run(&mut ledger, &run);
        // A late watch shows the run, and a list shows its record again.
        meter.hold(&mut ledger, (consumer("nlp"), gpus(4)), [start; 2]);
        meter.record_run(&mut ledger, &run);
        let charges = Vec::from_iter(
            ledger
                .charges(0, start + 9 * HOUR)
                .map(|(.., charge)| [charge.used, charge.lost].map(|seconds| seconds / 3600.0)),
        );
        assert_eq!(charges, [[8.0, 8.0]]);
    }
}
