// Gets a parcel booked once, or leaves it in the spool. It also delivers what other processes have left there.

import { createHash } from "node:crypto";

import { create, fromBinary } from "@bufbuild/protobuf";

import { CommitResponseSchema, QuotaService } from "../gen/quotad/v1/quota_pb.js";
import { Unavailable } from "./errors.js";
import { VERBS } from "./merger.js";
import { Parcel, newEntry } from "./parcel.js";
import { Spool } from "./spool.js";

const SWEPT_AT_ONCE = 256;

export class Courier {
  own = new Map(); // This client's parcels by name, until each is booked or refused.
  #connection;
  #merger;
  #log;
  #tokenDigest;
  #ledgerId = "";
  #asked = false;
  #passedOver = new Set();

  constructor(connection, merger, { token, spool, log }) {
    this.#connection = connection;
    this.#merger = merger;
    this.#log = log;
    this.#tokenDigest = createHash("sha256").update(`spool:${token}`).digest("hex").slice(0, 16);
    this.spool = new Spool(spool);
  }

  /** Takes a Call, and for a Commit that of its Reserve. */
  pack(call, reserve, firstAttemptMs) {
    const entry = newEntry(call.operation(), reserve?.operation().request.value, firstAttemptMs, this.#ledgerId, this.#tokenDigest);
    const parcel = new Parcel(this.spool, this.#log, entry);
    this.own.set(parcel.name, parcel);
    return parcel;
  }

  /** Goes on until the ledger answers, while `goesOn()`. `failure` is that of an attempt that was made already. */
  async deliver(parcel, failure, goesOn = () => true) {
    try {
      const receipt = await this.#untilAnswered(parcel, failure, goesOn);
      await parcel.discard();
      return receipt;
    } catch (error) {
      if (error.metadata?.outcome === "committed") {
        await parcel.discard();
        if (error.reason === "ALREADY_SETTLED") return create(CommitResponseSchema, { marks: ["already_committed"] });
      } else if (!(error instanceof Unavailable) && parcel.entry.tokenDigest === this.#tokenDigest) {
        // Another token may just see less.
        await parcel.refuse(error);
        parcel.report(error.message);
      }
      throw error;
    } finally {
      this.own.delete(parcel.name);
    }
  }

  /** Resolves to whether there may be more to do at once. */
  async sweep(deadline) {
    const names = await this.spool.names();
    this.#passedOver = new Set(names.filter((name) => this.#passedOver.has(name)));
    const found = names.filter((name) => !this.own.has(name) && !this.#passedOver.has(name)).slice(0, SWEPT_AT_ONCE);
    if ((found.length || !this.#asked) && !(await this.#learnLedger())) return false;
    await Promise.all(found.map((name) => this.#deliverFound(name, () => Date.now() < deadline)));
    return found.length === SWEPT_AT_ONCE;
  }

  async #untilAnswered(parcel, failure, goesOn) {
    const failed = async (error) => {
      if (error instanceof Unavailable) await parcel.save();
      throw error;
    };
    const attempt = () => {
      const [verb, fields] = parcel.request();
      return this.#merger.attempt(this.#merger.encode(VERBS[verb], fields)).catch(failed);
    };
    // gRPC's own refusal of a large message has no reason, and the parcel is smaller than its first attempt.
    const first = failure instanceof Unavailable || failure?.reason ? failed(failure) : attempt();
    try {
      return await first.catch((error) => this.#connection.retry(error, attempt, goesOn));
    } catch (error) {
      if (error.metadata?.outcome === "released" && parcel.becomeCharge()) return this.#untilAnswered(parcel, undefined, goesOn);
      throw error;
    }
  }

  /** Resolves to whether the daemon answered. If it refused, the token's digest still tells which entries are ours. */
  async #learnLedger() {
    const method = QuotaService.method.getLedger;
    try {
      this.#ledgerId = fromBinary(method.output, await this.#connection.send(method, Buffer.alloc(0))).ledgerId;
    } catch (error) {
      if (error instanceof Unavailable) return false;
    }
    return (this.#asked = true);
  }

  async #deliverFound(name, goesOn) {
    this.#passedOver.add(name);
    const entry = await this.spool.read(name).catch((error) => {
      if (error.code === "ENOENT") return;
      this.#log("WARN", "an entry cannot be read, and is left in the spool", { entry: name, error: error.message });
    });
    if (!entry || !this.#isForThisLedger(entry)) return;
    await this.deliver(new Parcel(this.spool, this.#log, entry, name), undefined, goesOn).catch((error) => {
      if (error instanceof Unavailable) this.#passedOver.delete(name);
    });
  }

  #isForThisLedger({ ledgerId, tokenDigest }) {
    return ledgerId && this.#ledgerId ? ledgerId === this.#ledgerId : tokenDigest === this.#tokenDigest;
  }
}
