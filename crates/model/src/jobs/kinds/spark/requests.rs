//! What the pods of a SparkApplication really request, as Spark works it out from the operator's `spark-submit`.
//!
//! A value that Spark would reject counts as unset, since no pod is created with it.

use berth_api::json::{amount, escape_key, items, put, text};
use berth_api::problem::FieldPath;
use berth_api::quantity::ExactQuantity;
use serde_json::{Map, Value, json};

use crate::pod::{Amounts, PodTemplate};

const MIB: u64 = 1 << 20;
const DEFAULT_MEMORY_MIB: u64 = 1024;
const MIN_OVERHEAD_MIB: u64 = 384;
const JVM_OVERHEAD_FACTOR: f64 = 0.1;
const NON_JVM_OVERHEAD_FACTOR: f64 = 0.4;

/// The driver or the executors of an application.
struct Role<'a> {
    spec: &'a Value,
    name: &'a str,
}

/// What a pod of this role requests beyond the `template` of its Workload. None if that is nothing.
pub(super) fn beyond(template: &Value, spec: &Value, role: &str) -> Option<Value> {
    let (counted, real) = (requests_of(template)?, requests_of(&Role { spec, name: role }.pod())?);
    let excess = real.into_iter().filter_map(|(resource, real)| {
        let excess = real.nanos().saturating_sub(counted.get(&resource).map_or(0, |counted| counted.nanos()));
        (excess > 0).then(|| (resource, ExactQuantity::from_nanos(excess, real.format()).to_string().into()))
    });
    Some(Map::from_iter(excess)).filter(|excess| !excess.is_empty()).map(Value::Object)
}

fn requests_of(template: &Value) -> Option<Amounts> {
    let pod = json!({"spec": {"containers": template["spec"]["containers"], "initContainers": template["spec"]["initContainers"]}});
    PodTemplate::read(&pod, &FieldPath::default()).ok()?.resources.requests(&[], None).ok()
}

pub(super) fn is_true(setting: &Value) -> bool {
    setting.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case("true"))
}

/// An unknown version counts as the newest.
pub(super) fn is_at_least(spec: &Value, version: [u32; 2]) -> bool {
    let parts = spec["sparkVersion"].as_str().unwrap_or_default().trim_start_matches('v').split('.');
    let given: Option<Vec<u32>> = parts.chain(["0"]).take(2).map(|part| part.parse().ok()).collect();
    given.is_none_or(|given| given[..] >= version[..])
}

/// A size such as `512m` or `2GB`, in whole MiB. A bare number counts in units of `unit` bytes.
fn mebibytes(size: &Value, unit: u64) -> Option<u64> {
    let size = size.as_str()?.trim().to_ascii_lowercase();
    let (digits, suffix) = size.split_at(size.find(|c: char| !c.is_ascii_digit()).unwrap_or(size.len()));
    let prefix = suffix.trim_end_matches('b').trim_end_matches('i');
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == prefix)?;
    let unit = if suffix.is_empty() { unit } else { 1 << (10 * power) };
    Some(digits.parse::<u64>().ok()?.checked_mul(unit)? / MIB)
}

impl Role<'_> {
    fn field(&self, name: &str) -> &Value {
        &self.spec[self.name][name]
    }

    fn conf(&self, key: &str) -> &Value {
        &self.spec["sparkConf"][key]
    }

    /// The setting `spark.ROLE.KEY`.
    fn role_conf(&self, key: &str) -> &Value {
        self.conf(&format!("spark.{}.{key}", self.name))
    }

    /// The operator passes a role's fields after `sparkConf`, so they win.
    fn setting(&self, name: &str) -> &Value {
        if self.field(name).is_null() { self.role_conf(name) } else { self.field(name) }
    }

    fn is_written_in(&self, language: &str, extension: &str) -> bool {
        let file = self.spec["mainApplicationFile"].as_str().unwrap_or_default();
        self.spec["type"] == language || file.to_ascii_lowercase().ends_with(extension)
    }

    fn cpu(&self) -> Value {
        let request = self.conf(&format!("spark.kubernetes.{}.request.cores", self.name));
        let given = [self.field("coreRequest"), request, self.setting("cores")];
        given.into_iter().find(|cpus| amount(cpus).is_some()).cloned().unwrap_or(1.into())
    }

    fn overhead_factor(&self) -> f64 {
        let of_role = Some(self.role_conf("memoryOverheadFactor")).filter(|_| is_at_least(self.spec, [3, 3]));
        // The operator passes this one field before `sparkConf`.
        let shared = [self.conf("spark.kubernetes.memoryOverheadFactor"), &self.spec["memoryOverheadFactor"]];
        let given = of_role.into_iter().chain(shared).find_map(|factor| factor.as_str()?.trim().parse::<f64>().ok());
        let is_jvm = !self.is_written_in("Python", ".py") && !self.is_written_in("R", ".r");
        given.unwrap_or(if is_jvm { JVM_OVERHEAD_FACTOR } else { NON_JVM_OVERHEAD_FACTOR })
    }

    fn memory_mebibytes(&self) -> u64 {
        let heap = mebibytes(self.setting("memory"), MIB).unwrap_or(DEFAULT_MEMORY_MIB);
        let overhead = mebibytes(self.setting("memoryOverhead"), MIB).unwrap_or_else(|| {
            let minimum =
                mebibytes(self.role_conf("minMemoryOverhead"), MIB).filter(|_| is_at_least(self.spec, [4, 0]));
            // Spark rounds down to a Java int.
            let share = (self.overhead_factor() * heap as f64) as i32;
            u64::try_from(share).unwrap_or(0).max(minimum.unwrap_or(MIN_OVERHEAD_MIB))
        });
        if self.name == "driver" {
            return heap + overhead;
        }
        let off_heap = mebibytes(self.conf("spark.memory.offHeap.size"), 1);
        let off_heap = off_heap.filter(|_| is_true(self.conf("spark.memory.offHeap.enabled")));
        let python = mebibytes(self.role_conf("pyspark.memory"), MIB).filter(|_| self.is_written_in("Python", ".py"));
        heap + overhead + off_heap.unwrap_or(0) + python.unwrap_or(0)
    }

    /// From `spark.ROLE.resource.NAME.amount` and `.vendor`, and then the field `gpu`.
    fn devices(&self) -> impl Iterator<Item = (String, &Value)> {
        let prefix = format!("spark.{}.resource.", self.name);
        let configured = self.spec["sparkConf"].as_object().into_iter().flatten().filter_map(move |(key, count)| {
            let name = key.strip_prefix(&prefix)?.strip_suffix(".amount")?;
            Some((format!("{}/{name}", text(self.conf(&format!("{prefix}{name}.vendor")))?), count))
        });
        let gpu = text(&self.field("gpu")["name"]).map(|name| (name.to_owned(), &self.field("gpu")["quantity"]));
        configured.chain(gpu).filter(|(_, count)| amount(count).is_some_and(|count| count > ExactQuantity::ZERO))
    }

    /// The containers of the role's `template`, with what Spark and the operator add.
    fn pod(&self) -> Value {
        let (template, name) = (&self.field("template")["spec"], format!("spark-kubernetes-{}", self.name));
        let mut containers = Vec::from_iter(items(&template["containers"]).cloned());
        // Spark takes the first container if none has its name.
        let index = containers.iter().position(|container| container["name"] == *name).unwrap_or(0);
        let mut main = if containers.is_empty() { json!({}) } else { containers.remove(index) };
        let memory = Value::from(format!("{}Mi", self.memory_mebibytes()));
        let computed = [("cpu".to_owned(), self.cpu()), ("memory".to_owned(), memory)];
        for (resource, amount) in computed.into_iter().chain(self.devices().map(|(name, count)| (name, count.clone())))
        {
            for side in ["requests", "limits"] {
                put(&mut main, &format!("/resources/{side}/{}", escape_key(&resource)), amount.clone());
            }
        }
        containers.push(main);
        containers.extend(items(self.field("sidecars")).cloned());
        let init = Vec::from_iter(items(&template["initContainers"]).chain(items(self.field("initContainers"))));
        json!({"spec": {"containers": containers, "initContainers": init}})
    }
}
