// Calls of QuotaService, repeated on each address in turn until one answers.

import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { anyUnpack, durationMs } from "@bufbuild/protobuf/wkt";
import { Client, Metadata, credentials, status } from "@grpc/grpc-js";

import { ErrorInfoSchema, RetryInfoSchema, StatusSchema } from "../gen/details_pb.js";

const ATTEMPT_MS = 2000;
const FIRST_PAUSE_MS = 10;
const LONGEST_PAUSE_MS = 300;
// The last two are what gRPC makes of a stream that was reset. quotad never refuses with them.
const UNANSWERED = [status.UNAVAILABLE, status.DEADLINE_EXCEEDED, status.CANCELLED, status.INTERNAL];

/** No address answered in time. */
export class Unavailable extends Error {}

/** quotad's answer that it did not do what was asked. `reason` is such as "INSUFFICIENT_QUOTA". */
export class Refusal extends Error {
  constructor(error, info, retry) {
    super(error.details);
    this.code = error.code;
    this.reason = info.reason;
    this.metadata = info.metadata;
    this.retryAfterMs = retry?.retryDelay && durationMs(retry.retryDelay);
  }
}

/** Reads the same variables as the Python SDK. Any of QUOTAD_CLIENT_* turns TLS on. */
export function optionsFromEnv(env = process.env) {
  const file = (path) => (path ? readFileSync(path) : undefined);
  const tls = {
    ca: file(env.QUOTAD_CLIENT_CA),
    cert: file(env.QUOTAD_CLIENT_CERT),
    key: file(env.QUOTAD_CLIENT_KEY || env.QUOTAD_CLIENT_CERT),
    serverName: env.QUOTAD_CLIENT_SERVER_NAME,
  };
  return {
    addresses: (env.QUOTAD_ADDRESS || "127.0.0.1:50051").split(",").map((address) => address.trim()),
    token: env.QUOTAD_TOKEN || file(env.QUOTAD_TOKEN_FILE)?.toString().trim(),
    tls: Object.values(tls).some(Boolean) ? tls : undefined,
  };
}

export class Connection {
  #clients;
  #current = 0; // The address that answered last.
  #metadata = new Metadata();

  constructor({ addresses, token, tls }) {
    if (!addresses?.length || addresses.includes("")) throw new Error("an address is missing: set QUOTAD_ADDRESS");
    if (!token) throw new Error("there is no token: set QUOTAD_TOKEN or QUOTAD_TOKEN_FILE");
    const security = tls ? credentials.createSsl(tls.ca, tls.key, tls.cert) : credentials.createInsecure();
    const options = {
      // gRPC's own backoff grows to two minutes, for which it would not notice a daemon that is back.
      "grpc.initial_reconnect_backoff_ms": 50,
      "grpc.max_reconnect_backoff_ms": 1000,
      // Without pings, a connection to a host that has vanished is kept for many minutes.
      "grpc.keepalive_time_ms": 10_000,
      "grpc.keepalive_timeout_ms": 10_000,
      ...(tls?.serverName && { "grpc.ssl_target_name_override": tls.serverName }),
    };
    this.#clients = addresses.map((address) => new Client(address, security, options));
    this.#metadata.set("authorization", `Bearer ${token}`);
  }

  /** Only for calls that are safe to repeat. It goes on until `deadline`, in epoch milliseconds, or `signal`. */
  async call(method, fields, deadline, signal) {
    const request = Buffer.from(toBinary(method.input, create(method.input, fields)));
    const first = this.#current;
    for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
      let cause;
      for (const step of this.#clients.keys()) {
        const index = (first + step) % this.#clients.length;
        const { error, reply } = await this.#attempt(this.#clients[index], method, request, deadline);
        if (!UNANSWERED.includes(error?.code)) {
          this.#current = index;
          if (error) throw asRefusal(error);
          return reply;
        }
        cause = error;
      }
      await sleep((pauseMs * (1 + Math.random())) / 2);
      if (Date.now() >= deadline || signal.aborted) throw new Unavailable(`quotad did not answer: ${cause.message}`, { cause });
    }
  }

  close() {
    for (const client of this.#clients) client.close();
  }

  #attempt(client, method, request, deadline) {
    return new Promise((resolve) => {
      client.makeUnaryRequest(
        `/${method.parent.typeName}/${method.name}`,
        (bytes) => bytes,
        (bytes) => fromBinary(method.output, bytes),
        request,
        this.#metadata,
        { deadline: Math.min(deadline, Date.now() + ATTEMPT_MS) },
        (error, reply) => resolve({ error, reply }),
      );
    });
  }
}

function asRefusal(error) {
  const [bytes] = error.metadata.get("grpc-status-details-bin");
  const details = bytes ? fromBinary(StatusSchema, bytes).details : [];
  const find = (schema) => details.map((detail) => anyUnpack(detail, schema)).find(Boolean);
  const info = find(ErrorInfoSchema);
  return info ? new Refusal(error, info, find(RetryInfoSchema)) : error;
}
