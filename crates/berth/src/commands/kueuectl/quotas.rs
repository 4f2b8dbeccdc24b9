//! The quota flags of `berth create clusterqueue`.

use anyhow::{bail, ensure};
use berth_api::names;
use berth_api::quantity::ExactQuantity;
use serde_json::{Value, json};

use crate::cluster::fields::JsonFields;

const FORM: &str = "FLAVOR:RESOURCE=AMOUNT;...";

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Quotas {
    /// The queue's own quota; commas separate flavors
    #[arg(long, value_name = FORM, value_delimiter = ',', value_parser = amounts)]
    nominal_quota: Vec<Amounts>,
    /// The most that it may borrow from its cohort
    #[arg(long, value_name = FORM, value_delimiter = ',', value_parser = amounts)]
    borrowing_limit: Vec<Amounts>,
    /// The most that it lends to its cohort
    #[arg(long, value_name = FORM, value_delimiter = ',', value_parser = amounts)]
    lending_limit: Vec<Amounts>,
}

#[derive(Clone)]
struct Amounts {
    flavor: String,
    resources: Vec<(String, String)>,
}

fn amounts(text: &str) -> Result<Amounts, String> {
    let (flavor, list) = text.split_once(':').ok_or("must be a flavor and amounts, such as h100:cpu=8;memory=64Gi")?;
    names::dns_subdomain(flavor).map_err(|rule| format!("the flavor {flavor:?} {rule}"))?;
    let resource = |pair: &str| {
        let (name, amount) = pair.split_once('=').ok_or_else(|| format!("{pair:?} must be like cpu=8"))?;
        names::qualified_name(name).map_err(|rule| format!("the resource {name:?} {rule}"))?;
        amount.parse::<ExactQuantity>().map_err(|rule| format!("{amount:?} of {name} {rule}"))?;
        if amount.starts_with('-') {
            return Err(format!("{amount} of {name} is negative; write 0 or more"));
        }
        Ok((name.to_owned(), amount.to_owned()))
    };
    let resources = list.trim_end_matches(';').split(';').map(resource).collect::<Result<_, String>>()?;
    Ok(Amounts { flavor: flavor.to_owned(), resources })
}

impl Quotas {
    /// Flavors with the same resources share a group, and are tried in the order given.
    pub(super) fn resource_groups(&self) -> anyhow::Result<Vec<Value>> {
        let mut groups: Vec<(Vec<String>, Vec<Value>)> = Vec::new();
        for (flavor, mut resources) in self.by_flavor()? {
            let names = Vec::from_iter(resources.iter().map(|resource| resource.text_at("/name").to_owned()));
            let Some((covered, flavors)) =
                groups.iter_mut().find(|(covered, _)| names.iter().any(|name| covered.contains(name)))
            else {
                groups.push((names, vec![json!({"name": flavor, "resources": resources})]));
                continue;
            };
            if names.len() != covered.len() || !names.iter().all(|name| covered.contains(name)) {
                let (other, names, covered) = (flavors[0].text_at("/name"), names.join(", "), covered.join(", "));
                bail!(
                    "flavor {flavor} has {names}, but {other} has {covered}; give both flavors the same resources, or \
                     no resource in common"
                );
            }
            resources.sort_by_key(|resource| covered.iter().position(|name| resource["name"] == **name));
            flavors.push(json!({"name": flavor, "resources": resources}));
        }
        Ok(groups
            .into_iter()
            .map(|(covered, flavors)| json!({"coveredResources": covered, "flavors": flavors}))
            .collect())
    }

    fn by_flavor(&self) -> anyhow::Result<Vec<(&str, Vec<Value>)>> {
        let mut flavors: Vec<(&str, Vec<Value>)> = Vec::new();
        for (flag, field, given) in [
            ("--nominal-quota", "nominalQuota", &self.nominal_quota),
            ("--borrowing-limit", "borrowingLimit", &self.borrowing_limit),
            ("--lending-limit", "lendingLimit", &self.lending_limit),
        ] {
            for Amounts { flavor, resources } in given {
                let (_, quotas) = entry(&mut flavors, |(name, _)| name == flavor, (flavor, Vec::new()));
                for (name, amount) in resources {
                    let quota = entry(quotas, |quota| quota["name"] == **name, json!({"name": name}));
                    ensure!(quota[field].is_null(), "{flag} has {name} of flavor {flavor} twice; keep one");
                    quota[field] = json!(amount);
                }
            }
        }
        let unowned = flavors.iter_mut().flat_map(|(_, quotas)| quotas).filter(|quota| quota["nominalQuota"].is_null());
        unowned.for_each(|quota| quota["nominalQuota"] = json!("0"));
        Ok(flavors)
    }
}

fn entry<T>(list: &mut Vec<T>, is_match: impl Fn(&T) -> bool, new: T) -> &mut T {
    let index = list.iter().position(is_match).unwrap_or(list.len());
    list.extend((index == list.len()).then_some(new));
    &mut list[index]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn groups(nominal: &str, borrowing: &str) -> Result<Value, String> {
        let read = |text: &str| text.split_terminator(',').map(amounts).collect::<Result<_, _>>();
        let quotas =
            Quotas { nominal_quota: read(nominal)?, borrowing_limit: read(borrowing)?, lending_limit: Vec::new() };
        quotas.resource_groups().map(Value::from).map_err(|error| error.to_string())
    }

    #[test]
    fn flavors_with_the_same_resources_share_a_group() {
        let groups = groups("a:cpu=1.5;memory=1Gi;,mig:nvidia.com/mig-1g.5gb=7,b:memory=2Gi", "b:cpu=3").unwrap();
        assert_eq!(groups[0]["coveredResources"], json!(["cpu", "memory"]));
        assert_eq!(
            groups[0]["flavors"][1]["resources"][0],
            json!({"name": "cpu", "nominalQuota": "0", "borrowingLimit": "3"})
        );
        assert_eq!(
            groups[1]["flavors"][0]["resources"],
            json!([{"name": "nvidia.com/mig-1g.5gb", "nominalQuota": "7"}])
        );
    }

    #[test]
    fn a_mistake_is_named() {
        for (nominal, words) in [
            ("cpu=1", "must be a flavor and amounts"),
            ("a:", "must be like cpu=8"),
            ("a:cpu=lots", "\"lots\" of cpu is not a quantity"),
            ("a:cpu=-1", "negative"),
            ("a:cpu=1,a:cpu=2", "cpu of flavor a twice"),
            ("a:cpu=1;pods=1,b:cpu=1", "flavor b has cpu, but a has cpu, pods"),
        ] {
            assert!(groups(nominal, "").unwrap_err().contains(words), "{nominal}");
        }
    }
}
