//! The kinds of object that the commands are about, where they are served, and how they are read.

use anyhow::{Context, ensure};
use berth_api::names;
use berth_api::resources::API_VERSION;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

pub(super) const WORKLOAD_ALIASES: [&str; 3] = ["kwl", "kueueworkload", "kueueworkloads"];

const PAGE_VARIABLE: &str = "KUEUECTL_LIST_REQUEST_LIMIT";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

#[derive(Clone, Copy)]
pub(super) struct Noun<'a> {
    pub(super) api_version: &'a str,
    pub(super) kind: &'a str,
    pub(super) plural: &'a str,
    pub(super) is_namespaced: bool,
}

pub(super) const CLUSTER_QUEUE: Noun = kueue("ClusterQueue", "clusterqueues", false);
pub(super) const LOCAL_QUEUE: Noun = kueue("LocalQueue", "localqueues", true);
pub(super) const FLAVOR: Noun = kueue("ResourceFlavor", "resourceflavors", false);
pub(super) const WORKLOAD: Noun = kueue("Workload", "workloads", true);
pub(super) const POD: Noun = Noun { api_version: "v1", kind: "Pod", plural: "pods", is_namespaced: true };

const fn kueue(kind: &'static str, plural: &'static str, is_namespaced: bool) -> Noun<'static> {
    Noun { api_version: API_VERSION, kind, plural, is_namespaced }
}

impl Noun<'_> {
    /// Without a namespace, in all of them.
    pub(super) fn all(self, namespace: Option<&str>) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let scope = namespace.filter(|_| self.is_namespaced).map(|name| format!("namespaces/{name}/"));
        format!("/{root}/{}/{}{}", self.api_version, scope.unwrap_or_default(), self.plural)
    }

    /// The name may be any text, as in an owner reference.
    pub(super) fn one(self, namespace: &str, name: &str) -> anyhow::Result<String> {
        ensure!(!["", ".", ".."].contains(&name) && !name.contains('/'), "{name:?} is not the name of a {}", self.kind);
        Ok(format!("{}/{}", self.all(Some(namespace)), utf8_percent_encode(name, ESCAPED)))
    }

    /// The items of a built-in kind come without a type.
    pub(super) fn list(self, mut items: Vec<Value>) -> Value {
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.extend([("apiVersion".into(), self.api_version.into()), ("kind".into(), self.kind.into())]);
        }
        let mut list = json!({"apiVersion": self.api_version, "kind": format!("{}List", self.kind), "metadata": {}});
        list["items"] = items.into();
        list
    }
}

pub(super) fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Such as `jobs.batch`, or `pods`.
pub(super) fn qualified(word: &str, api_version: &str) -> String {
    format!("{}.{}", word.to_lowercase(), group(api_version)).trim_end_matches('.').to_owned()
}

/// For clap.
pub(super) fn name(text: &str) -> Result<String, &'static str> {
    names::dns_subdomain(text).map(|()| text.to_owned())
}

/// How many objects to ask for at a time.
pub(super) fn page() -> anyhow::Result<u32> {
    let Some(text) = std::env::var(PAGE_VARIABLE).ok().filter(|text| !text.is_empty()) else { return Ok(100) };
    text.parse().ok().with_context(|| format!("{PAGE_VARIABLE} is {text:?}; set it to a count, such as 500"))
}

/// Reads fields by JSON pointer. What is absent is empty.
pub(super) trait Fields {
    fn text(&self, pointer: &str) -> &str;
    fn each(&self, pointer: &str) -> &[Value];

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    fn owners(&self) -> &[Value] {
        self.each("/metadata/ownerReferences")
    }

    /// The condition, if it is true.
    fn holds(&self, kind: &str) -> Option<&Value> {
        self.each("/status/conditions").iter().find(|own| own["type"] == kind && own["status"] == "True")
    }
}

impl Fields for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn each(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }
}

#[cfg(test)]
mod tests {
    use super::POD;

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        assert_eq!(POD.one("nlp", "a.b-c?x=1").unwrap(), "/api/v1/namespaces/nlp/pods/a.b-c%3Fx%3D1");
        assert!(["", "..", "a/b"].iter().all(|name| POD.one("nlp", name).is_err()));
    }
}
