-- Changes of either side, the events of episodes, and what people decided, newest first.
WITH chosen AS (
    SELECT unnest($of_targets::VARCHAR[]) AS target, unnest($resources::VARCHAR[]) AS resource, unnest($suffixes::VARCHAR[]) AS suffix
), values_changed AS (
    SELECT
        taken_at, snapshot_id, target, store.key_of(resource, suffix) AS key, resource, suffix,
        if(side = 'record', 0, 1) AS rank,
        if(side = 'record', 'record', store.kind_of_change(previous, value)) AS event,
        store.shown(previous) AS before, store.shown(value) AS after, diff, change_set, changed_by
    FROM store.readable_changes LEFT JOIN store.first_readings USING (target)
    WHERE CASE
        WHEN $all_keys THEN snapshot_id > first_id AND NOT in_entry
        ELSE (target, resource, suffix) IN (SELECT (target, resource, suffix) FROM chosen)
            AND NOT (in_entry AND (target, resource, '') IN (SELECT (target, resource, suffix) FROM chosen))
    END
), acks AS (
    SELECT target, snapshot_id, true AS is_ack FROM store.snapshots WHERE trigger = 'ack'
), episode_events AS (
    SELECT
        taken_at, snapshot_id, target, store.key_of(resource, suffix) AS key, resource, suffix,
        if(closed_at IS NULL, 3, 2) AS rank,
        CASE
            WHEN kind = 'pending' THEN if(closed_at IS NULL, 'pending', 'settled')
            WHEN closed_at IS NOT NULL THEN 'closed'
            WHEN detected_at = taken_at THEN 'opened'
            ELSE if(is_ack, 'acknowledged', 'updated')
        END AS event,
        id, kind, record, actual, resolution, returns, diff,
        (taken_at - born_at) / 1e6 AS age_seconds,
        store.delay_of(delay_basis, born_after, born_at, detected_at) AS delay,
        if(event IN ('opened', 'updated'), e.change_set, NULL) AS change_set,
        if(event IN ('opened', 'updated'), e.changed_by, NULL) AS changed_by,
        if(is_ack, acknowledged_by, NULL) AS decided_by,
        if(is_ack, acknowledged_for, NULL) AS reason
    FROM store.episodes e LEFT JOIN acks USING (target, snapshot_id)
    WHERE (is_ack IS NULL OR acknowledged_until IS NOT NULL)
        AND ($all_keys OR (target, resource, suffix) IN (SELECT (target, resource, suffix) FROM chosen))
), decided AS (
    -- An acknowledgement is among the events of its episode.
    SELECT
        d.happened_at AS taken_at, s.snapshot_id, d.target, d.key, d.key AS resource, '' AS suffix, 0 AS rank,
        d.event, d.change_set, d.actor AS decided_by, d.detail AS reason
    FROM (SELECT *, unnest(if(len(keys) = 0, ['.'], keys)) AS key FROM store.decisions WHERE event <> 'ack') d
    ASOF LEFT JOIN store.snapshots s ON s.target = d.target AND s.taken_at >= d.happened_at
    WHERE $all_keys OR (d.target, d.key) IN (SELECT (target, store.key_of(resource, suffix)) FROM chosen)
), events AS (
    FROM (FROM values_changed UNION ALL BY NAME FROM episode_events UNION ALL BY NAME FROM decided)
    WHERE target IN (SELECT unnest($targets::VARCHAR[])) AND taken_at BETWEEN $since AND $until
        AND ($change_set::BIGINT IS NULL OR change_set = $change_set::BIGINT)
    ORDER BY taken_at DESC, target DESC, resource DESC, suffix DESC, rank DESC
    LIMIT $limit
)
SELECT
    make_timestamptz(taken_at) AS time, snapshot_id, target, key, event, before, after, id AS episode_id, kind, record,
    actual, resolution, returns, age_seconds, delay AS detection_delay_seconds, change_set, changed_by, decided_by,
    coalesce(e.reason, r.reason) AS reason, diff, suffix
FROM events e LEFT JOIN store.reasons r USING (target, change_set)
ORDER BY taken_at, target, resource, suffix, rank
