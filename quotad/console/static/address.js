// The address names the page and all that is chosen on it: #log?account=alice.

import { queryOf } from "./api.js";
import { shared, useState } from "./ui.js";
import { signIn } from "./visitor.js";

const MOST_KEPT = 100;
const kept = new Map();

export const address = shared(null);

export const hrefOf = (page, values = {}) => `#${page}${queryOf(values)}`;

/** Changes the address without adding to the browser's history. */
export function choose(changes) {
  const values = { ...address.get().values, ...changes };
  history.replaceState(history.state, "", hrefOf(address.get().page, values));
  address.set({ ...address.get(), values });
}

/** A link may carry a token. It is in the fragment, which no server sees, and leaves the address at once. */
export function readAddress() {
  const [, page, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const { token, ...values } = Object.fromEntries(new URLSearchParams(query));
  const isNew = !history.state;
  history.replaceState(history.state ?? { entry: Math.random() }, "", hrefOf(page, values));
  if (token) signIn(token);
  address.set({ page, values, entry: history.state.entry, isNew });
}

/** State that Back and Forward bring back, such as the rows that were loaded. It starts again when `about` changes. */
export function useKept(about, initial) {
  const [, redraw] = useState();
  const key = JSON.stringify([address.get().entry, about]);
  const keep = (value) => {
    kept.set(key, value);
    if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
    redraw({});
  };
  return [kept.get(key) ?? initial, keep];
}

export const forgetKept = () => kept.clear();
