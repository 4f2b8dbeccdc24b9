//! Which jobs a query asks for, leaving their state aside.

use berth_report::answers::JobsQuery;

use crate::lifecycle::conditions::finished;
use crate::query::job_state::{live_pods, own_pods, possible_flavors};
use crate::query::names::{job_title, title};
use crate::query::{View, WorkloadView};
use crate::store::JobRecord;

pub(super) struct Filter<'a> {
    query: &'a JobsQuery,
    words: Vec<String>,
}

/// The job as `namespace/kind/name` and as `namespace/name`.
fn spellings(namespace: &str, title: &str) -> String {
    format!("{namespace}/{title} {namespace}/{}", title.split_once('/').map_or(title, |(_, name)| name))
}

impl<'a> Filter<'a> {
    pub(super) fn of(query: &'a JobsQuery) -> Self {
        Self {
            query,
            words: query.search.iter().flat_map(|search| search.split_whitespace()).map(str::to_lowercase).collect(),
        }
    }

    /// Kubernetes' names are in lower case.
    fn finds(&self, names: impl FnOnce() -> String) -> bool {
        self.words.is_empty() || {
            let names = names();
            self.words.iter().all(|word| names.contains(word))
        }
    }

    pub(super) fn accepts_workload(&self, view: &View, WorkloadView { stored, entry, .. }: WorkloadView) -> bool {
        let JobsQuery { user, cluster_queue, flavor, node, workload, .. } = self.query;
        let has_flavor = |flavor: &str| {
            stored.assigned_flavors().any(|assigned| assigned == flavor)
                || entry
                    .pending_workload()
                    .is_some_and(|queued| possible_flavors(view.store, queued).any(|name| **name == *flavor))
        };
        let is_on = |node: &str| live_pods(view.store, stored).any(|pod| pod.digest.node.as_deref() == Some(node));
        // A slice of an elastic job that a larger slice has replaced is no ended job.
        !stored.has_finished_as(finished::REPLACED)
            && user.as_deref().is_none_or(|name| stored.spec.user.as_deref() == Some(name))
            && workload.as_deref().is_none_or(|name| name == &*stored.meta.name)
            && cluster_queue.as_deref().is_none_or(|name| view.store.cluster_queue_of(stored) == Some(name))
            && flavor.as_deref().is_none_or(has_flavor)
            && node.as_deref().is_none_or(is_on)
            && self.finds(|| {
                let group =
                    view.store.pod_groups.named(&stored.meta.key()).into_iter().flat_map(|group| &group.members);
                let pods = group.filter_map(|pod| view.store.jobs.queued_pod(*pod)).map(|pod| &*pod.meta.name);
                let others = Vec::from_iter(pods.chain([&*stored.meta.name])).join(" ");
                format!("{} {others}", spellings(&stored.meta.namespace, &title(stored)))
            })
    }

    pub(super) fn accepts_job(&self, view: &View, job: &JobRecord) -> bool {
        let JobsQuery { user, cluster_queue, flavor, node, workload, .. } = self.query;
        let local =
            job.digest.queue.as_ref().and_then(|name| view.store.catalog.local_queue(&job.meta.namespace, name));
        let is_on = |node: &str| own_pods(view.store, job).any(|pod| pod.digest.node.as_deref() == Some(node));
        // A job that has nothing to do with the queues is listed only for someone who looks for it.
        let has_queues = view.store.catalog.local_queues.get(&*job.meta.namespace).is_some_and(|all| !all.is_empty());
        (job.digest.queue.is_some() || has_queues || node.is_some() || !self.words.is_empty())
            && user.as_deref().is_none_or(|name| job.digest.user.as_deref() == Some(name))
            && flavor.is_none()
            && workload.is_none()
            && node.as_deref().is_none_or(is_on)
            && cluster_queue.as_ref().is_none_or(|name| local.is_some_and(|local| local.spec.cluster_queue == *name))
            && self.finds(|| spellings(&job.meta.namespace, &job_title(job)))
    }
}
