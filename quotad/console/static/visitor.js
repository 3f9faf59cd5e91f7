// Who is signed in, and whether the daemon is there. It is asked again and again, so that no page goes stale unseen.

import { ask, token } from "./api.js";
import { shared } from "./ui.js";

const BEAT_MS = 2000;
const PATIENCE_MS = 3000;

/** The answer of api/visitor, or null until the first. */
export const visitor = shared(null);
/** When the daemon last answered, while it is not answering. */
export const silentSince = shared(null);
/** Why the last token was dropped: "wrong", "revoked" or "role". */
export const dropped = shared("");

let answeredAt = new Date();

export const can = (method) => visitor.get().methods.includes(method);

async function check() {
  const sent = token.get();
  const answer = await ask("visitor", {}, { timeoutMs: PATIENCE_MS }).catch(() => null);
  if (sent !== token.get()) return;
  if (!answer) return silentSince.set(answeredAt);
  answeredAt = new Date();
  if (silentSince.get()) silentSince.set(null);
  if (answer.refusal) {
    dropped.set(answer.refusal === "wrong" && visitor.get()?.token === sent ? "revoked" : answer.refusal);
    token.set("");
  }
  const next = { ...answer, token: token.get() };
  if (JSON.stringify(next) !== JSON.stringify(visitor.get())) visitor.set(next);
}

export function signIn(secret) {
  dropped.set("");
  token.set(secret);
  return check();
}

export async function keepChecking() {
  if (!document.hidden || !visitor.get()) await check();
  setTimeout(keepChecking, BEAT_MS);
}
