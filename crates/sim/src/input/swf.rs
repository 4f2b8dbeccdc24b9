//! Logs in the Standard Workload Format of the Parallel Workloads Archive.

use berth_api::keys;
use berth_api::resources::API_VERSION;
use serde_json::{Value, json};

const FIELDS: usize = 18;

pub(super) struct Job {
    pub(super) number: u32,
    submitted: f64,
    run: f64,
    processors: u32,
    limit: Option<u32>,
}

pub(super) enum Entry {
    Job(Job),
    /// Continues a count.
    Skipped(&'static str),
}

pub(super) fn is_log(name: &str) -> bool {
    name.to_ascii_lowercase().trim_end_matches(".gz").ends_with(".swf")
}

/// Each row that is more than a comment, with its line.
pub(super) fn entries(text: &str) -> impl Iterator<Item = (usize, Result<Entry, String>)> {
    (1..).zip(text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'))).filter_map(
        |(line, row)| {
            let data = row.split([';', '#']).next()?.split(|c: char| c.is_whitespace() || c == ',');
            let fields = Vec::from_iter(data.filter(|field| !field.is_empty()));
            (!fields.is_empty()).then(|| (line, entry(&fields)))
        },
    )
}

fn entry(fields: &[&str]) -> Result<Entry, String> {
    if fields.len() != FIELDS {
        let count = fields.len();
        return Err(format!(
            "has {count} field(s); a row has {FIELDS} numbers with spaces between them, -1 for what is not known, and \
             ; begins a comment"
        ));
    }
    // None for what is not known. Fields count from 1, as in the format's description.
    let number = |field: usize, meaning: &str| {
        let text = fields[field - 1];
        let parsed =
            text.parse::<f64>().ok().filter(|number| *number == -1.0 || (0.0..=i32::MAX.into()).contains(number));
        let refusal = || format!("field {field} ({meaning}): {text:?} is not -1 or a number from 0 to {}", i32::MAX);
        parsed.ok_or_else(refusal).map(|number| (number >= 0.0).then_some(number.abs()))
    };
    let positive =
        |field, meaning| number(field, meaning).map(|own| own.map(|own| own.ceil() as u32).filter(|own| *own > 0));
    let (serial, limit) = (positive(1, "job number")?, positive(9, "requested time")?);
    let size = positive(8, "requested processors")?.or(positive(5, "allocated processors")?);
    if let Some((field, text)) = (1..).zip(fields).find(|(_, text)| text.parse::<f64>().is_err()) {
        return Err(format!("field {field}: {text:?} is not a number; write -1 for what is not known"));
    }
    Ok(match (positive(11, "status")?, number(2, "submit time")?, number(4, "run time")?, size) {
        (Some(5), ..) => Entry::Skipped("cancelled"),
        // Another row has the whole of such a job.
        (Some(2..=4), ..) => Entry::Skipped("for a part of a run"),
        (_, None, ..) => Entry::Skipped("without a submit time"),
        (_, _, None, _) => Entry::Skipped("without a run time"),
        (.., None) => Entry::Skipped("without a size"),
        (_, Some(submitted), Some(run), Some(processors)) => {
            Entry::Job(Job { number: serial.unwrap_or(0), submitted, run, processors, limit })
        }
    })
}

impl Job {
    /// One pod of one CPU for each processor.
    pub(super) fn workload(&self, name: &str, (namespace, queue): (&str, &str), all_at_once: bool) -> Value {
        let at = if all_at_once { 0.0 } else { self.submitted };
        let times = json!({keys::SIMULATE_AT: format!("{at}s"), keys::SIMULATE_RUN: format!("{}s", self.run)});
        let pod = json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]}});
        let mut spec =
            json!({"queueName": queue, "podSets": [{"name": "main", "count": self.processors, "template": pod}]});
        self.limit.inspect(|limit| spec["maximumExecutionTimeSeconds"] = json!(limit));
        let metadata = json!({"name": name, "namespace": namespace, "annotations": times});
        json!({"apiVersion": API_VERSION, "kind": "Workload", "metadata": metadata, "spec": spec})
    }
}
