// What is kept of a provider's JSON. The Python and Go clients have the same rule. Within a usage object, everything is.
// Elsewhere, text is kept only under a key that prices depend on, and lists and objects of content are dropped.

const PRICED_TEXT =
  /(type|status|model|version|tier|ttl|category|reason|quality|size|resolution|geo|speed|modality|used|tokens|count|ticks)$/i;
const CONTENT = ["args", "embedding", "input", "logprobs", "logprobsResult", "segments", "values", "words"];

export function withoutContent(json) {
  try {
    return JSON.stringify(strip(JSON.parse(json), "", new Map()));
  } catch {
    return ""; // Text that is not JSON cannot be billed, and may be anything.
  }
}

/** Other text becomes a number, which is the same for the same text: Gemini's searches count if they differ. */
function strip(value, key, texts) {
  if (!value || /usage/i.test(key)) return value;
  if (typeof value === "string" && !PRICED_TEXT.test(key)) {
    return texts.get(value) ?? texts.set(value, `#${texts.size}`).get(value);
  }
  if (Array.isArray(value)) return value.map((item) => strip(item, key, texts));
  if (typeof value !== "object") return value;
  const kept = Object.entries(value).filter(([name, item]) => !(CONTENT.includes(name) && typeof item === "object"));
  return Object.fromEntries(kept.map(([name, item]) => [name, strip(item, name, texts)]));
}
