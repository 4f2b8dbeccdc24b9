//! Records who submitted a job in the annotation `berth.dev/user`, and keeps others from setting or changing it.

use axum::Json;
use axum::extract::State;
use berth_api::config::Settings;
use berth_api::json::{annotation, annotation_path, controller_of, put_annotation};
use berth_api::paths::group_of;
use berth_api::problem::Problems;
use berth_api::{aggregated, keys, resources, user};
use berth_model::jobs::{JobKind, Owners, is_gated_by_parent, queue};
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use serde_json::Value;

use super::review::{LookupError, Response, Review};
use super::rights::is_master;
use super::{Context, Shared};

fn user_of(object: &Value) -> Option<&str> {
    annotation(object, keys::USER)
}

/// Returns a warning if the object had named somebody else.
pub(super) fn set_user(object: &mut Value, user: Option<&str>) -> Option<String> {
    let named =
        user_of(object).filter(|named| Some(*named) != user && controller_of(object).is_none()).map(str::to_owned);
    match (user, object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut)) {
        (Some(user), _) => put_annotation(object, "", keys::USER, user),
        (None, Some(annotations)) => _ = annotations.remove(keys::USER),
        (None, None) => {}
    }
    Some(format!("{} is set to {:?}, since you may not submit jobs for {:?}", keys::USER, user?, named?))
}

/// Whether the object gets a Workload, or is a pod of a set that does. Its namespace must be managed.
pub(super) fn is_queued(kind: &JobKind, job: &Value, settings: &Settings) -> bool {
    is_gated_by_parent(job) || kind.is_queued(job, settings)
}

impl Context {
    async fn may(
        &self,
        review: &Review,
        verb: &str,
        [group, resource, subresource, name]: [&str; 4],
    ) -> Result<bool, String> {
        let [namespace, verb, group, resource, subresource, name] =
            [review.namespace(), verb, group, resource, subresource, name].map(|text| Some(text.to_owned()));
        let action =
            ResourceAttributes { namespace, verb, group, resource, subresource, name, ..ResourceAttributes::default() };
        self.rights.allow(&self.client, review.sender(), action).await
    }

    /// Whether the sender is the controller of the object's owner, going by the right to update that owner's status.
    /// None if the object has no owner of a kind that Berth knows.
    async fn is_from_owner(&self, review: &Review, object: &Value) -> Result<Option<bool>, String> {
        let Some(owner) = controller_of(object) else { return Ok(None) };
        let [api_version, kind] = ["apiVersion", "kind"].map(|field| owner[field].as_str().unwrap_or_default());
        let plural = match JobKind::of(api_version, kind) {
            Some(kind) => kind.plural,
            None if (api_version, kind) == ("apps/v1", "ReplicaSet") => "replicasets",
            None => return Ok(None),
        };
        self.may(review, "update", [group_of(api_version), plural, "status", ""]).await.map(Some)
    }

    /// The user that the object names, if the sender may submit jobs for that user. Otherwise the sender.
    async fn submitter(&self, review: &Review) -> Result<Option<String>, String> {
        let sender = review.sender().username.as_deref().filter(|_| !is_master(review.sender()));
        let is_allowed = match user_of(review.object()).filter(|named| Some(*named) != sender) {
            Some(named) => self.may(review, user::SET_VERB, [aggregated::GROUP, user::USERS, "", named]).await?,
            None => false,
        };
        let named = user_of(review.object()).filter(|named| is_allowed && !named.is_empty());
        Ok(named.or(sender).map(str::to_owned))
    }

    /// The user of a new queued job. A job that an operator makes for another job has that job's user.
    pub(super) async fn user_of_new_job(
        &self,
        review: &Review,
        owners: Option<&Owners>,
    ) -> Result<Option<String>, String> {
        match owners {
            Some(owners) if self.is_from_owner(review, review.object()).await? == Some(true) => {
                Ok(user_of(&owners.queued).map(str::to_owned))
            }
            _ => self.submitter(review).await,
        }
    }

    /// Kueue's webhook configurations, unlike Berth's, also send Berth's own writes here.
    fn is_from_berth(&self, review: &Review) -> bool {
        let own_accounts = format!("system:serviceaccount:{}:", self.settings().namespace);
        review.sender().username.as_ref().is_some_and(|name| name.starts_with(&own_accounts))
    }

    /// Gives a job its user when an update puts it in a queue, and puts the user back if an update leaves it out, as
    /// `kubectl replace` does. Returns a warning if the job had named somebody else.
    pub(super) async fn keep_user(
        &self,
        kind: &JobKind,
        review: &Review,
        (job, old): (&mut Value, &Value),
    ) -> Result<Option<String>, String> {
        let settings = &self.settings();
        let user = match (is_queued(kind, old, settings), is_queued(kind, job, settings)) {
            (true, _) if user_of(job).is_none() => user_of(old).map(str::to_owned),
            (false, true) => self.submitter(review).await?,
            _ => return Ok(None),
        };
        Ok(set_user(job, user.as_deref()))
    }

    /// Whether the job's queue limits or ranks this user.
    fn has_rules_for(&self, user: &str, namespace: &str, job: &Value) -> bool {
        self.cache.snapshot().zip(queue(job)).is_some_and(|(snapshot, local)| {
            let shared = snapshot.catalog.local_queue(namespace, local).map_or("", |queue| &queue.spec.cluster_queue);
            snapshot.catalog.user((namespace, local), shared, Some(&user.into())).is_some()
        })
    }

    /// Whoever may admit Workloads is a controller or an administrator, and makes them for others.
    async fn may_admit(&self, review: &Review) -> Result<bool, String> {
        Ok(self.is_from_berth(review)
            || self.may(review, "update", [resources::GROUP, "workloads", "status", ""]).await?)
    }

    /// The user of a new Workload.
    pub(super) async fn user_of_new_workload(&self, review: &Review) -> Result<Option<String>, String> {
        if self.may_admit(review).await? {
            Ok(user_of(review.object()).map(str::to_owned))
        } else {
            self.submitter(review).await
        }
    }

    pub(super) async fn check_user_of_workload(&self, review: &Review) -> Result<Problems, String> {
        match review.old_object().filter(|old| user_of(old) != user_of(review.object())) {
            Some(old) if !self.may_admit(review).await? => Ok(unchangeable(review, old)),
            _ => Ok(Problems::default()),
        }
    }

    /// The job's namespace must be managed.
    pub(super) async fn check_user_of_job(
        &self,
        kind: &JobKind,
        review: &Review,
        settings: &Settings,
    ) -> Result<Problems, String> {
        let (job, mut problems) = (review.object(), Problems::default());
        match review.old_object() {
            Some(old) if is_queued(kind, old, settings) || !is_queued(kind, job, settings) => {
                if user_of(old) == user_of(job) || self.is_from_berth(review) {
                    return Ok(problems);
                }
                // The annotation of a child decides nothing, and some operators overwrite their children's annotations.
                let is_free = queue(old).is_none()
                    && self.is_from_owner(review, old).await?.unwrap_or(!is_queued(kind, old, settings));
                return Ok(if is_free { problems } else { unchangeable(review, old) });
            }
            // The mutating webhook has given a child its owner's user.
            None if controller_of(job).is_some() || !is_queued(kind, job, settings) => return Ok(problems),
            _ => {}
        }
        // The job may have got its queue label after the mutating webhook saw it, or without that webhook.
        match (user_of(job), self.submitter(review).await?) {
            (Some(named), submitter) if submitter.as_deref() != Some(named) => {
                problems.invalid(
                    annotation_path(keys::USER),
                    named,
                    "is not you, and you may not submit jobs for others; remove it",
                );
            }
            (None, Some(sender)) if self.has_rules_for(&sender, review.namespace(), job) => {
                problems.invalid(
                    annotation_path(keys::USER),
                    "",
                    format!("is needed in a queue that limits or ranks its users; set it to {sender:?}"),
                );
            }
            _ => {}
        }
        Ok(problems)
    }
}

fn unchangeable(review: &Review, old: &Value) -> Problems {
    let way_out = user_of(old).map_or("leave it out".to_owned(), |user| format!("keep it as {user:?}"));
    let (mut problems, why) =
        (Problems::default(), format!("says who submitted the job, and cannot change; {way_out}"));
    problems.invalid(annotation_path(keys::USER), &user_of(review.object()).unwrap_or_default(), why);
    problems
}

pub(super) async fn mutate_update(State(context): Shared, Json(review): Json<Review>) -> Result<Response, LookupError> {
    let (job, settings) = (review.object(), &context.settings());
    let kind = JobKind::of_object(job).filter(|kind| kind.is_followed(settings));
    let Some((kind, old)) = kind.zip(review.old_object()) else { return Ok(review.allow()) };
    let is_managed = context.cache.namespace_policy(review.namespace(), settings, &context.client).await?.is_managed;
    let mut job = job.clone();
    let warning = if is_managed { context.keep_user(kind, &review, (&mut job, old)).await? } else { None };
    Ok(review.mutate(|object| *object = job).with_warnings(warning.as_slice()))
}
