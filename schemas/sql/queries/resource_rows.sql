-- Every step in the values of one resource's actual items and fields, in order.
SELECT snapshot_id, taken_at, suffix, previous, value, is_field, in_changes, diff, change_set, changed_by, reason
FROM (
    SELECT *, false AS is_field, true AS in_changes FROM store.changes
    UNION ALL BY NAME
    SELECT *, true AS is_field FROM store.field_states
)
LEFT JOIN store.reasons USING (target, change_set)
WHERE target = $target AND side = 'actual' AND resource = $resource AND taken_at <= $until
ORDER BY snapshot_id, is_field DESC, suffix
