//! The controller on a real etcd and kube-apiserver, measured from outside. Linux only.

mod history;
mod inputs;
mod large;
#[path = "../node_cache/objects.rs"]
mod objects;
mod questions;
mod rates;
#[path = "../support/report.rs"]
mod report;
mod rig;
mod writes;

use anyhow::Result;

use self::report::{header, is_wanted};
use self::rig::Rig;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let rates = ["floor", "drain", "job-floor", "jobs", "group", "backlog"];
    if rates.into_iter().any(is_wanted) {
        header(&["Case", "Work", "Rate", "Writes for each", "Berth's CPU time for each", "Peak memory"]);
    }
    for case in
        rates.into_iter().chain(["writes", "why", "asked", "list", "history", "large"]).filter(|case| is_wanted(case))
    {
        let mut rig = match case {
            "job-floor" | "writes" | "large" => Rig::with_standby().await?,
            _ => Rig::start(if case == "group" { "pod" } else { "batch/job" }).await?,
        };
        match case {
            "floor" => rates::floor(&mut rig).await?,
            "drain" => rates::drain(&rig).await?,
            "job-floor" => writes::job_floor(&rig).await?,
            "jobs" => rates::jobs(&rig).await?,
            "group" => rates::group(&rig).await?,
            "backlog" => rates::backlog(&rig).await?,
            "writes" => writes::costs(&rig).await?,
            "why" => questions::why(&rig).await?,
            "asked" => questions::drain_under_queries(&rig).await?,
            "list" => questions::list(&rig).await?,
            "history" => history::queries(&mut rig).await?,
            _ => large::measure(&mut rig).await?,
        }
    }
    Ok(())
}
