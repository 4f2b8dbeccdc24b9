//! Reads logs of jobs and lists of nodes. They are read line by line, so that a file past a limit is refused before it
//! fills the memory.

mod alibaba;
mod cells;
mod history;
mod lines;
mod row;
mod sacct;
mod swf;
mod table;
mod times;
mod tres;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use berth_engine::Time;
use berth_model::amounts::several;
use rustc_hash::FxHashSet;

pub use self::alibaba::NodeList;
pub(super) use self::history::{RecordedJob, Request};
use self::lines::Lines;
use self::table::Found;
use self::times::Timeline;
use super::InputError;
use super::limits::{MAX_WORKLOADS, too_many_workloads};

pub(super) const GPU: &str = "nvidia.com/gpu";
/// The node label that names the model of its GPUs.
pub(super) const MODEL: &str = "nvidia.com/gpu.product";

/// The jobs of a log, in any of the formats.
#[derive(Default)]
pub struct Trace {
    pub(super) name: String,
    pub(super) jobs: Vec<Job>,
    /// The jobs of Berth's own history. Each names its queue and its user.
    pub(super) recorded: Vec<RecordedJob>,
    /// The time in the trace at which the simulation starts.
    pub(super) origin: Time,
    /// The latest time that any row mentions.
    pub(super) end: Time,
    /// Each Slurm site names its own GPU types, so they need not match the labels of the nodes.
    pub(super) has_slurm_gpu_types: bool,
    pub(super) warnings: Vec<String>,
    /// How many rows were skipped, by reason. A reason is worded to follow a number: "3 that never started".
    skipped: BTreeMap<&'static str, usize>,
}

pub(super) struct Job {
    pub(super) line: usize,
    /// Any text. Several jobs may have the same name.
    pub(super) name: Box<str>,
    pub(super) at: Time,
    pub(super) run: Run,
    pub(super) limit_seconds: Option<u32>,
    /// A hash of its user. 0 if that is not known.
    pub(super) submitter: u64,
    pub(super) pods: Arc<[Pods]>,
}

/// How long a job ran. The variants are ordered so that, of two records of one job, the greater one is more complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Run {
    /// The job started at this time and has not ended.
    Since(Time),
    /// The job has run for this long and has not ended.
    SoFar(Time),
    Ended(Time),
}

/// A number of identical pods, and what each requests.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Pods {
    pub(super) count: u32,
    pub(super) cpu_milli: u64,
    pub(super) memory_mib: Option<u64>,
    pub(super) gpus: Option<u64>,
    /// The acceptable GPU models. If it is empty, any model will do.
    pub(super) models: Vec<String>,
}

/// A trace that is being read.
#[derive(Default)]
struct Builder {
    trace: Trace,
    timeline: Timeline,
    /// Most jobs have the same pods as some other job, so they share one allocation.
    known_pods: FxHashSet<Arc<[Pods]>>,
}

impl Trace {
    /// The format is detected from the content, or from a `name` that ends in `.swf` or `.swf.gz`. `text` is UTF-8.
    pub fn read(name: &str, text: impl Read) -> Result<Self, InputError> {
        let (mut text, mut builder) = (BufReader::new(text), Builder::default());
        let start =
            text.fill_buf().map_err(|error| InputError(vec![format!("{name}:1: cannot read further: {error}")]))?;
        if start.trim_ascii_start().starts_with(b"{") {
            history::read(text, &mut builder).map_err(|why| InputError(vec![format!("{name}: {why}")]))?;
            return Ok(builder.finish(name));
        }
        let mut lines = Lines::new(name, text);
        let found = if swf::has_swf_extension(name) {
            Found::OtherFormat
        } else {
            table::find(&mut lines, &[&alibaba::PODS, &sacct::JOBS], swf::is_row)
        };
        match found {
            Found::OtherFormat => swf::read(&mut lines, &mut builder),
            Found::Table(table) if table.has_format(&sacct::JOBS) => sacct::read(&table, &mut lines, &mut builder),
            Found::Table(table) => alibaba::read_pods(&table, &mut lines, &mut builder),
            Found::Nothing => {}
        }
        lines.finish()?;
        Ok(builder.finish(name))
    }

    pub(super) fn skipped_rows(&self) -> usize {
        self.skipped.values().sum()
    }

    /// A job that has not ended runs until the trace ends.
    pub(super) fn run_time(&self, run: Run) -> Time {
        match run {
            Run::Since(start) => self.end - start,
            Run::SoFar(time) | Run::Ended(time) => time,
        }
    }
}

impl Pods {
    fn request_the_same(&self, other: &Self) -> bool {
        *self == Self { count: self.count, ..other.clone() }
    }
}

impl Builder {
    fn shared(&mut self, pods: &[Pods]) -> Arc<[Pods]> {
        self.known_pods.get(pods).cloned().unwrap_or_else(|| {
            let new = Arc::<[Pods]>::from(pods);
            self.known_pods.insert(new.clone());
            new
        })
    }

    fn add(&mut self, lines: &mut Lines, job: Job) {
        if self.trace.jobs.len() == MAX_WORKLOADS {
            return lines.stop(job.line, too_many_workloads("replay a shorter period"));
        }
        self.trace.jobs.push(job);
    }

    fn skip(&mut self, reason: &'static str) {
        *self.trace.skipped.entry(reason).or_default() += 1;
    }

    fn finish(self, name: &str) -> Trace {
        let mut trace = Trace { name: name.to_owned(), end: self.timeline.latest(), ..self.trace };
        if self.timeline.is_calendar() {
            trace.origin = trace.jobs.iter().map(|job| job.at).min().unwrap_or_default();
        }
        if !trace.skipped.is_empty() {
            let causes = Vec::from_iter(trace.skipped.iter().map(|(why, count)| format!("{count} {why}"))).join(", ");
            trace.warnings.push(format!("{name}: {} row(s) skipped: {causes}", trace.skipped_rows()));
        } else if trace.jobs.is_empty() && trace.recorded.is_empty() {
            trace.warnings.push(format!("{name} has no rows with jobs"));
        }
        let runs = trace.jobs.iter().map(|job| job.run).chain(trace.recorded.iter().map(|job| job.run));
        let running = runs.filter(|run| !matches!(run, Run::Ended(_))).count();
        if running > 0 {
            let jobs = several(running, "job");
            trace.warnings.push(format!("{name}: {jobs} had not ended; each runs for as long as it had run by then"));
        }
        trace
    }
}
