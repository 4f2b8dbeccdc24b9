//! Quota in one cohort tree: what each member has, what it uses, and which Workloads hold it.

pub(super) mod admitted;
pub(super) mod balance;
pub(super) mod borrowers;
pub(super) mod layout;
pub(super) mod ledger;
pub(super) mod past_borrowing;
pub(super) mod share;
pub(super) mod user_usage;
