//! The plan for leaving the cluster without any queueing.

use anyhow::bail;
use berth_api::accounting::PAGE_LABEL;
use berth_api::amounts::some_of;
use berth_api::config::LEASE_NAME;
use berth_api::json::{items, name_of, namespace_of};
use berth_api::manifests::{DEFAULT_CONFIG_MAP, SELECTOR, saved_api_service};
use berth_api::resources::{GROUP, OLD_VERSION, RESOURCES};
use serde_json::Value;

use super::leftovers::{Leftovers, Pinned};
use super::{Plan, Step};
use crate::change::{Change, Verb};
use crate::installed::{Homes, Installed, deployments};
use crate::noun::{CONFIG_MAP, DEFINITION, DEPLOYMENT, Noun, global, kueue, namespaced};
use crate::session::Session;

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";
pub(super) const WEBHOOKS: [Noun; 2] = [
    global(ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"),
    global(ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"),
];
pub(super) const DISRUPTION_BUDGET: Noun = namespaced("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
const LEASE: Noun = namespaced("coordination.k8s.io/v1", "Lease", "leases");

/// What calls the controller goes before it. Once its bindings are gone, not even a pod that lingers can write.
const INSTALLED: [Noun; 13] = [
    global("apiregistration.k8s.io/v1", "APIService", "apiservices"),
    DEPLOYMENT,
    global(RBAC, "ClusterRoleBinding", "clusterrolebindings"),
    namespaced(RBAC, "RoleBinding", "rolebindings"),
    global(RBAC, "ClusterRole", "clusterroles"),
    namespaced(RBAC, "Role", "roles"),
    DISRUPTION_BUDGET,
    namespaced("monitoring.coreos.com/v1", "ServiceMonitor", "servicemonitors"),
    namespaced("cert-manager.io/v1", "Certificate", "certificates"),
    namespaced("cert-manager.io/v1", "Issuer", "issuers"),
    namespaced("v1", "Service", "services"),
    namespaced("v1", "Secret", "secrets"),
    namespaced("v1", "ServiceAccount", "serviceaccounts"),
];

pub(super) fn labelled(session: &Session, noun: Noun, selector: &str) -> anyhow::Result<Vec<Value>> {
    session.list_if_served(&noun.all(None), &[("labelSelector", selector)])
}

/// None if there are no objects.
pub(super) fn deletion<'a>(noun: Noun, objects: impl IntoIterator<Item = &'a Value>) -> anyhow::Result<Option<Step>> {
    let (mut names, mut changes) = (Vec::new(), Vec::new());
    for object in objects {
        names.push(format!("{}/{}", namespace_of(object), name_of(object)).trim_start_matches('/').to_owned());
        changes.push(Change::delete(format!("Delete {}", noun.title(object)), noun.of(object)?));
    }
    Ok(some_of(names).map(|names| Step { title: format!("Delete {} {names}", noun.kind), changes }))
}

pub(super) fn plan(session: &Session, purges: bool, choice: Option<Pinned>) -> anyhow::Result<Plan> {
    if let Some(kueue) =
        deployments(session)?.into_iter().map(|deployment| Installed { deployment }).find(Installed::runs_kueue)
    {
        bail!(
            "{} runs Kueue, whose objects have the same names as Berth's, so nothing was changed; to end a trial in \
             shadow mode, run: berth manifests --shadow | kubectl delete -f -",
            DEPLOYMENT.title(&kueue.deployment)
        );
    }
    let homes = Homes::find(session)?;
    let mut plan = Plan { leftovers: Leftovers::survey(session, choice)?, ..Plan::default() };
    for noun in WEBHOOKS {
        plan.steps.extend(deletion(noun, &labelled(session, noun, SELECTOR)?)?);
    }
    plan.steps.extend(crate::openshift::lift_refusal(session)?.into_iter().map(Step::from));
    let mut definitions = Vec::new();
    for resource in RESOURCES {
        let Some(definition) = session.find::<Value>(&DEFINITION.one("", &format!("{}.{GROUP}", resource.plural))?)?
        else {
            continue;
        };
        plan.steps.extend(storing_anew(
            session,
            &definition,
            kueue(resource.kind, resource.plural, resource.namespaced),
        )?);
        definitions.push(definition);
    }
    for noun in INSTALLED {
        let mut objects = homes.keep(labelled(session, noun, SELECTOR)?);
        // Kubernetes could bring back a role that gathers others, if it were updating it for the loss of one.
        objects.sort_by_key(|own| own["aggregationRule"].is_null());
        plan.steps.extend(deletion(noun, &objects)?);
    }
    plan.steps.extend(deletion(LEASE, &homes.keep(session.list_named(&LEASE.all(None), LEASE_NAME)?))?);
    let mut maps = labelled(session, CONFIG_MAP, SELECTOR)?;
    maps.retain(|map| purges || name_of(map) == DEFAULT_CONFIG_MAP || saved_api_service::read(map).is_some());
    if purges {
        let pages = labelled(session, CONFIG_MAP, PAGE_LABEL)?;
        maps.extend(pages);
        plan.last_steps.extend(
            deletion(DEFINITION, &definitions)?
                .map(|step| Step { title: format!("{}, with every queue, flavor and Workload", step.title), ..step }),
        );
    } else if !definitions.is_empty() {
        plan.notes.push(
            "The queues, the Workloads, the Configuration and the record of usage stay; --purge deletes them".into(),
        );
    }
    plan.steps.extend(deletion(CONFIG_MAP, &homes.keep(maps))?);
    plan.notes.extend(plan.leftovers.notes());
    Ok(plan)
}

/// An object that is stored in the old version can be read only through the controller's webhook.
fn storing_anew(session: &Session, definition: &Value, noun: Noun) -> anyhow::Result<Option<Step>> {
    let is_converted = definition["spec"]["conversion"]["strategy"] == "Webhook";
    if !is_converted || items(&definition["status"]["storedVersions"]).all(|own| own != OLD_VERSION) {
        return Ok(None);
    }
    let rewrite = |object: &Value| {
        let title = format!("Store {} anew", noun.title(object));
        Ok(Change::new(title, Verb::Merge, noun.of(object)?, serde_json::json!({})).unrehearsed())
    };
    let changes =
        session.list_if_served(&noun.all(None), &[])?.iter().map(rewrite).collect::<anyhow::Result<Vec<_>>>()?;
    let title = format!("Store each {} anew, since some may be in {OLD_VERSION}", noun.kind);
    Ok((!changes.is_empty()).then_some(Step { title, changes }))
}
