-- Distinct items that were reverted in the period, and those of them that came back.
WITH drift AS (FROM store.drift_between($targets, $since, $cutoff))
SELECT
    count(DISTINCT (earlier.target, earlier.key)) AS reverted,
    count(DISTINCT (earlier.target, earlier.key)) FILTER (later.episode_id IS NOT NULL) AS came_back,
    came_back / nullif(reverted, 0) AS share
FROM drift earlier
LEFT JOIN drift later ON later.target = earlier.target AND later.returned_from = earlier.episode_id
WHERE earlier.resolution = 'reverted'
