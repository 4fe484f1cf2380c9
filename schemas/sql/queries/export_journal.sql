-- The rows of each table as the journal carries them. No digest leaves the host, and no token.

-- targets
SELECT target, layout FROM store.targets
WHERE target IN (SELECT target FROM store.snapshots GROUP BY target HAVING min(snapshot_id) > $snapshot);

-- snapshots
FROM store.snapshots WHERE snapshot_id > $snapshot;

-- changes
SELECT * REPLACE (
    regexp_replace(previous, '((?:\x00|\\u0000)secret:)[0-9a-f]+', '\1', 'g') AS previous,
    regexp_replace(value, '((?:\x00|\\u0000)secret:)[0-9a-f]+', '\1', 'g') AS value
)
FROM store.changes WHERE snapshot_id > $snapshot;

-- record_versions
FROM store.record_versions WHERE snapshot_id > $snapshot;

-- episodes
SELECT * REPLACE ('' AS record_token, '' AS actual_token) FROM store.episodes WHERE snapshot_id > $snapshot;

-- blindness
FROM store.blindness WHERE snapshot_id > $snapshot;

-- change_sets
FROM store.change_sets WHERE snapshot_id > $snapshot;

-- audit
FROM store.audit WHERE id > $event;
