// An open reservation.

import { create } from "@bufbuild/protobuf";
import { durationFromMs } from "@bufbuild/protobuf/wkt";

import { CommitRequestSchema, CommitResponseSchema } from "../gen/quotad/v1/quota_pb.js";
import { tagOf } from "./codec.js";
import { Refusal, Unavailable } from "./errors.js";
import { VERBS } from "./merger.js";

const RELEASE_PATIENCE_MS = 600_000;
const RENEWALS_PER_TTL = 3;
const { field } = CommitRequestSchema;
const [ID_TAG, MODEL_TAG, GROUP_TAG, CHANNEL_TAG] = [field.reservationId, field.model, field.group, field.channel].map(tagOf);
const IGNORE_EXTENDS_TAG = field.ignoreExtends.number << 3;

/** Reserve's answer is decoded into it. */
export class Hold {
  #sender;
  #open;
  #place = -1; // Among the open holds.
  #renewAt = 0;
  #ttlMs;
  #reserve;
  #model; // With the group and channel, that of the last Extend that was answered.
  #group;
  #channel;
  #used = false;
  #released = false;
  #refused;
  #firstCommit; // It dates every later one, which may become the same Charge.

  /** `open` is the list of the holds that are being kept alive. */
  constructor(sender, open, reserve, { model, group, channel }, ttlMs) {
    this.#sender = sender;
    this.#open = open;
    this.#reserve = reserve;
    this.#model = model;
    this.#group = group;
    this.#channel = channel;
    this.#ttlMs = ttlMs;
  }

  static keepAlive(hold) {
    hold.#renewAt = hold.#reserve.started + hold.#ttlMs / RENEWALS_PER_TTL;
    hold.#place = hold.#open.push(hold) - 1;
    return hold;
  }

  /** A hold that cannot be extended expires, and a Commit is still booked after that. */
  static renewDue(open) {
    const now = Date.now();
    for (const hold of open.filter((hold) => hold.#renewAt <= now)) {
      hold.#renewAt = now + hold.#ttlMs / RENEWALS_PER_TTL;
      hold.#extend({ ttlMs: hold.#ttlMs }).catch((error) => error instanceof Unavailable || hold.#letLapse());
    }
  }

  // These are bound, so that they can be passed around.
  get commit() {
    return (fields) => this.#commit(fields);
  }

  get release() {
    return () => this.#release();
  }

  get extend() {
    return (fields) => this.#extend(fields);
  }

  #commit(fields) {
    this.#used = true;
    this.#letLapse();
    return new Promise((resolve, reject) => {
      const { merger } = this.#sender;
      // An Extend may have run although its reply was lost, so the Commit names what the caller believes it used.
      const call = merger.encode(VERBS.commit, fields, (writer) => {
        writer.text(ID_TAG, this.reservationId);
        if (!fields.model) writer.text(MODEL_TAG, this.#model);
        if (!fields.group && this.#group) writer.text(GROUP_TAG, this.#group);
        if (!fields.channel && this.#channel) writer.text(CHANNEL_TAG, this.#channel);
        writer.varint(IGNORE_EXTENDS_TAG);
        writer.varint(1);
      });
      this.#firstCommit ??= call;
      if (this.#released || this.#refused) this.#carry(call).then(resolve, reject);
      else merger.submit(call, resolve, (failure) => this.#carry(call, failure).then(resolve, reject));
    });
  }

  async #release() {
    if (this.#used || this.#released) return;
    this.#released = true;
    this.#letLapse();
    const call = this.#sender.merger.encode(VERBS.release, { reservationId: this.reservationId });
    await this.#sender.merger.attempt(call).catch((failure) => this.#sender.retry(call, failure, RELEASE_PATIENCE_MS));
  }

  async #extend({ ttlMs, ...fields }) {
    const ttl = ttlMs === undefined ? fields.ttl : durationFromMs(ttlMs);
    const call = this.#sender.merger.encode(VERBS.extend, { ...fields, ttl, reservationId: this.reservationId });
    const answer = await this.#sender.merger.attempt(call).catch((failure) => this.#sender.retryUntilDeadline(call, failure));
    this.#model = fields.model || this.#model;
    this.#group = fields.group || this.#group;
    this.#channel = fields.channel || this.#channel;
    return answer;
  }

  #letLapse() {
    if (this.#place < 0) return;
    const last = this.#open.pop();
    if (last !== this) (this.#open[this.#place] = last).#place = this.#place;
    this.#place = -1;
  }

  async #carry(call, failure) {
    const parcel = this.#sender.courier.pack(call, this.#reserve, (this.#firstCommit.started ||= Date.now()));
    if (this.#released) parcel.becomeCharge();
    // Only the last Commit of a reservation is kept for the operator.
    const replaced = this.#refused;
    this.#refused = undefined;
    try {
      const receipt = await this.#sender.carry(parcel, failure);
      if (receipt.$typeName === CommitResponseSchema.typeName) return receipt;
      const { $typeName, ...charge } = receipt;
      return create(CommitResponseSchema, { ...charge, adjustmentQuota: charge.chargedQuota - this.heldQuota });
    } catch (error) {
      if (error instanceof Refusal) this.#refused = parcel;
      throw error;
    } finally {
      await replaced?.discard();
    }
  }
}
