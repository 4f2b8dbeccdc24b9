//! `berth logs`

mod container;
mod workers;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use berth_model::catalog::Catalog;
use berth_model::jobs::{JobDigest, JobOutcome, POD};
use berth_report::answers::{JobPhase, Why};
use serde_json::Value;

use self::container::{Container, Message, Position};
use self::workers::pods_anywhere;
use crate::cluster::client::{ApiClient, ApiErrorExt};
use crate::cluster::connection::Connection;
use crate::cluster::fields::JsonFields;
use crate::cluster::job::{Job, joined};

use crate::commands::why;
use crate::output::{escape, terminal};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// After this many polls without news, they come at the longer interval.
const QUICK_POLLS: u32 = 10;
const SLOW_POLL_INTERVAL: Duration = Duration::from_secs(5);
/// How long the cluster may be out of reach while a job is followed.
const MAX_OUTAGE: Duration = Duration::from_secs(300);
/// The most logs that are followed at once. The others are read when one of these has ended.
const MAX_FOLLOWED: usize = 64;
/// A container that has ended is given up after this many failures to read its log.
const MAX_FAILURES: u32 = 3;

/// Print the logs of a job's pods; with -f, wait through the queue and follow them
#[derive(clap::Args)]
#[command(after_help = "\
With -f, it says on standard error why the job waits, goes on through preemptions and retries, and ends with the job. \
Its exit status is then 0 only if the job has succeeded. Lines start with their pod's name if there are several.

Examples:
  berth logs -f finetune
  berth logs pytorchjob/bert --tail 20 -n nlp")]
pub(crate) struct Options {
    /// A job of any kind that Berth queues, or its Workload
    #[arg(value_name = "[KIND/]NAME", required = true, num_args = 1..=2)]
    job: Vec<String>,
    /// Wait until the job runs, and print its lines as they come
    #[arg(short, long)]
    follow: bool,
    /// Only the container of this name
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Start with only so many of each container's last lines
    #[arg(long, value_name = "COUNT")]
    tail: Option<u64>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Default)]
struct Log {
    position: Position,
    is_open: bool,
    /// Whether it was opened after its container had ended, so that its end is final.
    is_last_read: bool,
    failures: u32,
}

struct Reader<'a> {
    options: &'a Options,
    client: Arc<ApiClient>,
    logs: BTreeMap<Container, Log>,
    /// What a line must start with to be told from the others: its pod's name, and its container's.
    prefixes: [bool; 2],
    has_warned_of_container: bool,
    channel: (SyncSender<Message>, Receiver<Message>),
}

impl Reader<'_> {
    fn open_count(&self) -> usize {
        self.logs.values().filter(|log| log.is_open).count()
    }

    /// Opens the logs that have unread lines, as far as there is room. Returns whether any log is new.
    fn open(&mut self, pods: &[Value], most: usize) -> anyhow::Result<bool> {
        let wanted = self.options.container.as_deref();
        let specs = pods
            .iter()
            .flat_map(|pod| ["/spec/initContainers", "/spec/containers"].map(|list| pod.items_at(list)))
            .flatten();
        let names = BTreeSet::from_iter(specs.map(|container| container.text_at("/name")));
        if let Some(wanted) = wanted.filter(|wanted| !names.is_empty() && !names.contains(wanted)) {
            let problem =
                format!("its pods have no container {wanted:?}, only {}", Vec::from_iter(names.clone()).join(", "));
            ensure!(self.options.follow, problem);
            // A pod that starts later may have it.
            if self.logs.is_empty() && !std::mem::replace(&mut self.has_warned_of_container, true) {
                eprintln!("berth: so far {problem}");
            }
        }
        self.prefixes = [self.prefixes[0] || pods.len() > 1, self.prefixes[1] || (names.len() > 1 && wanted.is_none())];
        let (known, mut room) = (self.logs.len(), most.saturating_sub(self.open_count()));
        for (container, is_running) in pods.iter().flat_map(container::started) {
            if room == 0 || wanted.is_some_and(|wanted| wanted != container.name) {
                continue;
            }
            let log = self.logs.entry(container.clone()).or_default();
            if !log.is_open && !log.is_last_read {
                let follows = self.options.follow && is_running;
                (log.is_open, log.is_last_read, room) = (true, !follows, room - 1);
                let (client, position, tail, out) =
                    (self.client.clone(), log.position, self.options.tail, self.channel.0.clone());
                std::thread::spawn(move || container.read(&client, position, (follows, tail), &out));
            }
        }
        Ok(self.logs.len() > known)
    }

    fn take(&mut self, message: Message) -> anyhow::Result<()> {
        match message {
            Message::Line(Container { pod, name, .. }, line) => match self.prefixes {
                [false, false] => writeln!(terminal::stdout(), "{line}")?,
                [true, false] => writeln!(terminal::stdout(), "[{pod}] {line}")?,
                [_, true] => writeln!(terminal::stdout(), "[{pod}/{name}] {line}")?,
            },
            Message::Closed(container, position, failure) => {
                let log = self.logs.entry(container.clone()).or_default();
                (log.is_open, log.position) = (false, position);
                let Some(error) = failure.filter(|error| !error.is_not_found()) else { return Ok(()) };
                let is_fatal = error.is_forbidden() || (!self.options.follow && self.prefixes == [false; 2]);
                let error = error.context(format!("cannot read the log of pod {}", container.pod));
                if is_fatal {
                    return Err(error);
                }
                log.failures += 1;
                log.is_last_read &= !self.options.follow || log.failures >= MAX_FAILURES;
                if log.failures == 1 {
                    eprintln!("berth: {error:#}");
                }
            }
        }
        Ok(())
    }

    fn print_for(&mut self, time: Duration) -> anyhow::Result<()> {
        let until = Instant::now() + time;
        while let Some(left) = until.checked_duration_since(Instant::now())
            && let Ok(message) = self.channel.1.recv_timeout(left)
        {
            self.take(message)?;
        }
        Ok(())
    }

    /// Prints what the logs have now, one after the other.
    fn print_all(&mut self, job: &Job) -> anyhow::Result<()> {
        let pods = pods_anywhere(&self.client, job, &job.object)?;
        while self.open(&pods, 1)? {
            while self.open_count() > 0 {
                self.take(self.channel.1.recv()?)?;
            }
        }
        if self.logs.is_empty() {
            let state =
                self.ask(job).map(|why| format!(": {}. {}", why::state(&why), why.diagnosis.cause)).unwrap_or_default();
            bail!("{} has no pod with a log{}; berth logs -f waits for one", job.title(), escape(&state));
        }
        Ok(())
    }

    /// None while Berth does not answer, or the user may not ask it.
    fn ask(&self, job: &Job) -> Option<Why> {
        why::fetch(&self.client, self.client.namespace(), job.title()).ok()
    }

    /// The job as it is now, with its pods. None if it has been deleted.
    fn observe(&self, job: &Job) -> anyhow::Result<Option<(Value, Vec<Value>)>> {
        let current = self.client.find::<Value>(&job.path)?.filter(|object| object["metadata"]["uid"] == job.uid());
        let pods = pods_anywhere(&self.client, job, current.as_ref().unwrap_or(&job.object))?;
        // A group goes on without the pod that was named.
        let current = current
            .or_else(|| pods.first().filter(|pod| job.kind == Some(POD) && pod.name() != job.object.name()).cloned());
        Ok(current.map(|current| (current, pods)))
    }

    fn follow(&mut self, job: &Job) -> anyhow::Result<()> {
        let (mut told, mut quiet_polls, mut reached_at) = (None, 0, Instant::now());
        loop {
            match self.observe(job) {
                Err(error) if error.is_forbidden() || reached_at.elapsed() > MAX_OUTAGE => return Err(error),
                Err(_) => {}
                Ok(None) if self.open_count() == 0 => bail!("{} was deleted", job.title()),
                Ok(observed) => {
                    let (current, pods) = observed.unwrap_or_default();
                    if let Some(outcome) = outcome(job, &current, &pods) {
                        return self.finish(job, &pods, outcome);
                    }
                    let has_new_log = self.open(&pods, MAX_FOLLOWED)?;
                    (reached_at, quiet_polls) = (Instant::now(), if has_new_log { 0 } else { quiet_polls + 1 });
                    let is_idle = self.open_count() == 0;
                    if let Some(why) = is_idle
                        .then(|| self.ask(job))
                        .flatten()
                        .filter(|why| !matches!(why.stage, JobPhase::Running | JobPhase::Finished))
                    {
                        let state = Some((
                            why.stage,
                            why.category,
                            why.diagnosis.actor,
                            why.position,
                            why.start.as_ref().map(|start| start.outlook),
                        ));
                        if std::mem::replace(&mut told, state) != state {
                            why::write(&mut terminal::stderr(), &why)?;
                        }
                        ensure!(why.stage != JobPhase::Deactivated, "{} has been stopped", job.title());
                    }
                }
            }
            self.print_for(if quiet_polls < QUICK_POLLS { POLL_INTERVAL } else { SLOW_POLL_INTERVAL })?;
        }
    }

    /// Prints the last lines of a job that has ended. Some of its pods may run on, as a RayJob's cluster does.
    fn finish(&mut self, job: &Job, pods: &[Value], outcome: JobOutcome) -> anyhow::Result<()> {
        let running = BTreeSet::from_iter(
            pods.iter()
                .flat_map(container::started)
                .filter(|(_, is_running)| *is_running)
                .map(|(container, _)| container),
        );
        let ended = BTreeSet::from_iter(
            pods.iter()
                .flat_map(container::started)
                .map(|(container, _)| container)
                .filter(|container| !running.contains(container)),
        );
        loop {
            self.open(pods, MAX_FOLLOWED + running.len())?;
            self.print_for(POLL_INTERVAL / 10)?;
            if self.logs.iter().all(|(container, log)| !ended.contains(container) || (log.is_last_read && !log.is_open))
                && !self.open(pods, MAX_FOLLOWED + running.len())?
            {
                break;
            }
        }
        ensure!(outcome.succeeded, escape(format!("{} has failed. {}", job.title(), outcome.message).trim_end()));
        eprintln!("{} has succeeded", job.title());
        Ok(())
    }
}

/// None until the job has ended.
fn outcome(job: &Job, current: &Value, pods: &[Value]) -> Option<JobOutcome> {
    let kind = job.kind?;
    if kind != POD {
        return JobDigest::read(kind, current, &Catalog::new(Arc::default())).progress.outcome;
    }
    let succeeded = pods.iter().all(|pod| pod["status"]["phase"] == "Succeeded");
    (!pods.is_empty() && pods.iter().all(|pod| matches!(pod.text_at("/status/phase"), "Succeeded" | "Failed")))
        .then(|| JobOutcome { succeeded, message: String::new() })
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let client = Arc::new(options.connection.open()?);
    let [name] = &joined(&options.job)[..] else { bail!("name one job, as in: berth logs job/train") };
    let job = Job::find(&client, name)?;
    job.kind.with_context(|| format!("{} has no job of a kind that Berth knows; use kubectl logs", job.title()))?;
    let mut reader = Reader {
        options,
        client,
        logs: BTreeMap::new(),
        prefixes: [false; 2],
        has_warned_of_container: false,
        channel: sync_channel(1024),
    };
    if options.follow { reader.follow(&job) } else { reader.print_all(&job) }
}
