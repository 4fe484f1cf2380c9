-- Changes of either side and the events of episodes, newest first.
WITH chosen AS (
    SELECT unnest($of_targets::VARCHAR[]) AS target, unnest($resources::VARCHAR[]) AS resource, unnest($suffixes::VARCHAR[]) AS suffix
), first_seen AS (
    -- An export of format 1 has no versions of the record.
    SELECT target, coalesce(versions.id, changes.id) AS first_id
    FROM (SELECT target, min(snapshot_id) AS id FROM store.record_versions GROUP BY target) versions
    FULL JOIN (SELECT target, min(snapshot_id) AS id FROM store.snapshots WHERE changes > 0 GROUP BY target) changes USING (target)
), act AS (
    -- The change set of each resource in each snapshot, where there is just one.
    SELECT target, snapshot_id, resource, any_value(id) AS id, any_value(changed_by) AS changed_by
    FROM (SELECT target, snapshot_id, id, changed_by, unnest(resources) AS resource FROM store.change_sets)
    GROUP BY ALL
    HAVING count(*) = 1
), events AS (
    SELECT
        taken_at, snapshot_id, target, resource, suffix,
        if(side = 'record', 0, 1) AS rank,
        CASE WHEN side = 'record' THEN 'record' WHEN previous IS NULL THEN 'added' WHEN value IS NULL THEN 'removed' ELSE 'changed' END AS event,
        store.shown(previous) AS before,
        store.shown(value) AS after,
        if(side = 'actual', act.id, NULL) AS change_set,
        if(side = 'actual', act.changed_by, NULL) AS changed_by
    FROM store.changes LEFT JOIN first_seen USING (target) LEFT JOIN act USING (target, snapshot_id, resource)
    WHERE NOT $all_keys OR snapshot_id > first_id
    UNION ALL BY NAME
    SELECT
        taken_at, snapshot_id, target, resource, suffix,
        if(closed_at IS NULL, 3, 2) AS rank,
        CASE
            WHEN kind = 'pending' THEN if(closed_at IS NULL, 'pending', 'settled')
            WHEN closed_at IS NOT NULL THEN 'closed'
            WHEN detected_at = taken_at THEN 'opened'
            ELSE if(acknowledged_until IS NULL, 'updated', 'acknowledged')
        END AS event,
        id, kind, record, actual, resolution, returns,
        (taken_at - born_at) / 1e6 AS age_seconds,
        store.delay_of(delay_basis, born_after, born_at, detected_at) AS delay,
        if(closed_at IS NULL, change_set, NULL) AS change_set,
        if(closed_at IS NULL, changed_by, NULL) AS changed_by
    FROM store.episodes
)
SELECT
    make_timestamptz(taken_at), snapshot_id, target, store.key_of(resource, suffix), event, before, after,
    id, kind, record, actual, resolution, returns, age_seconds, delay, change_set, changed_by
FROM events
WHERE target IN (SELECT unnest($targets::VARCHAR[])) AND taken_at >= $since
    AND ($all_keys OR (target, resource, suffix) IN (SELECT (target, resource, suffix) FROM chosen))
ORDER BY taken_at DESC, target DESC, resource DESC, suffix DESC, rank DESC
LIMIT $limit
