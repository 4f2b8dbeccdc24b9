//! Whose jobs a report is about.

#[derive(Clone, Debug, Default)]
pub struct UserFilter {
    /// None for the jobs of everybody.
    pub name: Option<String>,
    /// Whether the jobs without a user count too, as they do for a caller whose own jobs get none.
    pub includes_nobody: bool,
}

impl UserFilter {
    pub fn accepts(&self, user: Option<&str>) -> bool {
        self.name.is_none() || user == self.name.as_deref() || (user.is_none() && self.includes_nobody)
    }
}
