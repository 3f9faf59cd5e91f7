// Lets tests/contract work the client. gateways.py there describes the commands.

import { createInterface } from "node:readline";

import { fromJson, toJson } from "@bufbuild/protobuf";
import { durationMs } from "@bufbuild/protobuf/wkt";

import { QuotaService } from "../gen/quotad/v1/quota_pb.js";
import { Billing, Unavailable } from "../src/billing.js";

const [clients, holds] = [new Map(), new Map()];

async function run({ do: verb, client: name, hold: id, request, address, token, spool, timeoutMs }) {
  const [client, hold] = [clients.get(name), holds.get(id)];
  if (verb === "open") clients.set(name, new Billing({ addresses: address.split(","), token, spool, timeoutMs }));
  if (verb === "close") await client.close(timeoutMs);
  if (verb === "release") return (await client.waitFor(hold.release().then(() => ({ reply: {} })))) ?? { error: "pending" };
  const method = QuotaService.method[verb === "balance" ? "getBalance" : verb];
  if (!method) return { reply: {} };
  const fields = fromJson(method.input, request);
  const reply = await {
    reserve: () => client.reserve({ ...fields, ttl: undefined, ttlMs: fields.ttl && durationMs(fields.ttl) }),
    extend: () => hold.extend(fields),
    commit: () => client.waitFor(hold.commit(fields)),
    charge: () => client.waitFor(client.charge(fields)),
    quote: () => client.quote(fields),
    balance: () => client.balance(fields.account, fields),
  }[verb]();
  if (verb === "reserve") holds.set(reply.reservationId, reply);
  return reply ? { reply: toJson(method.output, reply) } : { error: "pending" };
}

for await (const line of createInterface(process.stdin)) {
  const command = JSON.parse(line);
  run(command)
    .catch((error) => ({ error: error instanceof Unavailable ? "unavailable" : error.reason || error.message }))
    .then((answer) => console.log(JSON.stringify({ n: command.n, ...answer })));
}
