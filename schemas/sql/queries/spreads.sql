-- Detection delay of what was found in the period, and the life of what was closed in it.
WITH measured AS (
    SELECT
        name,
        CASE
            WHEN name = 'close' THEN if(closed_at IS NULL, NULL, age_seconds)
            WHEN epoch_us(detected_at) >= $since AND (name = 'delay' OR in_scope) THEN detection_delay_seconds
        END AS seconds
    FROM (VALUES ('delay'), ('in_scope'), ('close')) measures (name)
    LEFT JOIN store.drift_between($targets, $since, $cutoff) ON true
)
SELECT
    name AS "of",
    count(seconds) AS count,
    avg(seconds) AS mean_seconds,
    median(seconds) AS median_seconds,
    quantile_cont(seconds, 0.95) AS p95_seconds,
    max(seconds) AS worst_seconds
FROM measured
GROUP BY name
