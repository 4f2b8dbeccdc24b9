//! How long recent Workloads ran, to predict how long similar Workloads will.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::sorted_map::mix_hash;
use crate::{Time, Workload};

const RUNS_OF_A_KIND: usize = 16;

/// With more kinds of Workload than this, the half with the oldest last runs is forgotten.
const MAX_KINDS: usize = 8192;

/// The end and the length of each run, the oldest first.
type Runs = Vec<(Time, Time)>;

#[derive(Clone, Default)]
pub struct RuntimeHistory(Arc<FxHashMap<u64, Runs>>);

/// Hashes that similar Workloads share, the most specific first. A user's own runs say most, where users are known.
fn kinds(workload: &Workload) -> impl Iterator<Item = u64> {
    let Workload { queue, account, submitter, time_limit, pod_sets, .. } = workload;
    let sizes = pod_sets.iter().fold(0, |hash, pods| mix_hash((hash, pods.count, &pods.requests)));
    let of_user = [mix_hash((submitter, time_limit, sizes)), mix_hash((submitter, time_limit))];
    let of_queue = [mix_hash((queue, time_limit, account, sizes)), mix_hash((queue, time_limit)), mix_hash(queue)];
    (*submitter != 0).then_some(of_user).into_iter().flatten().chain(of_queue)
}

impl RuntimeHistory {
    /// Runs may be reported in any order, and more than once.
    pub fn note(&mut self, workload: &Workload, [start, end]: [Time; 2]) {
        let (known, run) = (Arc::make_mut(&mut self.0), (end, end.saturating_sub(start).max(0)));
        for kind in kinds(workload) {
            let runs = known.entry(kind).or_default();
            if let Err(index) = runs.binary_search(&run) {
                runs.insert(index, run);
                runs.drain(..runs.len().saturating_sub(RUNS_OF_A_KIND));
            }
        }
        if known.len() > MAX_KINDS {
            let mut by_age = Vec::from_iter(known.iter().map(|(kind, runs)| (runs.last().copied(), *kind)));
            by_age.sort_unstable();
            by_age[..MAX_KINDS / 2].iter().for_each(|(_, kind)| drop(known.remove(kind)));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The expected length: the median of the most similar runs that lasted longer than the Workload has run so far.
    pub(crate) fn expect(&self, workload: &Workload, so_far: Option<Time>) -> Option<Time> {
        kinds(workload).find_map(|kind| {
            let lengths = self.0.get(&kind)?.iter().map(|(_, length)| *length);
            let mut longer = Vec::from_iter(lengths.filter(|length| Some(*length) > so_far));
            longer.sort_unstable();
            longer.get(longer.len() / 2).copied()
        })
    }
}
