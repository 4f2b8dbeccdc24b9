//! Authentication and authorization, both delegated to the API server.

use std::fmt::Debug;
use std::time::Duration;

use berth_api::user::MASTERS;
use http::StatusCode;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kube::{Api, Client, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::ApiError;
use crate::client::with_timeout;

const TIMEOUT: Duration = Duration::from_secs(10);

/// The spec of an access review with only the user's fields set.
pub(super) type User = SubjectAccessReviewSpec;

async fn submit<Review>(client: &Client, review: Review) -> Result<Review, ApiError>
where
    Review: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
{
    let failed =
        |why: &str| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, format!("Berth cannot check your rights: {why}"));
    with_timeout(TIMEOUT, Api::all(client.clone()).create(&PostParams::default(), &review))
        .await
        .map_err(|why| failed(&why))
}

pub(super) async fn authenticate(client: &Client, token: &str) -> Result<User, ApiError> {
    let spec = TokenReviewSpec { token: Some(token.to_owned()), audiences: None };
    let status = submit(client, TokenReview { spec, ..TokenReview::default() }).await?.status;
    let user = status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user);
    let user = user.ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, "the cluster does not accept this token"))?;
    Ok(User { user: user.username, uid: user.uid, groups: user.groups, extra: user.extra, ..User::default() })
}

/// Checks access to `resource` or, without one, the right to get the non-resource URL `path`.
pub(super) async fn authorize(
    client: &Client,
    user: User,
    path: &str,
    resource: Option<ResourceAttributes>,
) -> Result<(), ApiError> {
    // Kubernetes authorizes this group for everything. The API server's own availability checks use it.
    if is_master(&user) {
        return Ok(());
    }
    let denial = format!("user {:?} may not get {path}", user.user.as_deref().unwrap_or_default());
    let non_resource = || NonResourceAttributes { path: Some(path.to_owned()), verb: Some("get".to_owned()) };
    let spec =
        User { non_resource_attributes: resource.is_none().then(non_resource), resource_attributes: resource, ..user };
    let review = submit(client, SubjectAccessReview { spec, ..SubjectAccessReview::default() }).await?;
    review.status.filter(|status| status.allowed).map(drop).ok_or_else(|| ApiError::new(StatusCode::FORBIDDEN, denial))
}

pub(super) fn is_master(user: &User) -> bool {
    user.groups.iter().flatten().any(|group| group == MASTERS)
}
