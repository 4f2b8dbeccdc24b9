//! The validating webhook for Reservations. It refuses one that is invalid or conflicts with another, and warns of one
//! that cannot be honoured for any other cause, since flavors, queues and nodes may yet be added.

use axum::Json;
use axum::extract::State;
use berth_api::problem::{FieldPath, Problems};
use berth_api::resources::{Reservation, Resource};
use berth_api::validation::read_reservation;
use berth_model::catalog::StoredReservation;
use jiff::Timestamp;
use serde::Deserialize;

use super::Shared;
use super::cache::LOOKUP_TIMEOUT;
use super::review::{LookupError, Response, Review};
use crate::client::with_timeout;
use crate::object::{Object, decode};
use crate::watched_kind::WatchedKind;

#[derive(Deserialize)]
struct List {
    items: Vec<Object>,
}

/// The watch may not have shown a Reservation that was created a moment ago.
async fn list(client: &kube::Client) -> kube::Result<List> {
    let request = http::Request::get(WatchedKind::Reservation.collection("")).body(Vec::new());
    client.request(request.map_err(kube::Error::HttpError)?).await
}

pub(super) async fn validate(State(context): Shared, Json(review): Json<Review>) -> Result<Response, LookupError> {
    if review.old_object().is_some_and(|old| old["spec"] == review.object()["spec"]) {
        return Ok(review.allow());
    }
    let reservation = match read_reservation(review.object()) {
        Ok(reservation) => reservation,
        Err(problems) => return Ok(review.validate(problems, || None)),
    };
    let Some(cluster) = context.cache.snapshot() else { return Ok(review.allow()) };
    let others = with_timeout(LOOKUP_TIMEOUT, list(&context.client)).await;
    let others = others.map_err(|why| format!("cannot check for conflicts with other Reservations: {why}"))?;

    let (name, now) = (reservation.name().to_owned(), Timestamp::now().as_second() * 1000);
    let (mut catalog, reviewed) = (cluster.catalog.clone(), StoredReservation::new(reservation, now).as_newest());
    if reviewed.span[1] <= now {
        return Ok(review
            .allow()
            .with_warnings(&["It has ended already; check spec.start and spec.duration".to_owned()]));
    }
    let stored =
        |Object { meta, json }| (meta.name.to_string(), StoredReservation::new(decode::<Reservation>(&json).0, now));
    catalog.reservations = others.items.into_iter().map(stored).collect();
    catalog.set_reservation(&name, Some(reviewed));
    catalog.resolve();
    let fault = catalog.reservation_fault(&name, &catalog.cluster().reserved_rooms(cluster.adviser().nodes, now));

    let mut problems = Problems::default();
    fault
        .iter()
        .filter(|fault| fault.is_conflict())
        .for_each(|conflict| problems.add(FieldPath::new("spec"), conflict));
    Ok(review.validate(problems, || Some(vec![format!("It cannot be honoured as things stand. {}", fault?)])))
}
