-- An exported row is never changed, so the looks that come after a snapshot are left out.
SELECT s.* EXCLUDE (held_until, looks), t.layout, raw.failed, m.store_id
FROM snapshots s
JOIN store.snapshots raw USING (target, snapshot_id)
JOIN store.targets t USING (target)
CROSS JOIN store.meta m
