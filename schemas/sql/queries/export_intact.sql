-- The snapshot and the event after which nothing has been pruned.
SELECT
    (SELECT coalesce(max(snapshot_id), 0) FROM store.snapshots WHERE taken_at <= (SELECT max(horizon) FROM store.prunings)),
    (SELECT coalesce(greatest(max(id) FILTER (happened_at < (SELECT max(horizon) FROM store.prunings)), min(id) - 1), 0) FROM store.audit)
