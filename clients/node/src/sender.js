// Gets calls to a daemon. The Merger makes each attempt, and this decides what follows a failure.

import { setTimeout as sleep } from "node:timers/promises";

import { Connection } from "./connection.js";
import { Courier } from "./courier.js";
import { Unavailable } from "./errors.js";
import { Merger } from "./merger.js";

const SWEEP_EVERY_MS = 1000;
const POLL_MS = 2;

export class Sender {
  #work = new Set(); // What `close` waits for.
  #sweepTimer;
  #closed = false;
  #abandoned = 0;

  constructor(options) {
    this.timeoutMs = options.timeoutMs;
    this.connection = new Connection(options);
    this.merger = new Merger(this.connection, this.timeoutMs);
    this.courier = new Courier(this.connection, this.merger, options);
    this.#sweep();
  }

  /** Retries a call whose first attempt failed, until `patienceMs` after it began. */
  retry(call, failure, patienceMs) {
    const attempt = () => this.merger.attempt(call);
    return this.track(this.connection.retry(failure, attempt, () => Date.now() < call.started + patienceMs));
  }

  /** Throws at the deadline even if an attempt is under way. `unclaimed` then gets its answer. */
  retryUntilDeadline(call, failure, unclaimed) {
    if (!(failure instanceof Unavailable)) return Promise.reject(failure);
    const retrying = this.retry(call, failure, this.timeoutMs);
    return new Promise((resolve, reject) => {
      const timer = setTimeout(
        () => {
          reject(failure);
          retrying.then(unclaimed, () => {});
        },
        call.started + this.timeoutMs - Date.now(),
      );
      retrying.then(resolve, reject).finally(() => clearTimeout(timer));
    });
  }

  /** Settles once quotad has answered, or the client has closed with the parcel on disk. */
  carry(parcel, failure) {
    const delivery = this.courier.deliver(parcel, failure).catch((error) => {
      if (error instanceof Unavailable) {
        this.#abandoned++;
        parcel.report(error.message);
      }
      throw error;
    });
    return this.track(delivery);
  }

  /** Resolves once every Commit and Charge that has been without an answer for the timeout is on disk. */
  async saveOverdue() {
    const overdue = Date.now() - this.timeoutMs + POLL_MS;
    while (this.merger.hasCallsFrom(overdue)) await sleep(POLL_MS);
    await Promise.all([...this.courier.own.values()].map((parcel) => parcel.save()));
  }

  track(work) {
    const forget = () => this.#work.delete(work);
    this.#work.add(work);
    work.then(forget, forget);
    return work;
  }

  async close(graceMs) {
    this.#closed = true;
    clearTimeout(this.#sweepTimer);
    await this.#untilIdle(Date.now() + graceMs);
    this.connection.close();
    await this.#untilIdle(Infinity);
    const count = this.#abandoned;
    if (count) throw new Error(`${count} charges were not delivered: see the log, and ${this.courier.spool.pending}`);
  }

  async #untilIdle(deadline) {
    do await sleep(POLL_MS); // An answer may lead to another call.
    while ((this.#work.size || !this.merger.isIdle) && Date.now() < deadline);
  }

  async #sweep() {
    const more = await this.track(this.courier.sweep(Date.now() + this.timeoutMs));
    if (!this.#closed) this.#sweepTimer = setTimeout(() => this.#sweep(), more ? 0 : SWEEP_EVERY_MS).unref();
  }
}
