-- Ends each earlier history when its host's next snapshot was taken, or when the host was retired.
-- What was open in it is no longer managed from then on, as when a target leaves the config.

INSERT INTO store.ended
WITH looks AS (
    SELECT target, host, history, is_earlier, snapshot_id, taken_at FROM store.snapshots JOIN store.relatives USING (target)
), last_looks AS (
    SELECT
        target, host, max(snapshot_id) AS snapshot_id,
        max(max(taken_at)) OVER (PARTITION BY host, history) AS taken_at
    FROM looks
    WHERE is_earlier
    GROUP BY target, host, history
)
SELECT l.target, l.snapshot_id + 1, coalesce(following.taken_at, greatest(r.retired_at, l.taken_at + 1))
FROM last_looks l
ASOF LEFT JOIN looks following ON following.host = l.host AND following.taken_at > l.taken_at
LEFT JOIN store.retired r ON r.host = l.host;

INSERT INTO store.episodes BY NAME
SELECT e.* REPLACE (d.snapshot_id AS snapshot_id, d.ended_at AS taken_at, d.ended_at AS closed_at, 'unmanaged' AS resolution)
FROM store.open_episodes e JOIN store.ended d USING (target);

INSERT INTO store.blindness BY NAME
SELECT b.* REPLACE (d.snapshot_id AS snapshot_id, d.ended_at AS taken_at, d.ended_at AS ended_at)
FROM store.blindness b JOIN store.ended d USING (target)
QUALIFY max(b.ended_at) OVER (PARTITION BY b.target, side, scope, since) IS NULL;

INSERT INTO store.snapshots BY NAME
SELECT
    target, snapshot_id, ended_at AS taken_at, 'retire' AS trigger, 0 AS changes, 0 AS duration, 0 AS files_read,
    0 AS missed_changes, 0 AS record_items, 0 AS actual_items, 0 AS union_items, 0 AS blind_spots, false AS failed
FROM store.ended;
