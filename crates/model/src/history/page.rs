//! The ConfigMaps that hold the history.
//!
//! Runs are appended to the last *page* until it is full, and then go on a new page. Whether a page is full follows
//! from its content, and every write is conditional. So two writers cannot put one run on two pages.

use std::io::{Read, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use berth_engine::Time;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Run, moment};

pub const HISTORY_LABEL: &str = "berth.dev/history";

/// The most that all pages together take in etcd, and the most pages. Beyond either, the oldest page is deleted.
pub const MAX_BYTES: usize = 8 << 20;
pub const MAX_PAGES: usize = 256;

const NAME_PREFIX: &str = "berth-history-";
const RUNS_KEY: &str = "runs.jsonl.gz";
const VERSION: &str = "1";

/// A page is full with this many runs, or with this much text. Each write replaces the whole page.
pub const FULL_RUNS: usize = 500;
const FULL_TEXT_BYTES: usize = 512 << 10;

/// No page that Berth writes has this much text.
const MAX_TEXT_BYTES: u64 = 2 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HistoryPage {
    /// Every run on an earlier page had ended by this time. None on the first page.
    pub after: Option<Time>,
    /// The earliest and the latest end of its runs. None if it has no runs.
    pub ends: Option<[Time; 2]>,
    /// One line of JSON for each run, compressed.
    packed: Vec<u8>,
    /// The size of its data, even if that cannot be read.
    pub bytes: usize,
    pub is_full: bool,
}

fn is_full(runs: usize, text: &str) -> bool {
    runs >= FULL_RUNS || text.len() >= FULL_TEXT_BYTES
}

fn unpack(packed: &[u8]) -> std::io::Result<String> {
    let mut text = String::new();
    GzDecoder::new(packed).take(MAX_TEXT_BYTES).read_to_string(&mut text)?;
    Ok(text)
}

fn config_map(name: &str, data: Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "labels": {HISTORY_LABEL: "true"}},
        "data": data,
    })
}

fn check_version(config_map: &Value) -> Result<(), String> {
    match &config_map["data"]["version"] {
        version if version == VERSION => Ok(()),
        version => Err(format!("it has version {version}, and this release reads version {VERSION}")),
    }
}

/// A ConfigMap that holds one JSON document, such as the prices.
pub fn document(name: &str, content: &impl Serialize) -> Value {
    config_map(name, json!({"version": VERSION, "content.json": json!(content).to_string()}))
}

pub fn read_document<T: DeserializeOwned>(config_map: &Value) -> Result<T, String> {
    check_version(config_map)?;
    let text = config_map["data"]["content.json"].as_str().unwrap_or_default();
    serde_json::from_str(text).map_err(|error| format!("content.json cannot be read: {error}"))
}

impl HistoryPage {
    /// Such as `berth-history-000012`.
    pub fn name(number: u32) -> String {
        format!("{NAME_PREFIX}{number:06}")
    }

    pub fn number(name: &str) -> Option<u32> {
        name.strip_prefix(NAME_PREFIX)?.parse().ok().filter(|number| Self::name(*number) == name)
    }

    /// Stands for a page that cannot be read, and so must not be written.
    pub fn unreadable(bytes: usize) -> Self {
        Self { bytes, is_full: true, ..Self::default() }
    }

    /// The page that follows this one, without runs.
    #[must_use]
    pub fn next(&self) -> Self {
        Self { after: self.after.max(self.ends.map(|[_, latest]| latest)), ..Self::default() }
    }

    pub fn read(config_map: &Value) -> Result<(Self, Vec<Run>), String> {
        check_version(config_map)?;
        let unreadable = |error: &dyn std::error::Error| format!("{RUNS_KEY} cannot be read: {error}");
        let encoded = config_map["binaryData"][RUNS_KEY].as_str().ok_or(format!("it has no {RUNS_KEY}"))?;
        let packed = BASE64_STANDARD.decode(encoded).map_err(|error| unreadable(&error))?;
        let text = unpack(&packed).map_err(|error| unreadable(&error))?;
        let runs: Vec<Run> =
            text.lines().map(serde_json::from_str).collect::<Result<_, _>>().map_err(|error| unreadable(&error))?;
        if runs.iter().any(|run| run.ended_at.is_none()) {
            return Err(format!("{RUNS_KEY} has a run without an end"));
        }
        let after = config_map["data"]["after"].as_str().and_then(|after| after.parse().ok());
        let ends = || runs.iter().map(Run::end);
        let page = Self {
            after: after.map(Timestamp::as_millisecond),
            ends: ends().min().zip(ends().max()).map(Into::into),
            bytes: packed.len(),
            packed,
            is_full: is_full(runs.len(), &text),
        };
        Ok((page, runs))
    }

    /// The runs whose JSON has all these texts in it. Looking for texts is much quicker than parsing.
    pub fn runs_with(&self, texts: &[&str]) -> Vec<Run> {
        let as_in_json = |text: &&str| {
            let quoted = json!(text).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        let (wanted, all) = (Vec::from_iter(texts.iter().map(as_in_json)), unpack(&self.packed).unwrap_or_default());
        let lines = all.lines().filter(|line| wanted.iter().all(|text| line.contains(text)));
        lines.filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The ConfigMap of this page with as many of the runs appended as it takes, and the number of those runs.
    pub fn with_runs<'a>(&self, number: u32, runs: impl Iterator<Item = &'a Run>) -> (Value, usize) {
        let mut text = unpack(&self.packed).unwrap_or_default();
        let (before, mut added) = (text.lines().count(), 0);
        for line in runs.filter_map(|run| serde_json::to_string(run).ok()) {
            if is_full(before + added, &text) {
                break;
            }
            text.extend([&line, "\n"]);
            added += 1;
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        // Writing to a vector cannot fail.
        let packed = encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap_or_default();
        let mut body = config_map(&Self::name(number), json!({"version": VERSION}));
        self.after.into_iter().for_each(|after| body["data"]["after"] = json!(moment(after)));
        body["binaryData"] = json!({RUNS_KEY: BASE64_STANDARD.encode(packed)});
        (body, added)
    }
}
