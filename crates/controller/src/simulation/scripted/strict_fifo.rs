//! The order in which a StrictFIFO queue's admissions are stored.

use super::*;

#[test]
fn followers_in_a_strict_queue_wait_for_an_admission_that_is_decided_anew() {
    let mut script = Script::new(4);
    script.edit(WatchedKind::ClusterQueue, "main", json!({"spec": {"queueingStrategy": "StrictFIFO"}}));
    for (name, cpus) in [("holder", 4), ("first", 2), ("second", 1)] {
        script.create(WatchedKind::Workload, bare_workload(name, cpus));
        script.wait(5);
    }
    script.change(|server| drop(server.delete(WatchedKind::Workload, "holder")));
    let unused = script.controller.view().unwrap().scheduler.engine().available("main", &"pool".into(), &"cpu".into());
    assert_eq!(unused, Some(1000), "both admissions must be decided, and neither stored");

    let larger = bare_workload("first", 3)["spec"].take();
    script.edit(WatchedKind::Workload, "first", json!({"spec": larger}));
    let admissions = script.sent.iter().filter(|request| is_admission(request));
    let order = Vec::from_iter(admissions.map(|request| request.json().name().to_owned()));
    assert_eq!(order, ["holder", "first", "second"]);
}
