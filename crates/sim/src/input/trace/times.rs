//! The times in a trace: seconds from its start, seconds since 1970, or ISO 8601 dates.

use berth_engine::Time;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::row::{Row, whole_number};

/// Smaller times count from the start of the trace, and larger ones from 1970. This is 16 years, or November 1985: no
/// trace is that long or that old.
const CALENDAR_FROM: Time = 500_000_000_000;
/// February 2106.
const LAST: Time = u32::MAX as Time * 1000;

/// Times of different kinds cannot be compared.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    FromStart,
    Absolute,
    /// A date in a time zone that is not stated.
    Local,
}

/// Makes sure that all times of a trace are of one kind.
#[derive(Default)]
pub(super) struct Timeline {
    /// The kind of the first time, and the line that has it.
    kind: Option<(Kind, usize)>,
    latest: Time,
}

impl Kind {
    fn describe(self) -> &'static str {
        match self {
            Self::FromStart => "a time from the start of the trace",
            Self::Absolute => "a time since 1970 or a date with a time zone",
            Self::Local => "a date without a time zone",
        }
    }
}

impl Timeline {
    /// None if the cell has no value.
    pub(super) fn optional(&mut self, row: &Row, column: &str) -> Result<Option<Time>, String> {
        row.parsed(column, |text| parse(text).and_then(|(time, kind)| self.record(time, kind, row.line)))
    }

    pub(super) fn required(&mut self, row: &Row, column: &str) -> Result<Time, String> {
        self.optional(row, column)?.ok_or_else(|| row.missing(column, "seconds or a date"))
    }

    /// Records a time that was written as a number. The error is worded to follow that number.
    pub(super) fn number(&mut self, time: Time, line: usize) -> Result<Time, String> {
        self.record(time, Kind::Absolute, line)
    }

    fn record(&mut self, time: Time, kind: Kind, line: usize) -> Result<Time, String> {
        let kind = if time < CALENDAR_FROM { Kind::FromStart } else { kind };
        let (first_kind, first_line) = *self.kind.get_or_insert((kind, line));
        if kind != first_kind {
            let (this, first) = (kind.describe(), first_kind.describe());
            return Err(format!("is {this}, but line {first_line} has {first}; write all times in one way"));
        }
        self.latest = self.latest.max(time);
        Ok(time)
    }

    pub(super) fn is_calendar(&self) -> bool {
        self.kind.is_some_and(|(kind, _)| kind != Kind::FromStart)
    }

    pub(super) fn latest(&self) -> Time {
        self.latest
    }
}

fn parse(text: &str) -> Result<(Time, Kind), String> {
    if let Ok(seconds) = whole_number(text) {
        return Ok((Time::from(seconds) * 1000, Kind::Absolute));
    }
    if let Ok(seconds) = text.parse::<f64>() {
        return match (seconds * 1000.0).round() as Time {
            time @ CALENDAR_FROM..=LAST => Ok((time, Kind::Absolute)),
            time if time > LAST => {
                Err("is after the year 2106 in seconds; if it is in a smaller unit, convert it".to_owned())
            }
            // A small fraction may be a spreadsheet's date, which counts days.
            _ => Err("is not a whole number of seconds from 0; write seconds, or a date like 2024-01-31 08:00".into()),
        };
    }
    let zoned = text.strip_suffix(" UTC").map_or(text.parse::<Timestamp>(), |local| format!("{local}Z").parse());
    let local = || Offset::UTC.to_timestamp(text.parse::<DateTime>()?);
    match zoned.map(|time| (time, Kind::Absolute)).or_else(|_| local().map(|time| (time, Kind::Local))) {
        Ok((time, kind)) if (0..=LAST).contains(&time.as_millisecond()) => Ok((time.as_millisecond(), kind)),
        Ok(_) => Err("is not between the years 1970 and 2106; leave the cell empty if there is no time".to_owned()),
        Err(_) => Err("is not a time; write seconds in plain digits, or a date like 2024-01-31T08:00:00".to_owned()),
    }
}
