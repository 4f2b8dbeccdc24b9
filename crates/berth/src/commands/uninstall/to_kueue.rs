//! The plan for handing the cluster back to Kueue. It changes no queue, Workload or job.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use berth_api::json::{annotation, items, name_of, namespace_of, text};
use berth_api::{aggregated, documents, keys};
use berth_install::manifests::{self, DEFAULT_CONFIG_MAP, SELECTOR, hand_webhooks_to_kueue};
use berth_install::uninstall::drop_surplus_gate;
use berth_model::amounts::several;
use serde_json::{Value, json};

use super::removal::{DISRUPTION_BUDGET, WEBHOOKS, deletion, labelled};
use super::{UninstallPlan, UninstallStep, dashboard};
use crate::cluster::change::Change;
use crate::cluster::client::{ApiClient, PAGE_SIZE};
use crate::cluster::discovery::Discovery;
use crate::cluster::installed::{InstallNamespaces, InstalledController, is_kueue_image, manager_container};
use crate::cluster::mutation::Mutation;
use crate::cluster::resource::{CONFIG_MAP, DEPLOYMENT, POD, namespaced};
use crate::commands::controller::without_berth_flags;
use crate::files;

const IGNORED: &str =
    "Kueue ignores the berth.dev/ annotations: no checks of nodes, backfill, budgets or protected run time";
const BY_HAND: &str = "Berth still runs, since its role and its CRDs are not enough for Kueue. Run this again with -f and \
                       Kueue's manifests, or upgrade the Helm release to Kueue's chart";
const NEW_CA: &str = "If Berth made the webhooks' CA, Kueue replaces it, and refuses jobs and pods until its pod sees the \
                      new files, within a minute or two";

pub(super) fn plan(client: &ApiClient, manifests: Option<&Path>, image: Option<&str>) -> anyhow::Result<UninstallPlan> {
    let (installed, discovery) = (InstalledController::find(client)?, Discovery::read(client)?);
    let mut plan = UninstallPlan { notes: vec![IGNORED.to_owned()], ..UninstallPlan::default() };
    for resource in WEBHOOKS {
        for mut configuration in labelled(client, resource, SELECTOR)? {
            if hand_webhooks_to_kueue(&mut configuration) {
                let title = format!("Reduce {} to the webhooks that Kueue serves", resource.title(&configuration));
                plan.steps.push(
                    Change::new(title, resource.path_of(&configuration)?, Mutation::Replace(configuration)).into(),
                );
            }
        }
    }
    for addition in manifests::additions("") {
        let Some(resource) = discovery.of_manifest(&addition) else { continue };
        plan.steps.extend(deletion(resource, &client.find::<Value>(&resource.path_of(&addition)?)?)?);
    }
    let install_namespaces = InstallNamespaces::find(client)?;
    // The dashboard shows reports, which Kueue does not serve.
    plan.steps.extend(dashboard::removal(client, &install_namespaces)?);
    let defaults = install_namespaces.keep(client.list_named(&CONFIG_MAP.collection_path(None), DEFAULT_CONFIG_MAP)?);
    match (manifests, installed) {
        (Some(path), installed) => {
            let objects = read(path, installed.as_ref())?;
            plan.steps.extend(configuration(client, &defaults)?);
            plan.steps.push(apply_manifests(client, &discovery, (path, &objects), !defaults.is_empty())?);
            plan.last_steps.extend(deletion(CONFIG_MAP, &defaults)?);
            // Berth's PodDisruptionBudget would block the eviction of Kueue's single replica.
            let mut budgets = install_namespaces.keep(labelled(client, DISRUPTION_BUDGET, SELECTOR)?);
            budgets.retain(|_| {
                !defaults.is_empty() && objects.iter().all(|object| object["kind"] != DISRUPTION_BUDGET.kind)
            });
            plan.steps.extend(deletion(DISRUPTION_BUDGET, &budgets)?);
            plan.notes.extend((!defaults.is_empty()).then(|| NEW_CA.to_owned()));
        }
        (None, Some(installed)) if !installed.uses_berth_manifests() => {
            plan.steps.extend(image_change(client, installed, image)?)
        }
        (None, _) => {
            ensure!(
                image.is_none(),
                "Berth's manifests were applied, so Kueue's image is not enough; give Kueue's manifests with -f"
            );
            plan.notes.push(BY_HAND.to_owned());
        }
    }
    plan.last_steps.extend(release_of_surplus_pods(client)?);
    Ok(plan)
}

/// Removes the gate from pods that wait for another pod of their job to stop. Kueue would never remove it.
fn release_of_surplus_pods(client: &ApiClient) -> anyhow::Result<Option<UninstallStep>> {
    let mut changes = Vec::new();
    let query = [("labelSelector", keys::POD_SET), ("fieldSelector", "status.phase=Pending")];
    for mut pod in client.list(&POD.collection_path(None), &query, PAGE_SIZE)? {
        if drop_surplus_gate(&mut pod) {
            let patch = json!({"spec": {"schedulingGates": pod["spec"]["schedulingGates"]}});
            let title = format!("Release {}", POD.title(&pod));
            // Berth's webhook rejects this change until an earlier step has removed the webhook.
            changes.push(Change::new(title, POD.path_of(&pod)?, Mutation::Merge(patch)).without_dry_run());
        }
    }
    let title =
        format!("Remove the scheduling gate of {}, which Kueue would not remove", several(changes.len(), "pod"));
    Ok((!changes.is_empty()).then_some(UninstallStep { title, changes }))
}

fn read(path: &Path, installed: Option<&InstalledController>) -> anyhow::Result<Vec<Value>> {
    let file = files::manifests(path)?;
    let mut objects = Vec::new();
    for berth_sim::File { name, text, .. } in file {
        objects.extend(documents::read(&text).context(name)?.into_iter().map(|document| document.value));
    }
    let name = files::name(path);
    let has = |kind: &str| objects.iter().any(|object| object["kind"] == kind);
    let missing = ["CustomResourceDefinition", "ClusterRole", "MutatingWebhookConfiguration", "Deployment"]
        .into_iter()
        .find(|kind| !has(kind));
    if let Some(kind) = missing {
        bail!("{name} has no {kind}; give all of Kueue's manifests");
    }
    ensure!(
        objects.iter().all(|object| object["spec"]["group"] != aggregated::GROUP),
        "{name} has Berth's manifests; give Kueue's"
    );
    if let Some(InstalledController { deployment }) = installed {
        let title = DEPLOYMENT.title(deployment);
        let replaces =
            objects.iter().any(|object| object["kind"] == DEPLOYMENT.kind && DEPLOYMENT.title(object) == title);
        ensure!(
            replaces,
            "{name} does not have {title}, so two controllers would run; render it for that namespace and name"
        );
    }
    Ok(objects)
}

/// Copies Berth's default Configuration to Kueue's ConfigMap if there is none, so that Kueue uses the same settings.
fn configuration(client: &ApiClient, defaults: &[Value]) -> anyhow::Result<Option<UninstallStep>> {
    let Some(default) = defaults.first() else { return Ok(None) };
    let namespace = namespace_of(default);
    if client.find::<Value>(&CONFIG_MAP.object_path(namespace, manifests::CONFIG_MAP)?)?.is_some() {
        return Ok(None);
    }
    let metadata =
        json!({"name": manifests::CONFIG_MAP, "namespace": namespace, "labels": default["metadata"]["labels"]});
    let map = json!({"apiVersion": "v1", "kind": CONFIG_MAP.kind, "metadata": metadata, "data": default["data"]});
    let title = format!("Create {} with the current settings", CONFIG_MAP.title(&map));
    Ok(Some(Change::new(title, CONFIG_MAP.path_of(&map)?, Mutation::Apply(map)).into()))
}

fn apply_manifests(
    client: &ApiClient,
    discovery: &Discovery,
    (path, objects): (&Path, &[Value]),
    has_defaults: bool,
) -> anyhow::Result<UninstallStep> {
    let mut changes = Vec::new();
    for object in objects {
        let resource = discovery.of_manifest(object);
        let resource = resource
            .with_context(|| format!("the cluster has no kind {} of {}", object["kind"], object["apiVersion"]))?;
        let is_configuration = resource.kind == CONFIG_MAP.kind && name_of(object) == manifests::CONFIG_MAP;
        if !(is_configuration && (has_defaults || client.find::<Value>(&resource.path_of(object)?)?.is_some())) {
            changes.push(Change::new(
                format!("Apply {}", resource.title(object)),
                resource.path_of(object)?,
                Mutation::Apply(object.clone()),
            ));
        }
    }
    let title =
        format!("Apply {} objects of {}, and keep the cluster's own Configuration", changes.len(), files::name(path));
    Ok(UninstallStep { title, changes })
}

/// The step that switches the Deployment to Kueue's image. None if nothing needs to change.
fn image_change(
    client: &ApiClient,
    installed: InstalledController,
    image: Option<&str>,
) -> anyhow::Result<Option<UninstallStep>> {
    let (title, present) = (DEPLOYMENT.title(&installed.deployment), installed.container());
    let mut history = client.list(
        &namespaced("apps/v1", "ReplicaSet", "replicasets").collection_path(Some(installed.namespace())),
        &[],
        PAGE_SIZE,
    )?;
    history.retain(|set| {
        items(&set["metadata"]["ownerReferences"]).any(|owner| owner["uid"] == installed.deployment["metadata"]["uid"])
    });
    history.sort_by_key(|set| {
        annotation(set, "deployment.kubernetes.io/revision").and_then(|number| number.parse::<u64>().ok())
    });
    let earlier = history.iter().rev().map(|set| manager_container(&set["spec"]["template"]["spec"]));
    let known = [present]
        .into_iter()
        .chain(earlier)
        .filter_map(|candidate| text(&candidate["image"]))
        .find(|candidate| is_kueue_image(candidate));
    let image = image
        .or(known)
        .with_context(|| format!("the history of {title} shows no image of Kueue's; give it with --image"))?;
    let given = Vec::from_iter(items(&present["args"]).filter_map(Value::as_str));
    let arguments = without_berth_flags(&given);
    if present["image"] == image && arguments == given {
        return Ok(None);
    }
    let containers = Value::from_iter(items(&installed.pod()["containers"]).map(|stored| {
        let mut container = stored.clone();
        if stored == present {
            json_patch::merge(&mut container, &json!({"image": image, "args": arguments}));
        }
        container
    }));
    let flags = if arguments == given { "" } else { ", and remove Berth's own flags" };
    let patch = json!({"spec": {"template": {"spec": {"containers": containers}}}});
    let title = format!("Set the image of {title} to {image}{flags}");
    Ok(Some(Change::new(title, DEPLOYMENT.path_of(&installed.deployment)?, Mutation::Merge(patch)).into()))
}
