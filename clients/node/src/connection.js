// A client's addresses, which of them answered last, and retries over them.

import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { Client, Metadata, credentials } from "@grpc/grpc-js";

import { Unavailable, fromRpcError } from "./errors.js";

export { Refusal, Unavailable } from "./errors.js";

export const DEFAULT_TIMEOUT_MS = 10_000;
// A daemon that is frozen or cut off gives no error, so an attempt must end in time to try the next address.
const LONGEST_ATTEMPT_MS = 2000;
const FIRST_PAUSE_MS = 10;
const LONGEST_PAUSE_MS = 200;
// Of all the calls that are waiting, so that an outage does not take the gateway's CPU.
const RETRIES_PER_MS = 2;

const same = (bytes) => bytes;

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
    spool: env.QUOTAD_SPOOL,
    tls: Object.values(tls).some(Boolean) ? tls : undefined,
  };
}

export class Connection {
  current = 0; // The address that answered last.
  #clients;
  #attemptMs;
  #retrying = 0;
  #underWay = new Set();
  #metadata = new Metadata();

  constructor({ addresses, token, tls, timeoutMs = DEFAULT_TIMEOUT_MS }) {
    if (!addresses?.length || addresses.includes("")) throw new Error("an address is missing: set QUOTAD_ADDRESS");
    if (!token) throw new Error("there is no token: set QUOTAD_TOKEN or QUOTAD_TOKEN_FILE");
    const security = tls ? credentials.createSsl(tls.ca, tls.key, tls.cert) : credentials.createInsecure();
    const options = {
      "grpc.enable_http_proxy": 0, // $https_proxy is set for reaching providers, and must not see the token.
      "grpc.enable_retries": 0,
      "grpc.enable_channelz": 0,
      "grpc.use_local_subchannel_pool": 1,
      // gRPC's own backoff grows to two minutes, for which it would not notice a daemon that is back.
      "grpc.initial_reconnect_backoff_ms": 50,
      "grpc.max_reconnect_backoff_ms": 250,
      // Without pings, a connection to a host that has vanished is kept for many minutes.
      "grpc.keepalive_time_ms": 10_000,
      "grpc.keepalive_timeout_ms": 10_000,
      ...(tls?.serverName && { "grpc.ssl_target_name_override": tls.serverName }),
    };
    this.#clients = addresses.map((address) => new Client(address, security, options));
    this.#attemptMs = Math.min(LONGEST_ATTEMPT_MS, timeoutMs / addresses.length);
    this.#metadata.set("authorization", `Bearer ${token}`);
  }

  /** Only for calls that are safe to repeat. It goes on until `deadline`, in epoch milliseconds, or `signal`. */
  async call(method, fields, deadline, signal) {
    const request = Buffer.from(toBinary(method.input, create(method.input, fields)));
    const attempt = () => this.send(method, request, deadline);
    const goesOn = () => Date.now() < deadline && !signal?.aborted;
    return fromBinary(method.output, await attempt().catch((failure) => this.retry(failure, attempt, goesOn)));
  }

  /** One attempt, from bytes to bytes. */
  send(method, request, deadline = Infinity) {
    const index = this.current;
    return new Promise((resolve, reject) => {
      const path = `/${method.parent.typeName}/${method.name}`;
      const options = { deadline: Math.min(deadline, Date.now() + this.#attemptMs) };
      if (!this.#clients.length) throw new Unavailable("the client is closed");
      const call = this.#clients[index].makeUnaryRequest(path, same, same, request, this.#metadata, options, (error, reply) => {
        this.#underWay.delete(call);
        if (error) reject(this.note(fromRpcError(error), index));
        else resolve(reply);
      });
      this.#underWay.add(call);
    });
  }

  /** Calls that fail together move on by one address. An overloaded daemon is the active one, so they stay. */
  note(error, index) {
    if (error instanceof Unavailable && error.reason !== "OVERLOADED" && this.current === index) {
      this.current = (index + 1) % this.#clients.length;
    }
    return error;
  }

  /** Repeats `attempt` while `failure` says that there was no answer, and `goesOn()`. */
  async retry(failure, attempt, goesOn) {
    this.#retrying++;
    try {
      const again = () => failure instanceof Unavailable && this.#clients.length && goesOn();
      for (let failures = 1; again(); failures++) {
        const until = Date.now() + this.#pauseMs(failure, failures) * (1 + Math.random() / 2);
        while (Date.now() < until && again()) await sleep(Math.min(until - Date.now(), LONGEST_PAUSE_MS));
        if (!again()) break;
        try {
          return await attempt();
        } catch (error) {
          failure = error;
        }
      }
      throw failure;
    } finally {
      this.#retrying--;
    }
  }

  /** Calls that are under way fail as Unavailable. */
  close() {
    for (const call of this.#underWay) call.cancel();
    for (const client of this.#clients.splice(0)) client.close();
  }

  /** None while there is an address to try, and longer each time round them all. */
  #pauseMs(failure, failures) {
    const longestMs = Math.max(LONGEST_PAUSE_MS, this.#retrying / RETRIES_PER_MS);
    if (failure.reason === "OVERLOADED") return failure.retryAfterMs || longestMs;
    const rounds = failures / this.#clients.length;
    return Number.isInteger(rounds) ? Math.min(FIRST_PAUSE_MS * 2 ** (rounds - 1), longestMs) : 0;
  }
}
