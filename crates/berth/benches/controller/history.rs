//! `berth history` over a million runs in PostgreSQL.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::process::Command;

use crate::report::{berth, header, row, time};
use crate::rig::{Rig, configuration};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts");
const REPEATS: usize = 5;
/// A year of runs, one every 30 seconds, by 200 users in 50 namespaces. One run in a thousand has the flavor `rare`.
const RUNS: &str = "
    SELECT jsonb_build_object(
        'id', md5(n::text) || '/' || n, 'namespace', 'team-' || n % 50, 'job', 'job/train-' || n,
        'workload', 'job-train-' || n || '-1a2b3', 'user', 'user-' || n % 200, 'local_queue', 'main',
        'cluster_queue', 'queue-' || n % 10, 'priority', 0, 'time_limit_seconds', 14400,
        'submitted_at', start - interval '5 minutes', 'started_at', start, 'ended_at', start + n % 240 * interval '1 minute',
        'outcome', CASE WHEN n % 97 = 0 THEN 'preempted' WHEN n % 11 = 0 THEN 'failed' ELSE 'succeeded' END, 'pods', 1,
        'resources', (SELECT jsonb_agg(jsonb_build_object('flavor', CASE WHEN n % 1000 = 0 THEN 'rare' ELSE 'h100' END,
            'resource', resource, 'amount', 2, 'hours', n % 240 / 30.0, 'cost', n % 240 / 10.0))
            FROM unnest(ARRAY['nvidia.com/gpu', 'cpu', 'memory']) AS resource),
        'nodes', jsonb_build_array('node-' || n % 500), 'node_count', 1,
        'pod_sets', '[{\"count\": 1, \"requests\": {\"nvidia.com/gpu\": \"2\", \"cpu\": \"2\", \"memory\": \"2Gi\"}}]'::jsonb
    ) AS run
    FROM generate_series(1, 1000000) AS n, LATERAL (SELECT timestamptz '2025-01-01Z' + n * interval '30 seconds' AS start) AS times";
const QUERIES: [&str; 9] = [
    "history",
    "history job/train-500000",
    "history -n team-7 --month 2025-01",
    "history --user user-7 --outcome preempted",
    "history --queue queue-3 --flavor h100 --month 2025-02",
    "history --flavor rare --outcome failed",
    "history --queue queue-3 --user user-4",
    "history --queue main --flavor h100 --outcome succeeded --until 2025-01-02",
    "history --user user-7 -o json",
];
const SUM: &str = "SELECT user_name, sum(cost) FROM berth_runs GROUP BY user_name";

async fn run(command: &mut Command) -> Result<String> {
    let output = command.output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

async fn median(work: impl AsyncFn() -> Result<()>) -> Result<String> {
    let mut times = Vec::new();
    for _ in 0..REPEATS {
        let start = Instant::now();
        work().await?;
        times.push(start.elapsed());
    }
    times.sort_unstable();
    Ok(time(times[REPEATS / 2]))
}

pub(crate) async fn queries(rig: &mut Rig) -> Result<()> {
    let (folder, port) = (tempfile::tempdir()?, rig.sandbox.reserve_port()?);
    std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o755))?;
    let psql =
        Path::new(&run(&mut Command::new(format!("{SCRIPTS}/install-postgresql"))).await?).with_file_name("psql");
    let _database = rig.sandbox.spawn(
        "postgresql",
        format!("{SCRIPTS}/run-postgresql"),
        [folder.path().display().to_string(), port.to_string()],
    )?;
    let url = folder.path().join("url");
    rig.installation.flags.push(format!("--history-database={}", url.display()));
    rig.berth.kill()?;
    rig.berth = rig.sandbox.run_controller(&berth(), &rig.installation, configuration("batch/job")).await?;
    let sql = async |statement: &str| {
        run(Command::new(&psql).args([std::fs::read_to_string(&url)?.trim(), "--no-psqlrc", "-At", "-c", statement]))
            .await
    };
    for _ in 0..60 {
        if sql("SELECT FROM berth_schema").await.is_ok() {
            break;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let insert =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../controller/src/database/insert.sql"))?;
    sql(&insert.replace("jsonb_array_elements($1::text::jsonb) AS run", &format!("({RUNS}) AS runs"))).await?;
    // Autovacuum does this in a database that fills over time.
    sql("VACUUM ANALYZE berth_runs").await?;
    let size = sql("SELECT pg_total_relation_size('berth_runs') >> 20").await?;
    header(&[&format!("Query, over a million runs in {size} MiB"), "Median time"]);
    for query in QUERIES {
        row(&[
            &format!("`berth {query}`"),
            &median(async || rig.command(&Vec::from_iter(query.split(' '))).await).await?,
        ]);
    }
    row(&[&format!("`{SUM}`"), &median(async || sql(SUM).await.map(drop)).await?]);
    Ok(())
}
