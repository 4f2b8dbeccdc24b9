//! Pods that are queued by a scheduling gate: single pods, pod groups, and the pods of a pod parent.

mod member;
mod role;
mod template;

pub use self::member::{PodGroupInfo, PodParent, PodPhase, QueuedPod};
pub(super) use self::role::role_hash;
pub(super) use self::template::{check_shape_is_unchanged, copy_labels_to_template, mark_template};

pub(super) use berth_api::keys::GROUP_NAME;
pub(crate) const GROUP_SIZE: &str = "kueue.x-k8s.io/pod-group-total-count";
/// The annotation with the name of a pod's pod set, which is called its role.
pub(super) const ROLE: &str = "kueue.x-k8s.io/role-hash";
pub(super) const RETRIABLE: &str = "kueue.x-k8s.io/retriable-in-group";
pub(super) const SERVING: &str = "kueue.x-k8s.io/pod-group-serving";
const FAST: &str = "kueue.x-k8s.io/pod-group-fast-admission";
/// The annotation that names the label with a pod's index.
pub(super) const INDEX_SOURCE: &str = "kueue.x-k8s.io/pod-group-pod-index-label";
