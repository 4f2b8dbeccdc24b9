//! What a pod is charged for the devices that it claims.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::config::{DeviceClassMapping, Gate};
use berth_engine::{Amount, Name};

use super::Catalog;
use crate::devices::{Charge, ClaimSpec, Filter, RequestOption};
use crate::pending::DeviceError;
use crate::pod::{self, Amounts, Claim};

pub(super) type Sums = BTreeMap<Name, Amount>;

/// Which of the devices that a pod could get it is charged for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Assume {
    /// For an admission, since kube-scheduler may give the pod any of them.
    Largest,
    /// For a pod that exists, so that a new kind of device does not make it exceed its admission.
    Smallest,
}

pub(super) fn add(sums: &mut Sums, more: impl IntoIterator<Item = (Name, Amount)>) {
    for (resource, amount) in more {
        sums.entry(resource).and_modify(|sum| *sum = sum.saturating_add(amount)).or_insert(amount);
    }
}

impl Catalog {
    fn mappings_of<'a>(&'a self, class: &'a str) -> impl Iterator<Item = &'a DeviceClassMapping> {
        let mappings = self.settings.resources.device_class_mappings.iter();
        mappings.filter(move |mapping| mapping.device_class_names.iter().any(|name| name == class))
    }

    /// What one pod is charged, without the claims that it shares. Devices are neither excluded nor transformed.
    pub(super) fn charged(
        &self,
        (namespace, claims): (&str, &[Claim]),
        requests: Amounts,
        assume: Assume,
    ) -> Result<Vec<(Name, Amount)>, DeviceError> {
        let mut devices = Sums::new();
        for claim in self.counted_claims(claims)?.iter().filter(|claim| matches!(claim, Claim::FromTemplate(_))) {
            add(&mut devices, self.claim_charge(&self.claim(namespace, claim)?.spec, assume)?);
        }
        for (resource, count) in requests.iter().filter(|(_, count)| !count.is_zero()) {
            let Some(class) = self.backer(resource) else { continue };
            let option = RequestOption {
                filter: Arc::new(Filter::of_class(class)),
                count: Some(i64::try_from(count.units()).unwrap_or(i64::MAX)),
                constraints: Vec::new(),
            };
            match self.mappings_of(class).next() {
                Some(_) => add(&mut devices, self.option_charge(&option, assume)?),
                None => add(&mut devices, [(resource.as_str().into(), count.units())]),
            }
        }
        let mut charged = pod::charged(requests, &self.settings.resources);
        if devices.is_empty() {
            return Ok(charged);
        }
        charged.retain(|(resource, _)| self.backer(resource).is_none());
        add(&mut devices, charged);
        Ok(devices.into_iter().collect())
    }

    /// What a ResourceClaim costs. It is charged once, however many pods share it.
    pub fn shared_claim_charge(&self, namespace: &str, name: &str) -> Result<BTreeMap<Name, Amount>, DeviceError> {
        let claim = [Claim::Shared(name.to_owned())];
        match self.counted_claims(&claim)? {
            [] => Ok(Sums::new()),
            _ => self.claim_charge(&self.claim(namespace, &claim[0])?.spec, Assume::Largest),
        }
    }

    /// None of the claims if they are free of charge.
    pub(super) fn counted_claims<'a>(&self, claims: &'a [Claim]) -> Result<&'a [Claim], DeviceError> {
        let gates = &self.settings.gates;
        match gates.enabled(Gate::KueueDRAIntegration) {
            _ if claims.is_empty() => Ok(claims),
            false if gates.enabled(Gate::KueueDRARejectWorkloadsWhenDRADisabled) => Err(DeviceError::GateOff),
            false => Ok(&[]),
            true if self.settings.resources.device_class_mappings.is_empty() => Err(DeviceError::NoMappings),
            true => Ok(claims),
        }
    }

    fn claim_charge(&self, claim: &ClaimSpec, assume: Assume) -> Result<Sums, DeviceError> {
        let mut sums = Sums::new();
        for options in &claim.requests {
            add(&mut sums, self.request_charge(options, assume)?);
        }
        Ok(sums)
    }

    /// With `firstAvailable`, kube-scheduler may take any option that the cluster has devices for.
    fn request_charge(&self, options: &[RequestOption], assume: Assume) -> Result<Sums, DeviceError> {
        let has_devices = |option: &&RequestOption| match self.matches(&option.filter) {
            Ok(Some(matches)) => matches.has(option.count),
            _ => true,
        };
        let mut possible = Vec::from_iter(options.iter().filter(|option| options.len() == 1 || has_devices(option)));
        if possible.is_empty() {
            possible.extend(options);
        }
        let charges =
            possible.into_iter().map(|option| self.option_charge(option, assume)).collect::<Result<Vec<_>, _>>()?;
        let of_resource = |resource: &Name| {
            let amounts = charges.iter().map(|charge| charge.get(resource).copied().unwrap_or(0));
            (resource.clone(), if assume == Assume::Largest { amounts.max() } else { amounts.min() }.unwrap_or(0))
        };
        Ok(charges.iter().flat_map(BTreeMap::keys).map(of_resource).collect())
    }

    fn option_charge(
        &self,
        RequestOption { filter, count, .. }: &RequestOption,
        assume: Assume,
    ) -> Result<Sums, DeviceError> {
        let (class, mut sums) = (&*filter.class, Sums::new());
        for mapping in self.mappings_of(class) {
            let resource = Name::from(mapping.name.as_str());
            if let Some(count) = count.filter(|_| mapping.sources.is_empty()) {
                sums.insert(resource, count.into());
                continue;
            }
            let matches = self.matches(filter)?.ok_or(DeviceError::NoSlices)?;
            if !matches.has(*count) {
                return Err(self.too_few(filter, *count));
            }
            let is_enough = |charge: &&Charge| charge.devices as i64 >= count.unwrap_or(1).min(matches.count as i64);
            let charge = matches.charges.iter().find(|charge| charge.resource == resource).filter(is_enough);
            let charge = charge
                .ok_or_else(|| DeviceError::NoSource { class: class.to_owned(), resource: mapping.name.clone() })?;
            let amount = match (assume, count) {
                (Assume::Smallest, count) => charge.least.saturating_mul(count.unwrap_or(1).into()),
                (Assume::Largest, Some(count)) => charge.most.saturating_mul((*count).into()),
                (Assume::Largest, None) => charge.of_node,
            };
            sums.insert(resource, amount);
        }
        if sums.is_empty() { Err(DeviceError::UnmappedClass(class.to_owned())) } else { Ok(sums) }
    }

    pub(super) fn too_few(&self, filter: &Filter, count: Option<i64>) -> DeviceError {
        let class = filter.class.to_string();
        if self.has_device_class(&class) {
            DeviceError::TooFew { class, asked: count.unwrap_or(1) }
        } else {
            DeviceError::NoClass(class)
        }
    }
}
