-- Adds one host's exported_* tables to a merged store, but for what its journal has put there already.

-- Where no status names the present history, it is each target's latest. The others are earlier ones.
CREATE OR REPLACE TEMP TABLE latest AS
SELECT
    host, target, store_id, arg_max(layout, taken_at) AS layout,
    coalesce(getvariable('present'), arg_max(store_id, max(taken_at)) OVER (PARTITION BY host, target)) AS present,
    if(store_id = present, '', '~' || store_id) AS history, store.target_of(host, target, history) AS merged
FROM exported_snapshots
GROUP BY host, target, store_id;

-- A snapshot is written last, so the rows of one that is missing are half an export.
CREATE OR REPLACE TEMP TABLE whole AS
SELECT host, target, store_id, snapshot_id, merged
FROM exported_snapshots JOIN latest USING (host, target, store_id)
WHERE (merged, snapshot_id) NOT IN (SELECT (target, snapshot_id) FROM store.snapshots);

CREATE OR REPLACE TEMP MACRO suffix_of(key, resource) AS
    if(resource = '' AND key[1] NOT IN (':', '['), '.' || key, key[len(resource) + 1:]);

INSERT INTO store.places SELECT merged, host, target, history FROM latest;
INSERT INTO store.targets SELECT merged, layout FROM latest WHERE merged NOT IN (SELECT target FROM store.targets);

INSERT INTO store.snapshots BY NAME
SELECT
    merged AS target, snapshot_id, changes, epoch_us(s.taken_at) AS taken_at, trigger,
    if(complete, epoch_us(s.taken_at), NULL) AS complete_from, duration_seconds AS duration, files_read, missed_changes,
    record_items, actual_items, greatest(record_items, actual_items) AS union_items, blind_spots, error, failed
FROM exported_snapshots s JOIN whole USING (host, target, store_id, snapshot_id);

INSERT INTO store.episodes BY NAME
SELECT
    merged AS target, snapshot_id, epoch_us(e.taken_at) AS taken_at, resource, suffix_of(key, resource) AS suffix,
    kind, severity, in_scope, record, actual, sensitive, '' AS record_token, '' AS actual_token, episode_id AS id,
    epoch_us(e.born_after) AS born_after, epoch_us(e.born_at) AS born_at, epoch_us(e.detected_at) AS detected_at,
    epoch_us(e.closed_at) AS closed_at, delay_basis, resolution, returned_from, returns
FROM exported_episodes e JOIN whole USING (host, target, store_id, snapshot_id)
WHERE (merged, snapshot_id, episode_id) NOT IN (SELECT (target, snapshot_id, id) FROM store.episodes);

INSERT INTO store.changes BY NAME
SELECT
    merged AS target, snapshot_id, epoch_us(c.taken_at) AS taken_at, 'actual' AS side, host, c.target AS name, resource,
    suffix_of(key, resource) AS suffix, previous,
    if(sensitive AND c.value = '(sensitive)', chr(0) || 'secret:', c.value) AS value
FROM exported_changes c JOIN whole USING (host, target, store_id, snapshot_id)
WHERE (merged, snapshot_id, resource, suffix_of(key, resource)) NOT IN (
    SELECT (target, snapshot_id, resource, suffix) FROM store.changes WHERE side = 'actual'
);

DROP TABLE latest;
DROP TABLE whole;
