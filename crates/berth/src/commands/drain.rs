//! `berth drain`: makes the maintenance Reservations that empty a flavor or some nodes.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use berth_api::aggregated::{self, PLANS};
use berth_api::json::items;
use berth_api::names::short_hash;
use berth_api::resources::Reservation;
use berth_api::spelling::suggestion;

use berth_report::answers::PlanQuery;
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::kueuectl::explain_missing_reservations;
use crate::cli::names::parse_name;
use crate::cli::times;
use crate::cluster::client::{ApiClient, PAGE_SIZE};
use crate::cluster::connection::Connection;
use crate::cluster::fields::JsonFields;
use crate::cluster::mutation::Mutation;
use crate::cluster::reports::parse_report;
use crate::cluster::resource::{ApiResource, FLAVOR, RESERVATION, cluster_scoped};
use crate::output::terminal;

const NODE: ApiResource = cluster_scoped("v1", "Node", "nodes");
const HOSTNAME: &str = "kubernetes.io/hostname";
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Empty a flavor or some nodes, now or by a given time; their jobs are queued again and keep their place
#[derive(clap::Args)]
#[command(after_help = "\
It creates a maintenance Reservation. Delete that to use the room again. It moves only the jobs that Berth has \
admitted; run kubectl drain afterwards for other pods.

Examples:
  berth drain gpu-07 gpu-08 --wait
  berth drain --flavor h100 --by 18:00 --for 2h
  berth drain -l rack=r4 --dry-run")]
pub(crate) struct Options {
    #[arg(value_name = "NODE", value_parser = parse_name, required_unless_present_any = ["flavor", "selector"])]
    nodes: Vec<String>,
    /// The nodes with these labels, such as rack=r4
    #[arg(short = 'l', long, value_name = "LABELS", conflicts_with = "nodes")]
    selector: Option<String>,
    /// All of this ResourceFlavor or, with nodes, only those of this flavor
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    flavor: Option<String>,
    /// When the room must be empty: +90m, 18:00, "2030-01-31 09:00" or 2030-01-31T09:00:00Z [default: now]
    #[arg(long, value_name = "TIME", value_parser = times::moment)]
    by: Option<Timestamp>,
    /// How long it stays empty [default: until the Reservation is deleted]
    #[arg(long = "for", value_name = "DURATION", value_parser = times::length)]
    length: Option<String>,
    /// Return only when the room is empty
    #[arg(long, conflicts_with = "dry_run")]
    wait: bool,
    /// Show which jobs would be evicted, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connection: Connection,
}

/// The hostnames of the nodes, by a flavor that each belongs to. A Reservation empties its nodes of every flavor's jobs.
fn by_flavor<'a>(nodes: &'a [Value], flavors: &'a [Value]) -> anyhow::Result<BTreeMap<&'a str, Vec<&'a str>>> {
    let (labels_of, mut all) = (
        |flavor: &'a Value| flavor["spec"]["nodeLabels"].as_object().into_iter().flatten(),
        BTreeMap::<_, Vec<_>>::new(),
    );
    for node in nodes {
        let labels = &node["metadata"]["labels"];
        let matching = flavors.iter().filter(|flavor| labels_of(flavor).all(|(key, value)| labels[key] == *value));
        let Some(flavor) = matching.max_by_key(|flavor| labels_of(flavor).count()) else {
            eprintln!("berth: node {} is left out, since it is in no such flavor", node.name());
            continue;
        };
        let hostname = labels[HOSTNAME]
            .as_str()
            .with_context(|| format!("node {} lacks the label {HOSTNAME}; add it", node.name()))?;
        all.entry(flavor.name()).or_default().push(hostname);
    }
    ensure!(!all.is_empty(), "no node of a ResourceFlavor is selected; kubectl get nodes --show-labels lists them");
    Ok(all)
}

impl Options {
    fn reservation(&self, flavor: &str, hostnames: &[&str]) -> Value {
        let mut spec = json!({"flavor": flavor});
        self.by.iter().for_each(|by| spec["start"] = json!(by));
        self.length.iter().for_each(|length| spec["duration"] = json!(length));
        let subject = match hostnames {
            [] => flavor.to_owned(),
            [only] => only.to_ascii_lowercase().replace('_', "-"),
            many => format!("{}-nodes-{}", many.len(), short_hash(&many.join(","))),
        };
        if !hostnames.is_empty() {
            spec["nodeSelector"] =
                json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": hostnames}]});
        }
        let metadata = json!({"name": format!("drain-{subject}")});
        json!({"apiVersion": RESERVATION.api_version, "kind": RESERVATION.kind, "metadata": metadata, "spec": spec})
    }

    fn reservations(&self, client: &ApiClient) -> anyhow::Result<Vec<Value>> {
        let mut flavors = client.list(&FLAVOR.collection_path(None), &[], PAGE_SIZE)?;
        if let Some(name) = &self.flavor {
            let advice = suggestion(name, flavors.iter().map(Value::name));
            flavors.retain(|flavor| flavor.name() == name);
            ensure!(!flavors.is_empty(), "there is no ResourceFlavor {name}; {advice}");
        }
        let nodes = match (&self.selector, &self.flavor) {
            (Some(labels), _) => client.list(&NODE.collection_path(None), &[("labelSelector", labels)], PAGE_SIZE)?,
            (None, Some(flavor)) if self.nodes.is_empty() => return Ok(vec![self.reservation(flavor, &[])]),
            (None, _) => {
                self.nodes.iter().map(|name| client.get(&NODE.object_path("", name)?)).collect::<Result<_, _>>()?
            }
        };
        Ok(by_flavor(&nodes, &flavors)?.iter().map(|(flavor, hostnames)| self.reservation(flavor, hostnames)).collect())
    }
}

/// An earlier drain of the same room is replaced, unless it has the room now. Returns what has become of the Reservation.
fn create(client: &ApiClient, reservation: &Value) -> anyhow::Result<&'static str> {
    let (path, mut reservation) = (RESERVATION.path_of(reservation)?, reservation.clone());
    let Some(earlier) = client.find::<Value>(&path)? else {
        return client
            .write(&RESERVATION.collection_path(None), &Mutation::Create(reservation), false)
            .map(|_| "created");
    };
    if !matches!(earlier.text_at("/status/phase"), "Upcoming" | "Ended") {
        let (name, spec) = (reservation.name(), &reservation["spec"]);
        ensure!(
            spec["start"].is_null() && spec["duration"].is_null(),
            "Reservation {name} is draining that room already; to give it other times, first run: berth delete reservation {name}"
        );
        return Ok("exists already");
    }
    reservation["metadata"] = earlier["metadata"].clone();
    if reservation["spec"]["start"].is_null() {
        reservation["spec"]["start"] = json!(times::moment("now").ok());
    }
    client.write(&path, &Mutation::Replace(reservation), false).map(|_| "updated")
}

fn wait_until_empty(client: &ApiClient, name: &str) -> anyhow::Result<()> {
    loop {
        let stored: Value = client.get(&RESERVATION.object_path("", name)?)?;
        let is_current = |condition: &&Value| condition["observedGeneration"] == stored["metadata"]["generation"];
        match items(&stored["status"]["conditions"])
            .filter(is_current)
            .find(|condition| condition["type"] == Reservation::CONDITION)
        {
            Some(condition) if condition["status"] != "True" => {
                bail!("Reservation {name}: {}", condition.text_at("/message"))
            }
            Some(_) if stored["status"]["phase"] == "Active" => return Ok(()),
            _ => std::thread::sleep(POLL_INTERVAL),
        }
    }
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let (client, mut out) = (options.connection.open()?, terminal::stdout());
    let reservations = options.reservations(&client).map_err(explain_missing_reservations)?;
    if options.dry_run {
        let request = http::Request::post(aggregated::collection(None, PLANS)).header(CONTENT_TYPE, "application/json");
        let body = serde_json::to_vec(&PlanQuery { items: reservations, ..PlanQuery::default() })?;
        return Ok(super::plan::write(&mut out, &parse_report(client.exchange(request, body)?, None)?)?);
    }
    for reservation in &reservations {
        let outcome = create(&client, reservation).map_err(explain_missing_reservations)?;
        writeln!(
            out,
            "reservation/{0} {outcome}. To use the room again, run: berth delete reservation {0}",
            reservation.name()
        )?;
    }
    if options.wait {
        out.flush()?;
        reservations.iter().try_for_each(|reservation| wait_until_empty(&client, reservation.name()))?;
        writeln!(out, "No job of Berth's runs there any more.")?;
    }
    Ok(())
}
