//! `berth submit`

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use berth_api::quantity::ExactQuantity;
use berth_api::spelling::suggestion;
use berth_api::{duration, keys, names};
use berth_model::dependencies::After;
use berth_model::pending::PendingCategory;
use berth_report::answers::{JobPhase, Why};
use serde_json::{Map, Value, json};

use crate::cli::names::parse_name;
use crate::cluster::client::{ApiClient, PAGE_SIZE};
use crate::cluster::connection::Connection;
use crate::cluster::fields::JsonFields;
use crate::cluster::mutation::Mutation;
use crate::cluster::resource::{ApiResource, LOCAL_QUEUE, namespaced};
use crate::commands::why;
use crate::output::{self, escape, terminal};

const JOB: ApiResource = namespaced("batch/v1", "Job", "jobs");
/// How long Berth gets to take the new job in.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Leaves room in a label for the suffixes of the Job's name and of its pods' names.
const MAX_PREFIX: usize = 40;

/// Run a command in a container as a queued Job, and say when it will start
#[derive(clap::Args)]
#[command(after_help = "\
The command reaches the container as you wrote it, with no shell. Without one, the image's own command runs.

Examples:
  berth submit --gpus 2 --time 4h pytorch/pytorch -- python train.py --epochs 3
  berth submit --cpus 4 --memory 16Gi --name prepare python:3 --dry-run -- python prepare.py > job.yaml")]
pub(crate) struct Options {
    /// The container image
    #[arg(value_name = "IMAGE", value_parser = image)]
    image: String,
    /// The command and its arguments
    #[arg(value_name = "COMMAND", trailing_var_arg = true)]
    command: Vec<String>,
    /// The GPUs of each pod
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    gpus: u32,
    /// The resource that --gpus asks for
    #[arg(long, value_name = "RESOURCE", default_value = "nvidia.com/gpu", value_parser = resource)]
    gpu_resource: String,
    /// The CPUs of each pod, such as 4 or 500m
    #[arg(long, value_name = "QUANTITY", value_parser = quantity)]
    cpus: Option<String>,
    /// The memory of each pod, such as 16Gi
    #[arg(long, value_name = "QUANTITY", value_parser = memory)]
    memory: Option<String>,
    /// The time limit, such as 90m, 4h or 2d
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    time: Option<i32>,
    /// How many pods run together; each finds its number in JOB_COMPLETION_INDEX
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pods: u32,
    /// How often a failed pod is started again
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    retries: u16,
    /// An environment variable; may be repeated
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// The LocalQueue [default: the one named default, or the namespace's only one]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    queue: Option<String>,
    /// The WorkloadPriorityClass
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    priority: Option<String>,
    /// The jobs to wait for, such as job/prepare,job/fetch:ended
    #[arg(long, value_name = "JOBS", value_parser = dependencies)]
    after: Option<String>,
    /// The Job's name [default: the image's name with a random ending]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    name: Option<String>,
    /// Print the Job and submit nothing; with server, the API server checks it first
    #[arg(long, value_name = "WHERE", num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    dry_run: Option<DryRun>,
    /// Print the Job, or its name alone [default with --dry-run: yaml]
    #[arg(short, long, value_name = "FORMAT", ignore_case = true)]
    output: Option<JobFormat>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum DryRun {
    Client,
    Server,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum JobFormat {
    Yaml,
    Json,
    Name,
}

fn image(text: &str) -> Result<String, &'static str> {
    let is_image = !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic());
    is_image.then(|| text.to_owned()).ok_or("is not an image; write name:tag, and put the command after --")
}

fn resource(text: &str) -> Result<String, String> {
    names::qualified_name(text).map(|()| text.to_owned()).map_err(|rule| rule.to_string())
}

fn quantity(text: &str) -> Result<String, String> {
    match text.trim().parse::<ExactQuantity>().map_err(|why| why.to_string())? {
        amount if amount.is_negative() => Err("is negative".to_owned()),
        _ => Ok(text.trim().to_owned()),
    }
}

/// To Kubernetes, `16` is sixteen bytes, and `512m` half of one.
fn memory(text: &str) -> Result<String, String> {
    let is_tiny = text.trim().parse::<ExactQuantity>().is_ok_and(|bytes| bytes.units() < 1 << 20);
    if is_tiny { Err("is less than a megabyte; write a unit, as in 512Mi or 16Gi".to_owned()) } else { quantity(text) }
}

fn seconds(text: &str) -> Result<i32, String> {
    if text.contains(':') {
        return Err("is in Slurm's form; write a duration such as 4h, 90m or 1d12h".to_owned());
    }
    let seconds = i32::try_from(duration::parse_annotation(text).map_err(|why| why.to_string())?.as_secs());
    seconds.ok().filter(|seconds| *seconds > 0).ok_or_else(|| "is not from one second to 68 years".to_owned())
}

fn dependencies(text: &str) -> Result<String, String> {
    let after = After::read(text).ok_or("names no job; write one such as job/prepare")?;
    after
        .check()
        .map(|()| text.to_owned())
        .map_err(|problems| String::from_iter(problems.iter().map(|problem| &*problem.message)))
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("is not of the form NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// In a command and in a variable, the kubelet expands `$(NAME)` and reads `$$` as `$`.
fn literal(text: &str) -> String {
    let escaped = text.char_indices().map(|(at, c)| match c {
        '$' if text[at + 1..].starts_with(['$', '(']) => "$$".to_owned(),
        _ => c.to_string(),
    });
    escaped.collect()
}

/// The start of a Job's name, such as `pytorch-` for `docker.example/pytorch/pytorch:2.4`.
fn name_prefix(image: &str) -> String {
    let name = image.split('@').next().and_then(|name| name.rsplit('/').next()?.split(':').next()).unwrap_or_default();
    let name = String::from_iter(
        name.chars().take(MAX_PREFIX).map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' }),
    );
    format!("{}-", Some(name.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("job"))
}

impl Options {
    fn container(&self) -> Value {
        let mut container = json!({"name": "main", "image": self.image});
        if !self.command.is_empty() {
            container["command"] = self.command.iter().map(|word| literal(word)).collect();
        }
        if !self.env.is_empty() {
            container["env"] =
                self.env.iter().map(|(name, value)| json!({"name": name, "value": literal(value)})).collect();
        }
        for (resource, amount) in [("cpu", &self.cpus), ("memory", &self.memory)] {
            amount.iter().for_each(|amount| container["resources"]["requests"][resource] = json!(amount));
        }
        if self.gpus > 0 {
            container["resources"]["limits"] = json!({&self.gpu_resource: self.gpus});
        }
        container
    }

    fn job(&self, queue: &str) -> Value {
        let labels = [
            (keys::QUEUE, Some(queue.to_owned())),
            (keys::TIME_LIMIT, self.time.map(|seconds| seconds.to_string())),
            (keys::PRIORITY_CLASS, self.priority.clone()),
        ];
        let labels =
            Map::from_iter(labels.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.into()))));
        let mut metadata = match &self.name {
            Some(name) => json!({"name": name, "labels": labels}),
            None => json!({"generateName": name_prefix(&self.image), "labels": labels}),
        };
        self.connection.namespace.iter().for_each(|namespace| metadata["namespace"] = json!(namespace));
        self.after.iter().for_each(|after| metadata["annotations"] = json!({keys::AFTER: after}));
        let mut spec = json!({"backoffLimit": self.retries, "template": {"spec": {"restartPolicy": "Never", "containers": [self.container()]}}});
        if self.pods > 1 {
            (spec["parallelism"], spec["completions"], spec["completionMode"]) =
                (json!(self.pods), json!(self.pods), json!("Indexed"));
        }
        json!({"apiVersion": JOB.api_version, "kind": JOB.kind, "metadata": metadata, "spec": spec})
    }
}

fn local_queue(client: &ApiClient, named: Option<&str>) -> anyhow::Result<String> {
    let namespace = client.namespace();
    let queues = match (client.list(&LOCAL_QUEUE.collection_path(Some(namespace)), &[], PAGE_SIZE), named) {
        (Err(_), Some(named)) => return Ok(named.to_owned()),
        (listed, _) => listed.context("cannot find a LocalQueue; name one with --queue")?,
    };
    match (named, &Vec::from_iter(queues.iter().map(Value::name))[..]) {
        (_, []) => bail!("namespace {namespace} has no LocalQueue; name your team's namespace with -n"),
        (Some(named), all) if all.contains(&named) => Ok(named.to_owned()),
        (Some(named), all) => {
            bail!("namespace {namespace} has no LocalQueue {named}; {}", suggestion(named, all.iter().copied()))
        }
        (None, all) if all.contains(&keys::DEFAULT_QUEUE) => Ok(keys::DEFAULT_QUEUE.to_owned()),
        (None, [only]) => Ok((*only).to_owned()),
        (None, all) => {
            bail!("namespace {namespace} has several LocalQueues; name one with --queue: {}", all.join(", "))
        }
    }
}

/// What Berth says of the new job, once it has evaluated it.
fn outlook(client: &ApiClient, job: &str) -> anyhow::Result<Why> {
    let started = Instant::now();
    loop {
        let answer = why::fetch(client, client.namespace(), job.to_owned());
        let is_final = match &answer {
            // An answer without a Workload may be about an earlier job of the same name.
            Ok(why) if why.workload.is_none() => {
                why.stage != JobPhase::Finished && why.category != Some(PendingCategory::Unjudged)
            }
            Ok(why) => why.stage != JobPhase::Waiting || why.category != Some(PendingCategory::Unjudged),
            Err(error) => !error.is::<crate::cluster::reports::BadRequest>(),
        };
        if is_final || started.elapsed() > ANSWER_TIMEOUT {
            return answer;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn print(job: &Value, format: JobFormat) -> anyhow::Result<()> {
    let mut out = terminal::stdout();
    match format {
        JobFormat::Yaml => write!(out, "{}", output::yaml(job)?)?,
        JobFormat::Json => output::json(&mut out, job)?,
        JobFormat::Name if job.name().is_empty() => {
            bail!("the Job gets its name when it is submitted; give one with --name")
        }
        JobFormat::Name => writeln!(out, "job/{}", job.name())?,
    }
    Ok(())
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let format = options.output.or(options.dry_run.map(|_| JobFormat::Yaml));
    if let (Some(DryRun::Client), Some(queue), Some(format)) = (options.dry_run, &options.queue, format) {
        return print(&options.job(queue), format);
    }
    let client = options.connection.open()?;
    let mut job = options.job(&local_queue(&client, options.queue.as_deref())?);
    if options.dry_run != Some(DryRun::Client) {
        let path = JOB.collection_path(Some(client.namespace()));
        let stored = client.write(&path, &Mutation::Create(job.clone()), options.dry_run.is_some())?;
        job = if options.dry_run.is_some() { job } else { stored };
    }
    if let Some(format) = format {
        return print(&job, format);
    }
    let (name, namespace, mut out) = (format!("job/{}", job.name()), client.namespace(), terminal::stdout());
    writeln!(out, "{name} submitted")?;
    match outlook(&client, &name) {
        Ok(why) if matches!(why.stage, JobPhase::Starting | JobPhase::Running) => {
            writeln!(out, "It is admitted, and starts now.")?
        }
        Ok(why) => why::write(&mut out, &why)?,
        Err(error) => eprintln!("berth: cannot tell when it will start: {}", escape(&format!("{error:#}"))),
    }
    Ok(writeln!(out, "Follow it with: berth logs -f {name} -n {namespace}")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kubelet_expands_nothing_in_a_command() {
        assert_eq!(["$HOME", "$(date)", "$$", "a$$(b)$"].map(literal), ["$HOME", "$$(date)", "$$$", "a$$$$(b)$"]);
    }

    #[test]
    fn a_job_is_named_after_its_image() {
        let images = ["localhost:5000/team/My_Model:2.4", "python@sha256:12", "__:1"];
        assert_eq!(images.map(name_prefix), ["my-model-", "python-", "job-"]);
    }

    #[test]
    fn memory_without_a_unit_is_refused() {
        assert_eq!(["16", "512m", "16Gi", "16G"].map(|text| memory(text).is_ok()), [false, false, true, true]);
    }
}
