//! Reads the pod and node tables of Alibaba's cluster-trace-gpu-v2023.

use std::collections::hash_map::Entry;
use std::io::Read;

use rustc_hash::FxHashMap;

use super::lines::Lines;
use super::row::Row;
use super::table::{self, Format, Found, Table};
use super::{Builder, Job, Pods, Run};
use crate::input::InputError;
use crate::input::limits::MAX_LISTED_NODES;

pub(super) const PODS: Format = Format {
    required: &[&["name"], &["cpu_milli"], &["memory_mib"], &["num_gpu"], &["creation_time"], &["deletion_time"]],
    optional: &["scheduled_time", "gpu_spec"],
    free_text: &[],
    advice: "a table of pods needs a header with name, cpu_milli, memory_mib, num_gpu, creation_time and deletion_time",
};
const NODES: Format = Format {
    required: &[&["sn"], &["cpu_milli"], &["memory_mib"], &["gpu"]],
    optional: &["model"],
    free_text: &[],
    advice: "a table of nodes needs a header with sn, cpu_milli, memory_mib and gpu",
};

pub struct NodeList {
    pub(in crate::input) name: String,
    pub(in crate::input) nodes: Vec<ListedNode>,
}

pub(in crate::input) struct ListedNode {
    pub(in crate::input) line: usize,
    pub(in crate::input) name: String,
    pub(in crate::input) cpu_milli: u32,
    pub(in crate::input) memory_mib: u32,
    pub(in crate::input) gpus: u32,
    pub(in crate::input) model: String,
}

impl NodeList {
    /// `text` is UTF-8.
    pub fn read(name: &str, text: impl Read) -> Result<Self, InputError> {
        let (mut lines, mut nodes, mut first_lines) = (Lines::new(name, text), Vec::new(), FxHashMap::default());
        if let Found::Table(table) = table::find(&mut lines, &[&NODES], |_| false) {
            table.read(&mut lines, |lines, row| {
                let node = node(row)?;
                match first_lines.entry(node.name.clone()) {
                    Entry::Vacant(entry) => entry.insert(row.line),
                    Entry::Occupied(entry) => {
                        return Err(row.refusal("sn", &format!("is also on line {}; keep one", entry.get())));
                    }
                };
                if nodes.len() == MAX_LISTED_NODES {
                    lines.stop(row.line, format_args!("the table is over the limit of {MAX_LISTED_NODES} nodes"));
                }
                nodes.push(node);
                Ok(())
            });
        }
        lines.finish()?;
        if nodes.is_empty() {
            return Err(InputError(vec![format!("{name}: the table has no rows; list a node, or leave --nodes out")]));
        }
        Ok(Self { name: name.to_owned(), nodes })
    }
}

fn node(row: &Row) -> Result<ListedNode, String> {
    Ok(ListedNode {
        line: row.line,
        name: row.name("sn")?.to_owned(),
        cpu_milli: row.number("cpu_milli")?,
        memory_mib: row.number("memory_mib")?,
        gpus: row.number("gpu")?,
        model: row.value("model").map(|_| row.name("model")).transpose()?.unwrap_or_default().to_owned(),
    })
}

pub(super) fn read_pods(table: &Table, lines: &mut Lines, builder: &mut Builder) {
    table.read(lines, |lines, row| job(row, builder).map(|job| builder.add(lines, job)));
}

/// A share of a GPU counts as a whole one.
fn job(row: &Row, builder: &mut Builder) -> Result<Job, String> {
    let name = row.name("name")?.into();
    let pods = Pods {
        count: 1,
        cpu_milli: row.number("cpu_milli")?.into(),
        memory_mib: Some(row.number("memory_mib")?.into()),
        gpus: Some(row.number("num_gpu")?.into()),
        models: row.value("gpu_spec").map(|_| row.name("gpu_spec")).transpose()?.map(models).unwrap_or_default(),
    };
    let at = builder.timeline.required(row, "creation_time")?;
    let start = builder.timeline.optional(row, "scheduled_time")?.unwrap_or(at);
    let run = match builder.timeline.optional(row, "deletion_time")? {
        Some(end) if end < start => {
            return Err(row.refusal("deletion_time", "is before the pod's start; leave it empty if the pod still runs"));
        }
        Some(end) => Run::Ended(end - start),
        None => Run::Since(start),
    };
    Ok(Job { line: row.line, name, at, run, limit_seconds: None, submitter: 0, pods: builder.shared(&[pods]) })
}

/// Alibaba writes `T4|V100`. People also write `T4 | V100` and `T4,V100`, and pandas `['T4', 'V100']`.
fn models(list: &str) -> Vec<String> {
    let is_punctuation = |c: char| c.is_whitespace() || matches!(c, '[' | ']' | '\'' | '"');
    let names = list.split(['|', ',', ';']).map(|name| name.trim_matches(is_punctuation));
    names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
}
