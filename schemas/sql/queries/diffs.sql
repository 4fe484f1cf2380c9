-- The first line diffs of a change set.
SELECT resource, diff
FROM store.changes
WHERE target = $target AND change_set = $id AND diff IS NOT NULL
ORDER BY resource, snapshot_id
LIMIT $limit
