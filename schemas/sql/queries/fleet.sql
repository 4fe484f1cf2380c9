-- Keys that differ on several targets now. A declared key is counted among the targets that have its resource,
-- and an undeclared one among all targets of its layout.
WITH members AS (
    SELECT target, layout
    FROM store.targets JOIN store.snapshots USING (target)
    WHERE list_contains($targets, target)
    GROUP BY ALL
    HAVING arg_max(trigger, taken_at) <> 'retire'
), drift AS (
    SELECT layout, key, resource, target, kind FROM open_drift JOIN members USING (target) WHERE kind <> 'provider_default'
), shared AS (
    SELECT layout, key, resource, list(DISTINCT target ORDER BY target) AS targets, bool_and(kind = 'out_of_record') AS undeclared
    FROM drift
    GROUP BY ALL
    HAVING len(targets) > 1
), holders AS (
    SELECT layout, resource, count(DISTINCT target) AS holders
    FROM (
        SELECT target, resource FROM store.changes WHERE side = 'actual' AND resource IN (SELECT resource FROM shared)
        UNION SELECT target, resource FROM drift
    )
    JOIN members USING (target)
    GROUP BY ALL
), peers AS (
    SELECT layout, count(*) AS peers FROM members GROUP BY layout
)
SELECT
    key,
    len(targets) AS drifted,
    if(undeclared, peers, holders) AS "of",
    "of" >= 5 AND 5 * drifted >= 4 * "of" AS record_suspect,
    targets
FROM shared JOIN holders USING (layout, resource) JOIN peers USING (layout)
ORDER BY record_suspect DESC, drifted DESC, key
LIMIT 1000
