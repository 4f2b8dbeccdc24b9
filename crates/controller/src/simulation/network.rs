//! What becomes of a request between the driver and the API server.

use std::time::Duration;

use serde_json::json;

use super::api_server::route;
use super::coverage::Milestone;
use super::process::ProcessId;
use super::world::{Author, Event, Millis, World};
use crate::request::{Outcome, Request};
use crate::runtime::driver::Attempt;

/// The longest that a request or a response travels if there is no fault.
const LATENCY: Millis = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    /// Someone else writes to the object first.
    ConcurrentWrite,
    LostResponse,
    LostRequest,
    /// The request fails at once, and is stored later all the same.
    LateWrite,
    TooManyRequests,
    ServerError,
    Refusal,
    LateEvents,
    RepeatedEvent,
    /// A watch breaks, and the kind is listed again.
    MissedEvents,
}

impl Fault {
    pub(super) const ALL: [Self; 10] = [
        Self::ConcurrentWrite,
        Self::LostResponse,
        Self::LostRequest,
        Self::LateWrite,
        Self::TooManyRequests,
        Self::ServerError,
        Self::Refusal,
        Self::LateEvents,
        Self::RepeatedEvent,
        Self::MissedEvents,
    ];
}

/// A request on its way to the API server.
pub(super) struct Transit {
    request: Request,
    /// None if the response will be lost.
    caller: Option<(ProcessId, Attempt)>,
    /// For an urgent request, the term in which it was sent.
    term: Option<u64>,
}

pub(super) fn send(world: &mut World, id: ProcessId, attempt: Attempt, request: Request) {
    world.trace(format_args!("process {id} sends {:?} {}", request.verb, request.path));
    world.requests_sent += 1;
    world.checkers.order.note_attempt(&request);
    let (timeout, term) = (attempt.timeout.as_millis() as Millis, attempt.ticket.is_urgent().then_some(world.term));
    let unknown = |why: &str| Outcome::Unknown(why.to_owned());
    let (outcome, responds_within, lands_within) = if world.injects(Fault::TooManyRequests) {
        (Outcome::Throttled(Duration::from_secs(1)), LATENCY, None)
    } else if world.injects(Fault::Refusal) {
        world.checkers.order.exempt_target_of(&request);
        (Outcome::Refused("a policy forbids it".to_owned()), LATENCY, None)
    } else if world.injects(Fault::ServerError) {
        (unknown("internal error"), LATENCY, world.rng.percent(50).then_some(LATENCY))
    } else if world.injects(Fault::LostRequest) {
        (unknown("no answer"), timeout, None)
    } else if world.injects(Fault::LostResponse) {
        (unknown("no answer"), timeout, Some(LATENCY))
    } else if world.injects(Fault::LateWrite) {
        (unknown("connection reset"), LATENCY, Some(timeout))
    } else {
        return world.schedule_within(LATENCY, Event::Land(Transit { request, caller: Some((id, attempt)), term }));
    };
    if let Some(max) = lands_within {
        world.schedule_within(max, Event::Land(Transit { request, caller: None, term }));
    }
    world.schedule_within(responds_within, Event::Respond(id, attempt, outcome));
}

pub(super) fn land(world: &mut World, Transit { request, caller, term }: Transit) {
    assert!(term.is_none_or(|term| term == world.term), "{} lands under the next leader", request.path);
    // The request may have died with its process.
    if world.leader.is_none() && world.rng.percent(50) {
        return;
    }
    if let Some((kind, name, _)) = route(&request.path)
        && world.injects(Fault::ConcurrentWrite)
    {
        world.patch(Author::Cluster, kind, name, &json!({"metadata": {"labels": {"touched": world.now.to_string()}}}));
    }
    let outcome = world.server.serve(&request);
    world.publish(Author::Berth);
    if matches!(outcome, Outcome::Conflict) {
        world.trace(format_args!("conflict: {:?} {}", request.verb, request.path));
        world.coverage.insert(Milestone::Conflict);
    }
    if let Some((id, attempt)) = caller {
        world.schedule_within(LATENCY, Event::Respond(id, attempt, outcome));
    }
}
