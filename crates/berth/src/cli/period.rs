//! The dates on the command lines of `usage` and `history`.

use jiff::civil::Date;

pub(crate) fn day(text: &str) -> Result<Date, &'static str> {
    text.trim().parse().map_err(|_| "is not a date, such as 2027-03-31")
}

/// The first day of the month.
pub(crate) fn month(text: &str) -> Result<Date, &'static str> {
    format!("{}-01", text.trim()).parse().map_err(|_| "is not a year and a month, such as 2027-03")
}
