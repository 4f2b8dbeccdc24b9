//! `berth list pods`

use anyhow::Context;
use berth_api::keys::GROUP_NAME;
use berth_api::paths::group_of;
use berth_api::resources::LabelSelector;
use berth_model::jobs::JobKind;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::job_reference::JobReference;
use super::list::{ListFlags, Scope, Table};
use super::page_size;
use super::print::{self, PrintFormat};
use crate::cluster::fields::JsonFields;
use crate::cluster::resource::POD;

const AS_TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";

/// List the pods of a job
#[derive(clap::Args)]
#[command(after_help = "\
For a pod, it lists the pod's group.

Examples:
  berth list pods --for job/train -o wide
  berth list pods --for pytorchjob.kubeflow.org/bert")]
pub(crate) struct Options {
    /// The job
    #[arg(long = "for", value_name = "TYPE[.GROUP]/NAME", value_parser = JobReference::parse)]
    job: JobReference,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    list_flags: ListFlags,
}

#[derive(Debug, PartialEq)]
enum PodSelector {
    Labelled(String),
    /// The pod group's name is in an annotation. The API server cannot select by that, so pods are filtered here.
    Annotated(String),
    Itself,
    NoneYet,
}

pub(super) fn run(Options { job, scope, list_flags }: &Options) -> anyhow::Result<()> {
    let client = list_flags.connection.open()?;
    let (is_table, mut columns, mut pods) = (list_flags.print_flags.is_plain(), Vec::new(), Vec::new());
    for job in job.jobs(&client, scope.of(&client))? {
        let unknown = || format!("cannot tell which pods belong to {}; use kubectl get pods -l", print::name(&job));
        let pod_selector = pod_selector(&job).with_context(unknown)?;
        let query = match &pod_selector {
            PodSelector::Labelled(labels) => list_flags.query(labels, ""),
            PodSelector::Annotated(_) => list_flags.query("", ""),
            PodSelector::Itself => list_flags.query("", &format!("metadata.name={}", job.name())),
            PodSelector::NoneYet => continue,
        };
        let belongs = |pod: &Value| match &pod_selector {
            PodSelector::Annotated(name) => pod["metadata"]["annotations"][GROUP_NAME] == **name,
            _ => true,
        };
        let (path, query) =
            (POD.collection_path(Some(job.namespace())), query.each_ref().map(|(key, value)| (*key, &**value)));
        client.pages((&path, if is_table { AS_TABLE } else { "application/json" }), &query, page_size()?, |part| {
            let rows = part.items_at("/rows").iter().map(|row| (&row["object"], row.items_at("/cells")));
            let all = rows.chain(part.items_at("/items").iter().map(|pod| (pod, &[][..])));
            pods.extend(all.filter(|(pod, _)| belongs(pod)).map(|(pod, cells)| (pod.clone(), cells.to_vec())));
            if columns.is_empty() {
                columns = part.items_at("/columnDefinitions").to_vec();
            }
        })?;
    }
    let (pods, rows): (Vec<_>, Vec<_>) = pods.into_iter().unzip();
    let is_wide = list_flags.print_flags.format() == PrintFormat::Wide;
    let shown = |cells: &[Value]| {
        let cells = cells.iter().zip(&columns).filter(|(_, column)| is_wide || column["priority"] == 0);
        Vec::from_iter(cells.map(|(cell, _)| cell.as_str().map_or_else(|| cell.to_string(), str::to_owned)))
    };
    list_flags.show((POD, scope.of(&client)), pods, |_| Table {
        header: shown(&Vec::from_iter(columns.iter().map(|column| column.text_at("/name").to_uppercase().into()))),
        rows: rows.iter().map(|cells| shown(cells)).collect(),
    })
}

/// The pod selector of a Deployment or a StatefulSet.
pub(super) fn selector_of(set: &Value) -> Option<String> {
    Some(Selector::try_from(LabelSelector::deserialize(&set["spec"]["selector"]).ok()?).ok()?.to_string())
}

/// How to find a job's pods, from the labels that its operator gives them. None for an unknown kind.
fn pod_selector(job: &Value) -> Option<PodSelector> {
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
