//! URL paths and API groups of Kubernetes resources.

/// The URL path of a resource's collection in one namespace, or in all namespaces if `namespace` is empty.
pub fn collection(api_version: &str, plural: &str, namespace: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let scope = if namespace.is_empty() { "" } else { "/namespaces/" };
    format!("/{root}/{api_version}{scope}{namespace}/{plural}")
}

/// The API group of an `apiVersion`. It is empty for the core group.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}
