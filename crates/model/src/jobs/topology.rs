//! Reads and validates the annotations with which a pod template requests topology-aware scheduling.

use berth_api::json::{annotation, field_path, parse_bool, parse_positive};
use berth_api::names;
use berth_api::problem::{FieldPath, Problems};
use berth_api::resources::{PodSetTopologyRequest, PodsetSliceRequiredTopologyConstraint as Layer};
use serde_json::Value;

use super::reader::PodSetSource;

pub(super) const REQUIRED: &str = "kueue.x-k8s.io/podset-required-topology";
pub(super) const PREFERRED: &str = "kueue.x-k8s.io/podset-preferred-topology";
pub(super) const UNCONSTRAINED: &str = "kueue.x-k8s.io/podset-unconstrained-topology";
const SLICE_LEVEL: &str = "kueue.x-k8s.io/podset-slice-required-topology";
const SLICE_SIZE: &str = "kueue.x-k8s.io/podset-slice-size";
const LAYERS: &str = "kueue.x-k8s.io/podset-slice-required-topology-constraints";
pub(super) const GROUP: &str = "kueue.x-k8s.io/podset-group-name";
const MAX_LAYERS: usize = 3;

struct AnnotationReader<'a> {
    template: &'a Value,
    origin: &'a str,
    problems: &'a mut Problems,
}

/// The pod set's `topologyRequest`. Invalid annotations are reported to `problems`.
pub(super) fn request(pods: &PodSetSource, problems: &mut Problems) -> Option<PodSetTopologyRequest> {
    let mut reader = AnnotationReader { template: &pods.template, origin: &pods.origin, problems };
    reader.check_combination();
    let request = PodSetTopologyRequest {
        required: reader.level(REQUIRED),
        preferred: reader.level(PREFERRED),
        unconstrained: reader.parsed(UNCONSTRAINED, |text| parse_bool(text).ok_or("must be true or false".into())),
        pod_index_label: pods.ranks.index_label.clone(),
        sub_group_index_label: pods.ranks.group_label.clone(),
        sub_group_count: pods.ranks.groups.and_then(|groups| i32::try_from(groups).ok()),
        pod_set_group_name: reader.parsed(GROUP, |text| {
            if text.parse::<u64>().is_ok() { Err("must be a name, not a number".into()) } else { Ok(text.to_owned()) }
        }),
        pod_set_slice_required_topology: reader.level(SLICE_LEVEL),
        pod_set_slice_size: reader.parsed(SLICE_SIZE, |text| slice_size(parse_positive(text).unwrap_or(0), pods.count)),
        podset_slice_required_topology_constraints: reader
            .parsed(LAYERS, |text| layers(text, pods.count))
            .unwrap_or_default(),
    };
    (request != PodSetTopologyRequest::default()).then_some(request)
}

/// A pod set group must consist of a leader and its workers, and both must request the same topology level.
pub(super) fn check_groups(sources: &[PodSetSource], problems: &mut Problems) {
    let group_of = |pods: &'_ PodSetSource| annotation(&pods.template, GROUP).map(str::to_owned);
    for (pods, group) in sources.iter().filter_map(|pods| Some((pods, group_of(pods)?))) {
        let members: Vec<_> = sources.iter().filter(|other| group_of(other).as_ref() == Some(&group)).collect();
        let differ =
            |key| members.iter().any(|other| annotation(&other.template, key) != annotation(&pods.template, key));
        let why = if members.len() != 2 {
            "must be given to exactly two pod templates"
        } else if members.iter().all(|member| member.count != 1) {
            "needs one of its two pod templates to be for a single pod"
        } else if differ(REQUIRED) || differ(PREFERRED) {
            "needs the same topology level in both of its pod templates"
        } else {
            continue;
        };
        problems.invalid(field_path(&pods.origin).field("metadata.annotations").at(GROUP), &group, why);
    }
}

impl AnnotationReader<'_> {
    fn path(&self, key: &str) -> FieldPath {
        field_path(self.origin).field("metadata.annotations").at(key)
    }

    fn parsed<T>(&mut self, key: &str, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        let text = annotation(self.template, key)?;
        parse(text).map_err(|why| self.problems.invalid(self.path(key), text, why)).ok()
    }

    fn level(&mut self, key: &str) -> Option<String> {
        self.parsed(key, |text| Ok(names::qualified_name(text).map(|()| text.to_owned())?))
    }

    fn check_combination(&mut self) {
        let has = |key: &str| annotation(self.template, key).is_some();
        let exclusive: [(_, &[_]); 4] = [
            (REQUIRED, &[PREFERRED, UNCONSTRAINED]),
            (PREFERRED, &[UNCONSTRAINED]),
            (LAYERS, &[SLICE_LEVEL, SLICE_SIZE]),
            (GROUP, &[SLICE_LEVEL, SLICE_SIZE, LAYERS]),
        ];
        for (key, others) in exclusive.into_iter().filter(|(key, _)| has(key)) {
            for other in others.iter().filter(|other| has(other)) {
                self.problems.add(self.path(key), format_args!("cannot be set together with {other}; remove one"));
            }
        }
        let dependent: [(_, &[_]); 3] =
            [(SLICE_LEVEL, &[SLICE_SIZE]), (SLICE_SIZE, &[SLICE_LEVEL]), (GROUP, &[REQUIRED, PREFERRED])];
        for (key, needed) in
            dependent.into_iter().filter(|(key, needed)| has(key) && !needed.iter().any(|key| has(key)))
        {
            self.problems.add(self.path(key), format_args!("needs {} too", needed.join(" or ")));
        }
    }
}

fn slice_size(size: i32, pods: u32) -> Result<i32, String> {
    let fits = size > 0 && size.unsigned_abs() <= pods;
    if fits { Ok(size) } else { Err(format!("must give a size from 1 to the number of pods, {pods}")) }
}

fn layers(text: &str, pods: u32) -> Result<Vec<Layer>, String> {
    let example = r#"must be a JSON list such as [{"topology": "example.com/rack", "size": 4}]"#;
    let layers: Vec<Layer> = serde_json::from_str(text).map_err(|_| example)?;
    if !(1..=MAX_LAYERS).contains(&layers.len()) {
        return Err(format!("must have from 1 to {MAX_LAYERS} layers"));
    }
    for (index, Layer { topology, size }) in layers.iter().enumerate() {
        names::qualified_name(topology).map_err(|why| format!("has the topology {topology:?}, which {why}"))?;
        slice_size(*size, pods)?;
        if layers[..index].iter().any(|outer| outer.topology == *topology || outer.size % size != 0) {
            return Err("must give each layer a topology of its own, and a size that divides the one before".into());
        }
    }
    Ok(layers)
}
