-- The rows of each table as the journal carries them. No digest leaves the host, and no token.

-- targets
SELECT target, layout FROM store.targets
WHERE target IN (SELECT target FROM store.snapshots GROUP BY target HAVING min(snapshot_id) BETWEEN $after + 1 AND $until);

-- snapshots
FROM store.snapshots WHERE snapshot_id > $after AND snapshot_id <= $until;

-- changes
SELECT * REPLACE (
    regexp_replace(previous, '((?:\x00|\\u0000)secret:)[0-9a-f]+', '\1', 'g') AS previous,
    regexp_replace(value, '((?:\x00|\\u0000)secret:)[0-9a-f]+', '\1', 'g') AS value
)
FROM store.changes WHERE snapshot_id > $after AND snapshot_id <= $until;

-- fields
SELECT * REPLACE (
    regexp_replace(previous, '((?:\x00|\\u0000)secret:)[0-9a-f]+', '\1', 'g') AS previous,
    regexp_replace(value, '((?:\x00|\\u0000)secret:)[0-9a-f]+', '\1', 'g') AS value
)
FROM store.fields WHERE snapshot_id > $after AND snapshot_id <= $until
ORDER BY snapshot_id, side, resource, suffix, in_state;

-- record_versions
FROM store.record_versions WHERE snapshot_id > $after AND snapshot_id <= $until;

-- episodes
SELECT * REPLACE ('' AS record_token, '' AS actual_token) FROM store.episodes WHERE snapshot_id > $after AND snapshot_id <= $until;

-- blindness
FROM store.blindness WHERE snapshot_id > $after AND snapshot_id <= $until;

-- change_sets
FROM store.change_sets WHERE snapshot_id > $after AND snapshot_id <= $until;

-- audit
FROM store.audit WHERE id > $after AND id <= $until;
