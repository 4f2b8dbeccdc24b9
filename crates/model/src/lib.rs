//! Jobs, pods and queues as Berth understands them. [`intake`] is the path from a job to the engine's input.
//!
//! Nothing here touches the network or reads the clock.

pub mod accounting;
pub mod amounts;
pub mod budget;
pub mod catalog;
pub mod config;
pub mod dependencies;
pub mod devices;
pub mod digest;
pub mod growth;
pub mod history;
pub mod intake;
pub mod jobs;
pub mod multikueue;
pub mod node;
pub mod pending;
pub mod pod;
pub mod provisioning;
pub mod ranks;
pub mod resource_quota;
pub mod sharing;
pub mod unavailable_nodes;
