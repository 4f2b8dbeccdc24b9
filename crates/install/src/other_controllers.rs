//! Distinguishes another Kueue or Berth controller from an impostor. Any user can give a Lease or a Deployment Kueue's
//! name and labels, but only an administrator can let a service account admit Workloads in every namespace.

use berth_api::resources::GROUP;
use serde_json::{Value, json};

pub const ACCESS_REVIEWS_PATH: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";

/// Whether the namespace has a name that OpenShift does not let users give a project.
pub fn is_reserved(namespace: &str) -> bool {
    ["kube-", "openshift-"].iter().any(|prefix| namespace.starts_with(prefix))
}

/// A SubjectAccessReview that asks whether this service account may admit Workloads in every namespace.
pub fn access_review(namespace: &str, account: &str) -> Value {
    let groups = ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
    let attributes = json!({"group": GROUP, "resource": "workloads", "subresource": "status", "verb": "patch"});
    let user = format!("system:serviceaccount:{namespace}:{account}");
    json!({"spec": {"user": user, "groups": groups, "resourceAttributes": attributes}})
}

/// The URL path of the pod that holds a Lease, if the holder's identity has the form that Kueue and Berth use.
pub fn holder_path(lease: &Value) -> Option<String> {
    let pod = lease["spec"]["holderIdentity"].as_str()?.split('_').next()?;
    berth_api::names::dns_subdomain(pod).ok()?;
    Some(format!("/api/v1/namespaces/{}/pods/{pod}", berth_api::json::namespace_of(lease)))
}

/// The service account of a Lease's holder. If the pod is not known, it is the account in Kueue's manifests.
pub fn account_of(holder: Option<&Value>) -> &str {
    holder.and_then(|pod| pod["spec"]["serviceAccountName"].as_str()).unwrap_or(crate::manifests::CONTROLLER)
}
