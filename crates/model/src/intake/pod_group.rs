//! Makes the Workload of a pod group that has no pod parent.

use std::collections::BTreeMap;

use berth_api::config::LabelOwner;
use berth_api::json::{annotation_path, label_path};
use berth_api::keys;
use berth_api::problem::{FieldPath, Problems};
use berth_api::resources::Workload;
use serde_json::Value;

use super::job::{assemble, name_and_uid, validated};
use crate::catalog::{Catalog, Priority};
use crate::jobs::{GROUP_SIZE, JobDigest, POD, PodGroupInfo, QueuedPod};

/// One pod of a group.
pub struct GroupMember<'a> {
    /// Its name and its UID.
    pub identity: (&'a str, &'a str),
    pub digest: &'a JobDigest,
    pub pod: &'a QueuedPod,
}

/// The pods of a group that share a pod set.
struct Role {
    /// The index of the member whose spec becomes the pod set's template.
    template_pod: usize,
    count: u32,
}

/// The pods that a group's Workload is created for, sorted into roles.
pub struct GroupIntake<'a> {
    members: Vec<GroupMember<'a>>,
    /// The role of the first member comes first.
    roles: Vec<Role>,
}

impl<'a> GroupIntake<'a> {
    /// The first member gives the group its queue and its priority. Fails if a pod is invalid, or if two pods have the
    /// same role but different requests.
    pub fn new(members: Vec<GroupMember<'a>>) -> Result<Self, Problems> {
        let (mut roles, mut problems) = (BTreeMap::new(), Problems::default());
        for (index, GroupMember { identity: (name, _), digest, .. }) in members.iter().enumerate() {
            if let Some(problems) = &digest.fault {
                return Err(problems.clone());
            }
            let role = roles.entry(digest.role()).or_insert(Role { template_pod: index, count: 0 });
            let GroupMember { identity: (other_name, _), digest: other, .. } = members[role.template_pod];
            if !digest.asks_the_same_as(other) {
                let message = format_args!(
                    "Pods {other_name} and {name} have the role {:?} but request different amounts; create them again \
                     without the annotation kueue.x-k8s.io/role-hash",
                    digest.role()
                );
                problems.add(FieldPath::default(), message);
                return Err(problems);
            }
            role.count += 1;
        }
        let mut roles = Vec::from_iter(roles.into_values());
        roles.sort_by_key(|role| role.template_pod != 0);
        let group = members.first().and_then(|first| first.pod.group.as_ref());
        if let Some(group) = group.filter(|group| group.has_fast_admission) {
            roles = vec![Role { template_pod: 0, count: group.size }];
        }
        Ok(Self { members, roles })
    }

    /// The indexes of the members whose full JSON [`Self::workload`] needs: one pod for each role.
    pub fn template_pods(&self) -> impl Iterator<Item = usize> {
        self.roles.iter().map(|role| role.template_pod)
    }

    /// `pods` has the JSON of each of [`Self::template_pods`], in that order.
    pub fn workload(&self, pods: &[Value], priority: Priority, catalog: &Catalog) -> Result<Workload, Problems> {
        let (members, mut problems, mut pod_sets) = (&self.members, Problems::default(), Vec::new());
        for (pod, role) in pods.iter().zip(&self.roles) {
            pod_sets.extend(POD.workload_pod_sets(pod, Some(role.count), catalog, &mut problems));
        }
        pod_sets.sort_by(|a, b| a.name.cmp(&b.name));
        let mut workload = assemble(POD, pods.first().unwrap_or(&Value::Null), pod_sets, priority, catalog);
        let metadata = &mut workload.metadata;
        metadata.name = members.iter().find_map(|member| Some(member.pod.group.as_ref()?.name.to_string()));
        metadata.annotations.get_or_insert_default().insert(keys::IS_GROUP.to_owned(), "true".to_owned());
        metadata.owner_references =
            Some(members.iter().map(|member| POD.owner_reference(member.identity, false)).collect());

        let mut common_value = |path, value_of: &dyn Fn(&GroupMember) -> Option<String>| {
            let mut values = members.iter().filter_map(|member| Some((member.identity.0, value_of(member)?)));
            let (first, common) = values.next()?;
            if let Some((other, value)) = values.find(|(_, value)| *value != common) {
                let why = format_args!(
                    "on pod {other} differs from {common:?} on pod {first}; give the whole group one value"
                );
                problems.invalid(path, &value, why);
            }
            Some(common)
        };
        common_value(label_path(keys::QUEUE), &|member| Some(member.digest.queue.clone().unwrap_or_default()));
        common_value(annotation_path(GROUP_SIZE), &|member| Some(member.pod.group.as_ref()?.size.to_string()));
        for key in catalog.settings.custom_labels(LabelOwner::Workload).filter(|it| it.is_annotation).map(|it| &it.key)
        {
            let value = common_value(annotation_path(key), &|member| member.digest.annotations().get(key).cloned());
            metadata.annotations.get_or_insert_default().extend(value.map(|value| (key.clone(), value)));
        }
        let for_metrics =
            catalog.settings.custom_labels(LabelOwner::Workload).filter(|it| !it.is_annotation).map(|it| &it.key);
        let copied = catalog.settings.integrations.label_keys_to_copy.iter().chain(for_metrics).filter_map(|key| {
            Some((key.clone(), common_value(label_path(key), &|member| member.digest.labels().get(key).cloned())?))
        });
        metadata.labels = Some(copied.collect());
        validated(workload, problems, catalog)
    }
}

/// Collects the pods of one group from manifests, for callers that have no cluster to watch.
#[derive(Default)]
pub struct GroupManifests {
    pods: Vec<(Value, JobDigest, QueuedPod)>,
}

impl GroupManifests {
    /// Adds a pod, unless the group has all its pods already. Returns whether it was added.
    pub fn add(&mut self, manifest: Value, digest: JobDigest, pod: QueuedPod) -> bool {
        let has_room = self.group().is_none_or(|group| self.pods.len() < group.size as usize);
        self.pods.extend(has_room.then_some((manifest, digest, pod)));
        has_room
    }

    fn group(&self) -> Option<&PodGroupInfo> {
        self.pods.first().and_then(|(.., pod)| pod.group.as_ref())
    }

    /// The manifest and the digest of the first pod, which gives the group its queue and its priority.
    pub fn first(&self) -> Option<(&Value, &JobDigest)> {
        self.pods.first().map(|(manifest, digest, _)| (manifest, digest))
    }

    pub fn pod_count(&self) -> usize {
        self.pods.len()
    }

    /// How many more pods must be added before the group gets its Workload.
    pub fn missing_pods(&self) -> usize {
        let group = self.group().filter(|group| !group.has_fast_admission);
        group.map_or(0, |group| (group.size as usize).saturating_sub(self.pods.len()))
    }

    pub fn workload(&self, priority: Priority, catalog: &Catalog) -> Result<Workload, Problems> {
        let members = self.pods.iter().map(|(manifest, digest, pod)| GroupMember {
            identity: name_and_uid(manifest),
            digest,
            pod,
        });
        let group = GroupIntake::new(members.collect())?;
        let manifests = Vec::from_iter(group.template_pods().map(|index| self.pods[index].0.clone()));
        group.workload(&manifests, priority, catalog)
    }
}
