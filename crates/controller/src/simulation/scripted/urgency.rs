//! A write is as urgent as what it does, whatever caused its object to be reconciled.

use super::*;

impl Script {
    fn pass(&mut self, seconds: u64) {
        self.server.now = after(self.server.now, Duration::from_secs(seconds));
        self.controller.advance(self.server.now);
    }
}

/// A leader may resign only once no urgent write can still land.
#[test]
fn an_admission_is_urgent_even_if_the_workload_was_reconciled_for_its_reason() {
    let mut script = Script::new(20);
    script.create(WatchedKind::Workload, bare_workload("holder", 20));
    for index in 0..20 {
        script.create(WatchedKind::Workload, bare_workload(&format!("waiting-{index}"), 1));
    }
    script.pass(4);
    script.change(|server| drop(server.delete(WatchedKind::Workload, "holder")));
    let requests = std::iter::from_fn(|| script.controller.next_request(true));
    let admissions = Vec::from_iter(requests.filter(|(_, request)| is_admission(request)));
    assert_eq!(admissions.len(), 20);
    assert!(admissions.iter().all(|(ticket, _)| ticket.is_urgent()));
}

#[test]
fn an_admission_does_not_wait_among_the_reasons_after_a_reason_could_not_be_written() {
    let mut script = Script::new(1);
    script.create(WatchedKind::Workload, bare_workload("holder", 1));
    script.wait(10);
    script.change(|server| drop(server.create(WatchedKind::Workload, bare_workload("waiting", 1))));
    let mut requests = std::iter::from_fn(|| script.controller.next_request(true));
    let (reason, _) = requests.find(|(_, request)| request.path.contains("waiting")).unwrap();
    assert!(!reason.is_urgent());

    script.change(|server| drop(server.delete(WatchedKind::Workload, "holder")));
    assert!(script.controller.next_request(false).is_none());
    script.controller.finish_request(reason, Outcome::Throttled(Duration::ZERO), script.server.now);
    script.pass(1);
    // There is no room for requests that are not urgent, as behind a backlog of reasons.
    let (ticket, request) = script.controller.next_request(false).expect("the admission waits");
    assert!(is_admission(&request) && ticket.is_urgent());
}
