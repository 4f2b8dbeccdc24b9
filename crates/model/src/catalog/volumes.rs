//! Tracks which nodes can reach the PersistentVolume of each claim. A local volume is on one node, and a cloud disk is
//! in one zone.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::{NodeConstraints, Requirement};
use k8s_openapi::api::core::v1::PersistentVolume;

use super::Catalog;
use crate::digest::SpecDigest;
use crate::pod::requirement;

/// The most node affinity terms that volumes may give a pod. Further volumes are left to kube-scheduler.
const MAX_TERMS: usize = 64;

/// The namespace and the name of a PersistentVolumeClaim.
pub type ClaimKey = (String, String);

/// Only the bound volumes that have a node affinity.
#[derive(Clone, Default)]
pub(super) struct Volumes {
    claim_of_volume: BTreeMap<String, ClaimKey>,
    by_claim: BTreeMap<ClaimKey, Volume>,
}

#[derive(Clone, PartialEq)]
struct Volume {
    name: String,
    /// A node must meet all the requirements of one term.
    terms: Vec<Vec<Requirement>>,
}

fn read(name: &str, volume: PersistentVolume) -> Option<(ClaimKey, Volume)> {
    volume.status?.phase.filter(|phase| phase == "Bound")?;
    let spec = volume.spec?;
    let (claim, terms) = (spec.claim_ref?, spec.node_affinity?.required?.node_selector_terms);
    // kube-scheduler matches a volume against node labels only, so a term without expressions matches every node.
    let terms = terms.into_iter().map(|term| Some(term.match_expressions?.into_iter().map(requirement).collect()));
    let terms = terms.collect::<Option<Vec<Vec<_>>>>().filter(|terms| !terms.is_empty())?;
    Some(((claim.namespace?, claim.name?), Volume { name: name.to_owned(), terms }))
}

impl Volume {
    fn narrow(&self, constraints: &mut NodeConstraints) {
        match (&self.terms[..], constraints.affinity.len()) {
            ([only], _) => constraints.selector.extend(only.iter().cloned()),
            (terms, 0) => constraints.affinity = terms.to_vec(),
            (terms, present) if terms.len().saturating_mul(present) <= MAX_TERMS => {
                // An empty term matches no node, and must stay so.
                let with =
                    |old: &Vec<_>, new: &Vec<_>| if old.is_empty() { Vec::new() } else { [&old[..], new].concat() };
                let combined = constraints.affinity.iter().flat_map(|old| terms.iter().map(move |new| with(old, new)));
                constraints.affinity = combined.collect();
            }
            _ => {}
        }
    }
}

impl Catalog {
    /// Stores or removes a volume. Returns the claims for which that changes anything.
    pub fn set_volume(&mut self, name: &str, volume: Option<PersistentVolume>) -> Vec<ClaimKey> {
        let new = volume.and_then(|volume| read(name, volume));
        let old_claim = self.volumes.claim_of_volume.get(name).cloned();
        let old = old_claim.as_ref().and_then(|claim| self.volumes.by_claim.get_key_value(claim));
        if old_claim.is_some() == new.is_some() && old == new.as_ref().map(|(claim, volume)| (claim, volume)) {
            return Vec::new();
        }
        let volumes = Arc::make_mut(&mut self.volumes);
        volumes.claim_of_volume.remove(name);
        // A new claim with the same name may already be bound to another volume.
        let old_claim = old_claim.filter(|claim| volumes.by_claim.get(claim).is_some_and(|old| old.name == name));
        old_claim.iter().for_each(|claim| _ = volumes.by_claim.remove(claim));
        let mut changed = Vec::from_iter(old_claim);
        if let Some((claim, volume)) = new {
            volumes.claim_of_volume.insert(name.to_owned(), claim.clone());
            volumes.by_claim.insert(claim.clone(), volume);
            changed.push(claim);
        }
        changed
    }

    /// Rules out the nodes that cannot reach the volumes of these claims.
    pub fn narrow_to_volumes(&self, constraints: &mut Arc<NodeConstraints>, namespace: &str, claims: &[String]) {
        for claim in claims {
            if let Some(volume) = self.volumes.by_claim.get(&(namespace.to_owned(), claim.clone())) {
                volume.narrow(Arc::make_mut(constraints));
            }
        }
    }
}

impl SpecDigest {
    /// The names of the PersistentVolumeClaims that its pods mount.
    pub fn volume_claims(&self) -> impl Iterator<Item = &String> {
        self.pod_sets
            .iter()
            .filter_map(|pods| pods.template.pod_constraints.as_ref())
            .flat_map(|constraints| &constraints.volume_claims)
    }
}

#[cfg(test)]
mod tests {
    use berth_engine::Flavor;
    use serde_json::{Value, json};

    use super::*;

    fn volume(phase: &str, claim: &str, zones: &[&str]) -> Option<PersistentVolume> {
        let term = |zone| json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]});
        let affinity = json!({"required": {"nodeSelectorTerms": Value::from_iter(zones.iter().map(term))}});
        let spec = json!({"claimRef": {"namespace": "team", "name": claim}, "nodeAffinity": affinity});
        serde_json::from_value(json!({"spec": spec, "status": {"phase": phase}})).unwrap()
    }

    /// Which of the zones `a`, `b` and `c` a pod with these claims can run in.
    fn zones_for(catalog: &Catalog, claims: &[&str]) -> String {
        let mut constraints = Arc::<NodeConstraints>::default();
        catalog.narrow_to_volumes(
            &mut constraints,
            "team",
            &Vec::from_iter(claims.iter().map(|name| (*name).to_owned())),
        );
        let nodes = |zone: &str| Flavor { node_labels: [("zone".into(), zone.into())].into(), ..Flavor::default() };
        ["a", "b", "c"].into_iter().filter(|zone| constraints.obstacle(&nodes(zone)).is_none()).collect()
    }

    #[test]
    fn a_pod_runs_only_where_all_its_bound_volumes_can_be_reached() {
        let mut catalog = Catalog::default();
        catalog.set_volume("1", volume("Bound", "local", &["a"]));
        catalog.set_volume("2", volume("Bound", "west", &["a", "b"]));
        catalog.set_volume("3", volume("Bound", "east", &["b", "c"]));
        catalog.set_volume("4", volume("Released", "old", &["c"]));
        let zones = [&["local"][..], &["west"], &["west", "east"], &["local", "east"], &["old", "unbound"]];
        assert_eq!(zones.map(|claims| zones_for(&catalog, claims)), ["a", "ab", "b", "", "abc"]);
    }

    #[test]
    fn the_end_of_an_old_volume_does_not_free_a_new_claim_of_the_same_name() {
        let mut catalog = Catalog::default();
        assert_eq!(catalog.set_volume("old", volume("Bound", "data", &["a"])), [("team".into(), "data".into())]);
        assert!(catalog.set_volume("old", volume("Bound", "data", &["a"])).is_empty());
        catalog.set_volume("new", volume("Bound", "data", &["b"]));
        catalog.set_volume("old", None);
        assert_eq!(zones_for(&catalog, &["data"]), "b");
        catalog.set_volume("new", None);
        assert_eq!(zones_for(&catalog, &["data"]), "abc");
    }
}
