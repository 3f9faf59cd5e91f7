// QUOTAD_TOKEN_FILE=gateway.token PROVIDER_API_KEY=... node src/main.js relay.json

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";

import { Billing, optionsFromEnv } from "./billing.js";
import { Relay } from "./relay/relay.js";

// How long a stopping relay waits for requests, and then for charges.
const DRAIN_MS = 20_000;

function readSettings(path) {
  try {
    const read = JSON.parse(new TextDecoder().decode(readFileSync(path)));
    const { listen = "127.0.0.1:8080", upstream, keys, fallbacks, billing_timeout_ms: timeoutMs, ...unknown } = read;
    const [field] = Object.keys(unknown);
    if (field) throw new Error(`unknown field "${field}"`);
    if (!upstream || !keys) throw new Error("upstream and keys are required");
    if (!/^https?:\/\//.test(upstream)) throw new Error("upstream must be an http or https URL");
    return { listen: new URL(`tcp://${listen}`), upstream, keys, fallbacks, timeoutMs };
  } catch (error) {
    throw new Error(`${path}: ${error.message}`);
  }
}

async function main(paths) {
  if (paths.length !== 1) throw new Error("give one argument, the settings file");
  const { listen, timeoutMs, ...settings } = readSettings(paths[0]);
  const billing = new Billing({ ...optionsFromEnv(), timeoutMs });
  const relay = new Relay(billing, settings, process.env.PROVIDER_API_KEY ?? "");
  const requests = new Set();
  const server = createServer((request, response) => {
    const handled = relay.handle(request, response).finally(() => requests.delete(handled));
    requests.add(handled);
  });
  await once(server.listen(Number(listen.port), listen.hostname.replace(/[[\]]/g, "")), "listening");
  const stopping = Promise.race([once(process, "SIGTERM"), once(process, "SIGINT")]);
  console.log(`listening on http://${listen.hostname}:${server.address().port}/v1`);

  await stopping;
  setTimeout(() => {
    relay.cutShort();
    server.closeAllConnections();
  }, DRAIN_MS).unref();
  await once(server.close(), "close");
  await Promise.all(requests); // One whose caller has gone may not have begun to settle.
  await billing.close(DRAIN_MS);
}

main(process.argv.slice(2)).catch((error) => {
  console.error(`relay: ${error.message}`);
  process.exitCode = 1;
});
