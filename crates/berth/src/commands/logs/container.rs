//! Reads the log of one run of one container, and takes it up again where a broken connection left it.

use std::sync::mpsc::SyncSender;

use jiff::Timestamp;
use serde_json::Value;

use super::workers::{SENT_FOR, report_path};
use crate::cluster::client::ApiClient;
use crate::cluster::fields::JsonFields;
use crate::cluster::resource::POD;

/// A longer line is printed in pieces.
const MAX_LINE_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Container {
    pub(super) pod: String,
    pub(super) name: String,
    pod_uid: String,
    restarts: u64,
    /// Its job, if it runs on a worker of MultiKueue.
    sent_for: Option<String>,
}

/// How far a log has been read: the time of its last line, and how many lines had that time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Position(Option<Timestamp>, usize);

pub(super) enum Message {
    Line(Container, String),
    /// The response has ended, or has failed with this error.
    Closed(Container, Position, Option<anyhow::Error>),
}

/// The containers of the pod that have a log, init containers first, each with whether it still runs.
pub(super) fn started(pod: &Value) -> impl Iterator<Item = (Container, bool)> {
    let statuses =
        ["/status/initContainerStatuses", "/status/containerStatuses"].into_iter().flat_map(|list| pod.items_at(list));
    statuses.filter_map(|status| {
        let is_running = status["state"]["running"].is_object();
        let container = Container {
            pod: pod.name().to_owned(),
            name: status.text_at("/name").to_owned(),
            pod_uid: pod.text_at("/metadata/uid").to_owned(),
            restarts: status["restartCount"].as_u64().unwrap_or(0),
            sent_for: pod[SENT_FOR].as_str().map(str::to_owned),
        };
        (is_running || ["state", "lastState"].iter().any(|state| status[state]["terminated"].is_object()))
            .then_some((container, is_running))
    })
}

/// Splits a response into lines, takes the kubelet's times off them, and drops those that were read before.
struct Lines {
    unfinished: Vec<u8>,
    read_before: Position,
    position: Position,
}

impl Lines {
    fn after(position: Position) -> Self {
        Self { unfinished: Vec::new(), read_before: position, position }
    }

    fn take(&mut self, piece: &[u8]) -> Vec<String> {
        let mut lines = Vec::new();
        for part in piece.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished.extend_from_slice(part);
            if part.ends_with(b"\n") || self.unfinished.len() > MAX_LINE_BYTES {
                lines.extend(self.end_line());
            }
        }
        lines
    }

    /// A progress bar starts its line again with a carriage return. Each of its states becomes a line.
    fn end_line(&mut self) -> Vec<String> {
        let line = String::from_utf8_lossy(&std::mem::take(&mut self.unfinished)).into_owned();
        let timed = line.split_once(' ').and_then(|(time, text)| Some((time.parse::<Timestamp>().ok()?, text)));
        if let Some((time, _)) = timed {
            let Position(last, repeats) = &mut self.read_before;
            if Some(time) < *last || (Some(time) == *last && *repeats > 0) {
                *repeats -= usize::from(Some(time) == *last);
                return Vec::new();
            }
            self.read_before = Position::default();
            self.position = Position(Some(time), if self.position.0 == Some(time) { self.position.1 + 1 } else { 1 });
        }
        let text = timed.map_or(&*line, |(_, text)| text).trim_matches(['\r', '\n']);
        if line.is_empty() { Vec::new() } else { text.split('\r').map(str::to_owned).collect() }
    }
}

impl Container {
    /// Sends the lines after `position`, and then [`Message::Closed`].
    pub(super) fn read(
        self,
        client: &ApiClient,
        position: Position,
        (follows, tail): (bool, Option<u64>),
        out: &SyncSender<Message>,
    ) {
        let mut lines = Lines::after(position);
        let send =
            |lines: Vec<String>| lines.into_iter().all(|line| out.send(Message::Line(self.clone(), line)).is_ok());
        let mut reading = || {
            let since = position.0.map(|time| format!("{time:.0}"));
            let tail = tail.filter(|_| since.is_none()).map(|lines| lines.to_string());
            let query = [
                ("container", Some(self.name.clone())),
                ("timestamps", Some(true.to_string())),
                ("follow", Some(follows.to_string())),
                ("sinceTime", since),
                ("tailLines", tail),
                ("job", self.sent_for.clone()),
                ("pod", self.sent_for.as_ref().map(|_| self.pod.clone())),
            ];
            let owner = if self.sent_for.is_some() {
                report_path(client)
            } else {
                POD.object_path(client.namespace(), &self.pod)?
            };
            let path = format!("{owner}/log?{}", serde_urlencoded::to_string(query)?);
            client.stream(&path, |piece| send(lines.take(piece)))?;
            send(lines.end_line());
            anyhow::Ok(())
        };
        let failure = reading().err();
        drop(out.send(Message::Closed(self, lines.position, failure)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_is_read_again_loses_and_repeats_no_line() {
        let log = ["1.1Z a", "1.2Z b", "1.2Z b", "1.2Z c", "2Z \r1%\r2%\r", "2Z "]
            .map(|line| format!("2030-01-01T00:00:0{line}\n"))
            .concat();
        for cut in 0..log.len() {
            let mut first = Lines::after(Position::default());
            let mut lines = first.take(&log.as_bytes()[..cut]);
            lines.extend(Lines::after(first.position).take(log.as_bytes()));
            assert_eq!(lines, ["a", "b", "b", "c", "1%", "2%", ""], "cut at {cut}");
        }
    }
}
