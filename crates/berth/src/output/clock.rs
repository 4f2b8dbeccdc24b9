//! Formats times and start estimates in the user's time zone.

use berth_report::answers::{EstimateStatus, StartEstimate};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::output::short_duration;

pub(crate) struct Clock {
    /// The time of the report, by the controller's clock.
    now: Timestamp,
    zone: TimeZone,
}

impl Clock {
    pub(crate) fn at(now: Timestamp) -> Self {
        Self::in_zone(now, TimeZone::system())
    }

    pub(crate) fn in_zone(now: Timestamp, zone: TimeZone) -> Self {
        Self { now, zone }
    }

    /// The time of day, preceded by the date unless that is today.
    pub(crate) fn time(&self, moment: Timestamp) -> String {
        let (local, today) = (self.zone.to_datetime(moment), self.zone.to_datetime(self.now).date());
        local.strftime(if local.date() == today { "%H:%M" } else { "%Y-%m-%d %H:%M" }).to_string()
    }

    /// Like [`Self::time`], but rounded up to the minute, since "starts by 12:00" must not name too early a time.
    pub(crate) fn deadline(&self, moment: Timestamp) -> String {
        self.time(Timestamp::from_second((moment.as_second() + 59).div_euclid(60) * 60).unwrap_or(moment))
    }

    /// The time left until `moment`. None if it has passed.
    pub(crate) fn until(&self, moment: Timestamp) -> Option<String> {
        (moment > self.now).then(|| short_duration(moment.duration_since(self.now).as_secs_f64().ceil()))
    }

    pub(crate) fn since(&self, moment: Timestamp) -> String {
        short_duration(self.now.duration_since(moment).as_secs_f64())
    }

    /// Like [`Self::start`], but only the times. None if there are none.
    pub(crate) fn start_times(&self, start: &StartEstimate) -> Option<String> {
        let without_jobs = StartEstimate { after: None, stopping: None, ..start.clone() };
        (start.outlook == EstimateStatus::Estimated).then(|| self.start(&without_jobs))
    }

    pub(crate) fn start(&self, StartEstimate { outlook, by, after, stopping, about, cause }: &StartEstimate) -> String {
        let time = |at: Timestamp| self.deadline(at);
        // Shorter runs can let other jobs go first, so a start can be later than if all ran until their limits.
        if let Some((by, about)) = by.zip(*about).filter(|(by, about)| about > by && time(*about) != time(*by)) {
            return format!("between {} and {}", time(by), time(about));
        }
        let limit = match (after, stopping) {
            (Some(job), None) => format!(", when {job} reaches its time limit"),
            (Some(job), Some(_)) => format!(", when {job} has reached its time limit and its grace period ends"),
            (None, Some(job)) => format!(", when the grace period of {job} ends"),
            (None, None) => String::new(),
        };
        let by_limits =
            by.map(|by| if by <= self.now { "any moment now".to_owned() } else { format!("by {}{limit}", time(by)) });
        let likely = about
            .filter(|about| by.is_none_or(|by| time(by) != time(*about)))
            .map(|about| format!("about {}", time(about)));
        match (Vec::from_iter(likely.into_iter().chain(by_limits)).join("; "), outlook) {
            (times, EstimateStatus::Estimated) => times,
            (_, EstimateStatus::Unknown) => format!("unknown: {}", cause.as_deref().unwrap_or_default()),
            (_, EstimateStatus::Never) => format!("never: {}", cause.as_deref().unwrap_or_default()),
        }
    }
}

/// Explains the words "about", "between" and "by", each only if it occurs in one of `starts`, which are from [`Clock::start`].
pub(crate) fn start_legend(starts: &[String]) -> Vec<&'static str> {
    let is_used = |word| starts.iter().flat_map(|start| start.split("; ")).any(|time| time.starts_with(word));
    let lines = [
        ("about ", r#""about" assumes that jobs run as long as similar jobs did."#),
        (
            "between ",
            r#""between" spans the start if jobs run until their time limits, and if they run as similar jobs did."#,
        ),
        ("by ", r#""by" assumes that jobs run until their time limits, and that no new job goes first."#),
    ];
    lines.into_iter().filter_map(|(word, line)| is_used(word).then_some(line)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    fn words(start: Value) -> String {
        let (now, zone) = ("2030-01-01T10:00:00Z".parse().unwrap(), jiff::tz::TimeZone::fixed(jiff::tz::offset(2)));
        super::Clock { now, zone }.start(&serde_json::from_value(start).unwrap())
    }

    #[test]
    fn times_are_local_and_rounded_up_and_have_a_date_unless_they_are_today() {
        let both = json!({"outlook": "estimated", "by": "2030-01-01T22:09:01Z", "after": "a/job/x", "about": "2030-01-01T10:40:00Z"});
        assert_eq!(words(both), "about 12:40; by 2030-01-02 00:10, when a/job/x reaches its time limit");
        assert_eq!(words(json!({"outlook": "estimated", "by": "2030-01-01T10:00:00Z"})), "any moment now");
        let later = json!({"outlook": "estimated", "by": "2030-01-01T11:00:00Z", "about": "2030-01-01T12:00:00Z"});
        assert_eq!(words(later), "between 13:00 and 14:00");
        assert_eq!(words(json!({"outlook": "never", "cause": "too large"})), "never: too large");
    }

    #[test]
    fn the_legend_explains_only_the_words_that_occur() {
        let explained = |start: &str| super::start_legend(&[start.to_owned()]).len();
        let starts = ["about 12:40; by 13:00", "by 13:00", "any moment now", "unknown: it is stopped by a policy"];
        assert_eq!(starts.map(explained), [2, 1, 0, 0]);
    }
}
