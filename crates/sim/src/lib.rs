//! Runs the engine on a virtual clock, on the same YAML that a cluster would be given.

mod dependencies;
mod idleness;
mod input;
mod intake;
mod report;
mod run;
mod scheduler;
#[cfg(test)]
mod tests;
mod usage_store;
mod utilization;

pub use input::{Customization, Extras, File, InputError, NodeList, Scenario, Trace};
pub use report::{
    Comparison, Figures, Measure, NodeReport, Outcome, Preemption, QueueReport, Report, ResourceReport, Seconds, Size,
    SizeClass, SizeFigures, Summary, Team, TeamFigures, Waits, WaitsBySize, WorkloadReport,
};
pub use run::{AuditError, run};

/// A progress callback. It is given the amount of work that is done, and the total.
pub type Progress<'a> = &'a mut dyn FnMut(u64, u64);
