// What the client throws, and how a gRPC error or a Batch's status becomes one of those.

import { create, fromBinary } from "@bufbuild/protobuf";
import { anyUnpack, durationMs } from "@bufbuild/protobuf/wkt";
import { status as code } from "@grpc/grpc-js";

import { ErrorInfoSchema, RetryInfoSchema, StatusSchema as DetailsSchema } from "../gen/details_pb.js";
import { StatusSchema } from "../gen/quotad/v1/errors_pb.js";

// gRPC reports a connection that breaks during a call as any of these.
const UNANSWERED = [code.UNAVAILABLE, code.DEADLINE_EXCEEDED, code.CANCELLED, code.INTERNAL, code.UNKNOWN];

/** No address answered in time. */
export class Unavailable extends Error {}

/** quotad's answer that it did not do what was asked. `reason` is such as "INSUFFICIENT_QUOTA". */
export class Refusal extends Error {}

export function fromStatus({ code, message, reason, metadata, retryDelay }) {
  const kind = UNANSWERED.includes(code) ? Unavailable : reason ? Refusal : Error;
  const error = new kind(kind === Unavailable ? `quotad did not answer: ${message}` : message);
  return Object.assign(error, { code, reason, metadata, retryAfterMs: retryDelay && durationMs(retryDelay) });
}

export function fromRpcError(error) {
  const [bytes] = error.metadata?.get("grpc-status-details-bin") ?? [];
  const details = bytes ? fromBinary(DetailsSchema, bytes).details : [];
  const find = (schema) => details.map((detail) => anyUnpack(detail, schema)).find(Boolean) ?? {};
  const { reason, metadata } = find(ErrorInfoSchema);
  const { retryDelay } = find(RetryInfoSchema);
  return fromStatus(create(StatusSchema, { code: error.code, message: error.details, reason, metadata, retryDelay }));
}
