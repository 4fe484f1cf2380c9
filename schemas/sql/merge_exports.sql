-- Fills an empty store from the exported_* tables, so that the same views and queries serve a fleet.

-- A host that began a new history reuses its numbers. Only its latest history counts.
CREATE TEMP TABLE latest AS
SELECT host, target, host || '/' || target AS name, arg_max(store_id, taken_at) AS store_id, arg_max(layout, taken_at) AS layout
FROM exported_snapshots
GROUP BY host, target;

INSERT INTO store.targets SELECT name, layout FROM latest;

INSERT INTO store.snapshots BY NAME
SELECT
    name AS target, snapshot_id, changes, epoch_us(s.taken_at) AS taken_at, trigger,
    if(complete, epoch_us(s.taken_at), NULL) AS complete_from, duration_seconds AS duration, files_read, missed_changes,
    record_items, actual_items, 0 AS union_items, blind_spots, error, failed
FROM exported_snapshots s JOIN latest USING (host, target, store_id);

INSERT INTO store.episodes BY NAME
SELECT
    name AS target, snapshot_id, epoch_us(e.taken_at) AS taken_at, resource, key[len(resource) + 1:] AS suffix,
    kind, severity, in_scope, record, actual, sensitive, '' AS record_token, '' AS actual_token, episode_id AS id,
    epoch_us(e.born_after) AS born_after, epoch_us(e.born_at) AS born_at, epoch_us(e.detected_at) AS detected_at,
    epoch_us(e.closed_at) AS closed_at, delay_basis, resolution, returned_from, returns
FROM exported_episodes e JOIN latest USING (host, target, store_id);

-- A report asks only which targets have the resources that drifted.
INSERT INTO store.changes BY NAME
SELECT DISTINCT name AS target, 0 AS snapshot_id, 0 AS taken_at, 'actual' AS side, resource, '' AS suffix
FROM exported_changes JOIN latest USING (host, target, store_id)
WHERE store.last_segment(resource) IN (SELECT store.last_segment(resource) FROM store.open_episodes);
