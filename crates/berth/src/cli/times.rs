//! Times and durations on the command line.

use berth_api::duration;
use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned, civil};

const FORMS: &str = "is not a time; write now, +90m, 18:00, \"2030-01-31 09:00\" or 2030-01-31T09:00:00Z";

/// A time without a zone is in the user's own. A time of day means its next occurrence.
pub(crate) fn moment(text: &str) -> Result<Timestamp, String> {
    moment_from(text.trim(), &Timestamp::now().to_zoned(TimeZone::system()))
}

fn moment_from(text: &str, now: &Zoned) -> Result<Timestamp, String> {
    let local = |time: civil::DateTime| now.time_zone().to_ambiguous_timestamp(time).unambiguous();
    let moment = if text.eq_ignore_ascii_case("now") {
        Ok(now.timestamp())
    } else if let Some(delay) = text.strip_prefix('+') {
        now.timestamp().checked_add(duration::parse_annotation(delay).map_err(|why| why.to_string())?)
    } else if let Ok(exact) = text.parse::<Timestamp>() {
        Ok(exact)
    } else if let Ok(time) = text.parse::<civil::DateTime>() {
        local(time)
    } else {
        let time = text.parse::<civil::Time>().ok().filter(|_| text.contains(':')).ok_or(FORMS)?;
        let day = if time > now.time() { Ok(now.date()) } else { now.date().tomorrow() };
        day.and_then(|day| local(day.to_datetime(time)))
    };
    moment
        .and_then(|moment| Timestamp::from_second(moment.as_second()))
        .map_err(|why| format!("is not one moment: {why}"))
}

/// Checks a duration, and keeps it as it is written.
pub(crate) fn length(text: &str) -> Result<String, String> {
    match duration::parse_annotation(text).map_err(|why| why.to_string())?.as_secs() {
        0 => Err("is less than a second; write a duration such as 4h".to_owned()),
        _ => Ok(text.trim().to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_local_unless_it_has_a_zone_and_a_time_of_day_is_the_next() {
        let now = "2030-01-31T10:00:00Z".parse::<Timestamp>().unwrap().to_zoned(TimeZone::fixed(jiff::tz::offset(2)));
        for (text, expected) in [
            ("Now", "2030-01-31T10:00:00Z"),
            ("+90m", "2030-01-31T11:30:00Z"),
            ("18:00", "2030-01-31T16:00:00Z"),
            ("09:00", "2030-02-01T07:00:00Z"),
            ("2030-02-03 09:00", "2030-02-03T07:00:00Z"),
            ("2030-02-03", "2030-02-02T22:00:00Z"),
            ("2030-02-03T09:00:00Z", "2030-02-03T09:00:00Z"),
        ] {
            assert_eq!(moment_from(text, &now).unwrap().to_string(), expected, "{text}");
        }
        assert!(["", "18", "tomorrow", "+soon", "31/01/2030"].iter().all(|text| moment_from(text, &now).is_err()));
    }
}
