//! `berth create reservation` and `berth list reservation`

use berth_api::json::items;
use berth_api::resources::{Reservation, Resource};
use berth_api::validation::read_reservation;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::create::{create, label, object, without_empty_fields};
use super::list::{ListFlags, Table};
use super::write::WriteFlags;
use crate::cli::names::parse_name;
use crate::cli::times;
use crate::cluster::client::{ApiErrorExt, ApiErrorKind};
use crate::cluster::fields::JsonFields;
use crate::cluster::resource::RESERVATION;
use crate::output::clock::Clock;
use crate::output::or_dash;

/// Create a Reservation: a maintenance window, or room for some LocalQueues
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  berth create reservation firmware --flavor h100 --start '2030-01-31 09:00' --duration 4h
  berth create reservation demo --flavor h100 --start 14:00 --duration 2h --resources nvidia.com/gpu=8 --queues nlp/demo")]
pub(crate) struct Options {
    #[arg(value_parser = parse_name)]
    name: String,
    /// The ResourceFlavor
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    flavor: String,
    /// When it begins: now, +90m, 18:00, "2030-01-31 09:00" or 2030-01-31T09:00:00Z
    #[arg(long, value_name = "TIME", value_parser = times::moment)]
    start: Timestamp,
    /// How long it lasts, such as 90m, 4h or 2d
    #[arg(long, value_name = "DURATION", value_parser = times::length)]
    duration: String,
    /// How much is reserved [default: all of the flavor, or of the selected nodes]
    #[arg(long, value_name = "RESOURCE=QUANTITY,...", value_delimiter = ',', value_parser = amount)]
    resources: Vec<(String, String)>,
    /// The LocalQueues that may use the room [default: none, for maintenance]
    #[arg(long, value_name = "NAMESPACE/NAME,...", value_delimiter = ',')]
    queues: Vec<String>,
    /// Only the nodes with these labels
    #[arg(long, value_name = "KEY=VALUE,...", value_delimiter = ',', value_parser = label)]
    node_selector: Vec<(String, String)>,
    #[command(flatten)]
    write_flags: WriteFlags,
}

fn amount(text: &str) -> Result<(String, String), &'static str> {
    let (resource, quantity) =
        text.split_once('=').ok_or("must be a resource and a quantity, such as nvidia.com/gpu=8")?;
    Ok((resource.trim().to_owned(), quantity.trim().to_owned()))
}

/// Says what to do if the error is that the cluster has no such kind.
pub(crate) fn explained(error: anyhow::Error) -> anyhow::Error {
    match error.api_kind() {
        Some(ApiErrorKind::NotServed) => {
            error.context("this cluster has no Reservations; install all of Berth's manifests: berth manifests | kubectl apply --server-side -f -")
        }
        _ => error,
    }
}

pub(super) fn run_create(options: &Options) -> anyhow::Result<()> {
    let labels = Value::from_iter(options.node_selector.iter().cloned());
    let spec = without_empty_fields(json!({
        "flavor": options.flavor,
        "start": options.start,
        "duration": options.duration,
        "resources": Value::from_iter(options.resources.iter().cloned()),
        "localQueues": Value::from_iter(options.queues.iter().map(|queue| queue.trim())),
        "nodeSelector": without_empty_fields(json!({"matchLabels": labels})),
    }));
    let reservation = object(RESERVATION, &options.name, spec);
    read_reservation(&reservation)
        .map_err(|problems| anyhow::anyhow!("{} {}: {problems}", Reservation::KIND, options.name))?;
    create(RESERVATION, reservation, &options.write_flags, None).map_err(explained)
}

fn row(reservation: &Value, clock: &Clock) -> [String; 8] {
    let (spec, status) = (&reservation["spec"], &reservation["status"]);
    let start = spec["start"].as_str().unwrap_or(reservation.text_at("/metadata/creationTimestamp"));
    let amounts = spec["resources"].as_object().into_iter().flatten();
    let amounts =
        amounts.map(|(name, amount)| format!("{name}={}", amount.as_str().map_or(amount.to_string(), str::to_owned)));
    let room = Vec::from_iter(amounts.chain(spec.get("nodeSelector").map(|_| "selected nodes".to_owned()))).join(", ");
    let queues = Vec::from_iter(items(&spec["localQueues"]).filter_map(Value::as_str)).join(",");
    let condition = items(&status["conditions"]).find(|condition| condition["type"] == Reservation::CONDITION);
    [
        reservation.name().to_owned(),
        spec.text_at("/flavor").to_owned(),
        start.parse().map(|start| clock.time(start)).unwrap_or_default(),
        spec["duration"].as_str().unwrap_or("until deleted").to_owned(),
        if room.is_empty() { "all".to_owned() } else { room },
        if queues.is_empty() { "maintenance".to_owned() } else { queues },
        or_dash(status["phase"].as_str().map(str::to_owned)),
        match condition.map(|condition| (condition["status"] == "True", condition.text_at("/reason"))) {
            None | Some((_, "Ended")) => or_dash(None),
            Some((true, _)) => "yes".to_owned(),
            Some((false, reason)) => format!("no: {reason}"),
        },
    ]
}

pub(super) fn run_list(flags: &ListFlags) -> anyhow::Result<()> {
    let reservations = flags.fetch(&flags.connection.open()?, &RESERVATION.collection_path(None)).map_err(explained)?;
    let (header, clock) = (
        ["NAME", "FLAVOR", "START", "DURATION", "ROOM", "FOR", "PHASE", "CAN BE HONOURED"],
        Clock::at(Timestamp::now()),
    );
    flags.show((RESERVATION, None), reservations, |all| Table::of(header, all, |reservation| row(reservation, &clock)))
}
