//! The real `berth` binary, with real Jobs, on the sandbox's control plane.
#![cfg(test)]

mod admission;
mod api;
mod capacity;
mod checks;
mod configuration;
mod editing;
mod eviction;
mod outages;
mod provisioning;
mod quantities;
mod sandbox;
mod support;
mod topology;
