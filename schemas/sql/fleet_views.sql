-- The views of a fleet that are made of the large tables. They have the columns of views.sql, after `host`.

CREATE VIEW changes AS
SELECT
    host, name AS target, snapshot_id, make_timestamptz(taken_at) AS taken_at,
    store.key_of(resource, suffix) AS key, resource, store.attribute_of(suffix) AS attribute,
    store.kind_of_change(c.previous, c.value) AS change, store.shown(c.previous) AS previous, store.shown(c.value) AS value,
    store.is_secret(c.value) OR store.is_secret(c.previous) AS sensitive,
    change_set, store.actor_of(c.changed_by) AS changed_by, diff
FROM store.all_changes c ANTI JOIN store.shared_snapshots USING (target, snapshot_id)
WHERE side = 'actual';

-- Unlike one host's, this is one aggregation and no join, so that a filter on the host or the key reaches the files.
CREATE MACRO store.fleet_state(of_side, until) AS TABLE
WITH last_rows AS (
    SELECT
        host, name, target, resource, suffix,
        arg_max_null(value, snapshot_id) FILTER (in_state IS NULL) AS of_item,
        coalesce(of_item, arg_max_null(value, snapshot_id) FILTER (in_state)) AS last_value,
        if(of_item IS NULL, max(taken_at) FILTER (in_state), max(taken_at) FILTER (in_state IS NULL)) AS taken_at
    FROM (FROM store.changes UNION ALL BY NAME FROM store.field_states) r
    WHERE side = of_side AND r.taken_at <= until
    GROUP BY host, name, target, resource, suffix
)
SELECT
    i.host, i.name AS target, store.key_of(i.resource, i.suffix) AS key, i.resource,
    store.attribute_of(i.suffix) AS attribute, store.shown(last_value) AS value, store.is_secret(last_value) AS sensitive,
    make_timestamptz(i.taken_at) AS since
FROM last_rows i ANTI JOIN store.out_of_force(until) gone ON gone.target = i.target
WHERE last_value IS NOT NULL;

CREATE VIEW current_state AS FROM store.fleet_state('actual', store.forever());

CREATE MACRO state_at(target_name, "time") AS TABLE
SELECT s.* FROM store.fleet_state('actual', epoch_us("time"::TIMESTAMPTZ)) s WHERE s.target = target_name;

CREATE MACRO record_at(target_name, "time") AS TABLE
SELECT s.* FROM store.fleet_state('record', epoch_us("time"::TIMESTAMPTZ)) s WHERE s.target = target_name;
