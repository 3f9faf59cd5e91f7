// The codec against protobuf-es, on seeded random messages. tests/relays runs it.

import assert from "node:assert/strict";

import { ScalarType, create, equals, fromBinary, toBinary } from "@bufbuild/protobuf";

import { QuotaService } from "../gen/quotad/v1/quota_pb.js";
import { decoderOf, encoderOf } from "../src/codec.js";
import { Reader, Writer } from "../src/wire.js";

let state = 1;
const below = (limit) => (state = (state * 48271) % 0x7fffffff) % limit;
const pick = (choices) => choices[below(choices.length)];
const near = (bits) => pick([1n, -1n]) * ((1n << BigInt(below(bits))) - BigInt(below(2)));

function scalar(type) {
  if (type === ScalarType.STRING) return pick(["a", "a", "é", "😀"]).repeat(pick([0, 1, 30, 126, 127, 128, below(50) ? 9 : 70_000]));
  if (type === ScalarType.INT64) return near(64) % (1n << 63n);
  if (type === ScalarType.BYTES) return Uint8Array.of(below(256));
  return type === ScalarType.BOOL ? Boolean(below(2)) : below(3);
}

function random(schema, depth) {
  const fields = {};
  for (const field of schema.fields) {
    if (below(3) || (field.message && !depth)) continue;
    const one = () => (field.message ? random(field.message, depth - 1) : scalar(field.scalar));
    const value = field.fieldKind === "list" ? [one(), one()] : field.fieldKind === "map" ? { [scalar(field.mapKey)]: one() } : one();
    if (field.oneof) fields[field.oneof.localName] = { case: field.localName, value };
    else fields[field.localName] = value;
  }
  return fields;
}

const writer = new Writer();
let checked = 0;
for (const schema of QuotaService.methods.flatMap(({ input, output }) => [input, output])) {
  for (let round = 0; round < 100; round++, checked++) {
    const fields = random(schema, 3);
    const message = create(schema, structuredClone(fields));
    writer.begin();
    encoderOf(schema)(writer, fields);
    assert(equals(schema, fromBinary(schema, writer.buffer.subarray(writer.start, writer.end)), message), schema.name);
    writer.take();
    const bytes = Buffer.from(toBinary(schema, message));
    assert(equals(schema, decoderOf(schema)(new Reader(bytes), bytes.length), message), schema.name);
  }
}
assert.throws(() => encoderOf(QuotaService.method.reserve.input)(writer, { estimate: { inputTokens: 1.5 } }));
console.log(`${checked} messages agree`);
