-- $1 is a JSON array of runs.
INSERT INTO berth_runs
SELECT run ->> 'id', run ->> 'namespace', split_part(run ->> 'job', '/', 1),
    substr(run ->> 'job', strpos(run ->> 'job', '/') + 1), run ->> 'workload', run ->> 'user', run ->> 'local_queue',
    run ->> 'cluster_queue', ARRAY(SELECT DISTINCT held ->> 'flavor' FROM jsonb_array_elements(run -> 'resources') AS held),
    run ->> 'outcome', (run ->> 'submitted_at')::timestamptz, (run ->> 'started_at')::timestamptz,
    (run ->> 'ended_at')::timestamptz,
    (SELECT coalesce(sum((held ->> 'cost')::double precision), 0) FROM jsonb_array_elements(run -> 'resources') AS held),
    run
FROM jsonb_array_elements($1::text::jsonb) AS run
ON CONFLICT (id) DO NOTHING
