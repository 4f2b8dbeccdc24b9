//! StatefulSets and LeaderWorkerSets: a Workload for each group, and each pod enrolled in its group.

use std::time::Duration;

use berth_model::jobs::{PodParent, QueuedPod};
use rustc_hash::FxHashSet;

use super::exchange::Move;
use super::jobs::JobRecord;
use super::{Id, State};
use crate::lifecycle::job::priority;
use crate::lifecycle::{Event, StoredWorkload, after};
use crate::request::Request;
use crate::source::Source;

/// How long the watch gets to show the set of a new pod.
const PATIENCE: Duration = Duration::from_secs(10);

impl JobRecord {
    /// Which of this set's groups the Workload is for. None if it has no such group.
    pub(super) fn group_of(&self, stored: &StoredWorkload) -> Option<u32> {
        let groups = self.digest.progress.groups;
        let by_name = || self.digest.kind.group_index((self.meta.identity(), groups), &stored.meta.name);
        stored.group_index.or_else(by_name).filter(|index| *index < groups)
    }
}

impl State {
    pub(super) fn examine_set(&mut self, id: Id) -> Move {
        let set = self.jobs.get(&id).filter(|set| self.is_queued(set) == Some(true) && !set.digest.progress.is_on_hold);
        let Some(set) = set else { return Move::Rest(None) };
        let made: FxHashSet<_> =
            self.workloads_of(&set.meta.uid).filter_map(|(_, own)| set.group_of(&own.stored)).collect();
        let Some(group) = (0..set.digest.progress.groups).find(|group| !made.contains(group)) else {
            return Move::Rest(None);
        };
        match priority(&set.digest, &self.catalog) {
            Ok(priority) => self.create_workload((id, group), priority, None),
            Err(missing) => self.complain(id, missing),
        }
    }

    /// What a set's gated pod needs before it can be started, if anything.
    pub(super) fn enrol(
        &self,
        job: &JobRecord,
        pod: &QueuedPod,
        PodParent { kind, name, index }: &PodParent,
    ) -> Option<Move> {
        let (meta, is_enabled) = (&job.meta, kind.is_enabled(&self.catalog.settings));
        let patience_ends = after(meta.created_at(), PATIENCE);
        if meta.is_deleting() || !self.can_read(kind) {
            return None;
        }
        let set = self.directory.find(Source::of_job(kind), &(meta.namespace.clone(), name.clone()));
        let changes = match set.and_then(|set| self.jobs.get(&set)) {
            Some(set) if self.is_queued(set)? => {
                let index = (*index)?;
                let mut own = self.workloads_of(&set.meta.uid).map(|(_, record)| &record.stored);
                let made =
                    own.find(|stored| set.group_of(stored) == Some(index)).map(|stored| stored.meta.name.to_string());
                job.digest.join_group_patch(
                    pod,
                    &set.digest,
                    &made.unwrap_or_else(|| kind.group_name(set.meta.identity(), index)),
                )
            }
            _ if is_enabled && patience_ends > self.now => return Some(Move::Rest(Some(patience_ends))),
            None if is_enabled => {
                let event = job.event(Event::new("Stopped", "Deleted, since its set is gone"));
                return Some(Move::send(Request::delete(Source::Pod, meta), &meta.resource_version, vec![event]));
            }
            _ => job.digest.release_patch(),
        };
        (!changes.is_empty())
            .then(|| Move::send(Request::patch(Source::Pod, meta, changes), &meta.resource_version, Vec::new()))
    }
}
