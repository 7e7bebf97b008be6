// The `owner` column holds a token: a random session id followed by the number of the session's last write.
// Every statement is idempotent, and one that arrives after a later write of its session has no effect.

import { QUERY_TIMEOUT_MS } from './pool.ts';

/** The lock serializes creation: concurrent statements can fail despite IF NOT EXISTS. */
export const CREATE_TABLES = `
  SELECT pg_advisory_xact_lock(hashtext('rx_activity_checkpoints'));
  CREATE TABLE IF NOT EXISTS rx_activity_checkpoints (
    id bytea PRIMARY KEY, key text NOT NULL, owner uuid NOT NULL
  );
  CREATE TABLE IF NOT EXISTS rx_activity_records (
    checkpoint bytea, name text COLLATE "C", text text NOT NULL, PRIMARY KEY (checkpoint, name)
  )`;

/** Waits for the previous owner's write in progress, which holds a lock on the row. */
export const CLAIM = `
  INSERT INTO rx_activity_checkpoints AS stored (id, owner, key) VALUES ($1, $2, $4)
  ON CONFLICT (id) DO UPDATE SET owner = excluded.owner WHERE stored.owner NOT BETWEEN $2 AND $3`;

export const COUNT_BYTES = `
  SELECT sum(octet_length(name) + octet_length(text)) AS byte_count FROM rx_activity_records WHERE checkpoint = $1`;

export const READ = 'SELECT name, text FROM rx_activity_records WHERE checkpoint = $1';

/** The timeout releases the key's row lock if the client disappears between two statements. */
export const BEGIN_WRITE = `BEGIN; SET LOCAL idle_in_transaction_session_timeout = ${QUERY_TIMEOUT_MS}`;

/** Returns a row only to the owner. Forces a synchronous commit even if `synchronous_commit` is off. */
export const WRITE = `
  WITH owned AS (
    UPDATE rx_activity_checkpoints SET owner = $3 WHERE id = $1 AND owner BETWEEN $2 AND $3 RETURNING id
  ), removed AS (
    DELETE FROM rx_activity_records
    WHERE checkpoint = $1 AND name = ANY ($4::text[]) AND EXISTS (SELECT FROM owned)
  ), put AS (
    INSERT INTO rx_activity_records (checkpoint, name, text)
    SELECT id, name, text FROM owned, unnest($5::text[], $6::text[]) AS changes (name, text)
    ON CONFLICT (checkpoint, name) DO UPDATE SET text = excluded.text
  )
  SELECT CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
  FROM owned`;

/** Deletes the key's row if it has no records. */
export const RELEASE = `
  DELETE FROM rx_activity_checkpoints WHERE id = $1 AND owner BETWEEN $2 AND $3
  AND NOT EXISTS (SELECT FROM rx_activity_records WHERE checkpoint = $1)`;
