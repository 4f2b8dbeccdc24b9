//! Finds the pods of a job of any kind, by the labels that its operator gives them.

use anyhow::Context;
use berth_api::keys::GROUP_NAME;
use berth_api::paths::group_of;
use berth_api::resources::LabelSelector;
use berth_model::jobs::JobKind;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::client::{ApiClient, PAGE_SIZE};
use crate::cluster::fields::JsonFields;
use crate::cluster::resource::POD;

#[derive(Debug, PartialEq)]
pub(crate) enum PodSelector {
    Labelled(String),
    /// The pod group's name is in an annotation. The API server cannot select by that, so pods are filtered here.
    Annotated(String),
    Itself,
    NoneYet,
}

impl PodSelector {
    /// For a pod that the API server has selected.
    pub(crate) fn accepts(&self, pod: &Value) -> bool {
        match self {
            Self::Annotated(name) => pod["metadata"]["annotations"][GROUP_NAME] == **name,
            _ => true,
        }
    }
}

/// The pods of the job or, for a pod, of its group. Oldest first.
pub(crate) fn pods_of(client: &ApiClient, job: &Value) -> anyhow::Result<Vec<Value>> {
    let selector = pod_selector(job)
        .with_context(|| format!("cannot tell which pods belong to {}; use kubectl get pods -l", job.name()))?;
    let (parameter, value) = match &selector {
        PodSelector::Labelled(labels) => ("labelSelector", labels.clone()),
        PodSelector::Annotated(_) => ("labelSelector", String::new()),
        PodSelector::Itself => ("fieldSelector", format!("metadata.name={}", job.name())),
        PodSelector::NoneYet => return Ok(Vec::new()),
    };
    let mut pods = client.list(&POD.collection_path(Some(job.namespace())), &[(parameter, &value)], PAGE_SIZE)?;
    // The pods of an earlier job with the same name may still be terminating.
    let created = |object: &Value| object.text_at("/metadata/creationTimestamp").to_owned();
    pods.retain(|pod| selector.accepts(pod) && (job["kind"] == POD.kind || created(pod) >= created(job)));
    pods.iter_mut().for_each(|pod| POD.set_type(pod));
    pods.sort_by_key(created);
    Ok(pods)
}

/// The pod selector of a Deployment or a StatefulSet.
pub(crate) fn selector_of(set: &Value) -> Option<String> {
    Some(Selector::try_from(LabelSelector::deserialize(&set["spec"]["selector"]).ok()?).ok()?.to_string())
}

/// How to find a job's pods, from the labels that its operator gives them. None for an unknown kind.
pub(crate) fn pod_selector(job: &Value) -> Option<PodSelector> {
    Some(match (group_of(job.text_at("/apiVersion")), job.text_at("/kind")) {
        ("", "Pod") => match ["labels", "annotations"].map(|place| job["metadata"][place][GROUP_NAME].text_at("")) {
            ["", ""] => PodSelector::Itself,
            ["", group] => PodSelector::Annotated(group.to_owned()),
            [group, _] => PodSelector::Labelled(format!("{GROUP_NAME}={group}")),
        },
        ("apps", _) => PodSelector::Labelled(selector_of(job)?),
        _ => {
            let labels = Some((JobKind::of_object(job)?.pod_labels)(job)).filter(|labels| !labels.is_empty())?;
            if labels.iter().any(|(_, value)| value.is_empty()) {
                return Some(PodSelector::NoneYet);
            }
            PodSelector::Labelled(Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={value}"))).join(","))
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_pods_of_every_kind_of_job_can_be_selected() {
        let job = |api_version: &str, kind: &str| {
            let spec = json!({"selector": {"matchLabels": {"app": "a"}}});
            pod_selector(&json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec}))
        };
        for kind in berth_model::jobs::JOB_KINDS {
            assert!(job(&kind.api_version(), kind.kind).is_some(), "set `pod_labels` in the JobKind of {}", kind.kind);
        }
        assert_eq!(job("apps/v1", "Deployment"), Some(PodSelector::Labelled("app=a".into())));
        assert_eq!(
            [job("v1", "Pod"), job("ray.io/v1", "RayJob"), job("v1", "Secret")],
            [Some(PodSelector::Itself), Some(PodSelector::NoneYet), None]
        );
    }
}
