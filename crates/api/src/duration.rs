//! Durations as Kubernetes writes them: `90s`, `1h30m`, `1.5h`.

use std::time::Duration;

const MICROSECOND: u64 = 1_000;
const MILLISECOND: u64 = 1_000 * MICROSECOND;
const SECOND: u64 = 1_000 * MILLISECOND;
const MINUTE: u64 = 60 * SECOND;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// The longest duration that Kubernetes can hold: about 292 years.
pub const MAX: Duration = Duration::from_nanos(i64::MAX.unsigned_abs());

/// Each message is written to follow the quoted text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DurationError {
    #[error("is not a duration; write a number and a unit, such as 90s, 15m or 1h30m")]
    Malformed,
    #[error("has a number without a unit; add s, m or h, as in 90s")]
    MissingUnit,
    #[error("is in days, which Kubernetes durations do not have; write hours, such as 48h")]
    Days,
    #[error("could mean minutes or months; write m for minutes, or d for days")]
    MinutesOrMonths,
    #[error("is negative; write a duration of 0s or more")]
    Negative,
    #[error("is too long; the limit is about 292 years (2562047h)")]
    TooLong,
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Kubernetes,
    Annotation,
}

/// Parses a field of a Kubernetes object or of the Configuration, in the syntax of Go's `time.ParseDuration`.
pub fn parse(text: &str) -> Result<Duration, DurationError> {
    parse_in(Dialect::Kubernetes, text)
}

/// Parses one of Berth's annotations, which also allow days (`2d`), capitals and spaces (`1H 30M`).
pub fn parse_annotation(text: &str) -> Result<Duration, DurationError> {
    // Next to hours or seconds, M can only mean minutes. By itself, many tools read it as months.
    if text.contains('M') && !text.contains(['h', 'H', 's', 'S']) {
        return parse_in(Dialect::Annotation, text.trim()).and(Err(DurationError::MinutesOrMonths));
    }
    parse_in(Dialect::Annotation, text.trim())
}

/// Whole milliseconds, the unit in which the engine counts time.
pub fn milliseconds(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

fn parse_in(dialect: Dialect, text: &str) -> Result<Duration, DurationError> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let mut total = 0_u64;
    loop {
        let (number, after) = split_while(rest, is_numeric);
        let (unit, after) = split_while(after, |c| !is_numeric(c));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
            return Err(DurationError::Malformed);
        }
        let term = scale(whole, fraction, nanoseconds_in(dialect, unit)?);
        total = term.and_then(|term| total.checked_add(term)).ok_or(DurationError::TooLong)?;
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    match Duration::from_nanos(total) {
        duration if text.starts_with('-') && !duration.is_zero() => Err(DurationError::Negative),
        duration if duration > MAX => Err(DurationError::TooLong),
        duration => Ok(duration),
    }
}

fn is_numeric(c: char) -> bool {
    c.is_ascii_digit() || c == '.'
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

fn nanoseconds_in(dialect: Dialect, unit: &str) -> Result<u64, DurationError> {
    let is = |name: &str| match dialect {
        Dialect::Kubernetes => unit == name,
        Dialect::Annotation => unit.trim().eq_ignore_ascii_case(name),
    };
    let units = [
        ("s", SECOND),
        ("m", MINUTE),
        ("h", HOUR),
        ("ms", MILLISECOND),
        ("us", MICROSECOND),
        ("\u{b5}s", MICROSECOND),
        ("\u{3bc}s", MICROSECOND),
        ("ns", 1),
    ];
    match units.into_iter().find(|(name, _)| is(name)) {
        Some((_, nanoseconds)) => Ok(nanoseconds),
        None if is("d") && dialect == Dialect::Annotation => Ok(DAY),
        None if is("d") => Err(DurationError::Days),
        None if is("") => Err(DurationError::MissingUnit),
        None => Err(DurationError::Malformed),
    }
}

/// `whole.fraction` times `unit`, exactly, rounded down.
fn scale(whole: &str, fraction: &str, unit: u64) -> Option<u64> {
    let digit = |byte: u8| u64::from(byte - b'0');
    let whole = whole.bytes().try_fold(0_u64, |sum, byte| sum.checked_mul(10)?.checked_add(digit(byte)))?;
    let part = fraction.bytes().rev().fold(0, |carry, byte| (digit(byte) * unit + carry) / 10);
    whole.checked_mul(unit)?.checked_add(part)
}

/// The short form that [`parse`] reads back exactly: `1h30m`, `45s`, `1.5s`, `250ms`.
pub fn format(duration: Duration) -> String {
    let (seconds, nanoseconds) = (duration.as_secs(), duration.subsec_nanos());
    if seconds == 0 && nanoseconds > 0 {
        return format!("{}ms", decimal(u64::from(nanoseconds / 1_000_000), nanoseconds % 1_000_000, 6));
    }
    let mut text = String::new();
    for (count, unit) in [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm')] {
        if count > 0 {
            text += &format!("{count}{unit}");
        }
    }
    if text.is_empty() || seconds % 60 > 0 || nanoseconds > 0 {
        text += &format!("{}s", decimal(seconds % 60, nanoseconds, 9));
    }
    text
}

fn decimal(whole: u64, fraction: u32, places: usize) -> String {
    format!("{whole}.{fraction:0places$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn seconds(count: u64) -> Result<Duration, DurationError> {
        Ok(Duration::from_secs(count))
    }

    #[test]
    fn terms_add_up_and_may_have_fractions() {
        assert_eq!(parse("1h30m"), seconds(5400));
        assert_eq!(parse("1.5h"), seconds(5400));
        assert_eq!(parse("+.5m1.s"), seconds(31));
        assert_eq!(parse("1ms2\u{b5}s3ns"), Ok(Duration::from_nanos(1_002_003)));
    }

    #[test]
    fn only_zero_needs_no_unit() {
        assert_eq!(parse("0"), seconds(0));
        assert_eq!(parse("90"), Err(DurationError::MissingUnit));
        assert_eq!(parse("1h30"), Err(DurationError::MissingUnit));
    }

    #[test]
    fn a_negative_duration_is_refused_by_name() {
        assert_eq!(parse("-5m"), Err(DurationError::Negative));
        assert_eq!(parse("-0s"), seconds(0));
    }

    #[test]
    fn text_that_is_no_duration_is_malformed() {
        for text in ["", "-", "s", ".s", "1..2s", "1h-5m", "1e3s", "5 minutes", " 5m", "5H"] {
            assert_eq!(parse(text), Err(DurationError::Malformed), "{text:?}");
        }
    }

    #[test]
    fn overflow_is_an_error() {
        assert_eq!(parse("9223372036854775807ns"), Ok(MAX));
        for text in ["9223372036854775808ns", "2562048h", "99999999999999999999999s", "5000000h5000000h"] {
            assert_eq!(parse(text), Err(DurationError::TooLong), "{text}");
        }
    }

    #[test]
    fn days_are_for_annotations_only() {
        assert_eq!(parse("2d"), Err(DurationError::Days));
        assert_eq!(parse_annotation("1.5d"), seconds(36 * 3600));
    }

    #[test]
    fn annotations_allow_any_case_and_spaces_unless_ambiguous() {
        assert_eq!(parse_annotation(" 1H 30M\n"), seconds(5400));
        assert_eq!(parse_annotation("90 s"), seconds(90));
        assert_eq!(parse_annotation("3M"), Err(DurationError::MinutesOrMonths));
        assert_eq!(parse_annotation("1 30m"), Err(DurationError::MissingUnit));
    }

    #[test]
    fn formatting_leaves_out_what_is_zero() {
        let shown = [0, 250, 1500, 40_000, 5_400_000, 3_605_000].map(|ms| format(Duration::from_millis(ms)));
        assert_eq!(shown, ["0s", "250ms", "1.5s", "40s", "1h30m", "1h5s"]);
    }

    proptest! {
        #[test]
        fn what_is_formatted_reads_back(nanoseconds in 0..=i64::MAX.unsigned_abs(), shift in 0..63) {
            let duration = Duration::from_nanos(nanoseconds >> shift);
            prop_assert_eq!(parse(&format(duration)), Ok(duration));
        }

        #[test]
        fn fractions_are_exact(hours in 0..100_000_u64, millionths in 0..1_000_000_u64) {
            let expected = Duration::from_nanos(hours * HOUR + millionths * (HOUR / 1_000_000));
            prop_assert_eq!(parse(&format!("{hours}.{millionths:06}h")), Ok(expected));
        }

        #[test]
        fn annotations_accept_whatever_kubernetes_does(text in "[-+ ]?([0-9.]{0,22}(h|m|s|ms|\u{b5}s|d|M|é)?){0,3}") {
            let annotation = parse_annotation(&text);
            if let Ok(duration) = parse(&text) {
                prop_assert_eq!(annotation, Ok(duration));
            }
        }
    }
}
