//! The flags that select the jobs of one user.

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Whose {
    /// Only your own jobs
    #[arg(long)]
    pub(crate) mine: bool,
    /// Only the jobs that this user submitted
    #[arg(short = 'u', long, value_name = "USER", conflicts_with = "mine")]
    pub(crate) submitted_by: Option<String>,
}
