//! Berth in a cluster: watches in, writes out, the webhooks and the aggregated APIs.
//!
//! Watch events go into the `store`. The `scheduler` tells the engine of them and holds its decisions. The `reconcilers`
//! turn those into requests, in the order that the `queue` gives. `controller` joins these four, with no I/O and no clock
//! of its own, and `runtime` connects it to the world. `docs/architecture.md` follows a Job through all of them.

mod change;
pub mod client;
mod controller;
mod database;
mod ids;
mod lifecycle;
mod live_settings;
mod managed_fields;
mod metrics;
mod object;
mod openshift;
mod owner_chain;
mod query;
mod queue;
mod reconcilers;
mod remote;
mod request;
pub mod runtime;
mod scheduler;
pub mod server;
mod shadow;
#[cfg(test)]
mod simulation;
mod statistics;
mod store;
mod watched_kind;

pub use openshift::Verbosity;
pub use runtime::{Error, install, run, shadow, wait_for_signal};
