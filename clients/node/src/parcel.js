// A Commit or Charge that was not booked at its first attempt, and its copy in the spool.

import { randomBytes } from "node:crypto";

import { create, toJsonString } from "@bufbuild/protobuf";
import { reflect } from "@bufbuild/protobuf/reflect";
import { durationFromMs, durationMs, timestampFromMs, timestampMs } from "@bufbuild/protobuf/wkt";

import { StatusSchema } from "../gen/quotad/v1/errors_pb.js";
import { ChargeRequestSchema, CommitRequestSchema, OperationSchema, ReserveRequestSchema } from "../gen/quotad/v1/quota_pb.js";
import { SpoolEntrySchema } from "../gen/quotad/v1/spool_pb.js";
import { withoutContent } from "./content.js";
import { FORMAT } from "./spool.js";

// What an entry states if its date is missing or impossible: only an id that the ledger knows gets an answer.
const UNKNOWN_AGE_MS = 10 * 365 * 86_400_000;
const CLOCK_SLACK_MS = 60_000;
const LONGEST_TAG = 1024; // The daemon keeps less, and marks the receipt.

export function newEntry(operation, reserve, firstAttemptMs, ledgerId, tokenDigest) {
  const { case: verb, value: request } = operation.request;
  if (verb === "charge") {
    ledgerId = request.ledgerId ||= ledgerId;
    if (request.age) firstAttemptMs -= durationMs(request.age);
    request.age = undefined;
  }
  if (request.used.case === "providerUsage") request.used.value.json = withoutContent(request.used.value.json);
  for (const [key, value] of Object.entries(request.tags)) request.tags[key] = value.slice(0, LONGEST_TAG).toWellFormed();
  operation.firstAttemptTime = timestampFromMs(firstAttemptMs);
  return create(SpoolEntrySchema, { format: FORMAT, operation, reserve, ledgerId, tokenDigest });
}

export class Parcel {
  #spool;
  #log;
  #saved;

  /** `name` is that of an entry that is in the spool already. */
  constructor(spool, log, entry, name) {
    this.#spool = spool;
    this.#log = log;
    this.#saved = name && Promise.resolve();
    this.entry = entry;
    this.name = name ?? `${Date.now()}-${randomBytes(8).toString("hex")}`;
  }

  /** The verb's name, and the fields to send now. */
  request() {
    const { request, firstAttemptTime } = this.entry.operation;
    if (request.case === "commit") return ["commit", request.value];
    const ageMs = firstAttemptTime ? Date.now() - timestampMs(firstAttemptTime) : -Infinity;
    const age = durationFromMs(ageMs < -CLOCK_SLACK_MS ? UNKNOWN_AGE_MS : Math.max(ageMs, 0));
    return ["charge", { ...request.value, age, ledgerId: request.value.ledgerId || this.entry.ledgerId }];
  }

  /**
   * For a Commit whose hold was released. The Charge takes each field that it has in common with the Reserve or the
   * Commit. Every client makes the same one, so it books once.
   */
  becomeCharge() {
    const { operation, reserve } = this.entry;
    if (operation.request.case !== "commit" || !reserve?.account) return false;
    const commit = operation.request.value;
    const charge = reflect(ChargeRequestSchema);
    for (const source of [reflect(ReserveRequestSchema, reserve), reflect(CommitRequestSchema, commit)]) {
      for (const field of source.fields) {
        const same = ChargeRequestSchema.field[field.localName];
        if (same && source.isSet(field) && field.fieldKind !== "map") charge.set(same, source.get(field));
      }
    }
    Object.assign(charge.message, { requestId: `late:${commit.reservationId}`, tags: { ...reserve.tags, ...commit.tags } });
    operation.request = { case: "charge", value: charge.message };
    this.entry.reserve = undefined;
    return true;
  }

  save() {
    return (this.#saved ??= this.#write());
  }

  /** Keeps it for the operator. */
  async refuse({ reason, message }) {
    await this.#saved;
    this.entry.refusal = create(StatusSchema, { reason, message });
    await (this.#saved = this.#write());
  }

  async discard() {
    await (this.#saved ??= Promise.resolve());
    await this.#spool.remove(this.name);
  }

  report(why) {
    this.#log("ERROR", "a charge was not booked", { error: why, operation: toJsonString(OperationSchema, this.entry.operation) });
  }

  #write() {
    return this.#spool.write(this.name, this.entry).catch((error) => this.report(`the spool cannot be written: ${error.message}`));
  }
}
