//! The user of a job, as the annotation `berth.dev/user` gives it.

use std::sync::Arc;

use crate::keys;
use crate::resources::ObjectMeta;

/// The RBAC verb and resource, in the API group `berth.dev`, that let somebody submit a job for another user.
pub const SET_VERB: &str = "set";
pub const USERS: &str = "users";

/// Kubernetes lets this group do anything, and its credentials are usually shared. So its members count as no user.
pub const MASTERS: &str = "system:masters";

/// Kubernetes has no limit for the name of a user.
const MAX_BYTES: usize = 512;

/// The name as Berth records it: shortened, and without control characters. None if it is empty.
pub fn normalized(name: &str) -> Option<Arc<str>> {
    let name = name[..name.floor_char_boundary(MAX_BYTES)].replace(char::is_control, " ");
    (!name.is_empty()).then(|| name.into())
}

pub fn of(metadata: &ObjectMeta) -> Option<Arc<str>> {
    normalized(metadata.annotations.as_ref()?.get(keys::USER)?)
}
