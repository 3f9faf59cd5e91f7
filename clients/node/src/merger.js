// One attempt at each call. Calls that overlap go as one Batch, which leaves when a lane is free.

import { fromBinary } from "@bufbuild/protobuf";

import { StatusSchema } from "../gen/quotad/v1/errors_pb.js";
import { BatchRequestSchema, OperationSchema, QuotaService, ResultSchema } from "../gen/quotad/v1/quota_pb.js";
import { decoderOf, encoderOf, tagOf } from "./codec.js";
import { Unavailable, fromStatus } from "./errors.js";
import { Reader, Writer } from "./wire.js";

const LANES = 3; // So that one batch is built while the daemon syncs another.
const FULL_ENOUGH = 128;
const BATCH_OPERATIONS = 1024;
const BATCH_BYTES = 1 << 20;
const OPERATION_TAG = tagOf(BatchRequestSchema.field.operations);
const STATUS_TAG = tagOf(ResultSchema.field.status);

/** The calls that a Batch can carry, by name. */
export const VERBS = Object.fromEntries(
  OperationSchema.oneofs[0].fields.map((field) => {
    const method = QuotaService.method[field.localName];
    return [field.localName, { method, tag: tagOf(field), encode: encoderOf(method.input), decode: decoderOf(method.output) }];
  }),
);

/** A request, kept as a BatchRequest of one. Its attempt ends in `resolve` or `reject`. */
export class Call {
  constructor(verb, { buffer, start, end }) {
    this.verb = verb;
    this.buffer = buffer;
    this.start = start;
    this.end = end;
    this.resolve = this.reject = undefined;
    this.into = undefined; // The object that its response is decoded into.
    this.started = 0;
  }

  operation() {
    return fromBinary(BatchRequestSchema, this.buffer.subarray(this.start, this.end)).operations[0];
  }

  request() {
    const reader = new Reader(this.buffer.subarray(this.start, this.end));
    for (let heads = 4; heads; heads--) reader.varint();
    return reader.buffer.subarray(reader.at);
  }
}

export class Merger {
  #connection;
  #timeoutMs;
  #writer = new Writer();
  #queue = [];
  #running = new Set();
  #willFlush = false;

  constructor(connection, timeoutMs) {
    this.#connection = connection;
    this.#timeoutMs = timeoutMs;
  }

  get isIdle() {
    return !this.#running.size && !this.#queue.length;
  }

  /** Whether a call that was submitted by this time is still in its attempt. */
  hasCallsFrom(time) {
    return [...this.#running, ...this.#queue].some((batch) => batch.started <= time);
  }

  /** What `addTo(writer)` writes comes after the fields, and so replaces them. */
  encode(verb, fields, addTo) {
    const writer = this.#writer;
    writer.begin();
    const operation = writer.open(OPERATION_TAG);
    const request = writer.open(verb.tag);
    verb.encode(writer, fields);
    addTo?.(writer);
    writer.close(request);
    writer.close(operation);
    const call = new Call(verb, writer);
    writer.take();
    return call;
  }

  /** The attempt ends within the client's timeout. */
  submit(call, resolve, reject) {
    const bytes = call.end - call.start;
    let batch = this.#queue.at(-1);
    if (!batch || batch.calls.length >= BATCH_OPERATIONS || batch.bytes + bytes > BATCH_BYTES) {
      this.#queue.push((batch = { calls: [], bytes: 0, started: Date.now() }));
    }
    call.resolve = resolve;
    call.reject = reject;
    call.started ||= batch.started;
    batch.bytes += bytes;
    // Callers that move in step would leave this process idle for every sync, so the first of them get a head start.
    if (batch.calls.push(call) === FULL_ENOUGH || !this.#running.size) this.#flush();
    else this.#flushSoon();
  }

  attempt(call) {
    return new Promise((resolve, reject) => this.submit(call, resolve, reject));
  }

  /** After the callers that are ready to run have joined. */
  #flushSoon() {
    if (this.#willFlush) return;
    this.#willFlush = true;
    setImmediate(() => {
      this.#willFlush = false;
      this.#flush();
    });
  }

  #flush() {
    while (this.#queue.length && this.#running.size < LANES) this.#run(this.#queue.shift());
  }

  async #run(batch) {
    const { calls, bytes, started } = batch;
    this.#running.add(batch);
    const [first] = calls;
    const address = this.#connection.current;
    const [method, request] = calls.length > 1 ? [QuotaService.method.batch, join(calls, bytes)] : [first.verb.method, first.request()];
    let answered = 0;
    try {
      const reader = new Reader(await this.#connection.send(method, request, started + this.#timeoutMs));
      if (calls.length === 1) first.resolve(first.verb.decode(reader, reader.buffer.length, first.into));
      else for (; answered < calls.length; answered++) this.#answer(calls[answered], reader, address);
    } catch (error) {
      for (const call of calls.slice(answered)) call.reject(error);
    }
    this.#running.delete(batch);
    if (this.#queue.length) this.#flushSoon();
  }

  #answer(call, reader, address) {
    reader.varint();
    const end = reader.varint() + reader.at;
    const tag = reader.varint();
    reader.varint();
    if (tag === call.verb.tag) {
      call.resolve(call.verb.decode(reader, end, call.into));
    } else if (tag === STATUS_TAG) {
      call.reject(this.#connection.note(fromStatus(decoderOf(StatusSchema)(reader, end)), address));
    } else {
      throw new Unavailable("the results of a Batch do not match its operations");
    }
  }
}

/** Calls that were made one after another lie side by side, and are copied together. */
function join(calls, bytes) {
  const request = Buffer.allocUnsafe(bytes);
  for (let index = 0, at = 0; index < calls.length; ) {
    const { buffer, start } = calls[index];
    let { end } = calls[index++];
    while (index < calls.length && calls[index].buffer === buffer && calls[index].start === end) end = calls[index++].end;
    at += buffer.copy(request, at, start, end);
  }
  return request;
}
