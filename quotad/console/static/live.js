// Keeps what a page shows up to date.

import { useKept } from "./address.js";
import { shared, useEffect, useRef, useState } from "./ui.js";
import { silentSince } from "./visitor.js";

const REFRESH_MS = 3000;
const RETRY_MS = 2000;
// A slow report is asked for again only after this many times as long as it took.
const REST_FACTOR = 10;

/** Set it after a change, and everything is read again at once. */
export const changed = shared(0);

/**
 * Calls `read` now, and again some time after each answer, so that no answer is overtaken.
 * A failure comes with the last good data. Data from before `about` changed is `outdated`.
 */
export function useLive(read, about, everyMs = REFRESH_MS) {
  const key = JSON.stringify(about);
  const [state, setState] = useState({ key });
  const latest = useRef();
  latest.current = read;
  useEffect(() => {
    let timer, isOver;
    const refresh = async () => {
      const began = performance.now();
      const outcome = await latest.current().then((data) => ({ data }), (error) => ({ error }));
      if (isOver) return;
      setState((last) => ({ key, data: last.key === key ? last.data : undefined, ...outcome }));
      const restMs = outcome.error?.unanswered ? RETRY_MS : Math.max(everyMs, REST_FACTOR * (performance.now() - began));
      if (restMs < Infinity) timer = setTimeout(whenSeen, restMs);
    };
    const whenSeen = () => (document.hidden ? (timer = setTimeout(whenSeen, RETRY_MS)) : refresh());
    refresh();
    return () => {
      isOver = true;
      clearTimeout(timer);
    };
  }, [key, changed.use(), Boolean(silentSince.use())]);
  return state.key === key ? state : { data: state.data, outdated: true };
}

/** A live list that grows on request. `read(count)` gives all of it each time, so its parts always agree. */
export function useGrowing(read, about, step, everyMs = REFRESH_MS, version = 0) {
  const [count, setCount] = useKept(about, step);
  return { ...useLive(() => read(count), [about, count, version], everyMs), showMore: () => setCount(count + step) };
}
