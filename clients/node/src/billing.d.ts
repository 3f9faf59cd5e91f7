// Amounts and counts are BigInts, since a Number cannot hold every 64-bit integer.

import type { DescMessage, MessageInitShape } from "@bufbuild/protobuf";

import type * as quota from "../gen/quotad/v1/quota_pb.js";

export { ProviderUsageSchema, UsageFormat, type ProviderUsage } from "../gen/quotad/v1/provider_usage_pb.js";
export { ServiceTier, UsageSchema, type Usage } from "../gen/quotad/v1/usage_pb.js";

/** The fields of a request, less those that the client fills in. */
type Fields<Schema extends DescMessage, Filled extends string = never> = Omit<
  Extract<MessageInitShape<Schema>, { $typeName?: undefined }>,
  Filled
>;

export type Log = (level: "WARN" | "ERROR", message: string, fields: Record<string, string>) => void;

export interface Options {
  /** HOST:PORT or unix:PATH, in order of preference. */
  addresses: string[];
  token: string | undefined;
  /** PEM. Leave it out for plaintext. */
  tls?: { ca?: Uint8Array; cert?: Uint8Array; key?: Uint8Array; serverName?: string } | undefined;
  /** How long a Reserve, Extend or read may take, retries included. The default is 10,000. */
  timeoutMs?: number | undefined;
  /** Where charges wait while quotad does not answer. The default is $QUOTAD_SPOOL, or ~/.local/state/quotad/spool. */
  spool?: string | undefined;
  /** Hears of charges that were not booked. The default writes JSON to stderr. */
  log?: Log;
}

/** Reads QUOTAD_ADDRESS, QUOTAD_TOKEN or QUOTAD_TOKEN_FILE, QUOTAD_SPOOL and QUOTAD_CLIENT_*. */
export function optionsFromEnv(env?: Record<string, string | undefined>): Options;

export const log: Log;

/** No address answered in time. */
export class Unavailable extends Error {}

/** quotad's answer that it did not do what was asked. */
export class Refusal extends Error {
  /** The gRPC status code. */
  code: number;
  /** Such as "INSUFFICIENT_QUOTA". */
  reason: string;
  metadata: Record<string, string>;
  retryAfterMs: number | undefined;
}

/** Reserve's answer. The hold is extended until it is settled, so call `release` in a `finally`. */
export interface Hold extends quota.ReserveResponse {
  /** Books the usage, by Charge if the hold was released. It resolves once quotad has answered, however long that takes. */
  commit(fields: Fields<typeof quota.CommitRequestSchema, "reservationId" | "ignoreExtends">): Promise<quota.CommitResponse>;
  /** Frees the hold. It does nothing after a commit, even a refused one. */
  release(): Promise<void>;
  /** Moves the hold to another model or group, or raises its estimate. */
  extend(fields: Fields<typeof quota.ExtendRequestSchema, "reservationId" | "ttl"> & { ttlMs?: number }): Promise<quota.ExtendResponse>;
}

/** Make one for the process, so that its calls merge. */
export class Billing {
  constructor(options: Options);
  /** Holds the price of an estimate, or throws. */
  reserve(fields: Fields<typeof quota.ReserveRequestSchema, "ttl"> & { ttlMs?: number }): Promise<Hold>;
  /** Books usage or a fee that had no hold. It resolves once quotad has answered, however long that takes. */
  charge(fields: Fields<typeof quota.ChargeRequestSchema>): Promise<quota.ChargeResponse>;
  /** Prices usage and changes nothing. */
  quote(fields: Fields<typeof quota.QuoteRequestSchema>): Promise<quota.QuoteResponse>;
  balance(account: string, fields?: Fields<typeof quota.GetBalanceRequestSchema, "account">): Promise<quota.GetBalanceResponse>;
  /** Waits for a commit, charge or release. After `timeoutMs` it gives undefined, with any charge safe in the spool. */
  waitFor<T>(settlement: Promise<T>): Promise<T | undefined>;
  /** Waits up to `graceMs` for the retries. It throws if it then leaves a charge in the spool. */
  close(graceMs?: number): Promise<void>;
}
