//! The webhooks for jobs of every kind.

use axum::Json;
use axum::extract::State;
use berth_api::config::Settings;
use berth_api::json::{annotation, controller_of, label};
use berth_api::keys;
use berth_model::catalog::{Catalog, NamespacePolicy};
use berth_model::jobs::{
    JobKind, Owners, POD, Reapplication, default_job, gate_surplus_pod, is_gated_by_parent, is_queued_separately,
    prepare_child, queue, validate_job, workload_of_pod,
};
use berth_model::multikueue::claim_job;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::cache::LOOKUP_TIMEOUT;
use super::pod_edits::{is_imported, read_workload};
use super::review::{LookupError, Response, Review};
use super::users::{is_queued, set_user};
use super::{Context, Shared, unqueued, warnings};
use crate::client::{found, with_timeout};
use crate::managed_fields::without_managed_fields;
use crate::object::Meta;
use crate::owner_chain::queued_ancestor;
use crate::watched_kind::WatchedKind;

impl Context {
    /// Whether a new object without a queue label could be the child of a queued job. Finding out costs a request. So
    /// this rules out the pods of admitted jobs, of Deployments and of StatefulSets, and namespaces without a
    /// LocalQueue.
    fn may_inherit_a_queue(&self, review: &Review, namespace_policy: NamespacePolicy) -> bool {
        let (job, namespace) = (review.object(), review.namespace());
        let has_queues =
            || self.cache.snapshot().is_none_or(|known| known.catalog.local_queues.contains_key(namespace));
        let is_of_job = controller_of(job).is_some_and(|owner| owner["apiVersion"] != "apps/v1");
        // The kind is checked because KubeRay's Redis cleanup Job has the labels and the annotations of an admitted
        // pod.
        let is_admitted_pod = job["kind"] == POD.kind && workload_of_pod(job).is_some();
        review.old_object().is_none() && namespace_policy.is_managed && is_of_job && !is_admitted_pod && has_queues()
    }

    /// Gives a new job that names no WorkloadPriorityClass the one named `default`, if that exists.
    async fn default_priority_class(&self, job: &mut Value, settings: &Settings) -> Result<(), String> {
        const DEFAULT: &str = "default";
        if !settings.features().default_priority_class
            || label(job, keys::PRIORITY_CLASS).is_some_and(|name| !name.is_empty())
        {
            return Ok(());
        }
        let request = http::Request::get(WatchedKind::WorkloadPriorityClass.path("", DEFAULT)).body(Vec::new());
        let lookup = async { found(self.client.request::<IgnoredAny>(request.map_err(kube::Error::HttpError)?).await) };
        let class = with_timeout(LOOKUP_TIMEOUT, lookup)
            .await
            .map_err(|why| format!("cannot read the default WorkloadPriorityClass: {why}"))?;
        if class.is_some() {
            job["metadata"]["labels"][keys::PRIORITY_CLASS] = DEFAULT.into();
        }
        Ok(())
    }

    /// Restores what the admission added to a running job's templates, if an update drops it.
    async fn keep_admission(&self, kind: &'static JobKind, review: &Review, old: &Value) -> Response {
        let Some(update) = Reapplication::of(kind, review.object(), old, &Catalog::new(self.settings())) else {
            return review.allow();
        };
        let workload = read_workload(self, review.namespace(), update.workload().unwrap_or_default()).await;
        review.mutate(|job| update.mend(job, workload.ok().flatten().as_ref()))
    }

    /// None unless the object has a queued ancestor, and is not queued separately from it.
    async fn owners(&self, review: &Review, settings: &Settings) -> Result<Option<Owners>, String> {
        let meta = Meta::deserialize(&review.object()["metadata"]).ok();
        let owner = meta.and_then(|meta| meta.controller().cloned());
        let Some(owner) = owner.filter(|_| !is_queued_separately(review.object(), settings)) else { return Ok(None) };
        let (kind, name) = (owner.kind.clone(), owner.name.clone());
        let failed = |why: &str| format!("cannot find out whether its owner, {kind} {name:?}, is queued: {why}");
        let lookup = queued_ancestor(&self.client, settings, (review.namespace(), owner));
        let found = with_timeout(LOOKUP_TIMEOUT, lookup).await.map_err(|why| failed(&why))?;
        Ok(found.map(|found| Owners {
            parent: without_managed_fields(&found.parent.json),
            queued: without_managed_fields(&found.queued.json),
        }))
    }
}

pub(super) async fn mutate(State(context): Shared, Json(review): Json<Review>) -> Result<Response, LookupError> {
    let (old, namespace, settings) = (review.old_object(), review.namespace(), &context.settings());
    let Some(kind) = JobKind::of_object(review.object()).filter(|kind| kind.is_followed(settings)) else {
        return Ok(review.allow());
    };
    if let Some(old) = old.filter(|_| kind.has_mutable_templates) {
        return Ok(context.keep_admission(kind, &review, old).await);
    }
    let namespace_policy = context.cache.namespace_policy(namespace, settings, &context.client).await?;
    let needs_owners = namespace_policy.depends_on_ancestors(review.object(), settings)
        || context.may_inherit_a_queue(&review, namespace_policy);
    let owners = if needs_owners { context.owners(&review, settings).await? } else { None };
    let mut job = review.object().clone();
    let is_child =
        owners.as_ref().is_some_and(|owners| old.is_some() || prepare_child(kind, &mut job, owners, settings));
    let is_for_queue = kind != POD || namespace_policy.depends_on_ancestors(&job, settings);
    if old.is_none() && !is_child && namespace_policy.is_managed && is_for_queue && kind.is_enabled(settings) {
        context.default_priority_class(&mut job, settings).await?;
    }
    default_job(kind, (&mut job, old), (namespace_policy, is_child), settings);
    let may_be_sent = old.is_none()
        && !is_child
        && namespace_policy.is_managed
        && kind.managed_by.is_some()
        && settings.multikueue.is_some()
        && kind.is_queued(&job, settings);
    if let Some(local) = queue(&job).filter(|_| may_be_sent && label(&job, keys::ORIGIN).is_none())
        && context.dispatches(namespace, local).await
    {
        claim_job(kind, &mut job);
    }
    let pod_set = workload_of_pod(&job).zip(label(&job, keys::POD_SET)).filter(|_| kind == POD && old.is_none());
    if pod_set.is_some_and(|(workload, pod_set)| context.cache.is_full((namespace, workload), pod_set)) {
        gate_surplus_pod(&mut job);
    }
    let warning = match owners {
        _ if !namespace_policy.is_managed => None,
        _ if let Some(old) = old => context.keep_user(kind, &review, (&mut job, old)).await?,
        Some(owners) if is_child && !is_gated_by_parent(&job) => {
            set_user(&mut job, annotation(&owners.queued, keys::USER))
        }
        _ if !is_queued(kind, &job, settings) => None,
        None if is_gated_by_parent(&job) => {
            let owners = context.owners(&review, settings).await?;
            set_user(&mut job, context.user_of_new_job(&review, owners.as_ref()).await?.as_deref())
        }
        owners => set_user(&mut job, context.user_of_new_job(&review, owners.as_ref()).await?.as_deref()),
    };
    Ok(review.mutate(|object| *object = job).with_warnings(warning.as_slice()))
}

pub(super) async fn validate(State(context): Shared, Json(review): Json<Review>) -> Result<Response, LookupError> {
    let (job, old, settings) = (review.object(), review.old_object(), &context.settings());
    let Some(kind) =
        JobKind::of_object(review.object()).filter(|kind| kind.is_followed(settings) || queue(job).is_some())
    else {
        return Ok(review.allow());
    };
    let namespace_policy = context.cache.namespace_policy(review.namespace(), settings, &context.client).await?;
    if kind.is_followed(settings) && namespace_policy.is_managed {
        let problems = context.check_user_of_job(kind, &review, settings).await?;
        if !problems.is_empty() {
            return Ok(review.validate(problems, || None));
        }
    }
    let problems = if kind.is_followed(settings) {
        let is_imported = kind == POD && is_imported(&context, &review).await?;
        validate_job(kind, job, old.filter(|_| !is_imported), namespace_policy, settings)
    } else {
        Default::default()
    };
    let unqueued = unqueued::warning(kind, &review, namespace_policy, settings);
    // The child of a queued job is covered by that job. The owners are looked up only if the child would get a denial
    // or a warning.
    let may_be_child =
        unqueued.is_some() || (!problems.is_empty() && namespace_policy.depends_on_ancestors(job, settings));
    if may_be_child && namespace_policy.is_managed && context.owners(&review, settings).await?.is_some() {
        return Ok(review.allow());
    }
    if let Some(warning) = unqueued.filter(|_| problems.is_empty()) {
        context.report_unqueued(kind, &review, &warning);
        return Ok(review.allow().with_warnings(&[warning]));
    }
    let is_new = old.is_none()
        && namespace_policy.is_managed
        && kind.asks_for_queue(queue(job).is_some(), settings)
        && kind.is_enabled(settings);
    Ok(review
        .validate(problems, || Some(warnings::for_job(&*context.cache.snapshot().filter(|_| is_new)?, kind, &review))))
}
