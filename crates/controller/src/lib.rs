//! Berth in a cluster: watches in, writes out, the webhooks and the aggregated APIs.
//!
//! [`state`] holds everything that is known and works out every request, with no I/O and no clock of its own. It
//! leaves scheduling to the engine, and each object's next step to [`lifecycle`]. [`runtime`] connects it to the world.

pub mod client;
mod lifecycle;
mod live_settings;
mod managed_fields;
mod metrics;
mod object;
mod openshift;
mod owner_chain;
mod request;
pub mod runtime;
pub mod server;
mod shadow;
#[cfg(test)]
mod simulation;
mod source;
mod state;

pub use openshift::Verbosity;
pub use runtime::{Error, install, run, shadow, wait_for_signal};
