//! `berth usage`

use std::io::{BufWriter, Write};

use berth_report::answers::{Grouping, Since, Usage, UsageQuery, UsageRow};
use jiff::civil::Date;

use crate::cli::period::{day, month};
use crate::cluster::reports::ReportClient;
use crate::output::{self, RecordFormat, terminal};

/// Show the resource-hours that were used, and those lost to preemption
#[derive(clap::Args)]
#[command(after_help = "\
An hour means that one CPU, one device or one GiB was held for an hour. LOST counts the hours of runs that were \
preempted. The record has whole days in UTC, and goes back 400 days.

Examples:
  berth usage --since 30d --by namespace
  berth usage --month 2027-03 --by user,clusterqueue
  berth usage --month 2027-03 --by day -o csv > march.csv")]
pub(crate) struct Options {
    /// How far back to go, or the first date; whole days count
    #[arg(long, value_name = "DURATION|DATE", default_value = "7d", allow_hyphen_values = true)]
    since: Since,
    /// The last day that counts [default: today]
    #[arg(long, value_name = "DATE", value_parser = day)]
    until: Option<Date>,
    /// One calendar month, such as 2027-03
    #[arg(long, value_name = "YEAR-MONTH", value_parser = month, conflicts_with_all = ["since", "until"])]
    month: Option<Date>,
    /// Any of queue, namespace, clusterqueue, user, flavor and day, with commas; day alone means day,queue,flavor
    #[arg(long, value_name = "WHAT", default_value = "queue")]
    by: Vec<Grouping>,
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: RecordFormat,
    #[command(flatten)]
    reports: ReportClient,
}

/// Stands for a name that the record of usage no longer has.
const UNNAMED: &str = "(others)";
pub(crate) const NO_USER: &str = "(none)";

/// The row's names for the keys of its grouping, in the order of [`Grouping::columns`].
pub(crate) fn names(row: &UsageRow) -> impl Iterator<Item = String> {
    let names = [
        (&row.cluster, "(here)"),
        (&row.namespace, UNNAMED),
        (&row.queue, UNNAMED),
        (&row.cluster_queue, "(unknown)"),
        (&row.user, NO_USER),
        (&row.flavor, UNNAMED),
    ];
    let names = names.into_iter().filter_map(|(name, instead)| {
        Some(Some(name.as_deref()?).filter(|name| !name.is_empty()).unwrap_or(instead).to_owned())
    });
    row.day.map(|day| day.to_string()).into_iter().chain(names)
}

pub(crate) fn run(&Options { since, until, month, ref by, output, ref reports }: &Options) -> anyhow::Result<()> {
    let by = by.iter().copied().reduce(std::ops::BitOr::bitor).unwrap_or_default();
    let query = month.map_or(UsageQuery { since, until, by }, |month| UsageQuery::month(month, by));
    query.check().map_err(anyhow::Error::msg)?;
    let usage: Usage = reports.fetch(&format!("usage?{}", serde_urlencoded::to_string(query)?))?;
    let mut out = BufWriter::new(terminal::stdout());
    match output {
        RecordFormat::Json => output::json(&mut out, &usage)?,
        RecordFormat::Csv => write_csv(&mut out, &usage)?,
        RecordFormat::Table => {
            table(&mut out, by, &usage.rows, usize::MAX)?;
            let opening = if usage.rows.is_empty() { "Nothing was used" } else { "Used" };
            let [from, to] = [usage.from, usage.to].map(|moment| moment.strftime("%F %R UTC"));
            match query.until {
                Some(_) => writeln!(out, "{opening} from {from} to {to}.")?,
                None => writeln!(out, "{opening} since {from}.")?,
            }
            if let Some(total) = usage.rows.iter().filter_map(|row| row.cost).reduce(|sum, cost| sum + cost) {
                writeln!(out, "Total cost: {total:.2}.")?;
            }
        }
    }
    Ok(out.flush()?)
}

fn cost_column(rows: &[UsageRow]) -> Option<&'static str> {
    rows.first()?.cost.map(|_| "cost")
}

pub(crate) fn write_csv(out: &mut impl Write, usage: &Usage) -> std::io::Result<()> {
    let header = usage.by.columns().chain(["resource", "hours", "lost_hours", "unit"]).chain(cost_column(&usage.rows));
    let rows = usage.rows.iter().map(|row| cells(row, |number| number.to_string()).collect());
    output::csv(out, std::iter::once(header.map(str::to_owned).collect()).chain(rows))
}

fn cells(row: &UsageRow, number: fn(f64) -> String) -> impl Iterator<Item = String> {
    let rest = [row.resource.to_string(), number(row.hours), number(row.lost_hours), row.unit.to_string()];
    names(row).chain(rest).chain(row.cost.map(number))
}

pub(crate) fn table(out: &mut impl Write, by: Grouping, rows: &[UsageRow], max_rows: usize) -> std::io::Result<()> {
    let header = by.columns().chain(["resource", "used", "lost", "unit"]).chain(cost_column(rows));
    let header = Vec::from_iter(header.map(|column| column.replace('_', "").to_uppercase()));
    let rows = rows.iter().map(|row| cells(row, |number| format!("{number:.2}")));
    output::table(out, &Vec::from_iter(header.iter().map(String::as_str)), rows, max_rows)
}
