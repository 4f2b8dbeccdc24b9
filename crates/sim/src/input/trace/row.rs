//! The cells of one row of a table, by the names of their columns.

use super::lines::quoted;

/// How sacct, pandas, R and databases write that there is no value.
const NO_VALUE: [&str; 9] = ["", "unknown", "none", "null", "nan", "nat", "na", "n/a", "\\n"];
/// The same limit as for the name of a Kubernetes object.
const MAX_NAME_CHARACTERS: usize = 253;

pub(super) struct Row<'a> {
    pub(super) line: usize,
    columns: &'a [(&'static str, usize)],
    cells: Vec<String>,
}

impl<'a> Row<'a> {
    pub(super) fn new(line: usize, columns: &'a [(&'static str, usize)], cells: Vec<String>) -> Self {
        Self { line, columns, cells }
    }

    /// Empty if there is no such column.
    pub(super) fn text(&self, column: &str) -> &str {
        let index = self.columns.iter().find(|(name, _)| *name == column);
        index.and_then(|(_, index)| self.cells.get(*index)).map_or("", String::as_str)
    }

    /// None if there is no such column, or the cell says that there is no value.
    pub(super) fn value(&self, column: &str) -> Option<&str> {
        Some(self.text(column)).filter(|text| !NO_VALUE.iter().any(|word| text.eq_ignore_ascii_case(word)))
    }

    /// Parses the cell. An error of `parse` is worded to follow the cell's text: "is not a number".
    pub(super) fn parsed<T>(
        &self,
        column: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        self.value(column).map(|text| parse(text).map_err(|why| self.refusal(column, &why))).transpose()
    }

    pub(super) fn refusal(&self, column: &str, why: &str) -> String {
        format!("{column}: {} {why}", quoted(self.text(column)))
    }

    /// The error for a required cell that has no value.
    pub(super) fn missing(&self, column: &str, wanted: &str) -> String {
        match self.text(column) {
            "" => format!("{column}: is empty; give {wanted}"),
            _ => self.refusal(column, &format!("is no value; give {wanted}")),
        }
    }

    pub(super) fn name(&self, column: &str) -> Result<&str, String> {
        match self.text(column) {
            "" => Err(self.missing(column, "a name")),
            name if name.chars().count() > MAX_NAME_CHARACTERS => {
                Err(self.refusal(column, &format!("is longer than {MAX_NAME_CHARACTERS} characters; shorten it")))
            }
            name => Ok(name),
        }
    }

    pub(super) fn number(&self, column: &str) -> Result<u32, String> {
        self.parsed(column, whole_number)?.ok_or_else(|| self.missing(column, "a whole number"))
    }
}

pub(super) fn whole_number(text: &str) -> Result<u32, String> {
    // pandas writes 12.0 and spreadsheets 1.2E+01, but 12.000 may mean twelve thousand.
    let is_decimal = || text.ends_with(".0") || text.ends_with(".00") || text.contains(['e', 'E']);
    let decimal = || text.parse::<f64>().ok().filter(|_| is_decimal())?.to_string().parse().ok();
    let refusal = || format!("is not a whole number from 0 to {}; write plain digits, with no separator", u32::MAX);
    text.parse().ok().or_else(decimal).ok_or_else(refusal)
}
