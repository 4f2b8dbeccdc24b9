//! The registry of metric series. `server::metrics` serves it.
//!
//! Series are grouped by the queue or cohort that they describe, so that they can be dropped when it is deleted. The
//! `prometheus` crate only encodes them: its metric vectors cannot remove series by a subset of their labels.

pub(crate) mod families;

use std::collections::BTreeMap;

use berth_engine::Name;
use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};

pub(crate) struct Family {
    name: &'static str,
    help: &'static str,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Counter,
    Gauge,
    /// Holds the upper bounds of the buckets.
    Histogram(&'static [f64]),
}

/// What a series describes. This determines its identifying labels.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum MetricScope {
    Process,
    ClusterQueue(Name),
    /// The ClusterQueue of a preemptor.
    Preemptor(Name),
    /// The namespace and the name.
    LocalQueue(Name, Name),
    Cohort(Name),
}

#[derive(Clone)]
struct Series {
    family: &'static Family,
    labels: Box<[(Box<str>, Box<str>)]>,
    sum: f64,
    /// For a histogram, the number of samples in each bucket, followed by the number above the last bound.
    counts: Box<[u32]>,
}

#[derive(Clone, Default)]
pub(crate) struct Registry(BTreeMap<MetricScope, Vec<Series>>);

pub(crate) type Labels<'a> = &'a [(&'a str, &'a str)];

/// The labels that the Configuration's `customLabels` give the series of each queue and cohort.
pub(crate) type CustomLabels = BTreeMap<MetricScope, Vec<(String, String)>>;

impl MetricScope {
    fn labels(&self) -> Vec<(&'static str, &str)> {
        match self {
            Self::Process => Vec::new(),
            Self::ClusterQueue(name) => vec![("cluster_queue", name)],
            Self::Preemptor(name) => vec![("preempting_cluster_queue", name)],
            Self::LocalQueue(namespace, name) => vec![("name", name), ("namespace", namespace)],
            Self::Cohort(name) => vec![("cohort", name)],
        }
    }

    fn name_of(&self, Family { name, .. }: &Family) -> String {
        match self {
            _ if name.starts_with("kueue_") || name.starts_with("berth_") => (*name).to_owned(),
            Self::LocalQueue(..) => format!("kueue_local_queue_{name}"),
            _ => format!("kueue_{name}"),
        }
    }
}

impl Registry {
    /// Adds to a counter or a gauge, or a sample to a histogram.
    pub(crate) fn add(&mut self, scope: &MetricScope, family: &'static Family, labels: Labels, value: f64) {
        let all = self.0.entry(scope.clone()).or_default();
        let is_same = |series: &Series| {
            series.family.name == family.name
                && series.labels.iter().map(|(_, value)| &**value).eq(labels.iter().map(|(_, value)| *value))
        };
        let bounds = if let Kind::Histogram(bounds) = family.kind { Some(bounds) } else { None };
        let index = all.iter().position(is_same).unwrap_or_else(|| {
            let labels = labels.iter().map(|(key, value)| (Box::from(*key), Box::from(*value))).collect();
            all.push(Series {
                family,
                labels,
                sum: 0.0,
                counts: vec![0; bounds.map_or(0, |bounds| bounds.len() + 1)].into(),
            });
            all.len() - 1
        });
        all[index].sum += value;
        if let Some(bounds) = bounds {
            let count = &mut all[index].counts[bounds.partition_point(|bound| *bound < value)];
            *count = count.saturating_add(1);
        }
    }

    /// Only the series that Kueue has too get these labels.
    pub(crate) fn add_custom_labels(&mut self, custom: &CustomLabels) {
        for (scope, all) in &mut self.0 {
            let owner =
                if let MetricScope::Preemptor(name) = scope { &MetricScope::ClusterQueue(name.clone()) } else { scope };
            let Some(more) = custom.get(owner) else { continue };
            let has_own = |series: &Series| series.family.name == families::COHORT_ADMITTED_ACTIVE_WORKLOADS.name;
            for series in all.iter_mut().filter(|series| !series.family.name.starts_with("berth_") && !has_own(series))
            {
                let more = more.iter().map(|(key, value)| (key.as_str().into(), value.as_str().into()));
                series.labels = series.labels.iter().cloned().chain(more).collect();
            }
        }
    }

    pub(crate) fn retain(&mut self, mut exists: impl FnMut(&MetricScope) -> bool) {
        self.0.retain(|scope, _| exists(scope));
    }

    /// Encodes in Prometheus' text format. `role` is the value of the label `replica_role`.
    pub(crate) fn encode(&self, role: &str) -> prometheus::Result<String> {
        let mut families = BTreeMap::<_, MetricFamily>::new();
        for (scope, series) in self.0.iter().flat_map(|(scope, all)| all.iter().map(move |series| (scope, series))) {
            let family = families.entry(scope.name_of(series.family)).or_insert_with_key(|name| {
                let mut family = MetricFamily::default();
                family.set_name(name.clone());
                family.set_help(series.family.help.to_owned());
                family.set_field_type(match series.family.kind {
                    Kind::Counter => MetricType::COUNTER,
                    Kind::Gauge => MetricType::GAUGE,
                    Kind::Histogram(_) => MetricType::HISTOGRAM,
                });
                family
            });
            family.mut_metric().push(series.metric(scope, role));
        }
        prometheus::TextEncoder::new().encode_to_string(&Vec::from_iter(families.into_values()))
    }
}

impl Series {
    fn metric(&self, scope: &MetricScope, role: &str) -> Metric {
        let mut labels = scope.labels();
        labels.extend(self.labels.iter().map(|(key, value)| (&**key, &**value)));
        labels.extend((self.family.name != families::BUILD_INFO.name).then_some(("replica_role", role)));
        labels.sort_unstable();
        let pair = |(name, value): (&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.to_owned());
            pair.set_value(value.to_owned());
            pair
        };
        let mut metric = Metric::from_label(labels.into_iter().map(pair).collect());
        let (mut counter, mut gauge, mut histogram) = <(proto::Counter, proto::Gauge, proto::Histogram)>::default();
        match self.family.kind {
            Kind::Counter => {
                counter.set_value(self.sum);
                metric.set_counter(counter);
            }
            Kind::Gauge => {
                gauge.set_value(self.sum);
                metric.set_gauge(gauge);
            }
            Kind::Histogram(bounds) => {
                let up_to = |end: usize| self.counts[..=end].iter().map(|count| u64::from(*count)).sum();
                let bucket = |(index, bound): (usize, &f64)| {
                    let mut bucket = proto::Bucket::default();
                    bucket.set_upper_bound(*bound);
                    bucket.set_cumulative_count(up_to(index));
                    bucket
                };
                histogram.set_bucket(bounds.iter().enumerate().map(bucket).collect());
                histogram.set_sample_count(up_to(bounds.len()));
                histogram.set_sample_sum(self.sum);
                metric.set_histogram(histogram);
            }
        }
        metric
    }
}

#[cfg(test)]
mod tests {
    use super::{MetricScope, Registry};
    use crate::metrics::families::QUOTA_RESERVED_WAIT_TIME;

    #[test]
    fn buckets_include_their_bound_and_labels_stay_text() {
        let (mut registry, scope) = (Registry::default(), MetricScope::LocalQueue("nlp".into(), "train".into()));
        for seconds in [1.0, 2.0, 1e9] {
            registry.add(&scope, QUOTA_RESERVED_WAIT_TIME, &[("priority_class", "a\"\n")], seconds);
        }
        let text = registry.encode("leader").unwrap();
        let name = r#"kueue_local_queue_quota_reserved_wait_time_seconds_bucket{name="train",namespace="nlp","#;
        for (bound, count) in [("1", 1), ("10240", 2), ("+Inf", 3)] {
            let line = format!(r#"{name}priority_class="a\"\n",replica_role="leader",le="{bound}"}} {count}"#);
            assert!(text.lines().any(|found| found == line), "{line} is not in {text}");
        }
    }
}
