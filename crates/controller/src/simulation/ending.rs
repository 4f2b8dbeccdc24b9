//! Once the faults stop, everything must get done, and then nothing more may be written.

use serde_json::Value;

use super::server::JOB;
use super::stored::{Stored, items};
use super::users::OVERSIZED;
use super::world::{Author, Millis, SECOND, World};
use crate::watched_kind::WatchedKind;

impl World {
    pub(super) fn demand_convergence(&mut self) {
        self.lift_holds();
        self.mend_nodes();
        self.come_to_rest();
        self.check_jobs_are_done();
        if self.scenario.keeps_books {
            self.checkers.hours.check(&self.server, &self.checkers.pods);
        }
        self.check_queue_statuses();
        self.check_silence();
        self.remove_all(&[JOB]);
        assert_eq!(self.server.names(WatchedKind::Workload), [""; 0], "Workloads outlive their jobs");
        assert_eq!(self.server.names(WatchedKind::Pod), [""; 0], "pods outlive their jobs");
        self.check_queue_statuses();
        self.check_silence();
        self.remove_all(&[WatchedKind::ResourceFlavor, WatchedKind::AdmissionCheck, WatchedKind::ClusterQueue]);
    }

    fn come_to_rest(&mut self) {
        self.run_until(Millis::MAX);
    }

    fn remove_all(&mut self, sources: &[WatchedKind]) {
        for &source in sources {
            self.server.names(source).iter().for_each(|name| self.delete(Author::User, source, name));
        }
        self.come_to_rest();
        for &source in sources {
            assert_eq!(self.server.names(source), [""; 0], "finalizers are left on objects of {source:?}");
        }
    }

    fn check_jobs_are_done(&self) {
        for job in self.server.list(JOB).filter(|job| !job.has_ended()) {
            assert_eq!(job.number("spec", "parallelism"), OVERSIZED, "a job is left waiting: {job}");
            let workload = self.server.list(WatchedKind::Workload).find(|workload| workload.owner() == job.uid());
            let conditions = workload.map_or(&[][..], |workload| items(&workload["status"]["conditions"]));
            assert!(conditions.iter().any(|c| c["type"] == "QuotaReserved"), "{} is not told why it waits", job.name());
        }
        for workload in self.server.list(WatchedKind::Workload) {
            let is_waiting = self.server.list(JOB).any(|job| job.uid() == workload.owner() && !job.has_ended());
            let is_wound_up = workload.is("Finished") && !workload.has_finalizers();
            assert!(is_waiting != is_wound_up, "a Workload does not follow its job: {workload}");
        }
    }

    fn check_queue_statuses(&self) {
        for queue in self.server.list(WatchedKind::ClusterQueue).chain(self.server.list(WatchedKind::LocalQueue)) {
            let waits_here =
                |workload: &&Value| workload["spec"]["queueName"] == queue.name() && !workload.is("Finished");
            let waiting = self.server.list(WatchedKind::Workload).filter(waits_here).count() as u64;
            let counts = ["pendingWorkloads", "reservingWorkloads", "admittedWorkloads"];
            assert_eq!(counts.map(|field| queue.number("status", field)), [waiting, 0, 0], "{queue}");
            let flavors = ["flavorsReservation", "flavorsUsage"].map(|field| items(&queue["status"][field])).concat();
            let is_idle = flavors.iter().all(|flavor| flavor["resources"][0]["total"] == "0");
            assert!(is_idle && !flavors.is_empty() && queue.is("Active"), "a status is wrong: {queue}");
        }
    }

    /// Neither time, nor a relist, nor a new leader is a reason to write.
    fn check_silence(&mut self) {
        let (sent, leader) = (self.requests_sent, self.leader.unwrap());
        for pause in [SECOND, 3600 * SECOND, 400 * 86_400 * SECOND] {
            self.set_clock(self.now + pause);
            self.wake_soon(leader);
            self.come_to_rest();
        }
        self.start_feeds(leader);
        self.come_to_rest();
        assert_eq!(self.requests_sent, sent, "requests are sent although nothing changes");
        self.crash();
        self.come_to_rest();
        assert_eq!(self.requests_sent, sent, "a new leader finds something to write");
    }
}
