//! What the servers that answer from the state have in common.

mod access;
mod census;
mod listing;
mod questions;
mod refusal;

pub(crate) use self::access::{User, authenticate, authorize};
pub(crate) use self::census::Census;
pub(crate) use self::listing::list;
pub(crate) use self::questions::{Inbox, Questions, channel};
pub(crate) use self::refusal::Refusal;
