-- Each snapshot stands until the next one. Its quiet looks are taken to be evenly spread.
-- In a fleet, a target is blind too while its host is silent.
WITH steps AS (
    SELECT
        *,
        lead(taken_at, 1, greatest($until, held_until)) OVER w AS next_at,
        taken_at BETWEEN $since AND $cutoff AS is_inside
    FROM store.held_snapshots
    WHERE target IN (SELECT unnest($targets::VARCHAR[]))
    WINDOW w AS (PARTITION BY target ORDER BY taken_at)
), silences AS (
    SELECT target, taken_at, sum(store.overlap(greatest(taken_at, fell), least(next_at, heard), $since, $until)) AS silent
    FROM (
        SELECT unnest($silent_targets::VARCHAR[]) AS target, unnest($silent_from::BIGINT[]) AS fell, unnest($silent_to::BIGINT[]) AS heard
    )
    JOIN steps USING (target)
    WHERE fell < next_at AND heard > taken_at
    GROUP BY ALL
), spans AS (
    SELECT
        s.*,
        store.overlap(s.taken_at, next_at, $since, $until) AS stood,
        store.overlap(held_until, next_at, $since, $until) AS last_gap,
        store.overlap(s.taken_at, held_until, $since, $cutoff) AS held,
        coalesce(held / nullif(held_until - s.taken_at, 0), 0) AS share_inside,
        coalesce(silent, 0) AS silent
    FROM steps s
    LEFT JOIN silences USING (target, taken_at)
)
SELECT
    target,
    round(sum(is_inside::INTEGER + share_inside * coalesce(later.looks, 0)))::BIGINT AS snapshots,
    round(sum(if(is_inside, files_read, 0) + share_inside * coalesce(later.files_read, 0)))::BIGINT AS files_read,
    sum(CASE WHEN trigger = 'retire' THEN 0 WHEN blind_spots > 0 OR failed THEN stood ELSE silent END) / 1e6 AS blind_seconds,
    max(if(trigger = 'retire', 0, greatest(last_gap, least(held, coalesce(later.longest_gap, 0))))) / 1e6 AS longest_gap_seconds
FROM spans
GROUP BY target
ORDER BY blind_seconds DESC, target
