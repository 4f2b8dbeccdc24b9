//! Berth's processes. Each runs the real driver; this file stands in for the event loop and for leader election.

use std::sync::Arc;
use std::time::Duration;

use berth_api::config::LeaderElection;

use super::coverage::Milestone;
use super::network;
use super::watches::{self, Watches};
use super::world::{Event, Millis, SECOND, World};
use crate::live_settings::LiveSettings;
use crate::request::Outcome;
use crate::runtime::driver::{Attempt, Driver, Inputs};
use crate::runtime::lease::Leadership;

pub(super) type ProcessId = u64;

/// What can happen to the leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Disruption {
    Crash,
    /// SIGTERM.
    Shutdown,
    /// It runs on, but cannot renew its lease.
    LeaseOutage,
    NewSettings,
}

impl Disruption {
    pub(super) const ALL: [Self; 4] = [Self::Crash, Self::Shutdown, Self::LeaseOutage, Self::NewSettings];
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Standby,
    Leading,
    /// It has not noticed yet that this renewal was its last. Another process may lead already.
    NotRenewedSince(Millis),
    LostLease,
    /// It still renews its lease and takes responses, but takes no turn.
    ShuttingDown,
}

pub(super) struct Process {
    pub(super) driver: Driver,
    pub(super) watches: Watches,
    state: State,
    wake_at: Option<Millis>,
    /// A disruption, and how many turns come before it. It waits so that it hits in the middle of something.
    disruption: Option<(Disruption, u64)>,
    /// When the rate limit will have paid off all requests so far, in microseconds.
    rate_paid_at: u64,
}

fn millis(duration: Duration) -> Millis {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap()
}

fn lease_rules(world: &World) -> &LeaderElection {
    world.scenario.settings.leader_election.as_ref().unwrap()
}

/// Of a leader that is still renewing.
fn last_renewal(world: &World) -> Millis {
    world.now - world.now % millis(lease_rules(world).retry_period)
}

fn spawn(world: &mut World) -> ProcessId {
    let id = world.events_scheduled;
    let process = Process {
        driver: Driver::new(world.settings.clone(), format!("berth-{id}"), world.clocks()),
        watches: Watches::default(),
        state: State::Standby,
        wake_at: None,
        disruption: None,
        rate_paid_at: 0,
    };
    world.processes.insert(id, process);
    watches::restart(world, id, &[]);
    id
}

pub(super) fn elect(world: &mut World) {
    let standby = world.processes.iter().find(|(_, process)| process.state == State::Standby).map(|(id, _)| *id);
    world.coverage.extend(standby.map(|_| Milestone::Failover));
    let id = standby.unwrap_or_else(|| spawn(world));
    world.trace(format_args!("process {id} leads"));
    world.leader = Some(id);
    world.term += 1;
    world.processes.get_mut(&id).unwrap().state = State::Leading;
    wake_after(world, id, 0);
    if world.scenario.has_standby && world.has_faults {
        spawn(world);
    }
}

fn elect_when_lease_expires(world: &mut World) {
    let expiry = last_renewal(world) + millis(lease_rules(world).lease_duration);
    let delay = expiry - world.now + world.rng.delay(2 * SECOND);
    world.schedule(delay, Event::Elect);
}

pub(super) fn disrupt_soon(world: &mut World, disruption: Disruption) {
    let leader = world.leader.and_then(|id| world.processes.get_mut(&id));
    if let Some(leader) = leader.filter(|leader| leader.state == State::Leading) {
        leader.disruption = Some((disruption, world.rng.range(0..=10)));
    }
}

pub(super) fn disrupt(world: &mut World, id: ProcessId, disruption: Disruption) {
    world.trace(format_args!("process {id}: {disruption:?}"));
    match disruption {
        Disruption::Crash => {
            exit(world, id);
            elect_when_lease_expires(world);
        }
        Disruption::Shutdown => {
            world.processes.get_mut(&id).unwrap().state = State::ShuttingDown;
            world.schedule_within(5 * SECOND, Event::Exit(id));
        }
        Disruption::LeaseOutage => {
            let renewed_at = last_renewal(world);
            world.processes.get_mut(&id).unwrap().state = State::NotRenewedSince(renewed_at);
            let left = renewed_at + millis(lease_rules(world).renew_deadline) - world.now;
            let delay = left + world.rng.range(0..=20 * SECOND);
            world.schedule(delay, Event::LoseLease(id));
            elect_when_lease_expires(world);
        }
        Disruption::NewSettings => {
            let must_yield = world.rng.percent(25);
            change_settings(world, must_yield);
        }
    }
}

pub(super) fn change_settings(world: &mut World, must_yield: bool) {
    world.settings = Arc::new(LiveSettings { settings: world.scenario.settings.clone(), must_yield });
    if must_yield {
        world.schedule_within(20 * SECOND, Event::StopYielding);
    }
    Vec::from_iter(world.processes.keys().copied()).into_iter().for_each(|id| wake_soon(world, id));
}

pub(super) fn lose_lease(world: &mut World, id: ProcessId) {
    world.processes.get_mut(&id).unwrap().state = State::LostLease;
    wake_soon(world, id);
}

/// If the driver allows it, the lease is released and the next leader starts at once.
pub(super) fn finish_shutdown(world: &mut World, id: ProcessId) {
    if exit(world, id).driver.is_settled(world.clocks().monotonic) {
        world.schedule_within(SECOND, Event::Elect);
    } else {
        elect_when_lease_expires(world);
    }
}

fn exit(world: &mut World, id: ProcessId) -> Process {
    world.trace(format_args!("process {id} exits"));
    world.leader.take_if(|leader| *leader == id);
    world.processes.remove(&id).unwrap()
}

pub(super) fn respond(world: &mut World, id: ProcessId, attempt: Attempt, outcome: Outcome) {
    let now = world.clocks();
    let Some(process) = world.processes.get_mut(&id) else { return };
    process.driver.finish(attempt, outcome, now);
    wake_soon(world, id);
}

/// All that arrives in the meantime is handled in the same turn, as in the event loop.
pub(super) fn wake_soon(world: &mut World, id: ProcessId) {
    let delay = world.rng.range(0..=3);
    wake_after(world, id, delay);
}

fn wake_after(world: &mut World, id: ProcessId, delay: Millis) {
    let process = world.processes.get_mut(&id).unwrap();
    if process.wake_at.is_none_or(|scheduled| scheduled > world.now + delay) {
        process.wake_at = Some(world.now + delay);
        world.schedule(delay, Event::Wake(id));
    }
}

pub(super) fn wake(world: &mut World, id: ProcessId) {
    let Some(process) = world.processes.get_mut(&id).filter(|process| process.wake_at == Some(world.now)) else {
        return;
    };
    process.wake_at = None;
    match process.disruption.take().filter(|_| world.has_faults) {
        Some((disruption, 0)) => {
            world.coverage.insert(Milestone::Disruption(disruption));
            disrupt(world, id, disruption);
        }
        waiting => process.disruption = waiting.map(|(disruption, turns)| (disruption, turns - 1)),
    }
    let leading_since =
        |renewal| Leadership::Leading { valid_until: world.instant(renewal) + lease_rules(world).renew_deadline };
    let leadership = match world.processes.get(&id).map(|process| process.state) {
        Some(State::Standby) => Leadership::Standby,
        Some(State::Leading) => leading_since(last_renewal(world)),
        Some(State::NotRenewedSince(renewal)) => leading_since(renewal),
        Some(State::LostLease) => Leadership::Lost,
        Some(State::ShuttingDown) | None => return,
    };
    take_turn(world, id, leadership);
}

fn take_turn(world: &mut World, id: ProcessId, leadership: Leadership) {
    let inputs = Inputs { settings: world.settings.clone(), leadership: Some(leadership), was_restored: false };
    let now = world.clocks();
    let driver = &mut world.processes.get_mut(&id).unwrap().driver;
    let Ok(turn) = driver.turn(inputs, || now) else { return drop(exit(world, id)) };
    // These are for the webhooks, which are not simulated.
    driver.controller.take_namespace_policies();
    driver.controller.take_full_pod_sets();
    driver.controller.take_snapshot();
    if turn.has_started_over && world.leader == Some(id) {
        world.coverage.insert(Milestone::StartedOver);
        world.term += 1;
    }
    if let Some(resumable) = &turn.restart_watches {
        watches::restart(world, id, resumable);
    }
    watches::meet_demand(world, id);
    if let Some(delay) = turn.wake_after {
        wake_after(world, id, millis(delay).max(1));
    }
    for (attempt, request) in turn.requests {
        assert_eq!(world.leader, Some(id), "a process sends a request without the lease");
        assert!(!world.settings.must_yield, "a request is sent although another controller runs");
        check_rate(world, id);
        network::send(world, id, attempt, request);
    }
}

/// Counts a request against the limit in `clientConnection`.
fn check_rate(world: &mut World, id: ProcessId) {
    let (limit, now) = (world.scenario.settings.rate_limit.unwrap(), world.now * 1000);
    let (cost, process) = ((1e6 / limit.qps) as u64, world.processes.get_mut(&id).unwrap());
    process.rate_paid_at = process.rate_paid_at.max(now) + cost;
    let tokens_used = (process.rate_paid_at - now).div_ceil(cost);
    assert!(tokens_used <= limit.burst.into(), "requests are sent faster than the rate limit allows");
    world.coverage.extend((tokens_used == u64::from(limit.burst)).then_some(Milestone::RateLimited));
}
