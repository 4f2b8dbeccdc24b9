//! What becomes of a request between the controller and the API server.

use std::time::Duration;

use serde_json::json;

use super::coverage::{Fault, Milestone};
use super::process::ProcessId;
use super::server::route;
use super::world::{Action, Author, Millis, SECOND, World};
use crate::queue::Ticket;
use crate::request::{Outcome, Request};

/// No request lands later than this after it was sent.
const TIMEOUT: Millis = 30 * SECOND;
const LATENCY: Millis = 60;

impl World {
    pub(super) fn send(&mut self, id: ProcessId, ticket: Ticket, request: Request) {
        self.trace(format_args!("process {id} sends {:?} {}", request.verb, request.path));
        self.requests_sent += 1;
        self.checkers.order.note_attempt(&request);
        let unknown = |why: &str| Outcome::Unknown(why.to_owned());
        let (outcome, patience, landing) = if self.strikes(Fault::TooManyRequests) {
            (Outcome::Throttled(Duration::from_secs(1)), LATENCY, None)
        } else if self.strikes(Fault::Refusal) {
            self.checkers.order.excuse(&request);
            (Outcome::Refused("a policy forbids it".to_owned()), LATENCY, None)
        } else if self.strikes(Fault::ServerError) {
            (unknown("internal error"), LATENCY, self.dice.percent(50).then_some(LATENCY))
        } else if self.strikes(Fault::LostRequest) {
            (unknown("no answer"), TIMEOUT, None)
        } else if self.strikes(Fault::LostReply) {
            (unknown("no answer"), TIMEOUT, Some(LATENCY))
        } else if self.strikes(Fault::LateWrite) {
            (unknown("connection reset"), LATENCY, Some(TIMEOUT))
        } else {
            return self.plan_landing(LATENCY, request, Some((id, ticket)));
        };
        if let Some(longest) = landing {
            self.plan_landing(longest, request, None);
        }
        let delay = self.dice.delay(patience);
        self.plan(delay, Action::Reply(id, ticket, outcome));
    }

    fn plan_landing(&mut self, longest: Millis, request: Request, caller: Option<(ProcessId, Ticket)>) {
        let delay = self.dice.delay(longest);
        self.last_landing = self.last_landing.max(self.now + delay);
        self.plan(delay, Action::Land(request, caller));
    }

    pub(super) fn land(&mut self, request: &Request, caller: Option<(ProcessId, Ticket)>) {
        if self.leader.is_none() && self.dice.percent(50) {
            return;
        }
        if let Some((source, name, _)) = route(&request.path)
            && self.strikes(Fault::RivalWrite)
        {
            let mark = json!({"metadata": {"labels": {"touched": self.now.to_string()}}});
            self.edit(Author::Cluster, (source, name), &mark);
        }
        let outcome = self.server.serve(request);
        self.publish(Author::Berth);
        if matches!(outcome, Outcome::Conflict) {
            self.trace(format_args!("conflict: {:?} {}", request.verb, request.path));
            self.coverage.reach(Milestone::Conflict);
        }
        if let Some((id, ticket)) = caller {
            let delay = self.dice.delay(LATENCY);
            self.plan(delay, Action::Reply(id, ticket, outcome));
        }
    }

    pub(super) fn reply(&mut self, id: ProcessId, ticket: Ticket, outcome: Outcome) {
        let Some(process) = self.processes.get_mut(&id) else { return };
        process.under_way -= 1;
        process.controller.finish_request(ticket, outcome, self.server.now);
        self.wake_soon(id);
    }
}
