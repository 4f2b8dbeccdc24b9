//! The one path from a job to a Workload to the engine's input. The controller, shadow mode, the webhooks' warnings,
//! `berth plan` and the simulator all use it, so they agree on what a job asks for.
//!
//! 1. [`workload_for`] makes the Workload of a job, and [`GroupIntake`] the Workload of a pod group.
//! 2. [`crate::digest::SpecDigest::read`] reduces a Workload to what scheduling needs.
//! 3. [`Intake`] routes the Workload to its ClusterQueue and builds the engine's Workload.

mod engine;
mod job;
mod pod_group;

pub use self::engine::{Intake, Profiles, submitter};
pub use self::job::workload_for;
pub use self::pod_group::{GroupIntake, GroupManifests, GroupMember};
