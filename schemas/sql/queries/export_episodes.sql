-- One row each time an episode opens, changes or closes, because an exported row is never changed.
SELECT
    target, snapshot_id, make_timestamptz(taken_at) AS taken_at, id AS episode_id,
    store.key_of(resource, suffix) AS key, resource, store.attribute_of(suffix) AS attribute,
    kind, severity, in_scope, record, actual, sensitive,
    make_timestamptz(e.born_after) AS born_after,
    make_timestamptz(e.born_at) AS born_at,
    make_timestamptz(e.detected_at) AS detected_at,
    make_timestamptz(e.closed_at) AS closed_at,
    store.delay_of(delay_basis, e.born_after, e.born_at, e.detected_at) AS detection_delay_seconds,
    delay_basis, resolution, returned_from, returns, store_id
FROM store.episodes e CROSS JOIN store.meta
WHERE kind <> 'pending'
