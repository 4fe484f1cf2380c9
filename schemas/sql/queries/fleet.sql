-- Keys that differ on several targets at the end of the period. A declared key is counted among the targets that have
-- its resource, and an undeclared one among all targets of its layout.
WITH open_drift AS (
    FROM store.drift_between($targets, $since, $cutoff) WHERE closed_at IS NULL
), members AS (
    SELECT target, layout
    FROM store.targets JOIN store.snapshots USING (target)
    WHERE target IN (SELECT unnest($targets::VARCHAR[])) AND taken_at <= $cutoff
    GROUP BY ALL
    HAVING arg_max(trigger, taken_at) <> 'retire'
), places AS (
    -- An Ansible run speaks of many hosts, each the first segment of its keys, and each counts as a target.
    SELECT
        layout,
        if(layout = 'ansible', split_part(resource, '/', 1) || '/', '') AS host,
        if(host = '', target, target || '/' || rtrim(host, '/')) AS target,
        resource[len(host) + 1:] AS resource,
        key[len(host) + 1:] AS key,
        kind
    FROM (
        SELECT target, resource, key, kind FROM open_drift WHERE kind <> 'provider_default'
        UNION ALL
        SELECT DISTINCT target, resource, NULL, NULL FROM store.changes
        WHERE side = 'actual' AND store.last_segment(resource) IN (SELECT store.last_segment(resource) FROM open_drift)
    )
    JOIN members USING (target)
), drift AS (
    FROM places WHERE kind IS NOT NULL
), shared AS (
    SELECT layout, key, resource, list(DISTINCT target ORDER BY target) AS targets, bool_and(kind = 'out_of_record') AS undeclared
    FROM drift
    GROUP BY ALL
    HAVING len(targets) > 1
), holders AS (
    SELECT layout, resource, count(DISTINCT target) AS holders
    FROM places
    GROUP BY ALL
), peers AS (
    SELECT layout, count(*) AS peers FROM members GROUP BY layout
)
SELECT
    key,
    len(targets) AS drifted,
    if(undeclared AND layout <> 'ansible', peers, holders) AS "of",
    "of" >= 5 AND 5 * drifted >= 4 * "of" AS record_suspect,
    targets
FROM shared JOIN holders USING (layout, resource) JOIN peers USING (layout)
ORDER BY record_suspect DESC, drifted DESC, key
LIMIT 1000
