// Preact, and values that several components share. Text only ever becomes a text node.

import htm from "./vendor/htm.js";
import { useLayoutEffect, useState } from "./vendor/hooks.js";
import { h } from "./vendor/preact.js";

export { useEffect, useLayoutEffect, useRef, useState } from "./vendor/hooks.js";
export { render } from "./vendor/preact.js";
export const html = htm.bind(h);

/** A component that calls `use()` is drawn again after each `set`. */
export function shared(value) {
  const watchers = new Set();
  return {
    get: () => value,
    set(next) {
      value = next;
      watchers.forEach((watcher) => watcher({}));
    },
    use() {
      const [, redraw] = useState();
      useLayoutEffect(() => {
        watchers.add(redraw);
        return () => watchers.delete(redraw);
      }, []);
      return value;
    },
  };
}

/** A shared value that outlasts a reload. */
export function stored(storage, key, initial) {
  const value = shared(JSON.parse(storage.getItem(`quotad.${key}`)) ?? initial);
  return {
    ...value,
    set(next) {
      storage.setItem(`quotad.${key}`, JSON.stringify(next));
      value.set(next);
    },
  };
}
