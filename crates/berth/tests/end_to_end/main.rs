//! The real `berth` binary, with real Jobs, on the sandbox's control plane.
#![cfg(test)]

mod admission;
mod api;
mod checks;
mod configuration;
mod editing;
mod eviction;
mod outages;
mod quantities;
mod sandbox;
mod support;
