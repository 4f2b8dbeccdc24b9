//! Once the faults stop, every job must get done, and after that nothing more may be written.

use serde_json::Value;

use super::api_server::{ApiServer, JOB};
use super::kinds::{Kind, Submission};
use super::object_ext::{ObjectExt, items};
use super::process::{self, Disruption};
use super::users::{self, OVERSIZED};
use super::world::{Author, Millis, SECOND, World};
use super::{nodes, watches};
use crate::watched_kind::WatchedKind::{
    AdmissionCheck, ClusterQueue, LocalQueue, Pod, ResourceFlavor, Topology, Workload,
};

pub(super) fn check(world: &mut World) {
    users::resume_all(world);
    nodes::repair_all(world);
    run_until_idle(world);
    check_jobs_are_done(world);
    if world.scenario.records_usage {
        world.checkers.usage_record.check(&world.server, &world.checkers.pods);
    }
    check_queue_statuses(&world.server);
    check_silence(world);

    world.jobs.clone().values().for_each(|job| job.delete(world));
    let orphans = world.server.select(Pod, |pod| pod.has_exited());
    orphans.iter().for_each(|pod| world.delete(Author::User, Pod, pod.name()));
    run_until_idle(world);
    for kind in [JOB, Pod, Workload] {
        assert_eq!(world.server.names(kind), [""; 0], "objects of {kind:?} outlive their jobs");
    }
    if world.scenario.records_usage {
        world.checkers.history.check(&world.server);
    }
    check_queue_statuses(&world.server);
    check_silence(world);

    let setup = [Topology, ResourceFlavor, AdmissionCheck, ClusterQueue];
    for kind in setup {
        world.server.names(kind).iter().for_each(|name| world.delete(Author::User, kind, name));
    }
    run_until_idle(world);
    for kind in setup {
        assert_eq!(world.server.names(kind), [""; 0], "finalizers are left on objects of {kind:?}");
    }
}

fn run_until_idle(world: &mut World) {
    world.run_until(Millis::MAX);
}

fn check_jobs_are_done(World { server, jobs, .. }: &World) {
    let mut oversized = Vec::new();
    for submission @ Submission { kind, name, .. } in jobs.values().filter(|job| !job.has_ended(server)) {
        let job = server.get(JOB, name).filter(|job| *kind == Kind::Job && job["spec"]["parallelism"] == OVERSIZED);
        let job = job.unwrap_or_else(|| panic!("a job is left waiting: {submission:?}"));
        let workload = server.list(Workload).find(|workload| workload.owner() == job.uid());
        assert!(workload.and_then(|it| it.condition("QuotaReserved")).is_some(), "{name} is not told why it waits");
        oversized.push(job.uid());
    }
    for workload in server.list(Workload) {
        let is_finalized = workload.is("Finished") && !workload.has_finalizers();
        assert!(
            oversized.contains(&workload.owner()) != is_finalized,
            "a Workload does not follow its job: {workload}"
        );
    }
    for pod in server.list(Pod) {
        assert!(pod.has_exited() && !pod.has_finalizers(), "a pod is left waiting: {pod}");
    }
}

fn check_queue_statuses(server: &ApiServer) {
    for queue in server.list(ClusterQueue).chain(server.list(LocalQueue)) {
        let waits_here = |workload: &&Value| workload["spec"]["queueName"] == queue.name() && !workload.is("Finished");
        let pending = server.list(Workload).filter(waits_here).count() as u64;
        let counts = ["pendingWorkloads", "reservingWorkloads", "admittedWorkloads"];
        assert_eq!(counts.map(|field| queue.number("status", field)), [pending, 0, 0], "{queue}");
        let flavors = ["flavorsReservation", "flavorsUsage"].map(|field| items(&queue["status"][field])).concat();
        let is_idle = flavors.iter().all(|flavor| flavor["resources"][0]["total"] == "0");
        assert!(is_idle && !flavors.is_empty() && queue.is("Active"), "a status is wrong: {queue}");
    }
}

/// Neither time, nor a relist, nor a new leader is a reason to write.
fn check_silence(world: &mut World) {
    let (sent, leader) = (world.requests_sent, world.leader.unwrap());
    for pause in [SECOND, 3600 * SECOND, 400 * 86_400 * SECOND] {
        world.set_clock(world.now + pause);
        process::wake_soon(world, leader);
        run_until_idle(world);
    }
    watches::restart(world, leader, &[]);
    run_until_idle(world);
    assert_eq!(world.requests_sent, sent, "requests are sent although nothing changes");
    process::disrupt(world, leader, Disruption::Crash);
    run_until_idle(world);
    assert_eq!(world.requests_sent, sent, "a new leader finds something to write");
}
