-- What a merged store needs to keep a host's histories apart. A target of an earlier one is named host/target~id.

CREATE MACRO store.place_of(target) AS regexp_replace(target, '~[0-9a-f_]+$', '');
CREATE MACRO store.is_earlier(target) AS target <> store.place_of(target);
CREATE MACRO store.host_of(target) AS regexp_replace(target, '/[^/]*$', '');

-- The targets of hosts that have an earlier history.
CREATE VIEW store.relatives AS
SELECT DISTINCT target, store.host_of(target) AS host, store.place_of(target) AS place, store.is_earlier(target) AS is_earlier
FROM store.targets
QUALIFY bool_or(store.is_earlier(target)) OVER (PARTITION BY store.host_of(target));

CREATE TABLE store.retired (host VARCHAR, retired_at BIGINT);
CREATE TABLE store.ended (target VARCHAR, snapshot_id BIGINT, ended_at BIGINT);
CREATE TABLE store.shared_changes (target VARCHAR, snapshot_id BIGINT, key VARCHAR);

-- The targets that do not speak for their host at a time: their history has ended, or another has a later snapshot.
CREATE MACRO store.out_of_force(until) AS TABLE
SELECT target FROM store.ended WHERE ended_at <= until
UNION
SELECT target FROM store.relatives
WHERE target NOT IN (
    SELECT arg_max(target, (taken_at, NOT is_earlier))
    FROM store.snapshots JOIN store.relatives USING (target)
    WHERE taken_at <= until
    GROUP BY place
);
