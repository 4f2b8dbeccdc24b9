//! Rules for a Reservation.

use std::time::Duration;

use serde_json::Value;

use super::schema::{Origin, Schema};
use super::{LISTED_TWICE, check_metadata, decode, deduplicated, duplicates};
use crate::problem::{FieldPath, Problems};
use crate::resources::{Reservation, ReservationSpec, Resource, VERSION};
use crate::{duration, names, selector};

/// Reads a Reservation that has not been to an API server, with every check.
pub fn read_reservation(object: &Value) -> Result<Reservation, Problems> {
    let mut problems = Schema::of(Reservation::KIND, VERSION).check(object, Origin::File);
    let reservation = decode::<Reservation>(object, &mut problems);
    if let Some(Reservation { metadata, spec, .. }) = &reservation {
        check_metadata(metadata, &mut problems);
        problems.append(spec.check());
    }
    deduplicated(problems).or(reservation.unwrap_or_default())
}

impl ReservationSpec {
    /// None if it lasts until it is deleted.
    pub fn length(&self) -> Result<Option<Duration>, String> {
        match self.duration.as_deref().map(duration::parse_annotation).transpose().map_err(|why| why.to_string())? {
            Some(length) if length.as_secs() == 0 => {
                Err("is less than a second; write a duration such as 4h".to_owned())
            }
            length => Ok(length.map(|length| Duration::from_secs(length.as_secs()))),
        }
    }

    /// The rules that its schema does not have.
    pub fn check(&self) -> Problems {
        let (mut problems, spec) = (Problems::default(), FieldPath::new("spec"));
        if let Err(why) = self.length() {
            problems.invalid(spec.field("duration"), &self.duration, why);
        }
        for (resource, quantity) in &self.resources {
            let path = spec.field("resources").at(resource.escape_debug());
            match (names::qualified_name(resource), quantity.parse()) {
                (Err(why), _) => problems.invalid(path, resource, why),
                (_, Err(why)) => problems.invalid(path, quantity, why),
                (_, Ok(amount)) if amount.nanos() <= 0 => problems.invalid(path, quantity, "must be more than 0"),
                _ => {}
            }
        }
        let path = spec.field("localQueues");
        for (index, queue) in self.local_queues.iter().enumerate() {
            let is_valid = |(namespace, name)| names::dns_label(namespace).and(names::dns_subdomain(name)).is_ok();
            if !queue.split_once('/').is_some_and(is_valid) {
                problems.invalid(
                    path.at(index),
                    queue,
                    "is not a LocalQueue with its namespace; write it like nlp/train",
                );
            }
        }
        duplicates(&self.local_queues).for_each(|(index, queue)| problems.invalid(path.at(index), queue, LISTED_TWICE));
        if let Some(nodes) = &self.node_selector {
            let path = spec.field("nodeSelector");
            problems.append(selector::validate(nodes, &path));
            // The API server drops labels that are written directly under `nodeSelector`, as in a pod.
            if nodes.match_labels.iter().flatten().count() + nodes.match_expressions.iter().flatten().count() == 0 {
                problems.add(
                    path,
                    "names no label; put the labels under matchLabels, or leave it out to reserve the flavor",
                );
            }
        }
        problems
    }
}
