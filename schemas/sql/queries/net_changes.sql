-- Items whose actual value at the end of a period is not the one at its start.
WITH chosen AS (
    SELECT unnest($of_targets::VARCHAR[]) AS target, unnest($resources::VARCHAR[]) AS resource, unnest($suffixes::VARCHAR[]) AS suffix
)
SELECT target, resource, suffix, arg_min_null(previous, snapshot_id) AS before, arg_max_null(value, snapshot_id) AS after
FROM store.changes
WHERE side = 'actual' AND target IN (SELECT unnest($targets::VARCHAR[])) AND taken_at > $start AND taken_at <= $end
    AND ($all_keys OR (target, resource, suffix) IN (SELECT (target, resource, suffix) FROM chosen))
GROUP BY target, resource, suffix
HAVING before IS DISTINCT FROM after
ORDER BY target, resource, suffix
