-- The drift of the period by who made it.
SELECT
    changed_by.login AS login, changed_by.user AS "user", changed_by.program AS program,
    count(*) AS episodes, count(*) FILTER (closed_at IS NULL) AS open
FROM store.drift_between($targets, $since, $cutoff)
GROUP BY ALL
ORDER BY episodes DESC, login, "user", program
