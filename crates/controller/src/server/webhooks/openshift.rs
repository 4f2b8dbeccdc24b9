//! The webhooks for OpenShift AI's workbenches and model servers. They are called rarely, so they read from the API
//! server instead of a cache.

use axum::Json;
use axum::extract::State;
use berth_api::config::Settings;
use berth_api::names;
use berth_install::openshift::enforcement::{IncomingObject, Project, queue_of};
use berth_install::openshift::{DATA_SCIENCE_CLUSTER, HARDWARE_PROFILE, KueueComponent, children, profile};

use super::review::{LookupError, Response, Review};
use super::{Context, Shared};
use crate::client::calls::{application_namespaces, get_any, list_any};
use crate::watched_kind::WatchedKind;

fn arrival<'a>(review: &'a Review, settings: &'a Settings) -> Option<IncomingObject<'a>> {
    Some(IncomingObject { object: review.object(), old: review.old_object(), settings })
        .filter(IncomingObject::needs_enforcement)
}

/// None if the namespace has only the legacy label, and the DataScienceCluster does not honour that label.
async fn project(context: &Context, review: &Review, settings: &Settings) -> Result<Option<Project>, String> {
    let (client, object, namespace) = (&context.client, review.object(), review.namespace());
    names::dns_label(namespace)?;
    let is_managed = context.cache.namespace_policy(namespace, settings, client).await?.is_managed;

    let profile = async {
        let named = profile::referenced_by(object)
            .map(|(profile_namespace, name)| (profile_namespace.unwrap_or(namespace), name));
        // The names become part of a URL. No profile can have an invalid name.
        match named.filter(|(profile_namespace, name)| {
            names::dns_label(profile_namespace).and(names::dns_subdomain(name)).is_ok()
        }) {
            // Berth reads with its own rights, so it must not reveal the profiles of another project.
            Some((profile_namespace, name))
                if profile_namespace == namespace
                    || application_namespaces(client).await?.iter().any(|name| name == profile_namespace) =>
            {
                get_any(client, &HARDWARE_PROFILE.collections(profile_namespace), name).await
            }
            _ => Ok(None),
        }
    };
    let queues = async { list_any(client, &[WatchedKind::LocalQueue.collection(namespace)], Some).await };
    let cluster = async {
        if is_managed && queue_of(object).is_some() {
            return Ok(Vec::new());
        }
        list_any(client, &DATA_SCIENCE_CLUSTER.collections(""), |cluster| Some(KueueComponent::of(&cluster))).await
    };
    let found = tokio::try_join!(profile, queues, cluster);
    let (profile, local_queues, mut components) =
        found.map_err(|why| format!("cannot read the queues and the hardware profile: {why}"))?;
    let component = components.pop();
    let is_enforced = is_managed || KueueComponent::honours_legacy_label(component.as_ref());
    Ok(is_enforced.then(|| Project { namespace: namespace.to_owned(), local_queues, component, profile }))
}

pub(super) async fn mutate(State(context): Shared, Json(review): Json<Review>) -> Result<Response, LookupError> {
    let settings = context.settings();
    let Some(arrival) = arrival(&review, &settings) else { return Ok(review.allow()) };
    let Some(project) = project(&context, &review, &settings).await? else { return Ok(review.allow()) };
    let mut warnings = Vec::new();
    let response = review.mutate(|object| warnings = arrival.apply_defaults(object, &project));
    Ok(response.with_warnings(&warnings))
}

pub(super) async fn validate(State(context): Shared, Json(review): Json<Review>) -> Result<Response, LookupError> {
    let settings = context.settings();
    let Some(arrival) = arrival(&review, &settings) else { return Ok(review.allow()) };
    let Some(project) = project(&context, &review, &settings).await? else { return Ok(review.allow()) };
    Ok(review.validate(arrival.check(&project), || Some(arrival.warnings(&project))))
}

pub(super) async fn mutate_part(State(context): Shared, Json(review): Json<Review>) -> Result<Response, LookupError> {
    let Some((kind, name)) = children::parent_of(review.object()) else { return Ok(review.allow()) };
    let (old, namespace) = (review.old_object(), review.namespace());
    let parent = if children::has_no_ready_pods(old) && names::dns_label(namespace).is_ok() {
        let found = get_any(&context.client, &kind.collections(namespace), name).await;
        found.map_err(|why| format!("cannot find out the queue of its owner, {} {name}: {why}", kind.name))?
    } else {
        None
    };
    Ok(review.mutate(|set| children::inherit_labels(set, old, parent.as_ref())))
}
