//! What the writes for one Job cost the API server. A standby serves the webhooks, and no controller writes.

use std::time::Instant;

use anyhow::Result;
use berth_api::resources::API_VERSION;
use futures::{StreamExt, TryStreamExt};
use http::Method;
use serde_json::{Value, json};

use crate::inputs::{JOB_PATH, WORKLOAD_PATH, WORKLOADS, admitted, job, make_queues, workload};
use crate::report::{count, header, row, time};
use crate::rig::{CLIENTS, Rig};

const SAMPLES: usize = 1000;

#[derive(Clone, Copy)]
enum Write {
    CreateJob,
    CreateWorkload,
    Admit,
    StartJob,
    RecordEvent,
}

const WRITES: [(Write, &str); 5] = [
    (Write::CreateJob, "The user creates the Job"),
    (Write::CreateWorkload, "Berth creates its Workload"),
    (Write::Admit, "Berth admits the Workload"),
    (Write::StartJob, "Berth starts the Job"),
    (Write::RecordEvent, "Berth records an Event"),
];

impl Write {
    /// Makes the write for the Job of this name as its real sender would.
    async fn send(self, rig: &Rig, name: &str) -> Result<Value> {
        let (method, content, (path, body)) = match self {
            Self::CreateJob => {
                let (path, mut job) = job(name, 0);
                job["spec"]["suspend"] = true.into();
                return rig.call(Method::POST, &path, &job).await;
            }
            Self::CreateWorkload => (Method::POST, "json", workload(name, 0, 1000)),
            Self::Admit => {
                let status = json!({"apiVersion": API_VERSION, "kind": "Workload", "status": admitted()});
                let path = format!("{WORKLOAD_PATH}/{name}/status?fieldManager=kueue-admission&force=true");
                (Method::PATCH, "apply-patch+yaml", (path, status))
            }
            Self::StartJob => {
                let patch = json!([{"op": "add", "path": "/spec/suspend", "value": false}]);
                (Method::PATCH, "json-patch+json", (format!("{JOB_PATH}/{name}"), patch))
            }
            Self::RecordEvent => {
                let event = json!({
                    "metadata": {"name": name}, "eventTime": "2030-01-01T00:00:00.000000Z", "type": "Normal",
                    "regarding": {"apiVersion": "batch/v1", "kind": "Job", "namespace": "default", "name": name},
                    "reason": "Started", "action": "Started", "reportingController": "berth.dev/controller", "reportingInstance": "berth",
                });
                (Method::POST, "json", ("/apis/events.k8s.io/v1/namespaces/default/events".to_owned(), event))
            }
        };
        rig.call_as_berth((method, content), &path, &body).await
    }
}

async fn for_each_job(jobs: usize, send: impl AsyncFn(usize) -> Result<()>) -> Result<()> {
    futures::stream::iter(0..jobs).map(|index| send(index)).buffer_unordered(CLIENTS).try_collect().await
}

/// The API server's own limit for `jobs`: the four writes that start a Job, with no admission webhook.
pub(crate) async fn job_floor(rig: &Rig) -> Result<()> {
    rig.delete_webhooks().await?;
    rig.wait_until_idle().await?;
    let (jobs, start) = (WORKLOADS / 2, Instant::now());
    for_each_job(jobs, async |index| {
        for (write, _) in &WRITES[..4] {
            write.send(rig, &format!("j{index}")).await?;
        }
        Ok(())
    })
    .await?;
    let rate = format!("{:.0} a second", jobs as f64 / start.elapsed().as_secs_f64());
    let work =
        format!("The four writes that start each of {} Jobs, ready-made and with no admission webhook", count(jobs));
    row(&["`job-floor`", &work, &rate, "", "", ""]);
    Ok(())
}

pub(crate) async fn costs(rig: &Rig) -> Result<()> {
    make_queues(rig, 1, WORKLOADS, "None").await?;
    let measure = async |prefix: &str| {
        let mut costs = Vec::new();
        for (write, _) in WRITES {
            rig.wait_until_idle().await?;
            let before = rig.api_server_cpu_time().await?;
            for_each_job(SAMPLES, async |index| write.send(rig, &format!("{prefix}{index}")).await.map(drop)).await?;
            costs.push(time((rig.api_server_cpu_time().await? - before) / SAMPLES as u32));
        }
        anyhow::Ok(costs)
    };
    let with_webhooks = measure("with").await?;
    rig.delete_webhooks().await?;
    let without = measure("without").await?;
    header(&["Write", "With the admission webhooks", "Without"]);
    WRITES
        .iter()
        .zip(with_webhooks)
        .zip(without)
        .for_each(|(((_, name), with), without)| row(&[name, &with, &without]));
    Ok(())
}
