// The primitives of protobuf's wire format, on Buffers.

import { endianness } from "node:os";

const SLAB_BYTES = 64 << 10;
const SHORT_TEXT = 128;
// BigInt() and Number() call into V8's runtime. Two views of the same bytes do not.
const whole = new BigInt64Array(1);
const halves = new Uint32Array(whole.buffer);
const [LOW, HIGH] = endianness() === "LE" ? [0, 1] : [1, 0];

/** Writes one message after another into a slab. What has been taken is never moved or overwritten. */
export class Writer {
  buffer = Buffer.allocUnsafe(SLAB_BYTES);
  start = 0; // Of the message that is being written.
  end = 0;

  /** Drops a message that was not finished. */
  begin() {
    this.end = this.start;
  }

  /** Call it after reading `buffer`, `start` and `end`. */
  take() {
    this.start = this.end;
  }

  room(bytes) {
    if (this.end + bytes <= this.buffer.length) return;
    const fresh = Buffer.allocUnsafe(Math.max(SLAB_BYTES, 2 * (this.end - this.start + bytes)));
    this.end = this.buffer.copy(fresh, 0, this.start, this.end);
    this.buffer = fresh;
    this.start = 0;
  }

  /** `value` fits in 32 bits, unsigned. */
  varint(value) {
    this.room(5);
    this.end = putVarint(this.buffer, this.end, value);
  }

  /** Writes nothing, and returns false, unless `value` is a BigInt from 0 to 2 ** 32. */
  count(tag, value) {
    if (typeof value !== "bigint") return false;
    whole[0] = value;
    if (halves[HIGH] || whole[0] !== value) return false;
    this.room(10);
    this.end = putVarint(this.buffer, putVarint(this.buffer, this.end, tag), halves[LOW]);
    return true;
  }

  bytes(bytes) {
    this.room(bytes.length);
    this.buffer.set(bytes, this.end);
    this.end += bytes.length;
  }

  text(tag, text) {
    const { length } = text;
    if (length < SHORT_TEXT) {
      this.room(length + 9);
      const { buffer } = this;
      let at = putVarint(buffer, this.end, tag);
      let seen = 0;
      buffer[at++] = length;
      for (let index = 0; index < length; index++) {
        const code = text.charCodeAt(index);
        seen |= code;
        buffer[at++] = code;
      }
      if (seen < 0x80) {
        this.end = at;
        return;
      }
    }
    const size = Buffer.byteLength(text);
    this.varint(tag);
    this.varint(size);
    this.room(size);
    this.end += this.buffer.write(text, this.end);
  }

  /** Starts a nested message, and returns the mark that `close` takes. */
  open(tag) {
    this.room(9);
    this.end = putVarint(this.buffer, this.end, tag) + 1;
    return this.end - this.start;
  }

  close(mark) {
    const size = this.end - this.start - mark;
    if (size >= 0x80) {
      const more = Math.ceil((32 - Math.clz32(size)) / 7) - 1;
      this.room(more);
      this.buffer.copyWithin(this.start + mark + more, this.start + mark, this.end);
      this.end += more;
    }
    putVarint(this.buffer, this.start + mark - 1, size);
  }
}

function putVarint(buffer, at, value) {
  for (; value >= 0x80; value >>>= 7) buffer[at++] = value | 0x80;
  buffer[at++] = value;
  return at;
}

/** Reads a Buffer from `at`. */
export class Reader {
  #latin1;

  constructor(buffer) {
    this.buffer = buffer;
    this.at = 0;
  }

  /** A tag or a length. */
  varint() {
    let byte = this.buffer[this.at++];
    let value = byte & 0x7f;
    for (let shift = 7; byte >= 0x80; shift += 7) value |= ((byte = this.buffer[this.at++]) & 0x7f) << shift;
    return value;
  }

  int64() {
    const { buffer } = this;
    let { at } = this;
    let low = 0;
    let high = 0;
    for (let shift = 0, byte = 0x80; byte >= 0x80; shift += 7) {
      byte = buffer[at++];
      if (shift < 32) low |= (byte & 0x7f) << shift;
      if (shift >= 28) high |= shift === 28 ? (byte & 0x7f) >> 4 : (byte & 0x7f) << (shift - 32);
    }
    this.at = at;
    halves[LOW] = low;
    halves[HIGH] = high;
    return whole[0];
  }

  text() {
    const end = this.varint() + this.at;
    const { buffer, at: start } = this;
    this.at = end;
    let seen = 0;
    for (let at = start; at < end; at++) seen |= buffer[at];
    // One call into C++ for all of a Batch's ids.
    return seen < 0x80 ? (this.#latin1 ??= buffer.toString("latin1")).slice(start, end) : buffer.toString("utf8", start, end);
  }
}
