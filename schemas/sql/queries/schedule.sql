-- Scans at a fixed period from each target's first snapshot, each reading as much as its largest complete look did.
WITH clocks AS (
    SELECT
        target,
        min(taken_at) AS origin,
        coalesce(max(files_read) FILTER (complete_from IS NOT NULL), 0)::BIGINT AS files
    FROM store.snapshots
    WHERE target IN (SELECT unnest($targets::VARCHAR[]))
    GROUP BY target
), found AS (
    SELECT
        origin + ceil((epoch_us(born_at) - origin) / $period)::BIGINT * $period AS next_scan,
        coalesce(epoch_us(closed_at) < next_scan, false) AS was_missed,
        (next_scan - epoch_us(born_at)) / 1e6 AS seconds
    FROM store.drift_between($targets, $since, $cutoff) JOIN clocks USING (target)
    WHERE born_after IS NOT NULL AND epoch_us(detected_at) >= $since
)
SELECT
    $every AS every,
    avg(seconds) FILTER (NOT was_missed) AS mean_delay_seconds,
    max(seconds) FILTER (NOT was_missed) AS worst_delay_seconds,
    count(*) FILTER (was_missed) AS missed,
    (SELECT sum(files * (1 + greatest(0, $until - greatest(origin, $since)) // $period))::BIGINT FROM clocks) AS files_read
FROM found
