-- Drops what ended before the horizon in store.prunings. All that was still true at the horizon stays.

CREATE OR REPLACE TEMP MACRO horizon() AS (SELECT max(horizon) FROM store.prunings);

DELETE FROM store.changes
WHERE taken_at <= horizon() AND rowid NOT IN (
    SELECT arg_max(rowid, snapshot_id)
    FROM store.changes
    WHERE taken_at <= horizon()
    GROUP BY target, side, resource, suffix
    HAVING arg_max_null(value, snapshot_id) IS NOT NULL
);

DELETE FROM store.fields
WHERE taken_at <= horizon() AND rowid NOT IN (
    SELECT arg_max(rowid, snapshot_id)
    FROM store.fields
    WHERE taken_at <= horizon() AND in_state
    GROUP BY target, side, resource, suffix
    HAVING arg_max_null(value, snapshot_id) IS NOT NULL
);

-- A row that stays says what was true at the horizon. Its diff tells of a text from before that.
UPDATE store.changes SET diff = NULL WHERE taken_at <= horizon() AND diff IS NOT NULL;

DELETE FROM store.episodes
WHERE (target, id) IN (SELECT (target, id) FROM store.episodes WHERE closed_at < horizon());

DELETE FROM store.blindness
WHERE (target, side, scope, since) IN (
    SELECT (target, side, scope, since) FROM store.blindness WHERE ended_at < horizon()
);

DELETE FROM store.applied
WHERE rowid NOT IN (
    SELECT arg_max(rowid, snapshot_id)
    FROM store.applied
    GROUP BY target, resource, suffix
    HAVING arg_max_null(token, snapshot_id) IS NOT NULL
);

DELETE FROM store.record_versions
WHERE taken_at <= horizon() AND snapshot_id NOT IN (
    SELECT max(snapshot_id) FROM store.record_versions WHERE taken_at <= horizon() GROUP BY target
);

-- The snapshot in force at the horizon stays, and so do each target's last complete and last good one.
DELETE FROM store.snapshots
WHERE taken_at <= horizon() AND snapshot_id NOT IN (
    SELECT max(snapshot_id) FROM store.snapshots WHERE taken_at <= horizon() GROUP BY target
    UNION ALL
    SELECT max(snapshot_id) FROM store.snapshots WHERE coalesce(complete_from, quiet.complete_from) IS NOT NULL GROUP BY target
    UNION ALL
    SELECT max(snapshot_id) FROM store.snapshots WHERE NOT failed OR NOT quiet.failed GROUP BY target
);

-- What a webhook still has to deliver stays, and so does the last event, whose number the next one follows.
DELETE FROM store.audit
WHERE happened_at < horizon()
    AND id < (SELECT max(id) FROM store.audit)
    AND id <= (SELECT coalesce(min(delivered), store.forever()) FROM store.cursors);

-- A change set stays while an episode or a value names it, and so does the last one, whose number the next one follows.
DELETE FROM store.change_sets
WHERE id IN (SELECT id FROM store.change_sets GROUP BY id HAVING max(taken_at) < horizon())
    AND id < (SELECT max(id) FROM store.change_sets)
    AND id NOT IN (
        SELECT change_set
        FROM (SELECT change_set FROM store.episodes UNION SELECT change_set FROM store.changes UNION SELECT change_set FROM store.fields)
        WHERE change_set IS NOT NULL
    );
