// protobuf-es messages to and from bytes, many times faster than its own reflection. Each schema is compiled to a
// function when it is first used, so a new field needs nothing here. Whatever is rare is left to the library.

import { ScalarType, create, fromBinary, mergeFromBinary, toBinary } from "@bufbuild/protobuf";

const VARINT = 0;
const LENGTH_DELIMITED = 2;

/** The tag of a field of text or a message. */
export const tagOf = (field) => (field.number << 3) | LENGTH_DELIMITED;
const numberTagOf = (field) => (field.number << 3) | VARINT;
const isScalar = (field, type) => field.fieldKind === "scalar" && field.scalar === type;

/** `source` is made of a schema's names and numbers, and never of data. */
const compile = (source, scope) => new Function(...Object.keys(scope), `return ${source}`)(...Object.values(scope));

function cached(make) {
  const made = new Map();
  return (schema) => made.get(schema) ?? made.set(schema, make(schema)).get(schema);
}

/** Gives a function (writer, fields), where `fields` is what protobuf-es's `create` takes. */
export const encoderOf = cached((schema) => {
  const steps = schema.members.map((member) => {
    const byLibrary = `writer.bytes(encodeByLibrary({ ${member.localName}: fields.${member.localName} }));`;
    const cases = member.fields?.map((field) => `if (chosen === "${field.localName}") { ${fieldWriter(field, byLibrary)} } else `);
    const write = cases ? `const chosen = value.case; value = value.value; ${cases.join("")} if (chosen) ${byLibrary}` : fieldWriter(member, byLibrary);
    return `if ((value = fields.${member.localName}) != null) { ${write} }`;
  });
  return compile(`(writer, fields) => { let value; ${steps.join("\n")} }`, {
    nested: [],
    findNested: (number) => encoderOf(schema.fields.find((field) => field.number === number).message),
    encodeByLibrary: (fields) => toBinary(schema, create(schema, fields)),
    writeTexts,
  });
});

/** Source that writes `value`, or runs `otherwise` for one that the library must write or reject. */
function fieldWriter(field, otherwise) {
  const [tag, numberTag, { number }] = [tagOf(field), numberTagOf(field), field];
  if (isScalar(field, ScalarType.STRING)) return `if (typeof value === "string") writer.text(${tag}, value); else ${otherwise}`;
  if (isScalar(field, ScalarType.INT64)) return `if (!writer.count(${numberTag}, value)) ${otherwise}`;
  if (isScalar(field, ScalarType.BOOL) || field.fieldKind === "enum" || isScalar(field, ScalarType.INT32)) {
    const fits = isScalar(field, ScalarType.BOOL) ? `typeof value === "boolean"` : "value === (value & 0x7fffffff)";
    return `if (${fits}) { writer.varint(${numberTag}); writer.varint(+value); } else ${otherwise}`;
  }
  if (field.fieldKind === "message") {
    // Its encoder is found late, since a message may contain itself.
    const write = `(nested[${number}] ??= findNested(${number}))(writer, value);`;
    return `if (value && typeof value === "object") { const mark = writer.open(${tag}); ${write} writer.close(mark); } else ${otherwise}`;
  }
  const isTexts = field.fieldKind === "map" && field.mapKey === ScalarType.STRING && field.scalar === ScalarType.STRING;
  return isTexts ? `writeTexts(writer, ${tag}, value);` : otherwise;
}

function writeTexts(writer, tag, map) {
  for (const key of Object.keys(map)) {
    const mark = writer.open(tag);
    writer.text((1 << 3) | LENGTH_DELIMITED, key);
    writer.text((2 << 3) | LENGTH_DELIMITED, String(map[key])); // Usage is never refused for its tags.
    writer.close(mark);
  }
}

/** Gives a function (reader, end, into) that returns the message. It is `into`, if that is given. */
export const decoderOf = cached((schema) => {
  if (schema.oneofs.length) return (reader, end) => fromBinary(schema, reader.buffer.subarray(reader.at, (reader.at = end)));
  const literal = (value) => (typeof value === "bigint" ? `${value}n` : value instanceof Uint8Array ? "new Uint8Array()" : JSON.stringify(value));
  const blanks = Object.entries(create(schema)).map(([name, value]) => [name, literal(value)]);
  const cases = schema.fields.map((field) => {
    if (isScalar(field, ScalarType.INT64)) return `case ${numberTagOf(field)}: message.${field.localName} = reader.int64(); break;`;
    return isScalar(field, ScalarType.STRING) ? `case ${tagOf(field)}: message.${field.localName} = reader.text(); break;` : "";
  });
  const source = `(reader, end, message) => {
    if (message) { ${blanks.map(([name, blank]) => `message.${name} = ${blank};`).join(" ")} }
    else message = { ${blanks.map((pair) => pair.join(": ")).join(", ")} };
    while (reader.at < end) {
      const start = reader.at;
      switch (reader.varint()) {
        ${cases.join("\n")}
        default: return mergeFromBinary(schema, message, reader.buffer.subarray(start, (reader.at = end)));
      }
    }
    return message;
  }`;
  return compile(source, { schema, mergeFromBinary });
});
