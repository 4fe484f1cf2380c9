-- Each snapshot stands until the next one.
WITH spans AS (
    SELECT
        *,
        if(trigger = 'retire', 0, greatest(0,
            lead(taken_at, 1, $until) OVER (PARTITION BY target ORDER BY taken_at) - greatest(taken_at, $since)
        )) / 1e6 AS seconds
    FROM store.snapshots
    WHERE target IN (SELECT unnest($targets::VARCHAR[]))
)
SELECT
    target,
    count(*) FILTER (taken_at >= $since) AS snapshots,
    coalesce(sum(files_read) FILTER (taken_at >= $since), 0)::BIGINT AS files_read,
    coalesce(sum(seconds) FILTER (blind_spots > 0 OR failed), 0) AS blind_seconds,
    max(seconds) AS longest_gap_seconds
FROM spans
GROUP BY target
ORDER BY blind_seconds DESC, target
