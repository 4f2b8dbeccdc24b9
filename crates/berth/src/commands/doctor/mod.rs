//! `berth doctor`. The controller's `health` report covers what the controller can see. This module adds the checks
//! that must run from outside it, or while it is down.

mod swap;

use std::io::{Result, Write};
use std::process::ExitCode;

use berth_api::config::LEASE_NAME;
use berth_api::finding::{Check, Finding, Severity};
use berth_api::json::{name_of, namespace_of};
use berth_install::openshift::embedded::is_held;
use berth_report::answers::Health;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::cluster::client::{ApiClient, ApiErrorExt};
use crate::cluster::probe;
use crate::cluster::reports::{BerthUnreachable, ReportClient};
use crate::commands::openshift;
use crate::output::{self, Format, escape};

const ONLY_WARNINGS: u8 = 3;

/// Check the installation, the queues and the jobs, and say how to fix each problem
#[derive(clap::Args)]
#[command(after_help = "\
It changes nothing. The exit status is 0 if all is well, 1 if there is a problem, and 3 if there are only warnings.

Examples:
  berth doctor
  berth doctor -n nlp -o json
  berth doctor --swap")]
pub(crate) struct Options {
    /// Before replacing Kueue: list the features in use that Berth does not support
    #[arg(long)]
    swap: bool,
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    reports: ReportClient,
}

#[derive(Default, Serialize)]
struct Report {
    findings: Vec<Finding>,
    skipped: Vec<Skipped>,
    /// Only before a swap: what Kueue has on by default and Berth lacks.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    unsupported: &'static [&'static str],
    #[serde(skip)]
    checks: Vec<Check>,
}

/// A check that was skipped, wholly or in part.
#[derive(Serialize)]
struct Skipped {
    check: Check,
    cause: &'static str,
}

pub(crate) fn run(Options { swap, output, reports }: &Options) -> anyhow::Result<ExitCode> {
    let report = if *swap { swap::run_checks(reports.client()?)? } else { run_checks(reports)? };
    output::print(*output, &report, write)?;
    Ok(match report.findings.iter().map(|finding| finding.severity).min() {
        None => ExitCode::SUCCESS,
        Some(Severity::Problem) => ExitCode::FAILURE,
        Some(Severity::Warning) => ONLY_WARNINGS.into(),
    })
}

fn run_checks(reports: &ReportClient) -> anyhow::Result<Report> {
    let mut report = Report { checks: Check::EVERYWHERE.into(), ..Report::default() };
    match reports.fetch::<Health>("health") {
        Ok(health) => report.findings = health.findings,
        Err(error) if error.is::<BerthUnreachable>() => {
            let fix = "run: kubectl get pods -A -l app.kubernetes.io/name=kueue, and read their logs";
            report.findings.push(Check::Controller.problem(error.to_string(), fix));
            let unchecked =
                Check::EVERYWHERE.into_iter().filter(|check| ![Check::Controller, Check::Webhooks].contains(check));
            report.skip(unchecked, "Berth does not answer");
        }
        Err(error) => return Err(error),
    }
    let client = reports.client()?;
    report.add(
        Check::Webhooks,
        "you may not create any object that would test the webhooks",
        probe::webhooks(client),
    )?;
    report.add(Check::Controller, "you may not list Leases, to look for a second controller", leaders(client))?;
    report.add(
        Check::Controller,
        "you may not list Deployments, to look for a second controller",
        deployments(client),
    )?;
    if openshift::is_set_up(client)? {
        report.checks.push(Check::OpenShift);
        let found = openshift::run_checks(client, reports.connection.namespace.as_deref());
        report.add(Check::OpenShift, "you may not read the namespaces; name yours with -n", found)?;
    }
    Ok(report)
}

impl Report {
    fn skip(&mut self, checks: impl IntoIterator<Item = Check>, cause: &'static str) {
        self.skipped.extend(checks.into_iter().map(|check| Skipped { check, cause }));
    }

    fn add(
        &mut self,
        check: Check,
        if_forbidden: &'static str,
        found: anyhow::Result<impl IntoIterator<Item = Finding>>,
    ) -> anyhow::Result<()> {
        match found {
            Err(error) if error.is_forbidden() => self.skipped.push(Skipped { check, cause: if_forbidden }),
            found => self.findings.extend(found?),
        }
        Ok(())
    }
}

fn second_controller<'a>(what: &str, objects: impl Iterator<Item = &'a Value>) -> Option<Finding> {
    let names = Vec::from_iter(objects.map(|object| format!("{}/{}", namespace_of(object), name_of(object))));
    let text = format!("A second controller seems to run, and both would admit jobs: {what} {}", names.join(" and "));
    (names.len() > 1).then(|| Check::Controller.problem(text, "scale all but one of them to 0 replicas"))
}

/// Looks for a second controller by its Lease. Controllers in different namespaces do not see each other's Lease.
fn leaders(client: &ApiClient) -> anyhow::Result<Option<Finding>> {
    let mut leases = client.list_named("/apis/coordination.k8s.io/v1/leases", LEASE_NAME)?;
    leases.retain(|lease| is_held(lease, Timestamp::now()));
    Ok(second_controller(
        "there are live Leases",
        crate::cluster::installed::only_real_controllers(client, leases)?.iter(),
    ))
}

fn deployments(client: &ApiClient) -> anyhow::Result<Option<Finding>> {
    let all = crate::cluster::installed::deployments(client)?;
    Ok(second_controller(
        "there are the Deployments",
        all.iter().filter(|deployment| deployment["spec"]["replicas"] != 0),
    ))
}

fn write(out: &mut impl Write, report: &Report) -> Result<()> {
    let width = report.checks.iter().map(|check| format!("{check:?}").len()).max().unwrap_or(0);
    for &check in &report.checks {
        let name = format!("{check:?}").to_lowercase();
        let mut findings = report.findings.iter().filter(|finding| finding.check == check).peekable();
        let mut skipped = report.skipped.iter().filter(|skip| skip.check == check).peekable();
        if findings.peek().is_none() && skipped.peek().is_none() {
            writeln!(out, "ok       {name}")?;
        }
        for Finding { severity, text, fix, .. } in findings {
            let severity = if *severity == Severity::Problem { "PROBLEM" } else { "warning" };
            writeln!(out, "{severity}  {name:width$}  {}\n{:width$}           Fix: {}", escape(text), "", escape(fix))?;
        }
        skipped.try_for_each(|skip| writeln!(out, "skipped  {name:width$}  {}", skip.cause))?;
    }
    if !report.unsupported.is_empty() {
        writeln!(out, "\nKueue has these by default, and Berth does not:")?;
    }
    report.unsupported.iter().try_for_each(|feature| writeln!(out, "  - {feature}"))
}
