-- The fields that some files have now. For a file that has none because it no longer parses, those that it last had.
WITH last_rows AS (
    FROM store.fields
    WHERE in_state AND (target, resource) IN (SELECT (unnest($targets::VARCHAR[]), unnest($resources::VARCHAR[])))
    QUALIFY snapshot_id = max(snapshot_id) OVER (PARTITION BY target, side, resource, suffix)
)
SELECT target, side, resource, suffix, coalesce(value, previous), value IS NOT NULL
FROM last_rows
WINDOW file AS (PARTITION BY target, side, resource)
QUALIFY value IS NOT NULL OR (count(value) OVER file = 0 AND snapshot_id = max(snapshot_id) OVER file AND NOT in_changes)
