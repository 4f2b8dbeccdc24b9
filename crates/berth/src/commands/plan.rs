//! `berth plan`

use std::collections::BTreeSet;
use std::io::{Result, Write};
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use berth_api::aggregated::{self, PLANS};
use berth_api::documents::{self, Document};
use berth_api::names;
use berth_model::amounts::several;
use berth_model::jobs::JobKind;
use berth_report::answers::{Effect, Plan, PlanOutcome, PlanQuery};
use berth_sim::File;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};

use crate::cluster::client::{ApiClient, ApiErrorExt, PAGE_SIZE};
use crate::cluster::connection::Connection;
use crate::cluster::fields::JsonFields;
use crate::cluster::reports::parse_report;
use crate::cluster::resource::{ApiResource, namespaced};
use crate::files::Input;
use crate::output::clock::{Clock, start_legend};
use crate::output::{self, Format, escape};

const MAX_ROWS: usize = 100;
const RESOURCE_QUOTA: ApiResource = namespaced("v1", "ResourceQuota", "resourcequotas");

/// Preview new jobs or queue changes: which jobs would start, be evicted, or never start
#[derive(clap::Args)]
#[command(after_help = "\
It changes nothing. Queues, flavors and cohorts in the files replace those of the same name.

Examples:
  berth plan -f job.yaml -n nlp
  berth plan -f quotas/ -o json")]
pub(crate) struct Options {
    /// A YAML or JSON file, a folder of them, or - for standard input; may be repeated
    #[arg(short, long, value_name = "FILE", required = true)]
    filename: Vec<PathBuf>,
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) fn run(Options { filename, output, connection }: &Options) -> anyhow::Result<()> {
    let files = Input::new(PlanQuery::MAX_BYTES, "a plan; use berth simulate").objects(filename)?;
    let (client, mut items) = (connection.open()?, Vec::new());
    let too_large =
        || format!("the files are over the limit of {} MiB for a plan; use berth simulate", PlanQuery::MAX_BYTES >> 20);
    for file in &files {
        for document in documents::stream(&file.text) {
            items.push(validated(file, document.context(file.name.clone())?, client.namespace())?);
        }
    }
    ensure!(
        !items.is_empty(),
        "there is no object in {}",
        Vec::from_iter(files.iter().map(|file| &*file.name)).join(" or ")
    );
    let namespaces =
        BTreeSet::from_iter(items.iter().filter_map(|item| item["metadata"]["namespace"].as_str().map(str::to_owned)));
    let resource_quotas = resource_quotas(&client, &items)?;
    let body = serde_json::to_vec(&PlanQuery { items, resource_quotas })?;
    ensure!(body.len() <= PlanQuery::MAX_BYTES, too_large());
    let post = |scope| {
        let request =
            http::Request::post(aggregated::collection(scope, PLANS)).header(CONTENT_TYPE, "application/json");
        client.exchange(request, body.clone())
    };
    let (mut response, mut scope) = (post(None)?, None);
    // A user who may not plan for the whole cluster may still plan for one namespace.
    if matches!(response, (StatusCode::FORBIDDEN, _)) && namespaces.len() == 1 {
        scope = namespaces.first().map(String::as_str);
        response = post(scope)?;
    }
    Ok(output::print(*output, &parse_report(response, scope)?, write)?)
}

/// The ResourceQuotas of the namespaces in the plan, as far as the user may list them. They are sent along, since a
/// controller with only Kueue's role may not list them.
fn resource_quotas(client: &ApiClient, items: &[Value]) -> anyhow::Result<Vec<Value>> {
    let is_concerned = |item: &&Value| {
        JobKind::of_object(item).is_some() || matches!(item.text_at("/kind"), "Workload" | "ResourceQuota")
    };
    let mut quotas = Vec::new();
    for namespace in BTreeSet::from_iter(items.iter().filter(is_concerned).map(Value::namespace)) {
        match client.list(&RESOURCE_QUOTA.collection_path(Some(namespace)), &[], PAGE_SIZE) {
            Err(error) if error.is_forbidden() => {}
            listed => quotas.extend(listed?.iter().map(|quota| {
                let metadata = json!({"namespace": namespace, "name": quota.name()});
                json!({"metadata": metadata, "spec": quota["spec"], "status": quota["status"]})
            })),
        }
    }
    Ok(quotas)
}

/// Validates a document, and fills in its namespace as kubectl would.
fn validated(file: &File, Document { line, mut value }: Document, namespace: &str) -> anyhow::Result<Value> {
    file.customization.apply(&mut value);
    let [api_version, kind] = ["apiVersion", "kind"].map(|field| value[field].as_str().unwrap_or_default().to_owned());
    if api_version.is_empty() || kind.is_empty() || !value["metadata"].is_object() {
        bail!("{}:{line}: this is not a Kubernetes object; it needs apiVersion, kind and metadata", file.name);
    }
    let problems =
        JobKind::of(&api_version, &kind).map(|kind| berth_schema::job_problems(kind.kind, &value)).unwrap_or_default();
    if let Some(problem) = problems.iter().next() {
        bail!(
            "{}:{}: {kind}: {}",
            file.name,
            documents::line_of(&file.text, line, &problem.path),
            escape(&problem.to_string())
        );
    }
    let effective = value["metadata"]["namespace"]
        .as_str()
        .filter(|effective| !effective.is_empty())
        .unwrap_or(namespace)
        .to_owned();
    if let Err(rule) = names::dns_label(&effective) {
        bail!("{}:{line}: metadata.namespace: {effective:?} {rule}", file.name);
    }
    value["metadata"]["namespace"] = effective.into();
    Ok(value)
}

fn verb(outcome: PlanOutcome) -> &'static str {
    match outcome {
        PlanOutcome::Starts => "starts",
        PlanOutcome::Waits => "waits",
        PlanOutcome::Evicted => "evicted",
        PlanOutcome::Impossible => "never starts",
        PlanOutcome::NotQueued => "not queued",
    }
}

pub(super) fn write(out: &mut impl Write, plan: &Plan) -> Result<()> {
    let clock = Clock::at(plan.at);
    let row = |Effect { namespace, job, is_new, outcome, detail, start }: &Effect| {
        let start = start.as_ref().map(|start| format!(". Starts: {}", clock.start(start))).unwrap_or_default();
        [
            format!("{namespace}/{job}{}", if *is_new { " (new)" } else { "" }),
            verb(*outcome).to_owned(),
            format!("{detail}{start}"),
        ]
    };
    output::table(out, &["JOB", "EFFECT", "DETAIL"], plan.effects.iter().map(row), MAX_ROWS)?;
    let starts = Vec::from_iter(plan.effects.iter().filter_map(|effect| Some(clock.start(effect.start.as_ref()?))));
    start_legend(&starts).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    for (outcome, count) in &plan.elsewhere {
        writeln!(out, "{} in namespaces that you may not read: {}", several(count, "job"), verb(*outcome))?;
    }
    if plan.effects.is_empty() && plan.elsewhere.is_empty() {
        writeln!(out, "No job would start, be evicted, or become unable to start.")?;
    }
    plan.warnings.iter().try_for_each(|warning| writeln!(out, "Warning: {}", escape(warning)))?;
    writeln!(out, "Nothing was changed.")
}
