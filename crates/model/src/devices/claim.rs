//! Reads what a ResourceClaim or a ResourceClaimTemplate requests, and what a claim has been given.

use std::sync::Arc;

use berth_engine::{AllocatedDevice, DeviceConstraint, Name, NameHash, Toleration};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::resource::v1 as resource;

use super::{device_name, hash, milli};

/// Which devices of a class a request accepts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Filter {
    pub(crate) class: Name,
    pub(crate) selectors: Vec<Name>,
    /// In thousandths.
    pub(super) capacity: Vec<(String, i64)>,
    pub(super) tolerations: Vec<Toleration>,
    /// The attributes that the claim's constraints compare.
    pub(super) attributes: Vec<String>,
}

/// A request with `exactly`, or one entry of `firstAvailable`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RequestOption {
    pub(crate) filter: Arc<Filter>,
    /// None for `allocationMode: All`.
    pub(crate) count: Option<i64>,
    /// Numbered within the claim.
    pub(crate) constraints: Vec<DeviceConstraint>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ClaimSpec {
    /// Each with its options, the best first. Requests for `adminAccess` take no device from anybody, and are left out.
    pub(crate) requests: Vec<Vec<RequestOption>>,
}

impl Filter {
    pub(crate) fn of_class(class: &str) -> Self {
        Self { class: class.into(), ..Self::default() }
    }

    pub(crate) fn expressions(selectors: &Option<Vec<resource::DeviceSelector>>) -> Vec<Name> {
        selectors
            .iter()
            .flatten()
            .filter_map(|selector| Some(selector.cel.as_ref()?.expression.as_str().into()))
            .collect()
    }
}

impl ClaimSpec {
    pub(crate) fn read(spec: &resource::ResourceClaimSpec) -> Self {
        let Some(devices) = &spec.devices else { return Self::default() };
        let constraints = devices.constraints.as_deref().unwrap_or_default();
        let options = |request: &resource::DeviceRequest| {
            let exactly = request.exactly.clone().filter(|it| it.admin_access != Some(true)).map(|it| {
                resource::DeviceSubRequest {
                    allocation_mode: it.allocation_mode,
                    capacity: it.capacity,
                    count: it.count,
                    device_class_name: it.device_class_name,
                    name: String::new(),
                    selectors: it.selectors,
                    tolerations: it.tolerations,
                }
            });
            Vec::from_iter(
                exactly
                    .iter()
                    .chain(request.first_available.iter().flatten())
                    .map(|it| option(&request.name, it, constraints)),
            )
        };
        Self {
            requests: devices.requests.iter().flatten().map(options).filter(|options| !options.is_empty()).collect(),
        }
    }

    pub(crate) fn filters(&self) -> impl Iterator<Item = &Arc<Filter>> {
        self.requests.iter().flatten().map(|option| &option.filter)
    }
}

fn option(
    request: &str,
    option: &resource::DeviceSubRequest,
    constraints: &[resource::DeviceConstraint],
) -> RequestOption {
    let full_name = format!("{request}/{}", option.name);
    let applies = |names: &[String]| names.is_empty() || names.iter().any(|name| name == request || *name == full_name);
    let constraints = constraints.iter().zip(0..).filter(|(it, _)| applies(it.requests.as_deref().unwrap_or_default()));
    let (attributes, constraints) = (constraints.filter_map(|(it, number)| {
        let attribute = it.match_attribute.clone().or(it.distinct_attribute.clone())?;
        let constraint = DeviceConstraint {
            number,
            attribute: NameHash(hash(&attribute)),
            is_distinct: it.match_attribute.is_none(),
        };
        Some((attribute, constraint))
    }))
    .unzip();
    let tolerations = option.tolerations.iter().flatten().cloned().map(|it| {
        let (key, operator, value, effect) = (it.key, it.operator, it.value, it.effect);
        crate::pod::toleration(&core::Toleration { key, operator, value, effect, toleration_seconds: None })
    });
    let capacity = option.capacity.iter().flat_map(|it| &it.requests).flatten();
    let filter = Filter {
        class: option.device_class_name.as_str().into(),
        selectors: Filter::expressions(&option.selectors),
        capacity: capacity.map(|(name, amount)| (name.clone(), milli(amount))).collect(),
        tolerations: tolerations.collect(),
        attributes,
    };
    let count = (option.allocation_mode.as_deref() != Some("All")).then(|| option.count.unwrap_or(1).max(1));
    RequestOption { filter: Arc::new(filter), count, constraints }
}

/// Whether Kubernetes has made the claim from a template, so that no other pod names it.
pub fn is_made_for_pod(claim: &resource::ResourceClaim) -> bool {
    claim.metadata.owner_references.iter().flatten().any(|owner| owner.kind == "Pod" && owner.controller == Some(true))
}

/// What a claim has been given on one node.
#[derive(Clone, Debug, PartialEq)]
pub struct ClaimAllocation {
    pub node: Name,
    pub devices: Vec<AllocatedDevice>,
    /// The names of the pods that it is reserved for.
    pub pods: Vec<Name>,
    pub has_other_consumer: bool,
}

impl ClaimAllocation {
    /// None unless the claim is allocated, and tied to one node.
    pub fn read(claim: &resource::ResourceClaim) -> Option<Self> {
        let status = claim.status.as_ref()?;
        let allocation = status.allocation.as_ref()?;
        let [term] = &allocation.node_selector.as_ref()?.node_selector_terms[..] else { return None };
        let by_name =
            term.match_fields.iter().flatten().find(|field| field.key == "metadata.name" && field.operator == "In")?;
        let [node] = by_name.values.as_deref()? else { return None };
        let results = allocation.devices.iter().flat_map(|devices| &devices.results).flatten();
        let devices = results.filter(|result| result.admin_access != Some(true)).map(|result| AllocatedDevice {
            name: device_name(node, (&result.driver, &result.pool), &result.device),
            consumed: result
                .consumed_capacity
                .iter()
                .flatten()
                .map(|(name, amount)| (NameHash(hash(name)), milli(amount)))
                .collect(),
        });
        let (pods, others): (Vec<_>, Vec<_>) =
            status.reserved_for.iter().flatten().partition(|consumer| consumer.resource == "pods");
        Some(Self {
            node: node.as_str().into(),
            devices: devices.collect(),
            pods: pods.into_iter().map(|pod| pod.name.as_str().into()).collect(),
            has_other_consumer: !others.is_empty(),
        })
    }
}
