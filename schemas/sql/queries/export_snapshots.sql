SELECT s.*, t.layout, raw.failed, m.store_id
FROM snapshots s
JOIN store.snapshots raw USING (target, snapshot_id)
JOIN store.targets t USING (target)
CROSS JOIN store.meta m
