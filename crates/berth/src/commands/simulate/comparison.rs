//! The figures of one or two simulations, side by side. The terminal and the HTML page show the same tables.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{Result, Write};

use berth_model::amounts::several;
use berth_sim::{Comparison, Figures, Measure, Outcome, Report, Team, Waits};
use serde::Serialize;

use super::report::{MAX_ROWS, name, outcome};
use crate::output::{self, escape, number, or_dash, short_duration};

/// The most unfinished Workloads that are listed for each run.
const MAX_UNFINISHED: usize = 10;

#[derive(Serialize)]
pub(super) struct Run<'a> {
    pub(super) name: &'a str,
    #[serde(flatten)]
    pub(super) report: &'a Report,
    pub(super) comparison: Comparison,
}

impl<'a> Run<'a> {
    /// `reports` are one or two, each with the name of its policy.
    pub(super) fn all(reports: &'a [(String, Report)]) -> Vec<Self> {
        let run = |(index, (name, report)): (usize, &'a (String, Report))| {
            let other = reports.iter().enumerate().find(|(other, _)| *other != index).map(|(_, (_, other))| other);
            Self { name, report, comparison: Comparison::of(report, other) }
        };
        reports.iter().enumerate().map(run).collect()
    }
}

/// A title, followed by cells.
pub(super) type Row = Vec<String>;

pub(super) struct Table {
    pub(super) header: Row,
    pub(super) rows: Vec<Row>,
    /// How many more rows there are, which only the JSON has.
    pub(super) omitted: usize,
}

pub(super) fn measure(runs: &[Run]) -> Measure {
    runs.first().map_or(Measure::Cpus, |run| run.comparison.measure)
}

/// Marks a figure as a lower bound if some of its Workloads never stopped waiting.
fn bounded(waits: &Waits, figure: &str) -> String {
    format!("{}{figure}", if waits.still_waiting > 0 { "≥" } else { "" })
}

pub(super) fn mean_wait(waits: &Waits) -> String {
    bounded(waits, &short_duration(waits.mean_seconds))
}

pub(super) fn longest_wait(waits: &Waits) -> String {
    bounded(waits, &short_duration(waits.longest_seconds.as_f64()))
}

fn row(title: impl ToString, cells: impl IntoIterator<Item = String>) -> Row {
    std::iter::once(title.to_string()).chain(cells).collect()
}

/// One cell with a figure of each run, such as `2h → 15m`.
fn change(runs: &[Run], figure: impl Fn(&Comparison) -> Option<String>) -> String {
    Vec::from_iter(runs.iter().map(|run| or_dash(figure(&run.comparison)))).join(" → ")
}

/// A column for each run.
pub(super) fn overall(runs: &[Run]) -> Table {
    let of = |title: &str, figure: &dyn Fn(&Figures) -> Option<String>| {
        row(title, runs.iter().map(|run| or_dash(figure(&run.comparison.overall))))
    };
    let count = |title, count: fn(&Figures) -> usize| of(title, &|figures| Some(count(figures).to_string()));
    let count_if_any = |title, of_run: fn(&Figures) -> usize| {
        runs.iter().any(|run| of_run(&run.comparison.overall) > 0).then(|| count(title, of_run))
    };
    let waits = |title, figure: fn(&Waits) -> String| of(title, &|figures| figures.waits.as_ref().map(figure));
    let lost = |title, measure| of(title, &|figures| Some(number(figures.lost_hours(measure))));
    let mut rows = vec![
        count("Workloads", |figures| figures.workloads),
        count("Finished", |figures| figures.finished),
        count("Never admitted", |figures| figures.never_admitted),
    ];
    rows.extend(count_if_any("Preempted, never readmitted", |figures| figures.displaced));
    rows.extend(count_if_any("Admitted, but fit on no node", |figures| figures.unschedulable));
    rows.extend(count_if_any("Hit their time limit", |figures| figures.out_of_time));
    rows.extend([
        waits("Mean wait", mean_wait),
        waits("Longest wait", longest_wait),
        waits("Mean bounded slowdown", |waits| bounded(waits, &format!("{:.1}", waits.mean_bounded_slowdown))),
        count("Preemptions", |figures| figures.preemptions),
    ]);
    rows.extend((measure(runs) == Measure::Gpus).then(|| lost("GPU-hours lost to preemption", Measure::Gpus)));
    rows.push(lost("CPU-hours lost to preemption", Measure::Cpus));
    rows.push(row("Simulated time", runs.iter().map(|run| short_duration(run.report.summary.end_seconds.as_f64()))));
    Table { header: row("Policy", runs.iter().map(|run| run.name.to_owned())), rows, omitted: 0 }
}

/// The teams that are shown, by name, and how many are not. Teams with unfinished Workloads are the last to be cut.
pub(super) fn shown_teams<'a>(runs: &'a [Run]) -> (Vec<&'a Team>, usize) {
    let all = runs.iter().flat_map(|run| &run.comparison.teams).map(|each| &each.team);
    let mut teams = Vec::from_iter(BTreeSet::from_iter(all));
    let omitted = teams.len().saturating_sub(MAX_ROWS);
    teams.sort_by_cached_key(|team| {
        Reverse(runs.iter().filter_map(|run| run.comparison.team(team)).map(Figures::unfinished).max())
    });
    teams.truncate(MAX_ROWS);
    teams.sort();
    (teams, omitted)
}

pub(super) fn by_team(runs: &[Run]) -> Table {
    let measure = measure(runs);
    let lost = format!("{}-hours lost", measure.unit().trim_end_matches('s'));
    type Figure<'a> = &'a dyn Fn(&Figures) -> Option<String>;
    let columns: [(&str, Figure); _] = [
        ("Finished", &|figures| Some(format!("{}/{}", figures.finished, figures.workloads))),
        ("Never admitted", &|figures| Some(figures.never_admitted.to_string())),
        ("Mean wait", &|figures| figures.waits.as_ref().map(mean_wait)),
        ("Longest wait", &|figures| figures.waits.as_ref().map(longest_wait)),
        ("Preemptions", &|figures| Some(figures.preemptions.to_string())),
        (&lost, &|figures| Some(number(figures.lost_hours(measure)))),
    ];
    let (teams, omitted) = shown_teams(runs);
    let cells = |team| columns.map(|(_, figure)| change(runs, |run| figure(run.team(team)?)));
    Table {
        header: row("LocalQueue", columns.map(|(title, _)| title.to_owned())),
        rows: teams.into_iter().map(|team| row(team, cells(team))).collect(),
        omitted,
    }
}

/// The labels of the size classes that occur in any run, by their upper bound.
pub(super) fn size_classes(runs: &[Run]) -> BTreeMap<u64, String> {
    runs.iter().flat_map(|run| &run.comparison.sizes).map(|size| (size.up_to, size.range())).collect()
}

fn by_size(runs: &[Run]) -> Table {
    let cells = |up_to| [mean_wait, longest_wait].map(|figure| change(runs, |run| run.size(up_to).map(figure)));
    Table {
        header: row(format!("Size in {}", measure(runs).unit()), ["Mean wait", "Longest wait"].map(str::to_owned)),
        rows: size_classes(runs).into_iter().map(|(up_to, title)| row(title, cells(up_to))).collect(),
        omitted: 0,
    }
}

/// The Workloads that did not finish. Those that did in the other run come first.
pub(super) fn unfinished(runs: &[Run]) -> Table {
    let (mut rows, mut omitted) = (Vec::new(), 0);
    for Run { name: policy, report, comparison } in runs {
        let mut all = Vec::from_iter(report.workloads.iter().enumerate());
        all.retain(|(_, workload)| workload.outcome != Outcome::Finished);
        all.sort_by_key(|(index, _)| comparison.unfinished_only_here.binary_search(index).is_err());
        omitted += all.len().saturating_sub(MAX_UNFINISHED);
        rows.extend(all.into_iter().take(MAX_UNFINISHED).map(|(_, workload)| {
            let reason = workload.waited_because.as_deref().filter(|_| !workload.ran_to_end).map(str::to_owned);
            vec![name(workload), (*policy).to_owned(), outcome(workload).to_owned(), or_dash(reason)]
        }));
    }
    Table { header: row("Unfinished Workload", ["Policy", "Outcome", "Reason"].map(str::to_owned)), rows, omitted }
}

/// What a reader must know before they judge the policies by their waits.
pub(super) fn warnings(runs: &[Run]) -> Vec<String> {
    let only_here = runs.iter().filter(|run| !run.comparison.unfinished_only_here.is_empty()).map(|run| {
        let count = several(run.comparison.unfinished_only_here.len(), "Workload");
        format!(
            "Warning: {} does not finish {count} that the other policy finishes. Any shorter waits may come from \
             running less work.",
            run.name
        )
    });
    let is_bounded = |run: &&Run| run.comparison.overall.waits.is_some_and(|waits| waits.still_waiting > 0);
    let lower_bounds = runs.iter().find(is_bounded).map(|run| {
        let until = short_duration(run.comparison.counted_until_seconds.as_f64());
        format!(
            "≥ marks a lower bound: a Workload that is left waiting counts as waiting until {until}, when the \
         longer run ends."
        )
    });
    only_here.chain(lower_bounds).collect()
}

/// Says how to read the cells of [`change`]. None for a single run.
pub(super) fn arrow_legend(runs: &[Run]) -> Option<String> {
    let [first, second] = runs else { return None };
    Some(format!("Each cell shows {} → {}.", first.name, second.name))
}

pub(super) fn omitted_rows(omitted: usize) -> Option<String> {
    (omitted > 0).then(|| format!("… and {omitted} more; -o json has them all"))
}

fn write_table(out: &mut impl Write, Table { header, rows, omitted }: Table) -> Result<()> {
    output::table(out, &Vec::from_iter(header.iter().map(String::as_str)), rows.into_iter(), usize::MAX)?;
    omitted_rows(omitted).map_or(Ok(()), |line| writeln!(out, "{line}\n"))
}

pub(super) fn write(out: &mut impl Write, runs: &[Run]) -> Result<()> {
    let mut overall = overall(runs);
    // The other titles of this table are names of files.
    overall.header[0].make_ascii_uppercase();
    write_table(out, overall)?;
    arrow_legend(runs).map_or(Ok(()), |legend| writeln!(out, "{}", escape(&legend)))?;
    for mut table in [by_team(runs), by_size(runs), unfinished(runs)] {
        table.header.iter_mut().for_each(|title| title.make_ascii_uppercase());
        write_table(out, table)?;
    }
    warnings(runs).iter().try_for_each(|warning| writeln!(out, "{}", escape(warning)))
}
