// Reserve, then commit or release. Amounts and counts are BigInts, since a Number cannot hold every 64-bit integer.

import { randomUUID } from "node:crypto";

import { create, toJsonString } from "@bufbuild/protobuf";
import { durationFromMs } from "@bufbuild/protobuf/wkt";

import { OperationSchema, QuotaService } from "../gen/quotad/v1/quota_pb.js";
import { Connection, Unavailable } from "./connection.js";

const MINUTE_MS = 60_000;
// How long each call is retried. A Commit's is the daemon's default --late-commit.
const COMMIT_PATIENCE_MS = 24 * 60 * MINUTE_MS;
const RELEASE_PATIENCE_MS = 10 * MINUTE_MS;

export function log(level, msg, fields) {
  console.error(JSON.stringify({ time: new Date(), level, msg, ...fields }));
}

export class Billing {
  #connection;
  #timeoutMs;
  #calls = new Set();
  #givingUp = new AbortController();
  #abandoned = 0;

  /** `timeoutMs` is how long a Reserve may take, retries included. The rest are as `optionsFromEnv` gives them. */
  constructor({ timeoutMs = 10_000, ...options }) {
    this.#connection = new Connection(options);
    this.#timeoutMs = timeoutMs;
  }

  /**
   * Holds the price of an estimate, or throws. The hold is extended until it is settled, so call `release` in a
   * `finally`: it does nothing after a `commit`. Both resolve once quotad has answered, however long that takes.
   */
  async reserve({ ttlMs = 10 * MINUTE_MS, ...fields }) {
    const ttl = durationFromMs(ttlMs);
    const hold = await this.#call("reserve", { requestId: randomUUID(), ...fields, ttl }, this.#timeoutMs);
    const { reservationId } = hold;
    // If an Extend fails the hold expires, and a Commit is still booked after that.
    const extend = () => this.#call("extend", { reservationId, ttl }, this.#timeoutMs).catch(() => {});
    const keepAlive = setInterval(extend, ttlMs / 3).unref();
    let settled = false;
    const settle = () => {
      clearInterval(keepAlive);
      settled = true;
    };
    return {
      ...hold,
      commit: (used) => {
        settle();
        return this.#commit({ ...used, reservationId });
      },
      release: async () => {
        if (settled) return;
        settle();
        await this.#call("release", { reservationId }, RELEASE_PATIENCE_MS);
      },
    };
  }

  /** Waits for a commit or release, but no longer than `timeoutMs`. It goes on being retried after that. */
  waitFor(settlement) {
    let timer;
    const late = new Promise((resolve) => (timer = setTimeout(resolve, this.#timeoutMs)));
    return Promise.race([settlement, late]).finally(() => clearTimeout(timer));
  }

  /** Waits up to `graceMs` for the calls that are being retried, and throws if it then gives up on a charge. */
  async close(graceMs) {
    const timer = setTimeout(() => this.#givingUp.abort(), graceMs);
    do {
      await Promise.allSettled(this.#calls);
      await new Promise(setImmediate); // An answer may lead to another call.
    } while (this.#calls.size);
    clearTimeout(timer);
    this.#connection.close();
    if (this.#abandoned) throw new Error(`${this.#abandoned} charges were not delivered: the log has them`);
  }

  async #commit(value) {
    try {
      return await this.#call("commit", value, COMMIT_PATIENCE_MS);
    } catch (error) {
      if (error instanceof Unavailable) this.#abandoned += 1;
      const operation = toJsonString(OperationSchema, create(OperationSchema, { request: { case: "commit", value } }));
      log("ERROR", "a charge was not booked", { error: error.message, operation });
      throw error;
    }
  }

  #call(name, fields, patienceMs) {
    const call = this.#connection.call(QuotaService.method[name], fields, Date.now() + patienceMs, this.#givingUp.signal);
    this.#calls.add(call);
    return call.finally(() => this.#calls.delete(call));
  }
}
