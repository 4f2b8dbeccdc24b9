//! Pods that are queued as such: alone, in groups, or for the sets that make them.

mod group;
mod member;
mod role;
mod template;

pub use self::group::group_workload;
pub use self::member::{PodGroupInfo, PodParent, PodPhase, QueuedPod};
pub(super) use self::role::role_hash;
pub(super) use self::template::{check_shape_is_kept, hand_down_labels, mark_template};

pub(super) use berth_api::keys::GROUP_NAME;
pub(super) const GROUP_SIZE: &str = "kueue.x-k8s.io/pod-group-total-count";
/// Names a pod's pod set.
pub(super) const ROLE: &str = "kueue.x-k8s.io/role-hash";
pub(super) const RETRIABLE: &str = "kueue.x-k8s.io/retriable-in-group";
pub(super) const SERVING: &str = "kueue.x-k8s.io/pod-group-serving";
const FAST: &str = "kueue.x-k8s.io/pod-group-fast-admission";
/// Names the label that has a pod's index.
pub(super) const INDEX_SOURCE: &str = "kueue.x-k8s.io/pod-group-pod-index-label";
