-- What a store needs beyond a host's tables to hold many hosts, and their earlier histories.
-- There `target` tells one target of one history from all others, and store.places says which that is.

CREATE TABLE store.places (
    target VARCHAR NOT NULL,
    host VARCHAR NOT NULL,
    name VARCHAR NOT NULL,      -- The target's name on its host.
    history VARCHAR NOT NULL    -- Empty for the host's present history, and else `~` and the history's id.
);

CREATE MACRO store.target_of(host, name, history) AS host || '/' || name || history;

-- A user's query may read these two straight from the files, where a filter on either column spares whole files.
ALTER TABLE store.changes ADD COLUMN host VARCHAR;
ALTER TABLE store.changes ADD COLUMN name VARCHAR;
ALTER TABLE store.fields ADD COLUMN host VARCHAR;
ALTER TABLE store.fields ADD COLUMN name VARCHAR;

-- The targets of hosts that have an earlier history.
CREATE VIEW store.relatives AS
SELECT DISTINCT target, host, history, (host, name) AS place, history <> '' AS is_earlier
FROM store.places SEMI JOIN store.targets USING (target)
QUALIFY bool_or(history <> '') OVER (PARTITION BY host);

CREATE TABLE store.retired (host VARCHAR, retired_at BIGINT);
CREATE TABLE store.ended (target VARCHAR, snapshot_id BIGINT, ended_at BIGINT);
CREATE TABLE store.shared_snapshots (target VARCHAR, snapshot_id BIGINT);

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
