-- The sum of the gaps between snapshots that ended within $keep, and are ten times as long as the usual gap.
WITH times AS (
    SELECT taken_at FROM store.snapshots WHERE taken_at < $now
    UNION ALL
    SELECT $now
),
gaps AS (
    SELECT taken_at AS ended_at, taken_at - lag(taken_at) OVER (ORDER BY taken_at) AS length FROM times
),
usual AS (
    SELECT coalesce(quantile_disc(length, 0.9), 0) AS length FROM (FROM gaps ORDER BY length DESC NULLS LAST OFFSET 1)
)
SELECT coalesce(sum(gaps.length), 0)::BIGINT
FROM gaps, usual
WHERE ended_at > $now - $keep AND gaps.length > greatest($shortest, 10 * usual.length)
