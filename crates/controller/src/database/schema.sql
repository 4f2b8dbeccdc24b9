-- Version 1. Everything here may run again, and several replicas may run it at once.
SELECT pg_advisory_xact_lock(hashtext('berth_schema'));

CREATE TABLE IF NOT EXISTS berth_schema (version integer PRIMARY KEY);

CREATE TABLE IF NOT EXISTS berth_runs (
    id text COLLATE "C" PRIMARY KEY,
    namespace text NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    workload text NOT NULL,
    user_name text,
    local_queue text NOT NULL,
    cluster_queue text,
    flavors text[] NOT NULL,
    outcome text NOT NULL,
    submitted_at timestamptz NOT NULL,
    started_at timestamptz,
    ended_at timestamptz NOT NULL,
    cost double precision NOT NULL,
    -- The whole run, as `berth history -o json` prints it.
    run jsonb NOT NULL
);

-- Runs are listed by their end. With the start in the index, those after a period are skipped without being read.
CREATE INDEX IF NOT EXISTS berth_runs_by_end ON berth_runs (ended_at, id, least(started_at, ended_at));
CREATE INDEX IF NOT EXISTS berth_runs_by_namespace ON berth_runs (namespace, ended_at, least(started_at, ended_at));
CREATE INDEX IF NOT EXISTS berth_runs_by_user ON berth_runs (user_name, ended_at, least(started_at, ended_at));
CREATE INDEX IF NOT EXISTS berth_runs_by_outcome ON berth_runs (outcome, ended_at, least(started_at, ended_at));
CREATE INDEX IF NOT EXISTS berth_runs_by_name ON berth_runs (name);
CREATE INDEX IF NOT EXISTS berth_runs_by_workload ON berth_runs (workload);
CREATE INDEX IF NOT EXISTS berth_runs_by_local_queue ON berth_runs (local_queue);
CREATE INDEX IF NOT EXISTS berth_runs_by_cluster_queue ON berth_runs (cluster_queue);
CREATE INDEX IF NOT EXISTS berth_runs_by_flavor ON berth_runs USING gin (flavors);

-- One row for each resource of each flavor that a run held.
CREATE OR REPLACE VIEW berth_run_resources AS
SELECT id, namespace, kind, name, user_name, local_queue, cluster_queue, outcome, started_at, ended_at,
    held.flavor, held.resource, held.amount, held.hours, held.cost
FROM berth_runs, jsonb_to_recordset(run -> 'resources')
    AS held (flavor text, resource text, amount double precision, hours double precision, cost double precision);

INSERT INTO berth_schema VALUES (1) ON CONFLICT DO NOTHING;
