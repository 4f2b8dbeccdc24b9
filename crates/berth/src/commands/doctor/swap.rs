//! `berth doctor --swap`: what would change if Berth took the place of the Kueue that runs now.

use berth_api::config::{DEFAULT_NAMESPACE, LoadedConfig, Settings};
use berth_api::finding::{Check, Finding};
use berth_api::json::{items, name_of, namespace_of, text};
use berth_api::resources::{GROUP, OLD_VERSION, RESOURCES, VERSION};
use berth_api::validation::validate;
use berth_install::manifests::CONTROLLER;
use berth_install::other_controllers::ACCESS_REVIEWS_PATH;
use berth_install::permissions::optional_permissions;
use berth_install::swap::{GAPS, UNSUPPORTED_DEFAULTS};
use berth_model::amounts::some_of;

use berth_model::sharing::{describe_weights, reads_weights_as_kueue};
use serde_json::{Value, json};

use super::Report;
use crate::cluster::client::{ApiClient, ApiErrorExt};
use crate::cluster::installed::InstalledController;
use crate::cluster::mutation::Mutation;
use crate::cluster::resource::{CRD, DEPLOYMENT, kueue};
use crate::commands::controller;

pub(super) fn run_checks(client: &ApiClient) -> anyhow::Result<Report> {
    let mut report =
        Report { checks: Check::BEFORE_SWAP.into(), unsupported: &UNSUPPORTED_DEFAULTS, ..Report::default() };
    let version_findings = check_crd_versions(client)?;
    let can_be_read = version_findings.is_empty();
    report.findings.extend(version_findings);
    let mut settings = Settings::default();
    if let Some(installed) = InstalledController::find(client)? {
        report.findings.extend(check_proxy(&installed).into_iter().chain(check_names(&installed)));
        settings = check_configuration(client, &installed, &mut report.findings)?.unwrap_or(settings);
        report.add(
            Check::Rights,
            "you may not create SubjectAccessReviews",
            check_permissions(client, &installed, &settings),
        )?;
    } else {
        let fix = "name the right cluster with --context; without Kueue, just apply the output of berth manifests";
        report.findings.push(Check::Controller.problem("There is no Deployment of Kueue's controller", fix));
        report.skip([Check::Configuration, Check::Rights], "there is no Deployment");
    }
    if can_be_read {
        report.findings.extend(check_objects(client, &settings)?);
    } else {
        report.skip([Check::Queues, Check::Jobs], "the CRDs are not those of Kueue v0.19");
    }
    Ok(report)
}

fn check_crd_versions(client: &ApiClient) -> anyhow::Result<Vec<Finding>> {
    let mut outdated = Vec::new();
    for name in RESOURCES.map(|kind| format!("{}.{GROUP}", kind.plural)) {
        let definition: Value = client.find(&CRD.object_path("", &name)?)?.unwrap_or_default();
        let is_current = items(&definition["spec"]["versions"]).any(|version| version["name"] == VERSION);
        let mut stored = items(&definition["status"]["storedVersions"]);
        outdated.extend(
            (!is_current || stored.any(|version| version != VERSION && version != OLD_VERSION)).then_some(name),
        );
    }
    let text = |names| format!("These CRDs are missing, lack {VERSION}, or have stored an alpha version: {names}");
    Ok(Vec::from_iter(
        some_of(outdated).map(|names| Check::Controller.problem(text(names), "upgrade to Kueue v0.19 first")),
    ))
}

fn check_proxy(installed: &InstalledController) -> Option<Finding> {
    let is_proxy = |name: &&str| name.eq_ignore_ascii_case("HTTPS_PROXY");
    let name = items(&installed.container()["env"]).filter_map(|variable| text(&variable["name"])).find(is_proxy)?;
    let text = format!("Its pods have {name}, but Berth connects to the API server directly");
    Some(Check::Controller.warning(text, "check that the pods can reach the API server without the proxy"))
}

fn check_names(InstalledController { deployment }: &InstalledController) -> Option<Finding> {
    let (namespace, title) = (namespace_of(deployment), DEPLOYMENT.title(deployment));
    if name_of(deployment) != CONTROLLER {
        let text = format!("{title} does not have the name that berth manifests, --shadow and --additions expect");
        let fix =
            "run berth controller --shadow from your own machine, and swap by the image alone or by Berth's chart";
        return Some(Check::Controller.warning(text, fix));
    }
    let text = format!("{title} is not in {DEFAULT_NAMESPACE}");
    (namespace != DEFAULT_NAMESPACE)
        .then(|| Check::Controller.warning(text, format!("give --namespace {namespace} to each berth manifests")))
}

/// Loads the settings that Berth would run with, and adds findings about them. None if Berth would not start.
fn check_configuration(
    client: &ApiClient,
    installed: &InstalledController,
    findings: &mut Vec<Finding>,
) -> anyhow::Result<Option<Settings>> {
    let check = Check::Configuration;
    let options = match controller::Options::for_manager(&installed.arguments()) {
        Ok(options) => options,
        Err(why) => {
            findings.push(
                check.problem(format!("Berth would refuse the Deployment's arguments: {why}"), "remove that argument"),
            );
            return Ok(None);
        }
    };
    let read = |path: &std::path::Path| installed.file(client, &path.to_string_lossy());
    let LoadedConfig { settings, warnings } = match options.load(Some(installed.namespace()), read) {
        Ok(loaded) => loaded,
        Err(error) if error.is_forbidden() => return Err(error),
        Err(error) => {
            let why = format!("{error:#}").replace('\n', "; ");
            findings.push(check.problem(format!("Berth would not start: {why}"), "fix the Configuration"));
            return Ok(None);
        }
    };
    let fix = "remove the setting from the Configuration, and check that you do not need it";
    findings.extend(warnings.into_iter().map(|warning| check.warning(format!("Under Berth, {warning}"), fix)));
    if options.feature_gates.is_some() {
        let text =
            "The Deployment passes --feature-gates, which shadow mode does not read and Berth's manifests would remove";
        findings.push(check.warning(text, "move them to featureGates in the Configuration"));
    }
    if settings.internal_cert_management.is_none() {
        let text = "Another tool provides the webhook certificate, and Berth's default manifests would remove its CA \
         from the webhooks";
        findings.push(check.warning(text, "swap by the image alone, or with berth manifests --cert-manager"));
    }
    if let Some(reading) = describe_weights(&settings).filter(|_| !reads_weights_as_kueue(&settings)) {
        let text = format!("Past usage is kept, but teams may be ranked differently: under Berth, {reading}");
        findings.push(
            check.warning(text, "to rank them as Kueue does, add --fair-sharing-units=kueue along with the new image"),
        );
    }
    Ok(Some(settings))
}

fn check_permissions(
    client: &ApiClient,
    installed: &InstalledController,
    settings: &Settings,
) -> anyhow::Result<Vec<Finding>> {
    let (namespace, account) =
        (installed.namespace(), text(&installed.pod()["serviceAccountName"]).unwrap_or("default"));
    let groups = ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
    let mut findings = Vec::new();
    for need in optional_permissions(settings).iter().filter(|need| need.is_in_kueue_role()) {
        let user = format!("system:serviceaccount:{namespace}:{account}");
        let review = json!({"spec": {"user": user, "groups": groups, "resourceAttributes": need.attributes}});
        let answer = client.write(ACCESS_REVIEWS_PATH, &Mutation::Create(review), false)?;
        if answer["status"]["allowed"] != true {
            findings.push(
                Check::Rights
                    .warning(need.missing_message(), format!("give that permission to the service account {account}")),
            );
        }
    }
    Ok(findings)
}

fn check_objects(client: &ApiClient, settings: &Settings) -> anyhow::Result<Vec<Finding>> {
    let resources = RESOURCES.iter().map(|kind| kueue(kind.kind, kind.plural, kind.namespaced));
    let (mut affected, mut findings) = (GAPS.each_ref().map(|_| Vec::new()), Vec::new());
    for resource in resources {
        let is_setup = resource.kind != "Workload";
        client.visit(&resource.collection_path(None), &[], |object| {
            let gaps = GAPS
                .iter()
                .zip(&mut affected)
                .filter(|(gap, _)| gap.kind == resource.kind && (gap.affects)(object, settings));
            gaps.for_each(|(_, names)| names.push(resource.title(object)));
            if let Some(Err(problems)) =
                is_setup.then(|| validate(resource.kind, object, None, settings.rules()).or(()))
            {
                let text = format!("Berth would not accept {}: {problems}", resource.title(object));
                findings.push(Check::Queues.warning(text, "fix these fields"));
            }
        })?;
    }
    findings.extend(GAPS.iter().zip(affected).filter_map(|(gap, names)| {
        let text = format!("{}: {}", gap.text, some_of(names)?);
        Some(Finding { check: gap.check, severity: gap.severity, text, fix: gap.fix.to_owned() })
    }));
    Ok(findings)
}
