//! Runs the engine on a virtual clock, on the same YAML that a cluster would be given.

mod input;
mod report;
mod run;
#[cfg(test)]
mod tests;
mod usage;

pub use input::{File, InputError, Scenario};
pub use report::{Outcome, Preemption, QueueReport, Report, ResourceReport, Seconds, Summary, WorkloadReport};
pub use run::{Unsound, run};

/// How far a stage has come: the part that is done, and the whole.
pub type Progress<'a> = &'a mut dyn FnMut(u64, u64);
