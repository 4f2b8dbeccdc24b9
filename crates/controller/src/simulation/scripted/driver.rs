//! The driver's rules for the lease and for starting over.

use std::time::Instant;

use super::*;
use crate::live_settings::LiveSettings;
use crate::runtime::driver::{Attempt, Driver, Inputs, Now, Turn};
use crate::runtime::lease::Leadership;

/// A driver with a Workload to admit. The lease has its default durations: 15 s, and 10 s to renew it.
struct Leader {
    driver: Driver,
    start: Now,
}

impl Leader {
    fn new() -> Self {
        let Script { mut server, settings, .. } = Script::new(1);
        server.create(WatchedKind::Workload, bare_workload("train", 1));
        let start = Now { wall: server.now, monotonic: Instant::now() };
        let live = Arc::new(LiveSettings { settings: settings.clone(), must_yield: false });
        let mut leader = Self { driver: Driver::new(live, String::new(), start), start };
        assert!(leader.turn(0, false).restart_watches.is_some());
        for kind in watched_kinds(&settings).chain([WatchedKind::Node, WatchedKind::Pod]) {
            leader.driver.controller.advance(start.wall);
            leader.driver.observe(server.observe_all(kind).map(|observation| (kind, observation)), start);
        }
        leader
    }

    fn at(&self, seconds: u64) -> Now {
        let elapsed = Duration::from_secs(seconds);
        Now { wall: after(self.start.wall, elapsed), monotonic: self.start.monotonic + elapsed }
    }

    /// The lease was renewed at the start, and never since.
    fn turn(&mut self, seconds: u64, was_restored: bool) -> Turn {
        let leadership = Some(Leadership::Leading { valid_until: self.at(10).monotonic });
        let (inputs, now) =
            (Inputs { settings: self.driver.settings.clone(), leadership, was_restored }, self.at(seconds));
        self.driver.turn(inputs, || now).unwrap()
    }

    fn send_admission(&mut self, seconds: u64) -> Attempt {
        self.turn(seconds, false).requests.into_iter().find(|(_, request)| is_admission(request)).unwrap().0
    }
}

#[test]
fn a_write_times_out_when_the_lease_expires_and_none_is_sent_after_the_renew_deadline() {
    assert_eq!(Leader::new().send_admission(9).timeout, Duration::from_secs(6));
    assert!(Leader::new().turn(11, false).requests.is_empty());
}

#[test]
fn after_a_restore_of_etcd_the_controller_starts_over_once_no_write_can_still_land() {
    let mut leader = Leader::new();
    let attempt = leader.send_admission(0);
    assert!(!leader.turn(1, true).has_started_over);

    leader.driver.finish(attempt, Outcome::Unknown("connection reset".to_owned()), leader.at(1));
    let waiting = leader.turn(5, true);
    assert!(!waiting.has_started_over && waiting.requests.is_empty());
    assert_eq!(waiting.wake_after, Some(Duration::from_secs(10)));

    let turn = leader.turn(15, true);
    assert!(
        turn.has_started_over && turn.restart_watches == Some(Vec::new()) && leader.driver.controller.view().is_none()
    );
}
