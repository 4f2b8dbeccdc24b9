use serde_json::json;

use super::*;

pub(crate) const HOUR: Time = 3_600_000;

pub(crate) fn at(text: &str) -> Time {
    text.parse::<Timestamp>().unwrap().as_millisecond()
}

pub(crate) fn account(namespace: &str) -> Account {
    (namespace.into(), "train".into())
}

pub(crate) fn gpus(amount: Amount) -> Arc<Admission> {
    let grants = vec![berth_engine::Grant { resource: "nvidia.com/gpu".into(), flavor: "h100".into(), amount }];
    Arc::new(Admission { pod_sets: vec![berth_engine::Assignment { count: 1, grants, placement: None }] })
}

/// Hours used and lost, by date.
fn hours(ledger: &Ledger, now: Time) -> Vec<(String, f64, f64)> {
    let mut days = BTreeMap::<_, Charge>::new();
    ledger.charges(0, now).for_each(|(day, _, charge)| *days.entry(day).or_default() += charge);
    days.iter().map(|(day, own)| (date_of(day * DAY).to_string(), own.used / 3600.0, own.lost / 3600.0)).collect()
}

/// Two GPUs from 22:00, one from 23:00, preempted at 01:00; and four from 02:00 on.
fn tell_story(ledger: &mut Ledger) {
    let (start, mut meter) = (at("2027-03-01T22:00:00Z"), Meter::default());
    let notes = [
        Run::new("train".into(), &gpus(2), [start, start + HOUR], Ending::Resized),
        Run::new("train".into(), &gpus(1), [start, start + 3 * HOUR], Ending::Preempted),
    ];
    for _ in 0..2 {
        meter.take_notes(ledger, &"nlp".into(), &notes);
        meter.hold(ledger, (account("nlp"), gpus(4)), [start + 4 * HOUR; 2]);
    }
}

#[test]
fn a_restart_at_any_point_of_the_record_doubles_nothing_and_loses_nothing() {
    let (start, now) = (at("2027-03-01T21:00:00Z"), at("2027-03-02T03:00:00Z"));
    let expected = [("2027-03-01".to_owned(), 3.0, 0.0), ("2027-03-02".to_owned(), 5.0, 3.0)];
    for written_until in (start..=now).step_by(HOUR as usize / 2) {
        let (mut before, mut after) = (Ledger::default(), Ledger::default());
        tell_story(&mut before);
        before.settle(written_until);
        assert_eq!(hours(&before, now), expected);

        for (&day, page) in &before.pages {
            after.set_page(day, Some(Page::read(day, &page.config_map(day)).unwrap()));
        }
        tell_story(&mut after);
        after.catch_up(now);
        assert_eq!(hours(&after, now), expected, "{written_until}");
    }
}

#[test]
fn a_page_is_due_when_a_run_or_a_day_ends() {
    let (mut ledger, start) = (Ledger::default(), at("2027-03-01T10:00:00Z"));
    assert_eq!(ledger.due_at(), None);
    ledger.begin(&account("nlp"), &gpus(1), start);
    assert_eq!(ledger.due_at(), Some(at("2027-03-02T00:00:00Z")));
    ledger.end(&account("nlp"), &gpus(1), start + HOUR);
    assert_eq!(ledger.due_at(), Some(start + HOUR + 1));
    ledger.settle(start + HOUR + 1);
    assert_eq!(ledger.due_at(), None);
}

#[test]
fn a_clock_that_steps_back_counts_no_time_twice() {
    let (mut ledger, start) = (Ledger::default(), at("2027-03-01T10:00:00Z"));
    ledger.begin(&account("nlp"), &gpus(1), start);
    ledger.settle(start + 2 * HOUR);
    ledger.catch_up(start);
    assert_eq!(ledger.next_page(start + HOUR), None);
    assert_eq!([1, 3].map(|later| hours(&ledger, start + later * HOUR)[0].1), [2.0, 3.0]);
}

#[test]
fn version_1_of_both_formats_is_read() {
    let day = day_of_name("berth-usage-2027-03-01").unwrap();
    let text = r#"{"version":1,"through":"2027-03-01T12:00:00Z","rows":[["nlp","train","h100","cpu",7200.0,1800.0]]}"#;
    let mut ledger = Ledger::default();
    ledger.set_page(day, Some(Page::read(day, &json!({"data": {"usage.json": text}})).unwrap()));
    assert_eq!(hours(&ledger, 0), [("2027-03-01".to_owned(), 2.0, 0.5)]);

    let text =
        r#"[{"queue":"train","began":1000,"until":9000,"ending":"preempted","held":[["h100","nvidia.com/gpu",2]]}]"#;
    assert_eq!(Run::read_all([text, "{"]), [Run::new("train".into(), &gpus(2), [1000, 9000], Ending::Preempted)]);
}

#[test]
fn a_page_of_a_later_version_is_never_added_to() {
    let (mut ledger, start) = (Ledger::default(), at("2027-03-01T10:00:00Z"));
    let refusal = Page::read(day_of(start), &json!({"data": {"usage.json": r#"{"version": 2}"#}})).unwrap_err();
    assert!(refusal.contains("version 2"), "{refusal}");
    ledger.set_page(day_of(start), Some(Page::sealed(day_of(start))));
    ledger.begin(&account("nlp"), &gpus(1), start);
    assert_eq!(ledger.next_page(start + HOUR), None);
    ledger.catch_up(start + DAY);
    assert_eq!(ledger.next_page(start + DAY).unwrap().0, day_of(start) + 1);
}

#[test]
fn a_full_page_keeps_the_total() {
    let (mut ledger, start) = (Ledger::default(), at("2027-03-01T10:00:00Z"));
    (0..20_000).for_each(|team| ledger.begin(&account(&format!("{team:063}")), &gpus(1), start));
    ledger.settle(start + HOUR);
    assert!(ledger.pages[&day_of(start)].config_map(day_of(start)).to_string().len() < 600 << 10);
    assert_eq!(hours(&ledger, start + HOUR)[0].1, 20_000.0);
}
