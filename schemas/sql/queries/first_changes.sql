-- The first changes of some change sets, and how many each has.
SELECT
    target, change_set, store.key_of(resource, suffix), suffix, store.shown(previous), store.shown(value), diff,
    count(*) OVER (PARTITION BY target, change_set)
FROM store.readable_changes
WHERE side = 'actual' AND NOT in_entry
    AND (target, change_set) IN (SELECT (unnest($targets::VARCHAR[]), unnest($ids::BIGINT[])))
QUALIFY row_number() OVER (PARTITION BY target, change_set ORDER BY snapshot_id, resource, suffix) <= $each
ORDER BY snapshot_id, resource, suffix
