//! The charts' time axis, and round numbers for tick marks.

use maud::{Markup, html};

use crate::output::short_duration;

/// More labels would overlap on a phone.
const MAX_TICKS: f64 = 5.0;

/// Seconds from 0 to `end`, drawn across the whole width of a chart.
#[derive(Clone, Copy)]
pub(super) struct TimeAxis {
    pub(super) end: f64,
}

/// Rounds a coordinate to a tenth, which keeps the page small.
pub(super) fn at(coordinate: f64) -> f64 {
    (coordinate * 10.0).round() / 10.0
}

/// The smallest of 1, 2, 5, 10, 20, … that is at least `least`.
pub(crate) fn round_step(least: f64) -> f64 {
    let power = 10_f64.powf(least.max(1.0).log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power).find(|step| *step >= least).unwrap_or(10.0 * power)
}

impl TimeAxis {
    /// In percent of the chart's width.
    pub(super) fn x(self, seconds: f64) -> f64 {
        at(100.0 * seconds / self.end)
    }

    /// The time between two tick marks.
    fn step(self) -> f64 {
        let least = self.end / MAX_TICKS;
        let of_clocks = [1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 1800.0, 3600.0, 7200.0, 21_600.0, 43_200.0];
        of_clocks.into_iter().find(|step| *step >= least).unwrap_or(round_step(least / 86_400.0) * 86_400.0)
    }

    /// The style that spaces the grid lines of the charts inside an element.
    pub(super) fn grid_style(self) -> String {
        format!("--tick:{:.3}%", 100.0 * self.step() / self.end)
    }

    /// A label starts at its tick mark, so there is none close to the right edge.
    pub(super) fn labels(self) -> Markup {
        let marks = (0..).map(|index| f64::from(index) * self.step()).take_while(|mark| *mark <= 0.88 * self.end);
        html! {
            div.ticks { @for mark in marks { span style={ "left:" (self.x(mark)) "%" } { (short_duration(mark)) } } }
        }
    }
}
