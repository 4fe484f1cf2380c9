-- The sum of the gaps between looks that ended within $keep, and are ten times as long as the usual gap.
WITH times AS (
    SELECT taken_at, least(held_until, $now) AS held_until FROM store.held_snapshots WHERE taken_at < $now
    UNION ALL
    SELECT $now, $now
),
gaps AS (
    SELECT taken_at AS ended_at, taken_at - least(taken_at, seen_until) AS length
    FROM (
        SELECT taken_at, max(held_until) OVER (ORDER BY taken_at ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS seen_until
        FROM times
    )
    WHERE seen_until IS NOT NULL
),
usual AS (
    SELECT coalesce(quantile_disc(length, 0.9), 0) AS length FROM (FROM gaps ORDER BY length DESC OFFSET 1)
)
SELECT coalesce(sum(gaps.length), 0)::BIGINT
FROM gaps, usual
WHERE ended_at > $now - $keep AND gaps.length > greatest($shortest, 10 * usual.length)
