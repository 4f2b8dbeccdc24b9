//! What the servers that answer from the state have in common.

mod access;
mod questions;
mod refusal;

pub(crate) use self::access::{User, authenticate, authorize};
pub(crate) use self::questions::{Inbox, Questions, channel};
pub(crate) use self::refusal::Refusal;
