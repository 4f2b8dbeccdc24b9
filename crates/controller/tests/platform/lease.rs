use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use berth_controller::runtime::lease::{Election, Leadership, LeaseOptions};
use berth_sandbox::Sandbox;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, Client,
    api::{DeleteParams, Patch, PatchParams},
    client::Body,
};
use serde_json::json;
use tower::BoxError;

use crate::{client_allowed, eventually};

const HOUR: Duration = Duration::from_secs(3600);

/// Periods so long that nothing is polled and nothing expires during a test.
fn slow(identity: &str) -> LeaseOptions {
    LeaseOptions {
        namespace: "default".into(),
        name: "leader".into(),
        identity: identity.into(),
        lease_duration: 3 * HOUR,
        renew_deadline: 2 * HOUR,
        retry_period: HOUR,
    }
}

fn polling(identity: &str) -> LeaseOptions {
    LeaseOptions { retry_period: Duration::from_millis(100), ..slow(identity) }
}

fn state(election: &Election) -> Leadership {
    *election.state().borrow()
}

async fn leader(client: Client, options: LeaseOptions) -> Election {
    let election = Election::start(client, options).unwrap();
    eventually("the candidate leads", async || state(&election).may_write()).await;
    election
}

fn leases(sandbox: &Sandbox) -> Api<Lease> {
    Api::default_namespaced(sandbox.client())
}

/// A client whose requests arrive, but whose replies are lost when `loses` says so.
fn lossy(client: Client, loses: impl Fn(&http::Method) -> bool + Send + 'static) -> Client {
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let (client, lost) = (client.clone(), loses(request.method()));
        async move {
            let reply = client.send(request).await?;
            if lost { Err(BoxError::from("the reply was lost")) } else { Ok(reply) }
        }
    });
    Client::new(service, "default")
}

#[tokio::test]
async fn a_standby_takes_over_without_polling_when_the_leader_resigns() {
    let sandbox = Sandbox::start().await.unwrap();
    let first = leader(sandbox.client(), slow("first")).await;
    let has_read = Arc::new(AtomicBool::new(false));
    let flag = has_read.clone();
    let recording = lossy(sandbox.client(), move |_| {
        flag.store(true, Ordering::Relaxed);
        false
    });
    let second = Election::start(recording, slow("second")).unwrap();
    eventually("the standby has looked", async || has_read.load(Ordering::Relaxed)).await;
    leases(&sandbox).get("leader").await.unwrap();
    assert_eq!(state(&second), Leadership::Standby);

    let first_state = first.state();
    first.resign().await.unwrap();
    assert_eq!(*first_state.borrow(), Leadership::Resigned);
    eventually("the standby leads", async || state(&second).may_write()).await;
    let record = leases(&sandbox).get("leader").await.unwrap().spec.unwrap();
    assert_eq!((record.holder_identity.as_deref(), record.lease_transitions), (Some("second"), Some(1)));
}

#[tokio::test]
async fn a_leader_that_is_cut_off_stops_before_a_standby_that_may_not_watch_starts() {
    let sandbox = Sandbox::start().await.unwrap();
    let rules = json!([{"apiGroups": ["coordination.k8s.io"], "resources": ["leases"],
        "resourceNames": ["leader"], "verbs": ["get", "update"]}]);
    let limited = client_allowed(&sandbox, rules).await;
    let is_cut_off = Arc::new(AtomicBool::new(false));
    let flag = is_cut_off.clone();
    let (lease_duration, renew_deadline) = (Duration::from_secs(6), Duration::from_secs(5));
    let options = LeaseOptions { lease_duration, renew_deadline, ..polling("first") };
    let first = leader(lossy(sandbox.client(), move |_| flag.load(Ordering::Relaxed)), options).await;

    is_cut_off.store(true, Ordering::Relaxed);
    let _second = leader(limited, polling("second")).await;
    assert_eq!(state(&first), Leadership::Lost);
}

#[tokio::test]
async fn a_candidate_leads_and_renews_though_every_other_write_loses_its_reply() {
    let sandbox = Sandbox::start().await.unwrap();
    let toggle = AtomicBool::new(true);
    let client = lossy(sandbox.client(), move |method| method != "GET" && toggle.fetch_not(Ordering::Relaxed));
    let election = leader(client, polling("first")).await;
    let elected = state(&election);
    eventually("a renewal", async || state(&election) != elected).await;
    assert!(state(&election).may_write());
}

#[tokio::test]
async fn a_leader_restores_a_deleted_lease_but_yields_one_that_was_taken() {
    let sandbox = Sandbox::start().await.unwrap();
    let (election, leases) = (leader(sandbox.client(), polling("first")).await, leases(&sandbox));
    leases.delete("leader", &DeleteParams::default()).await.unwrap();
    eventually("the lease is back", async || leases.get_opt("leader").await.unwrap().is_some()).await;
    assert!(state(&election).may_write());

    let usurp = Patch::Merge(json!({"spec": {"holderIdentity": "other"}}));
    leases.patch("leader", &PatchParams::default(), &usurp).await.unwrap();
    eventually("the leader yields", async || state(&election) == Leadership::Lost).await;
    election.resign().await.unwrap();
    assert_eq!(leases.get("leader").await.unwrap().spec.unwrap().holder_identity.as_deref(), Some("other"));
}
