//! What a request is for, and whether its user may have it. The API server decides that, each time.

use std::time::Duration;

use http::StatusCode;
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kube::{Api, Client};

use super::refusal::Refusal;
use crate::platform::client::describe;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Kubernetes lets this group past every authoriser. The API server's own probes come in it.
const MASTERS: &str = "system:masters";

/// A review that names only the user.
pub(super) type User = SubjectAccessReviewSpec;

#[derive(Debug, PartialEq)]
pub(super) struct Resource<'a> {
    pub(super) group: &'a str,
    pub(super) version: &'a str,
    pub(super) namespace: Option<&'a str>,
    pub(super) plural: &'a str,
    pub(super) name: &'a str,
    pub(super) subresource: Option<&'a str>,
}

impl<'a> Resource<'a> {
    /// None for a path that names no single object.
    pub(super) fn at(path: &'a str) -> Option<Self> {
        let segments = Vec::from_iter(path.strip_prefix("/apis/")?.split('/'));
        let (group, version, namespace, rest) = match segments[..] {
            _ if segments.contains(&"") => return None,
            [group, version, "namespaces", namespace, ref rest @ ..] => (group, version, Some(namespace), rest),
            [group, version, ref rest @ ..] => (group, version, None, rest),
            _ => return None,
        };
        match *rest {
            [plural, name] => Some(Self { group, version, namespace, plural, name, subresource: None }),
            [plural, name, part] => Some(Self { group, version, namespace, plural, name, subresource: Some(part) }),
            _ => None,
        }
    }

    fn attributes(&self) -> ResourceAttributes {
        let text = |text: &str| Some(text.to_owned());
        ResourceAttributes {
            verb: text("get"),
            group: text(self.group),
            version: text(self.version),
            namespace: self.namespace.and_then(text),
            resource: text(self.plural),
            name: text(self.name),
            subresource: self.subresource.and_then(text),
            ..ResourceAttributes::default()
        }
    }
}

pub(super) async fn authorize(
    client: &Client,
    user: User,
    path: &str,
    resource: Option<&Resource<'_>>,
) -> Result<(), Refusal> {
    if user.groups.iter().flatten().any(|group| group == MASTERS) {
        return Ok(());
    }
    let refusal = format!("user {:?} may not get {path}", user.user.as_deref().unwrap_or_default());
    let other = || NonResourceAttributes { path: Some(path.to_owned()), verb: Some("get".to_owned()) };
    let spec = User {
        resource_attributes: resource.map(Resource::attributes),
        non_resource_attributes: resource.is_none().then(other),
        ..user
    };
    let (reviews, review) = (Api::all(client.clone()), SubjectAccessReview { spec, ..SubjectAccessReview::default() });
    let failed =
        |why: &str| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, format!("Berth cannot check your rights: {why}"));
    let answer = tokio::time::timeout(TIMEOUT, reviews.create(&PostParams::default(), &review)).await;
    let review = answer.map_err(|_| failed("the API server is silent"))?.map_err(|error| failed(&describe(&error)))?;
    review.status.filter(|status| status.allowed).map(drop).ok_or_else(|| Refusal::new(StatusCode::FORBIDDEN, refusal))
}

#[cfg(test)]
mod tests {
    use super::Resource;

    #[test]
    fn a_path_without_its_namespace_is_never_taken_for_the_whole_cluster() {
        let namespace = |path| Resource::at(path).map(|own| own.namespace);
        assert_eq!(namespace("/apis/berth.dev/v1/namespaces/nlp/reports/usage"), Some(Some("nlp")));
        assert_eq!(namespace("/apis/berth.dev/v1/reports/usage"), Some(None));
        assert_eq!(namespace("/apis/berth.dev/v1/namespaces//reports/usage"), None);
        assert_eq!(namespace("/apis/berth.dev/v1/namespaces/reports/usage"), None);
    }
}
