//! The message of a Workload that waits for another job.

use std::fmt;

use berth_api::keys;
use berth_engine::{Awaited, DependencyProblem, UnmetDependency};

use crate::dependencies::job_of_key;

/// The most jobs of a cycle that are named.
const MAX_NAMED: usize = 8;

pub(super) fn write(f: &mut fmt::Formatter<'_>, unmet: &UnmetDependency) -> fmt::Result {
    let (job, after) = (job_of_key(&unmet.dependency.job), keys::AFTER);
    let (verb, other_outcome) = match unmet.dependency.awaited {
        Awaited::Succeeded => ("succeed", "failed"),
        Awaited::Failed => ("fail", "succeeded"),
        Awaited::Ended => ("end", "ended"),
        Awaited::Started => ("start", "ended"),
    };
    match &unmet.problem {
        Some(DependencyProblem::OtherOutcome) => {
            write!(f, "It waits for {job} to {verb} ({after}), but that job has {other_outcome}")
        }
        Some(DependencyProblem::Cycle(jobs)) => {
            // Every process names the same job first, wherever it has found the cycle.
            let first = (0..jobs.len()).min_by_key(|index| &jobs[*index]).unwrap_or(0);
            let named = jobs.iter().cycle().skip(first).take(MAX_NAMED.min(jobs.len() + 1)).map(|job| job_of_key(job));
            let rest = if jobs.len() < MAX_NAMED { "" } else { ", and so on" };
            write!(
                f,
                "These jobs wait for each other in a cycle ({after}): {}{rest}",
                Vec::from_iter(named).join(" waits for ")
            )
        }
        None => {
            let missing = if unmet.is_missing { ", which does not exist yet" } else { "" };
            let others = if unmet.has_others { ", and for other jobs" } else { "" };
            write!(
                f,
                "Waiting for {job}{missing}{} to {verb}{others} ({after})",
                if unmet.is_missing { "," } else { "" }
            )
        }
    }
}
