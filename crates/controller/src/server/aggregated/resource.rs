//! The resource that a request's path names.

use berth_api::aggregated::PLANS;
use k8s_openapi::api::authorization::v1::ResourceAttributes;

#[derive(Debug, PartialEq)]
pub(super) struct RequestTarget<'a> {
    pub(super) group: &'a str,
    pub(super) version: &'a str,
    pub(super) namespace: Option<&'a str>,
    pub(super) plural: &'a str,
    pub(super) name: &'a str,
    pub(super) subresource: Option<&'a str>,
}

impl<'a> RequestTarget<'a> {
    /// None unless the path names a single object or the collection `plans`.
    pub(super) fn parse(path: &'a str) -> Option<Self> {
        let segments = Vec::from_iter(path.strip_prefix("/apis/")?.split('/'));
        let (group, version, namespace, rest) = match segments[..] {
            _ if segments.contains(&"") => return None,
            [group, version, "namespaces", namespace, ref rest @ ..] => (group, version, Some(namespace), rest),
            [group, version, ref rest @ ..] => (group, version, None, rest),
            _ => return None,
        };
        match *rest {
            [PLANS] => Some(Self { group, version, namespace, plural: PLANS, name: "", subresource: None }),
            [plural, name] => Some(Self { group, version, namespace, plural, name, subresource: None }),
            [plural, name, part] => Some(Self { group, version, namespace, plural, name, subresource: Some(part) }),
            _ => None,
        }
    }

    pub(super) fn attributes(&self) -> ResourceAttributes {
        let text = |text: &str| Some(text.to_owned());
        ResourceAttributes {
            verb: text(if self.plural == PLANS { "create" } else { "get" }),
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

#[cfg(test)]
mod tests {
    use super::RequestTarget;

    #[test]
    fn a_path_without_its_namespace_is_never_taken_for_the_whole_cluster() {
        let namespace = |path| RequestTarget::parse(path).map(|target| target.namespace);
        assert_eq!(namespace("/apis/berth.dev/v1/namespaces/nlp/reports/usage"), Some(Some("nlp")));
        assert_eq!(namespace("/apis/berth.dev/v1/reports/usage"), Some(None));
        assert_eq!(namespace("/apis/berth.dev/v1/namespaces//reports/usage"), None);
        assert_eq!(namespace("/apis/berth.dev/v1/namespaces/reports/usage"), None);
    }
}
