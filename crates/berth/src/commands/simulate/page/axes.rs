//! The charts' width, their time axis, and round numbers for tick marks.

use maud::{Markup, html};

pub(super) const WIDTH: f64 = 1000.0;
/// The height below a chart for the labels of the time axis.
const FOOT: f64 = 24.0;
const MAX_TICKS: f64 = 8.0;

/// Seconds from 0 to `end`, drawn from `left` to the right edge.
#[derive(Clone, Copy)]
pub(super) struct TimeAxis {
    pub(super) left: f64,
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
    pub(super) fn x(self, seconds: f64) -> f64 {
        at(self.left + (WIDTH - 24.0 - self.left) * seconds / self.end)
    }

    pub(super) fn chart(self, description: &str, height: f64, content: &Markup) -> Markup {
        let least = self.end / MAX_TICKS;
        let of_clocks = [1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 1800.0, 3600.0, 7200.0, 21_600.0, 43_200.0];
        let step = of_clocks.into_iter().find(|step| *step >= least).unwrap_or(round_step(least / 86_400.0) * 86_400.0);
        let marks = (0..).map(|index| f64::from(index) * step).take_while(|mark| *mark <= self.end);
        html! {
            svg viewBox={ "0 0 " (WIDTH) " " (height + FOOT) } role="img" aria-label=(description) {
                @for mark in marks {
                    line.grid x1=(self.x(mark)) x2=(self.x(mark)) y2=(height) {}
                    text.middle x=(self.x(mark)) y=(height + 16.0) { (crate::output::short_duration(mark)) }
                }
                (content)
            }
        }
    }
}
