//! Access to a cluster from the command line: connecting, reading, writing, and fetching Berth's reports.

pub(crate) mod change;
pub(crate) mod client;
pub(crate) mod connection;
pub(crate) mod discovery;
pub(crate) mod fields;
pub(crate) mod installed;
pub(crate) mod job;
pub(crate) mod job_pods;
pub(crate) mod mutation;
pub(crate) mod probe;
pub(crate) mod reports;
pub(crate) mod resource;
