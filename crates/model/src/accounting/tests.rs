use serde_json::json;

use super::*;

pub(crate) const HOUR: Time = 3_600_000;

pub(crate) fn at(text: &str) -> Time {
    text.parse::<Timestamp>().unwrap().as_millisecond()
}

pub(crate) fn account(namespace: &str) -> Account {
    (namespace.into(), "train".into())
}

pub(crate) fn consumer(namespace: &str) -> Consumer {
    Consumer::new(account(namespace), "all".into(), Some(&"ada".into()))
}

fn interval(amount: Amount, span: [Time; 2], ending: IntervalEnd) -> UsageInterval {
    UsageInterval::new(["train", "all"].map(Name::from), &gpus(amount), span, ending, &[])
}

pub(crate) fn gpus(amount: Amount) -> Arc<Admission> {
    let grants =
        vec![berth_engine::AssignedResource { resource: "nvidia.com/gpu".into(), flavor: "h100".into(), amount }];
    Arc::new(Admission { pod_sets: vec![berth_engine::Assignment { count: 1, resources: grants, placement: None }] })
}

/// Hours used and lost, by date.
fn hours(ledger: &UsageLedger, now: Time) -> Vec<(String, f64, f64)> {
    let mut days = BTreeMap::<_, ResourceSeconds>::new();
    ledger.charges(0, now).for_each(|(day, _, charge)| *days.entry(day).or_default() += charge);
    days.iter().map(|(day, usage)| (date_of(day * DAY).to_string(), usage.used / 3600.0, usage.lost / 3600.0)).collect()
}

/// The page after a round trip through its ConfigMap.
fn stored(id: PageId, page: &Page) -> Page {
    let config_map = page.config_map(id);
    assert!(config_map.to_string().len() < 1 << 20);
    assert_eq!(PageId::from_name(config_map["metadata"]["name"].as_str().unwrap()), Some(id));
    Page::read(id.day, &config_map).unwrap()
}

/// Two GPUs from 22:00, one from 23:00, preempted at 01:00; and four from 02:00 on.
fn tell_story(ledger: &mut UsageLedger) {
    let (start, mut meter) = (at("2027-03-01T22:00:00Z"), UsageMeter::default());
    let intervals = [
        interval(2, [start, start + HOUR], IntervalEnd::Resized),
        interval(1, [start, start + 3 * HOUR], IntervalEnd::Preempted),
    ];
    for _ in 0..2 {
        meter.record_intervals(ledger, &consumer("nlp"), &intervals);
        meter.hold(ledger, (consumer("nlp"), gpus(4)), [start + 4 * HOUR; 2]);
    }
}

#[test]
fn a_restart_at_any_point_of_the_record_doubles_nothing_and_loses_nothing() {
    let (start, now) = (at("2027-03-01T21:00:00Z"), at("2027-03-02T03:00:00Z"));
    let expected = [("2027-03-01".to_owned(), 3.0, 0.0), ("2027-03-02".to_owned(), 5.0, 3.0)];
    for written_until in (start..=now).step_by(HOUR as usize / 2) {
        let (mut before, mut after) = (UsageLedger::default(), UsageLedger::default());
        tell_story(&mut before);
        before.settle(written_until);
        assert_eq!(hours(&before, now), expected);

        before.pages.iter().for_each(|(id, page)| after.set_page(*id, Some(stored(*id, page))));
        tell_story(&mut after);
        after.catch_up(now);
        assert_eq!(hours(&after, now), expected, "{written_until}");
    }
}

#[test]
fn a_page_is_due_when_a_run_an_hour_or_a_day_ends() {
    let (mut ledger, start) = (UsageLedger::default(), at("2027-03-01T10:00:00Z"));
    assert_eq!(ledger.due_at(), None);
    ledger.begin(&consumer("nlp"), &gpus(1), start);
    assert_eq!(ledger.due_at(), Some(start + HOUR));
    ledger.end(&consumer("nlp"), &gpus(1), start + HOUR / 2);
    assert_eq!(ledger.due_at(), Some(start + HOUR / 2 + 1));
    ledger.settle(start + HOUR / 2 + 1);
    assert_eq!(ledger.due_at(), None);
    ledger.begin(&consumer("nlp"), &gpus(1), at("2027-03-01T23:30:00Z"));
    assert_eq!(ledger.due_at(), Some(at("2027-03-02T00:00:00Z")));
}

#[test]
fn a_clock_that_steps_back_counts_no_time_twice() {
    let (mut ledger, start) = (UsageLedger::default(), at("2027-03-01T10:00:00Z"));
    ledger.begin(&consumer("nlp"), &gpus(1), start);
    ledger.settle(start + 2 * HOUR);
    ledger.catch_up(start);
    assert_eq!(ledger.next_page(start + HOUR), None);
    assert_eq!([1, 3].map(|later| hours(&ledger, start + later * HOUR)[0].1), [2.0, 3.0]);
}

#[test]
fn version_1_of_both_formats_is_read() {
    let id = PageId::from_name("berth-usage-2027-03-01").unwrap();
    let text = r#"{"version":1,"through":"2027-03-01T12:00:00Z",
        "rows":[["","","","cpu",3600.0,0.0],["nlp","train","h100","cpu",7200.0,1800.0]]}"#;
    let mut ledger = UsageLedger::default();
    ledger.set_page(id, Some(Page::read(id.day, &json!({"data": {"usage.json": text}})).unwrap()));
    assert_eq!(hours(&ledger, 0), [("2027-03-01".to_owned(), 3.0, 0.5)]);
    // The rest of the day is added in version 2.
    let (noon, mut later) = (at("2027-03-01T12:00:00Z"), UsageLedger::default());
    ledger.catch_up(noon);
    ledger.begin(&consumer("nlp"), &gpus(1), noon);
    let (_, page) = ledger.next_page(noon + HOUR).unwrap();
    later.set_page(id, Some(stored(id, &page)));
    let rows = later
        .charges(0, 0)
        .map(|(_, key, charge)| (&*key.consumer.account.0, &*key.consumer.user, charge.used, charge.lost));
    assert_eq!(Vec::from_iter(rows), [("", "", 3600.0, 0.0), ("nlp", "", 7200.0, 1800.0), ("nlp", "ada", 3600.0, 0.0)]);

    let text =
        r#"[{"queue":"train","began":1000,"until":9000,"ending":"preempted","held":[["h100","nvidia.com/gpu",2]]}]"#;
    assert_eq!(
        UsageInterval::read_all([text, "{"]),
        [UsageInterval::new(["train", ""].map(Name::from), &gpus(2), [1000, 9000], IntervalEnd::Preempted, &[])]
    );
}

#[test]
fn a_page_of_a_later_version_is_never_added_to() {
    let (mut ledger, start) = (UsageLedger::default(), at("2027-03-01T10:00:00Z"));
    let refusal = Page::read(day_of(start), &json!({"data": {"usage.json": r#"{"version": 3}"#}})).unwrap_err();
    assert!(refusal.contains("version 3"), "{refusal}");
    let id = PageId::first_of(day_of(start));
    ledger.set_page(id, Some(Page::sealed(id)));
    ledger.begin(&consumer("nlp"), &gpus(1), start);
    assert_eq!(ledger.next_page(start + HOUR), None);
    ledger.catch_up(start + DAY);
    assert_eq!(ledger.next_page(start + DAY).unwrap().0.day, day_of(start) + 1);
}

/// Each team has one row, and holds one GPU from `start` on.
fn start_teams(ledger: &mut UsageLedger, teams: &[Consumer], start: Time) {
    teams.iter().for_each(|team| ledger.begin(team, &gpus(1), start));
}

fn teams(count: usize, name_length: usize) -> Vec<Consumer> {
    (0..count).map(|team| consumer(&format!("{team:0name_length$}"))).collect()
}

#[track_caller]
fn assert_each_has_spent(ledger: &UsageLedger, teams: &[Consumer], [start, now]: [Time; 2], seconds: Time) {
    for team in teams {
        assert_eq!(ledger.spending(&team.account, |_| true, [start, now]).0, seconds as f64, "{team:?}");
    }
}

#[test]
fn no_use_escapes_its_budget_at_50_000_rows_a_day() {
    let (teams, start) = (teams(50_000, 12), at("2027-03-01T10:00:00Z"));
    let (mut before, mut after) = (UsageLedger::default(), UsageLedger::default());
    start_teams(&mut before, &teams, start);
    teams.iter().for_each(|team| before.end(team, &gpus(1), start + HOUR));
    before.settle(start + 2 * HOUR);
    assert_eq!(before.pages.len(), 12);

    // The Workloads are gone, the process has restarted, and only then is the budget set.
    let now = start + 20 * DAY;
    before.pages.iter().for_each(|(id, page)| after.set_page(*id, Some(stored(*id, page))));
    after.catch_up(now);
    let budgets = berth_api::budget::parse("nvidia.com/gpu=1h/month").unwrap();
    let unspent =
        teams.iter().filter(|team| crate::budget::status(&budgets, &team.account, &after, now).spent.is_empty());
    assert_eq!(unspent.count(), 0);
    assert_eq!(hours(&after, now)[0].1, 50_000.0);
}

#[test]
fn a_restart_between_the_pages_of_a_day_doubles_nothing_and_loses_nothing() {
    // Long names fill a page with few rows.
    let (teams, start) = (teams(900, 2000), at("2027-03-01T23:00:00Z"));
    let (mut pages, mut writes) = (BTreeMap::<PageId, Page>::new(), Vec::new());
    for step in 1..=24 {
        let (mut ledger, now) = (UsageLedger::default(), start + step * HOUR / 12);
        pages.iter().for_each(|(id, page)| ledger.set_page(*id, Some(page.clone())));
        start_teams(&mut ledger, &teams, start);
        ledger.catch_up(now);
        assert_each_has_spent(&ledger, &teams, [start, now], (now - start) / 1000);
        assert_eq!(hours(&ledger, now).iter().map(|day| day.1).sum::<f64>(), step as f64 * 75.0);
        let (id, page) = ledger.next_page(now).unwrap();
        pages.insert(id, stored(id, &page));
        writes.push(id.number);
    }
    assert_eq!(writes, [2, 3, 4, 1].repeat(6));
}

#[test]
fn only_the_pages_whose_rows_have_changed_are_written_with_the_first() {
    let (mut ledger, teams, start) = (UsageLedger::default(), teams(900, 2000), at("2027-03-01T10:00:00Z"));
    start_teams(&mut ledger, &teams, start);
    teams[..899].iter().for_each(|team| ledger.end(team, &gpus(1), start + HOUR));
    ledger.settle(start + 2 * HOUR);
    let next = std::iter::from_fn(|| {
        let (id, page) = ledger.next_page(start + 3 * HOUR)?;
        ledger.set_page(id, Some(page));
        Some(id.number)
    });
    assert_eq!(Vec::from_iter(next), [4, 1]);
}

#[test]
fn a_further_page_that_cannot_be_read_is_passed_over() {
    let (mut ledger, teams, start) = (UsageLedger::default(), teams(900, 2000), at("2027-03-01T10:00:00Z"));
    let id = PageId { day: day_of(start), number: 2 };
    ledger.set_page(id, Some(Page::sealed(id)));
    start_teams(&mut ledger, &teams, start);
    ledger.settle(start + HOUR);
    assert_eq!((ledger.page(id), ledger.through()), (Some(&Page::sealed(id)), start + HOUR));
    assert_each_has_spent(&ledger, &teams, [start, start + HOUR], 3600);
}

#[test]
fn further_pages_are_summed_once_no_budget_reaches_back_to_them() {
    let (mut ledger, teams, start) = (UsageLedger::default(), teams(900, 2000), at("2027-03-01T10:00:00Z"));
    start_teams(&mut ledger, &teams, start);
    teams[1..].iter().for_each(|team| ledger.end(team, &gpus(1), start + HOUR));
    ledger.settle(start + 31 * DAY);
    assert_eq!(ledger.next_summary(start + 31 * DAY), None);

    let now = start + DETAIL_RETENTION * DAY;
    ledger.settle(now);
    let (total, mut summed) = (hours(&ledger, now), Vec::new());
    while let Some((id, page)) = ledger.next_summary(now) {
        summed.push((id.number, page.rows.len()));
        ledger.set_page(id, Some(stored(id, &page)));
    }
    assert_eq!((summed, hours(&ledger, now)), (vec![(2, 1), (3, 1), (4, 1)], total));
}

#[test]
fn a_page_has_only_one_name() {
    for suffix in [".0", ".1", ".02", ".+2", ".", "-2", ".99999999999"] {
        assert_eq!(PageId::from_name(&format!("berth-usage-2027-03-01{suffix}")), None, "{suffix}");
    }
}
