// Calls the daemon. Every address is relative, so that the console works under a proxy's prefix.

import { t } from "./language.js";
import { stored } from "./ui.js";

const TIMEOUT_MS = 90_000;
const ENVELOPE_BYTES = 5;
const END_OF_STREAM = 2;

export const token = stored(sessionStorage, "token", "");

/** `unanswered` means that a change may or may not have been made. */
export class Failure extends Error {
  constructor({ message, reason = "" }, unanswered = false) {
    super(message);
    Object.assign(this, { reason, unanswered });
  }
}

export function queryOf(values) {
  const query = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
  return query && `?${query}`;
}

function noAnswer() {
  throw new Failure({ message: t("The daemon is not answering.") }, true);
}

async function send(path, { body, type = "application/json", timeoutMs = TIMEOUT_MS }) {
  const headers = { "Content-Type": type, ...(token.get() && { Authorization: `Bearer ${encodeURIComponent(token.get())}` }) };
  const options = { method: body === undefined ? "GET" : "POST", headers, body, signal: AbortSignal.timeout(timeoutMs) };
  const response = await fetch(path, options).catch(noAnswer);
  if (response.ok) return response;
  // What is not JSON comes from a proxy.
  throw new Failure(await response.json().catch(noAnswer), response.status >= 500);
}

/** One of the console's own questions, none of which changes anything. */
export async function ask(name, values = {}, options = {}) {
  return (await send(`api/${name}${queryOf(values)}`, options)).json().catch(noAnswer);
}

/** A method of AdminService. 64-bit numbers come and go as text. */
export async function call(method, request = {}) {
  return (await send(`quotad.v1.AdminService/${method}`, { body: JSON.stringify(request) })).json().catch(noAnswer);
}

/** Each page of a listing. */
export async function* pagesOf(method, request) {
  let page_token = "";
  do {
    const page = await call(method, { ...request, page_token });
    yield page;
    page_token = page.next_page_token;
  } while (page_token);
}

/** At least `count` of a listing's items, unless it has fewer, and whether there may be more. */
export async function listed(method, request, field, count) {
  const items = [];
  for await (const page of pagesOf(method, { ...request, page_size: Math.min(count, 250) })) {
    items.push(...page[field]);
    if (items.length >= count) return { items, more: Boolean(page.next_page_token) };
  }
  return { items, more: false };
}

/** Each message of a server stream. */
export async function* streamed(method, request) {
  const message = new TextEncoder().encode(JSON.stringify(request));
  const envelope = new DataView(new ArrayBuffer(ENVELOPE_BYTES));
  envelope.setUint32(1, message.length);
  const options = { body: new Blob([envelope, message]), type: "application/connect+json" };
  const reader = (await send(`quotad.v1.AdminService/${method}`, options)).body.getReader();
  let rest = new Uint8Array();
  const take = async (count) => {
    while (rest.length < count) {
      const { value } = await reader.read().catch(noAnswer);
      rest = new Uint8Array(await new Blob([rest, value ?? noAnswer()]).arrayBuffer());
    }
    const taken = rest.slice(0, count);
    rest = rest.subarray(count);
    return taken;
  };
  try {
    for (;;) {
      const head = new DataView((await take(ENVELOPE_BYTES)).buffer);
      const content = JSON.parse(new TextDecoder().decode(await take(head.getUint32(1))));
      if (head.getUint8(0) !== END_OF_STREAM) yield content;
      else if (content.error) throw new Failure(content.error);
      else return;
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}
