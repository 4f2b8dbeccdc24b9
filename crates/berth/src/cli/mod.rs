//! What all commands share about the command line: the binary's names, kubectl's conventions, and common flags.

pub(crate) mod arguments;
pub(crate) mod names;
pub(crate) mod period;
pub(crate) mod policy;
pub(crate) mod program;
pub(crate) mod report;
pub(crate) mod times;
pub(crate) mod users;
