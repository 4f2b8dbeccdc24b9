//! `berth simulate`

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use berth_api::capacity::{CapacityCheck, CapacitySettings, parse_check};
use berth_api::documents::MAX_BYTES;
use berth_api::sharing::Units;
use berth_sim::{Extras, File, Scenario};
use indicatif::{ProgressBar, ProgressStyle};
use walkdir::WalkDir;

use crate::output::{self, Format};
use crate::report;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// The bar moves in steps of a thousandth, so that drawing it costs nothing.
const BAR_STEPS: u64 = 1000;

/// Play queues and jobs forward on a virtual clock, without a cluster
#[derive(clap::Args)]
#[command(after_help = "\
A job's annotations berth.dev/simulate-at and berth.dev/simulate-run say when it arrives and how long it runs,
such as 90s or 2h. The defaults are 0 and 1h.

Examples:
  berth simulate examples/gpu-cluster
  kubectl get resourceflavors,clusterqueues,localqueues -A -o yaml | berth simulate - my-jobs.yaml
  berth simulate --trace pods.csv --nodes nodes.csv --all-at-once --capacity-check Free")]
pub(crate) struct Options {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(required_unless_present = "trace", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also submit these pods, listed as in Alibaba's GPU trace of 2023
    #[arg(long, value_name = "PODS.csv")]
    trace: Option<PathBuf>,
    /// Also place pods on these nodes, listed as in that trace
    #[arg(long, value_name = "NODES.csv")]
    nodes: Option<PathBuf>,
    /// The LocalQueue for the trace, if there are several [default without any: one with all the nodes as quota]
    #[arg(long, value_name = "[NAMESPACE/]NAME", requires = "trace")]
    queue: Option<String>,
    /// Submit all of the trace at time 0
    #[arg(long, requires = "trace")]
    all_at_once: bool,
    /// What nodes must have, on flavors without the annotation berth.dev/capacity-check: Off, Warn, Shape or Free
    #[arg(long, value_name = "CHECK", default_value = "Warn", value_parser = parse_check)]
    capacity_check: CapacityCheck,
    /// How admissionFairSharing's weights are read: natural (bytes per GiB; with no weights, fractions) or kueue (raw)
    #[arg(long, value_name = "UNITS", default_value = "natural")]
    fair_sharing_units: Units,
    /// Tables show the first 100 rows of each kind; JSON has everything
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let scenario = {
        let files = read_all(&options.paths)?;
        let extras = Extras {
            capacity: CapacitySettings { check: options.capacity_check, ..CapacitySettings::default() },
            sharing_units: options.fair_sharing_units,
            nodes: options.nodes.as_deref().map(read).transpose()?,
            trace: options.trace.as_deref().map(read).transpose()?,
            queue: options.queue.clone(),
            all_at_once: options.all_at_once,
        };
        with_bar("Reading", |progress| Scenario::read_with(&files, &extras, progress))?
    };
    scenario.warnings.iter().for_each(|warning| eprintln!("berth: warning: {warning}"));
    let report = with_bar("Simulating", |progress| berth_sim::run(scenario, progress))?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    match options.output {
        Format::Table => report::write(&mut out, &report)?,
        Format::Json => output::json(&mut out, &report)?,
    }
    Ok(out.flush()?)
}

/// The bar is drawn only on a terminal.
fn with_bar<T>(stage: &'static str, work: impl FnOnce(berth_sim::Progress) -> T) -> T {
    let style = ProgressStyle::with_template("{msg:10} {wide_bar} {percent:>3}%")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let (bar, mut shown) = (ProgressBar::new(BAR_STEPS).with_style(style).with_message(stage), 0);
    let outcome = work(&mut |done, total| {
        let step = done * BAR_STEPS / total.max(1);
        if std::mem::replace(&mut shown, step) != step {
            bar.set_position(step);
        }
    });
    bar.finish_and_clear();
    outcome
}

fn read_all(paths: &[PathBuf]) -> anyhow::Result<Vec<File>> {
    let mut files = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            let text = std::io::read_to_string(std::io::stdin()).context("cannot read standard input")?;
            files.push(File { name: "standard input".to_owned(), text });
        } else if path.is_dir() {
            let before = files.len();
            // Hidden entries are editors' and version control's, or the second copy in a mounted ConfigMap.
            let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
            for entry in
                walk.filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."))
            {
                let entry = entry?;
                let is_data =
                    |extension: &std::ffi::OsStr| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
                if entry.file_type().is_file() && entry.path().extension().is_some_and(is_data) {
                    files.push(read(entry.path())?);
                }
            }
            if files.len() == before {
                bail!("the folder {} has no .yaml, .yml or .json file", path.display());
            }
        } else {
            files.push(read(path)?);
        }
    }
    Ok(files)
}

fn read(path: &Path) -> anyhow::Result<File> {
    let name = path.display().to_string().escape_debug().to_string();
    if path.metadata().is_ok_and(|metadata| metadata.len() > MAX_BYTES as u64) {
        bail!("{name} is over the limit of {} GiB for one file; split it", MAX_BYTES >> 30);
    }
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {name} as UTF-8 text"))?;
    Ok(File { name, text })
}
