//! Finds what a Workload stands for.

use std::sync::LazyLock;
use std::time::Duration;

use berth_model::jobs::{JobKind, POD, SuspendMode};
use jiff::Timestamp;

use super::jobs::JobRecord;
use super::workloads::WorkloadRecord;
use super::{Id, State};
use crate::lifecycle::owner::{Owner, OwnerJob, OwnerPods};
use crate::lifecycle::pod_group::PodGroupSummary;
use crate::lifecycle::{StoredWorkload, after};

/// How long the watch gets to show the pods of a new Workload.
const POD_PATIENCE: Duration = Duration::from_secs(10);

static NO_PODS: LazyLock<PodGroupSummary> = LazyLock::new(PodGroupSummary::default);
static ALL_PODS_MISSING: LazyLock<PodGroupSummary> =
    LazyLock::new(|| PodGroupSummary { has_missing_pods: true, ..PodGroupSummary::default() });

impl StoredWorkload {
    /// The kind of its job, its set or its pods.
    pub(super) fn job_kind(&self) -> Option<&'static JobKind> {
        if self.pods_expected_until().is_some() {
            return Some(POD);
        }
        self.owner().or(self.meta.owner_references.first().filter(|_| self.is_group))?.job_kind()
    }

    pub(super) fn is_upgraded_by_second_cluster(&self) -> bool {
        self.job_kind().is_some_and(|kind| kind.kind == "RayService")
    }

    pub(super) fn pods_are_due_at(&self) -> Timestamp {
        after(self.meta.created_at(), POD_PATIENCE)
    }
}

impl State {
    /// The kind of the Workload's owner, if Berth queues it. Pods are seen to their end even if they are no longer.
    pub(super) fn queued_kind(&self, stored: &StoredWorkload) -> Option<&'static JobKind> {
        let settings = &self.catalog.settings;
        let is_queued =
            |kind: &&JobKind| *kind == POD || settings.platform.job_kinds_can_change() || kind.is_enabled(settings);
        stored.job_kind().filter(is_queued).filter(|kind| kind.suspend_mode != SuspendMode::GateEachPod)
    }

    pub(super) fn unreadable_kind(&self, stored: &StoredWorkload) -> Option<&'static JobKind> {
        (!self.feeds.are_all_readable()).then(|| self.queued_kind(stored).filter(|kind| !self.can_read(kind)))?
    }

    pub(super) fn job_of(&self, stored: &StoredWorkload) -> Option<(Id, &JobRecord)> {
        let id = *self.job_by_uid.get(&stored.owner()?.uid)?;
        Some((id, &**self.jobs.get(&id).filter(|job| job.meta.namespace == stored.meta.namespace)?))
    }

    pub(super) fn owner(&self, id: Id, record: &WorkloadRecord) -> Owner<'_> {
        let (stored, kind) = (&record.stored, self.queued_kind(&record.stored));
        if self.unreadable_kind(stored).is_some() || (kind == Some(POD) && self.feeds.awaits_first_pods()) {
            return Owner::External { has_controller: true };
        }
        let job = self.job_of(stored).filter(|_| kind.is_some());
        let lacking = if job.is_some() || record.owner_is_gone { Owner::Gone } else { Owner::NotObserved };
        match (kind.map(|kind| kind.suspend_mode), job.filter(|(_, job)| !job.meta.is_deleting())) {
            (Some(SuspendMode::Field(_)), Some((job_id, job))) => Owner::Job(OwnerJob {
                digest: &job.digest,
                has_no_write_in_flight: !self.exchanges.is_unsettled(job_id),
                needs_workload: self.workload_of(job) == Some(id) || self.is_wanted_growth(id, stored, job),
                has_ready_children: self.has_ready_children(job),
            }),
            (Some(SuspendMode::Field(_)), None) => lacking,
            (Some(SuspendMode::GatePodGroups), Some((_, set))) => Owner::Pods(OwnerPods {
                summary: self.gangs.of(&stored.meta.key()).and_then(|gang| gang.summary.as_ref()).unwrap_or(&NO_PODS),
                digest: Some(&set.digest),
                belongs_to_set: true,
                needs_workload: set.group_of(stored).is_some()
                    && (stored.admission().is_some() || self.is_queued(set) != Some(false)),
            }),
            (Some(SuspendMode::GatePodGroups), None) => {
                self.pods_of(stored).filter(|pods| pods.summary.is_active).map_or(lacking, Owner::Pods)
            }
            _ => self.pods_of(stored).map_or_else(
                || self.without_pods(record, kind),
                |pods| {
                    let PodGroupSummary { are_all_gone, is_active, outcome, .. } = pods.summary;
                    let has_had_pods = stored.was_made_for_job
                        || !stored.meta.owner_references.is_empty()
                        || stored.pods_expected_until().is_some();
                    if *are_all_gone && !is_active && outcome.is_none() && has_had_pods {
                        Owner::Gone
                    } else {
                        Owner::Pods(pods)
                    }
                },
            ),
        }
    }

    fn pods_of(&self, stored: &StoredWorkload) -> Option<OwnerPods<'_>> {
        let gang = self.gangs.of(&stored.meta.key())?;
        let digest = gang.representative.and_then(|pod| self.jobs.get(&pod)).map(|pod| &pod.digest);
        Some(OwnerPods { summary: gang.summary.as_ref()?, digest, belongs_to_set: false, needs_workload: true })
    }

    fn without_pods(&self, record: &WorkloadRecord, kind: Option<&JobKind>) -> Owner<'_> {
        let (stored, integrations) = (&record.stored, &self.catalog.settings.integrations);
        let owners = &stored.meta.owner_references;
        if let Some(until) = stored.pods_expected_until() {
            if until <= self.now || self.catalog.terminating_namespaces.contains(&*stored.meta.namespace) {
                return Owner::Gone;
            }
            return Owner::Pods(OwnerPods {
                summary: &ALL_PODS_MISSING,
                digest: None,
                belongs_to_set: false,
                needs_workload: true,
            });
        }
        if kind.is_some() && (stored.was_made_for_job || stored.is_group) {
            return if record.owner_is_gone || stored.pods_are_due_at() <= self.now {
                Owner::Gone
            } else {
                Owner::NotObserved
            };
        }
        let claims = |job: &&JobRecord| {
            job.digest.prebuilt_workload.as_ref() == Some(&stored.meta.name)
                && job.membership.is_none()
                && !job.meta.is_deleting()
                && self.is_queued(job) == Some(true)
        };
        let claimant =
            || self.links.to(&stored.meta.key()).filter_map(|id| self.jobs.get(&id).map(|job| &**job)).find(claims);
        match stored.is_adoptable().then(claimant).flatten() {
            Some(job) => Owner::Adopter(job.digest.kind, &job.meta),
            None if owners.is_empty() && (stored.was_made_for_job || record.owner_is_gone) => Owner::Gone,
            None if owners.is_empty() => Owner::None,
            None => Owner::External {
                has_controller: owners.iter().any(|owner| integrations.is_external(&owner.api_version, &owner.kind)),
            },
        }
    }

    fn is_wanted_growth(&self, id: Id, stored: &StoredWorkload, job: &JobRecord) -> bool {
        self.predecessor(stored).is_some_and(|(before, WorkloadRecord { stored: holder, .. })| {
            self.workload_of(job) == Some(before)
                && holder.may_run()
                && holder.is_outgrown_by(&job.digest, &self.catalog)
                && self.successors(holder).next().is_some_and(|(first, _)| first == id)
                && job.digest.matches(&stored.spec, None)
                && !stored.meta.is_deleting()
        })
    }
}
