SELECT day, sum(open_total)::BIGINT AS open_total, sum(open_in_scope)::BIGINT AS open_in_scope
FROM drift_daily
WHERE target IN (SELECT unnest($targets::VARCHAR[]))
    AND day BETWEEN make_timestamp($first_day::BIGINT)::DATE AND make_timestamp($until::BIGINT)::DATE
GROUP BY day
ORDER BY day
