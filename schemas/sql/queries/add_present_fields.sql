-- An export of format 2 has only the present fields of files. They have held since each file's last edit, at least.
INSERT INTO store.fields BY NAME
SELECT
    target, $host AS host, b.name, snapshot_id, taken_at, 'actual' AS side, resource, b.suffix, b.value,
    true AS in_state, false AS in_changes
FROM (SELECT *, store.target_of($host, name, '') AS target FROM batch) b
JOIN (
    SELECT target, resource, max(snapshot_id) AS snapshot_id, arg_max(taken_at, snapshot_id) AS taken_at
    FROM store.changes
    WHERE host = $host AND side = 'actual' AND suffix = ':@content'
    GROUP BY ALL
    HAVING arg_max_null(value, snapshot_id) IS NOT NULL
) USING (target, resource)
ANTI JOIN (FROM store.fields WHERE host = $host) USING (target, resource)
