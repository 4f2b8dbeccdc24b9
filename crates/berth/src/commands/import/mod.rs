//! `berth import`: brings pods that already run under quota.

mod plan;
mod rules;
mod write;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};

use berth_api::json::{label, name_of, namespace_of};
use berth_api::{keys, names};
use berth_model::amounts::several;
use berth_model::jobs::POD;
use serde_json::Value;

use self::plan::{Import, Planner};
use self::rules::Rule;
use super::controller;
use crate::cli::names::parse_name;
use crate::cluster::client::PAGE_SIZE;
use crate::cluster::connection::Connection;

use crate::cluster::resource;
use crate::files;
use crate::output::{self, escape, terminal};

/// Bring pods that already run under quota, without restarting them; a dry run unless told otherwise
#[derive(clap::Args)]
#[command(after_help = "\
Each pod gets an admitted Workload, whatever is left of the quota. From then on it can be preempted like any queued \
pod. Nothing is imported if one pod has a problem. A pod that no rule matches goes to the queue that its label names.

Examples:
  berth import -n nlp --queue main
  berth import -n nlp --queue main --dry-run=false
  berth import --namespaces nlp,vision --queuelabel team --queuemapping speech=main,ocr=small
  berth import -n nlp --queuemapping-file rules.yaml")]
pub(crate) struct Options {
    /// Several namespaces, in place of -n
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = parse_name, conflicts_with = "namespace")]
    namespaces: Vec<String>,
    /// The LocalQueue for the pods that no other rule matches
    #[arg(short, long, value_name = "NAME", value_parser = parse_name)]
    queue: Option<String>,
    /// The label whose values --queuemapping names
    #[arg(long, value_name = "KEY", requires = "queuemapping")]
    queuelabel: Option<String>,
    /// The LocalQueue for each value of that label
    #[arg(long, value_name = "VALUE=QUEUE", value_delimiter = ',', value_parser = pair, requires = "queuelabel")]
    queuemapping: Vec<(String, String)>,
    /// A YAML list of rules, each with match, and toLocalQueue or skip; the first that matches counts
    #[arg(long, value_name = "FILE", conflicts_with = "queuelabel")]
    queuemapping_file: Vec<PathBuf>,
    /// Labels to put on the pods and their Workloads
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = new_label)]
    add_labels: Vec<(String, String)>,
    /// Only show what would be imported; give --dry-run=false to import
    #[arg(long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1,
        require_equals = true, default_missing_value = "true")]
    dry_run: bool,
    #[command(flatten)]
    connection: Connection,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned())).ok_or("it lacks an =")
}

fn new_label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = pair(text)?;
    if key.starts_with("kueue.x-k8s.io/") {
        return Err("labels of kueue.x-k8s.io are Berth's to set");
    }
    names::qualified_name(&key).and(names::label_value(&value)).map(|()| (key, value))
}

enum Verdict {
    Import(Box<Import>),
    Skip(&'static str),
    Problem(anyhow::Error),
}

impl Options {
    fn rules(&self) -> anyhow::Result<Vec<Rule>> {
        let mut rules = Vec::new();
        for path in &self.queuemapping_file {
            rules.extend(Rule::read_all(&files::configuration(path)?).with_context(|| files::name(path))?);
        }
        let by_label =
            |(value, queue): &(String, String)| Rule::new(self.queuelabel.clone().zip(Some(value.clone())), queue);
        rules.extend(self.queuemapping.iter().map(by_label));
        Ok(rules)
    }

    fn judge(&self, pod: &Value, rules: &[Rule], planner: &Planner) -> Verdict {
        if let Some(why) = planner.reason_to_skip(pod) {
            return Verdict::Skip(why);
        }
        let queue = match rules.iter().find(|rule| rule.matches(pod)).map(Rule::queue) {
            Some(None) => return Verdict::Skip("a rule says so"),
            Some(queue) => queue,
            None => label(pod, keys::QUEUE).or(self.queue.as_deref()),
        };
        let planned =
            queue.context("no rule matches it; add one, or give --queue").and_then(|queue| planner.plan(pod, queue));
        planned.map_or_else(Verdict::Problem, |import| Verdict::Import(Box::new(import)))
    }
}

fn row((pod, verdict): &(Value, Verdict)) -> Vec<String> {
    let (queue, result) = match verdict {
        Verdict::Import(import) => (import.workload.spec.queue_name.as_str(), import.charge.clone()),
        Verdict::Skip(why) => ("-", format!("skipped: {why}")),
        Verdict::Problem(why) => ("-", format!("problem: {why:#}")),
    };
    [namespace_of(pod), name_of(pod), queue, &result].map(str::to_owned).into()
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let (rules, client, mut out) = (options.rules()?, options.connection.open()?, terminal::stdout());
    let mut namespaces = options.namespaces.clone();
    namespaces.extend(namespaces.is_empty().then(|| client.namespace().to_owned()));
    namespaces.sort();
    namespaces.dedup();
    let settings = controller::installed_settings(&client)?;
    ensure!(
        POD.is_enabled(&settings),
        "Berth does not queue pods; add pod to integrations.frameworks in the Configuration"
    );
    let (planner, mut pods) = (Planner::read(&client, settings, &namespaces)?, Vec::new());
    for namespace in &namespaces {
        let is_live = [("fieldSelector", "status.phase!=Succeeded,status.phase!=Failed")];
        for mut pod in client.list(&resource::POD.collection_path(Some(namespace)), &is_live, PAGE_SIZE)? {
            resource::POD.set_type(&mut pod);
            let verdict = options.judge(&pod, &rules, &planner);
            pods.push((pod, verdict));
        }
    }
    output::table(&mut out, &["NAMESPACE", "POD", "QUEUE", "CHARGE"], pods.iter().map(row), usize::MAX)?;
    let problems = pods.iter().filter(|(_, verdict)| matches!(verdict, Verdict::Problem(_))).count();
    ensure!(problems == 0, "nothing is imported, since {} cannot be", several(problems, "pod"));
    let imports = Vec::from_iter(pods.iter().filter_map(|(pod, verdict)| match verdict {
        Verdict::Import(import) => Some((pod, import)),
        _ => None,
    }));
    if options.dry_run {
        return Ok(writeln!(
            out,
            "Dry run: {} would be imported. To import, add --dry-run=false",
            several(imports.len(), "pod")
        )?);
    }
    out.flush()?;
    let mut failures = 0;
    for (pod, import) in &imports {
        if let Err(error) = write::import(&client, pod, import, &options.add_labels) {
            eprintln!("berth: {}: {}", resource::POD.title(pod), escape(&format!("{error:#}")));
            failures += 1;
        }
    }
    writeln!(out, "Imported {}.", several(imports.len() - failures, "pod"))?;
    ensure!(failures == 0, "{} could not be imported; run the command again", several(failures, "pod"));
    Ok(())
}
