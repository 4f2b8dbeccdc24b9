//! `berth share`

use std::io::{Result, Write};

use berth_report::answers::{LocalShare, OwnQuota, QuotaOwner, ScorePart, Share};

use crate::cli::report::ReportOptions;
use crate::commands::usage::NO_USER;
use crate::output::{self, escape, or_dash};

/// Show the quota that each queue owns, uses, borrows and lends, and which LocalQueue goes next
#[derive(clap::Args)]
#[command(after_help = "\
ORDER ranks the LocalQueues of a ClusterQueue that have waiting jobs; 1 goes next. If the ClusterQueue admits by \
past usage, the LocalQueue with the lowest score goes first.

Examples:
  berth share
  berth share -n nlp -o json")]
pub(crate) struct Options {
    #[command(flatten)]
    report: ReportOptions,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    options.report.print("share", tables)
}

fn tables(out: &mut impl Write, share: &Share) -> Result<()> {
    if share.cohorts.is_empty() && share.cluster_queues.is_empty() && share.local_queues.is_empty() {
        return writeln!(out, "There are no queues.");
    }
    members(out, ["COHORT", "PARENT"], &share.cohorts)?;
    members(out, ["CLUSTERQUEUE", "COHORT"], &share.cluster_queues)?;
    let header = ["LOCALQUEUE", "CLUSTERQUEUE", "WAITING", "ORDER", "NEXT WORKLOAD", "WEIGHT", "SCORE", "PAST USAGE"];
    output::table(out, &header, share.local_queues.iter().map(local_queue), usize::MAX)?;
    let users = share.users.iter().map(|user| {
        let name = user.user.as_deref().unwrap_or(NO_USER).to_owned();
        [format!("{}/{}", user.namespace, user.local_queue), name, short(user.score), or_dash(Some(parts(&user.parts)))]
    });
    output::table(out, &["LOCALQUEUE", "USER", "SCORE", "PAST USAGE"], users, usize::MAX)?;
    let ranked = [("ClusterQueue", &share.cluster_queues), ("Cohort", &share.cohorts)];
    let borrowers = ranked.into_iter().flat_map(|(kind, members)| {
        members.iter().filter_map(move |member| {
            let borrowed = format!("{:.1}% of what the cohort can lend", member.past_borrowing? * 100.0);
            Some([member.parent.as_deref()?.to_owned(), format!("{kind} {}", member.name), borrowed])
        })
    });
    output::table(out, &["COHORT", "MEMBER", "PAST BORROWING"], borrowers, usize::MAX)?;
    share.weights.as_ref().map_or(Ok(()), |reading| {
        writeln!(
            out,
            "SCORE is PAST USAGE divided by WEIGHT, and the lowest score goes first.\nIn PAST USAGE, {}.",
            escape(reading)
        )
    })
}

fn members(out: &mut impl Write, [kind, parent]: [&str; 2], members: &[QuotaOwner]) -> Result<()> {
    let balances = members.iter().flat_map(|member| member.balances.iter().map(move |balance| (member, balance)));
    let has_own_quota = balances.clone().any(|(_, balance)| balance.own_quota.is_some());
    let rows = balances.map(|(member, balance)| {
        let names = [&*member.name, member.parent.as_deref().unwrap_or("-"), &balance.flavor, &balance.resource];
        let amounts = [&balance.owns, &balance.uses, &balance.borrows, &balance.lends].map(ToString::to_string);
        let own =
            balance.own_quota.as_ref().map(|OwnQuota { nominal, lent }| format!("{nominal}, of which {lent} lent"));
        let own = has_own_quota.then(|| or_dash(own));
        names.map(str::to_owned).into_iter().chain(amounts).chain(own)
    });
    let mut header = vec![kind, parent, "FLAVOR", "RESOURCE", "QUOTA", "USED", "BORROWED", "LENT"];
    header.extend(has_own_quota.then_some("OWN QUOTA"));
    output::table(out, &header, rows, usize::MAX)
}

/// Formats with three significant digits, since scores that are fractions of a queue's quota are small.
fn short(number: f64) -> String {
    let places = if number > 0.0 { 2.0 - number.log10().floor() } else { 0.0 };
    format!("{number:.*}", places.clamp(0.0, 9.0) as usize)
}

fn parts(all: &[ScorePart]) -> String {
    let mut parts = Vec::from_iter(all.iter().filter(|part| part.points > 0.0));
    parts.sort_by(|a, b| b.points.total_cmp(&a.points));
    Vec::from_iter(parts.iter().map(|part| format!("{} {}", part.resource, short(part.points)))).join(" + ")
}

fn local_queue(queue: &LocalShare) -> [String; 8] {
    [
        format!("{}/{}", queue.namespace, queue.name),
        queue.cluster_queue.to_string(),
        queue.waiting.to_string(),
        or_dash(queue.turn.map(|turn| turn.to_string())),
        or_dash(queue.first.as_ref().map(ToString::to_string)),
        queue.weight.to_string(),
        or_dash(queue.admits_by_usage.then(|| queue.score.map_or("last".to_owned(), short))),
        or_dash(Some(parts(&queue.parts))),
    ]
}
