// Reserve, then commit or release. billing.d.ts describes each call.

import { randomFillSync } from "node:crypto";

import { durationFromMs } from "@bufbuild/protobuf/wkt";

import { ChargeRequestSchema, QuotaService, ReserveRequestSchema } from "../gen/quotad/v1/quota_pb.js";
import { tagOf } from "./codec.js";
import { DEFAULT_TIMEOUT_MS } from "./connection.js";
import { Hold } from "./hold.js";
import { log as logToStderr } from "./log.js";
import { VERBS } from "./merger.js";
import { Sender } from "./sender.js";

export { ProviderUsageSchema, UsageFormat } from "../gen/quotad/v1/provider_usage_pb.js";
export { ServiceTier, UsageSchema } from "../gen/quotad/v1/usage_pb.js";
export { Refusal, Unavailable, optionsFromEnv } from "./connection.js";
export { log } from "./log.js";

const DEFAULT_TTL_MS = 600_000;
const RENEWAL_CHECK_MS = 250;
const DEFAULT_TTL = { ttl: durationFromMs(DEFAULT_TTL_MS) };
const RESERVE_ID_TAG = tagOf(ReserveRequestSchema.field.requestId);
const CHARGE_ID_TAG = tagOf(ChargeRequestSchema.field.requestId);

export class Billing {
  #sender;
  #open = [];
  #renewalTimer;

  constructor({ timeoutMs = DEFAULT_TIMEOUT_MS, log = logToStderr, ...options }) {
    this.#sender = new Sender({ ...options, timeoutMs, log });
    this.#renewalTimer = setInterval(Hold.renewDue, RENEWAL_CHECK_MS, this.#open).unref();
  }

  reserve(fields) {
    return new Promise((resolve, reject) => {
      const sender = this.#sender;
      const { ttlMs = DEFAULT_TTL_MS } = fields;
      const call = sender.merger.encode(VERBS.reserve, fields, (writer) => {
        if (!fields.requestId) writeNewId(writer, RESERVE_ID_TAG);
        VERBS.reserve.encode(writer, ttlMs === DEFAULT_TTL_MS ? DEFAULT_TTL : { ttl: durationFromMs(ttlMs) });
      });
      call.into = new Hold(sender, this.#open, call, fields, ttlMs);
      const opened = (hold) => resolve(Hold.keepAlive(hold));
      sender.merger.submit(call, opened, (failure) => {
        const free = (hold) => hold.release().catch(() => {});
        sender.retryUntilDeadline(call, failure, free).then(opened, reject);
      });
    });
  }

  charge(fields) {
    return new Promise((resolve, reject) => {
      const sender = this.#sender;
      const call = sender.merger.encode(VERBS.charge, fields, (writer) => fields.requestId || writeNewId(writer, CHARGE_ID_TAG));
      sender.merger.submit(call, resolve, (failure) => {
        sender.carry(sender.courier.pack(call, undefined, call.started), failure).then(resolve, reject);
      });
    });
  }

  quote(fields) {
    return this.#read(QuotaService.method.quote, fields);
  }

  balance(account, fields) {
    return this.#read(QuotaService.method.getBalance, { ...fields, account });
  }

  waitFor(settlement) {
    let timer;
    const late = new Promise((resolve) => (timer = setTimeout(resolve, this.#sender.timeoutMs)));
    return Promise.race([settlement, late.then(() => this.#sender.saveOverdue())]).finally(() => clearTimeout(timer));
  }

  close(graceMs = this.#sender.timeoutMs) {
    clearInterval(this.#renewalTimer);
    return this.#sender.close(graceMs);
  }

  #read(method, fields) {
    return this.#sender.track(this.#sender.connection.call(method, fields, Date.now() + this.#sender.timeoutMs));
  }
}

// An id is 22 random letters and digits of 6 bits each. They are drawn many at a time, as randomUUID does.
const ID_LENGTH = 22;
const ID_LETTERS = Buffer.from("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.");
const drawn = Buffer.alloc(256 * ID_LENGTH);
let spent = drawn.length;

function writeNewId(writer, tag) {
  if (spent === drawn.length) {
    randomFillSync(drawn);
    spent = 0;
  }
  writer.varint(tag);
  writer.varint(ID_LENGTH);
  writer.room(ID_LENGTH);
  for (let left = ID_LENGTH; left; left--) writer.buffer[writer.end++] = ID_LETTERS[drawn[spent++] & 0x3f];
}
