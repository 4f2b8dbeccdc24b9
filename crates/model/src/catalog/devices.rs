//! DeviceClasses, ResourceClaimTemplates and shared ResourceClaims, and which devices they match.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::config::Gate;
use berth_engine::{Name, QueryId};
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim, ResourceClaimTemplate};

use super::{Catalog, set, set_in};
use crate::devices::{ClaimAllocation, ClaimSpec, DeviceIndex, Filter, Matches, Queries, Query, hash, is_made_for_pod};
use crate::pending::DeviceError;
use crate::pod::Claim;

/// Each DeviceClass can be requested as an extended resource under this prefix.
const IMPLICIT_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

#[derive(Clone, PartialEq)]
struct Class {
    selectors: Arc<[Name]>,
    extended_resource: Option<String>,
    created_at: jiff::Timestamp,
}

/// A ResourceClaimTemplate, or a ResourceClaim that pods can name.
#[derive(Clone, PartialEq)]
pub(super) struct StoredClaim {
    pub(super) spec: Arc<ClaimSpec>,
    pub(super) is_allocated: bool,
    /// The node that has its devices, if they belong to one.
    pub(super) node: Option<Name>,
}

/// By namespace, then name.
type ByName = BTreeMap<String, BTreeMap<String, StoredClaim>>;

#[derive(Clone, Default)]
pub(super) struct Devices {
    classes: BTreeMap<String, Class>,
    templates: ByName,
    claims: ByName,
    /// None while the ResourceSlices are not known.
    index: Option<Arc<DeviceIndex>>,
}

impl Catalog {
    pub fn set_claim_template(&mut self, key: (&str, &str), template: Option<&ResourceClaimTemplate>) -> bool {
        let stored = template.map(|it| StoredClaim {
            spec: Arc::new(ClaimSpec::read(&it.spec.spec)),
            is_allocated: false,
            node: None,
        });
        set_in(&mut self.devices.templates, key, stored)
    }

    /// A claim that was made from a template is left out.
    pub fn set_claim(&mut self, key: (&str, &str), claim: Option<&ResourceClaim>) -> bool {
        let stored = claim.filter(|claim| !is_made_for_pod(claim)).map(|claim| StoredClaim {
            spec: Arc::new(ClaimSpec::read(&claim.spec)),
            is_allocated: claim.status.as_ref().is_some_and(|status| status.allocation.is_some()),
            node: ClaimAllocation::read(claim).map(|allocation| allocation.node),
        });
        set_in(&mut self.devices.claims, key, stored)
    }

    pub fn set_device_class(&mut self, name: &str, class: Option<&DeviceClass>) -> bool {
        let stored = class.map(|class| Class {
            selectors: Filter::expressions(&class.spec.selectors).into(),
            extended_resource: class.spec.extended_resource_name.clone(),
            created_at: class.metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
        });
        set(&mut self.devices.classes, name, stored)
    }

    pub fn device_index(&self) -> Option<&Arc<DeviceIndex>> {
        self.devices.index.as_ref()
    }

    /// Returns the namespaces whose Workloads that may change anything for, or None if it may for all.
    pub fn set_device_index(&mut self, index: Option<Arc<DeviceIndex>>) -> Option<BTreeSet<Arc<str>>> {
        let old = std::mem::replace(&mut self.devices.index, index);
        let (Some(old), Some(new)) = (&old, &self.devices.index) else {
            return (old.is_none() && self.devices.index.is_none()).then(BTreeSet::new);
        };
        let has_changed = |filter: &Filter| {
            let id = self.query_id(filter);
            old.matches.get(&id) != new.matches.get(&id)
        };
        // A pod of any namespace can ask for a class as an extended resource.
        if self.devices.classes.keys().any(|name| has_changed(&Filter::of_class(name))) {
            return None;
        }
        let namespaces = self.devices.templates.iter().chain(&self.devices.claims);
        let changed =
            namespaces.filter(|(_, claims)| claims.values().flat_map(|it| it.spec.filters()).any(|it| has_changed(it)));
        Some(changed.map(|(namespace, _)| namespace.as_str().into()).collect())
    }

    /// What a [`crate::devices::Matcher`] must answer.
    pub fn device_queries(&self) -> Queries {
        let claims = self.devices.templates.values().chain(self.devices.claims.values()).flat_map(BTreeMap::values);
        let of_classes = self.devices.classes.keys().map(|name| Arc::new(Filter::of_class(name)));
        let query = |filter: Arc<Filter>| {
            let class_selectors = self.devices.classes.get(&*filter.class).map(|class| class.selectors.clone());
            (self.query_id(&filter), Query { filter, class_selectors })
        };
        Queries(claims.flat_map(|claim| claim.spec.filters()).cloned().chain(of_classes).map(query).collect())
    }

    pub(super) fn query_id(&self, filter: &Filter) -> QueryId {
        QueryId(hash((filter, self.devices.classes.get(&*filter.class).map(|class| &class.selectors))))
    }

    pub fn has_device_class(&self, name: &str) -> bool {
        self.devices.classes.contains_key(name)
    }

    /// None while the ResourceSlices are not known.
    pub(super) fn matches(&self, filter: &Filter) -> Result<Option<&Matches>, DeviceError> {
        let Some(index) = &self.devices.index else { return Ok(None) };
        match index.matches.get(&self.query_id(filter)) {
            Some(matches) => matches.as_ref().map(Some).map_err(|why| DeviceError::Selector(why.clone())),
            None if !self.has_device_class(&filter.class) => Err(DeviceError::NoClass(filter.class.to_string())),
            None => Err(DeviceError::NotMatchedYet),
        }
    }

    pub(super) fn claim(&self, namespace: &str, claim: &Claim) -> Result<&StoredClaim, DeviceError> {
        let (known, name, missing): (_, _, fn(_) -> _) = match claim {
            Claim::FromTemplate(name) => (&self.devices.templates, name, DeviceError::NoTemplate),
            Claim::Shared(name) => (&self.devices.claims, name, DeviceError::NoClaim),
        };
        known.get(namespace).and_then(|known| known.get(name)).ok_or_else(|| missing(name.clone()))
    }

    /// The DeviceClass that provides an extended resource. As in kube-scheduler, the newest class wins, then the first by name.
    pub(super) fn backer<'a>(&'a self, resource: &'a str) -> Option<&'a str> {
        let providers =
            self.devices.classes.iter().rev().filter(|(_, class)| class.extended_resource.as_deref() == Some(resource));
        let named = || providers.max_by_key(|(_, class)| class.created_at).map(|(name, _)| name.as_str());
        let is_enabled = || {
            let gates = [Gate::KueueDRAIntegration, Gate::KueueDRAIntegrationExtendedResource];
            gates.into_iter().all(|gate| self.settings.gates.enabled(gate))
        };
        resource.strip_prefix(IMPLICIT_PREFIX).or_else(named).filter(|_| is_enabled())
    }
}
