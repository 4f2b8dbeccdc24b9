//! `berth usage`

use std::io::{BufWriter, Write};

use berth_report::answers::{Grouping, Since, Usage, UsageQuery, UsageRow};
use jiff::civil::Date;

use crate::cluster::reports::ReportClient;
use crate::output::{self, terminal};

/// Show the resource-hours that were used, and those lost to preemption
#[derive(clap::Args)]
#[command(after_help = "\
An hour means that one CPU, one device or one GiB was held for an hour. LOST counts the hours of runs that were \
preempted. The record has whole days in UTC, and goes back 400 days.

Examples:
  berth usage --since 30d --by namespace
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
    /// queue, namespace, flavor, or day, which also splits by the other three
    #[arg(long, value_name = "WHAT", default_value = "queue")]
    by: Grouping,
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: UsageFormat,
    #[command(flatten)]
    reports: ReportClient,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum UsageFormat {
    Table,
    Json,
    Csv,
}

/// Stands for a name that the record of usage no longer has.
pub(crate) const UNNAMED: &str = "(others)";

fn day(text: &str) -> Result<Date, &'static str> {
    text.trim().parse().map_err(|_| "is not a date, such as 2027-03-31")
}

fn month(text: &str) -> Result<Date, &'static str> {
    format!("{}-01", text.trim()).parse().map_err(|_| "is not a year and a month, such as 2027-03")
}

pub(crate) fn run(&Options { since, until, month, by, output, ref reports }: &Options) -> anyhow::Result<()> {
    let query = month.map_or(UsageQuery { since, until, by }, |month| UsageQuery::month(month, by));
    query.check().map_err(anyhow::Error::msg)?;
    let usage: Usage = reports.fetch(&format!("usage?{}", serde_urlencoded::to_string(query)?))?;
    let mut out = BufWriter::new(terminal::stdout());
    match output {
        UsageFormat::Json => output::json(&mut out, &usage)?,
        UsageFormat::Csv => write_csv(&mut out, &usage)?,
        UsageFormat::Table => {
            table(&mut out, by, &usage.rows, usize::MAX)?;
            let opening = if usage.rows.is_empty() { "Nothing was used" } else { "Used" };
            let [from, to] = [usage.from, usage.to].map(|moment| moment.strftime("%F %R UTC"));
            match query.until {
                Some(_) => writeln!(out, "{opening} from {from} to {to}.")?,
                None => writeln!(out, "{opening} since {from}.")?,
            }
        }
    }
    Ok(out.flush()?)
}

pub(crate) fn write_csv(out: &mut impl Write, usage: &Usage) -> std::io::Result<()> {
    let header = keys(usage.by).iter().chain(&["resource", "hours", "lost_hours", "unit"]).map(|&name| name.to_owned());
    let rows = usage.rows.iter().map(|row| cells(row, |hours| hours.to_string()).collect());
    output::csv(out, std::iter::once(header.collect()).chain(rows))
}

fn keys(by: Grouping) -> &'static [&'static str] {
    match by {
        Grouping::Queue => &["namespace", "queue"],
        Grouping::Namespace => &["namespace"],
        Grouping::Flavor => &["flavor"],
        Grouping::Day => &["day", "namespace", "queue", "flavor"],
    }
}

fn cells(row: &UsageRow, number: fn(f64) -> String) -> impl Iterator<Item = String> {
    // A busy day needs several usage pages. The extra pages lose their names once they are older than any budget
    // period.
    let name = |name: &std::sync::Arc<str>| if name.is_empty() { UNNAMED.to_owned() } else { name.to_string() };
    let names = [&row.namespace, &row.queue, &row.flavor].into_iter().flatten().map(name);
    let rest = [row.resource.to_string(), number(row.hours), number(row.lost_hours), row.unit.to_string()];
    row.day.map(|day| day.to_string()).into_iter().chain(names).chain(rest)
}

pub(crate) fn table(out: &mut impl Write, by: Grouping, rows: &[UsageRow], max_rows: usize) -> std::io::Result<()> {
    let header = Vec::from_iter(
        keys(by).iter().chain(&["resource", "used", "lost", "unit"]).map(|column| column.to_uppercase()),
    );
    let rows = rows.iter().map(|row| cells(row, |hours| format!("{hours:.2}")));
    output::table(out, &Vec::from_iter(header.iter().map(String::as_str)), rows, max_rows)
}
