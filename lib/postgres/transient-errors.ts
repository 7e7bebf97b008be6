import { getErrorProperty } from '../util/error-property.ts';

/** SQLSTATE codes, from appendix A of the PostgreSQL manual. Class 08, connection exception, is matched whole. */
const TRANSIENT_SQLSTATES = [
  '25006', // read_only_sql_transaction: the connection is to a standby during a failover
  '25P03', // idle_in_transaction_session_timeout
  '40001', // serialization_failure
  '40P01', // deadlock_detected
  '53300', // too_many_connections
  '55P03', // lock_not_available
  '57014', // query_canceled, which includes statement_timeout
  '57P01', // admin_shutdown
  '57P02', // crash_shutdown
  '57P03', // cannot_connect_now
  '57P05', // idle_session_timeout
];

/** A Unix socket's path (ENOENT) and a container's host name (ENOTFOUND) disappear during a restart. */
const TRANSIENT_SYSTEM_CODE =
  /^(ECONN(REFUSED|RESET|ABORTED)|EPIPE|ETIMEDOUT|E(HOST|NET)(UNREACH|DOWN)|EAI_AGAIN|ENOTFOUND|ENOENT)$/;

/** `pg` and `pg-pool` give these errors no code. */
const TRANSIENT_MESSAGE =
  /^(Connection terminated|timeout expired|timeout exceeded when trying to connect|Query read timeout|Client has encountered a connection error)/;

export function isTransientError(error: unknown): boolean {
  const code = getErrorProperty(error, 'code');
  if (typeof code !== 'string') return TRANSIENT_MESSAGE.test((error as Error).message);
  return code.startsWith('08') || TRANSIENT_SQLSTATES.includes(code) || TRANSIENT_SYSTEM_CODE.test(code);
}
