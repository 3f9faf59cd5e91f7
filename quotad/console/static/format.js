// Numbers, money and times in the reader's forms. An amount is a BigInt or decimal text, and never a float.

import { Failure } from "./api.js";
import { speech, t, zone } from "./language.js";
import { visitor } from "./visitor.js";

const MILLIONTHS_PER_POINT = 2n;
const PLACES = 6;
const MOST_PLACES = 20;
export const UNLIMITED = 2n ** 63n - 1n;

const formats = new Map();

function formatOf(kind, options) {
  const key = JSON.stringify([kind, speech.get().locale, options]);
  if (!formats.has(key)) formats.set(key, new Intl[kind](speech.get().locale, options));
  return formats.get(key);
}

/** Decimal text as a whole number of 10^-places. Further places are cut. */
export function scaled(decimal, places) {
  const [whole, fraction = ""] = String(decimal).split(".");
  return BigInt(whole + fraction.padEnd(places, "0").slice(0, places));
}

function unscaled(units, places) {
  const digits = String(units < 0n ? -units : units).padStart(places + 1, "0");
  return `${units < 0n ? "-" : ""}${digits.slice(0, -places)}.${digits.slice(-places)}`;
}

/** Points, which a cost has fractions of, as a bare decimal in the ledger's currency. */
export const inCurrency = (quota) => unscaled(scaled(quota, 12) * MILLIONTHS_PER_POINT, 12 + PLACES).replace(/0{1,12}$/, "");

export const number = (value, places = MOST_PLACES) => formatOf("NumberFormat", { maximumFractionDigits: places }).format(value);

export function price(decimal, least = 2, most = MOST_PLACES) {
  const options = { currency: visitor.get().currency, minimumFractionDigits: least, maximumFractionDigits: most };
  return formatOf("NumberFormat", { style: "currency", currencyDisplay: "narrowSymbol", ...options }).format(decimal);
}

export const money = (quota, least = 2) => (String(quota) === String(UNLIMITED) ? t("unlimited") : price(inCurrency(quota), least, PLACES));
export const aligned = (quota) => money(quota, PLACES);
export const points = (quota) => t("{count} points", { count: number(quota) });
export const list = (items) => items.map(printable).join(", ");

export const time = (stamp) => formatOf("DateTimeFormat", { dateStyle: "short", timeStyle: "medium", timeZone: zone.get() }).format(new Date(stamp));
export const clock = (stamp) => formatOf("DateTimeFormat", { timeStyle: "short", timeZone: zone.get() }).format(new Date(stamp));
export const day = (isoDate) => formatOf("DateTimeFormat", { month: "short", day: "numeric", timeZone: "UTC" }).format(new Date(isoDate));

/** The date and the minute past the hour that it is in the chosen zone. */
export function localParts(date) {
  const options = { year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit", timeZone: zone.get() };
  const parts = Object.fromEntries(new Intl.DateTimeFormat("en", options).formatToParts(date).map((part) => [part.type, part.value]));
  return { date: `${parts.year}-${parts.month}-${parts.day}`, minute: Number(parts.minute) };
}

export function duration(protoDuration) {
  const seconds = Number.parseFloat(protoDuration);
  const [unit, length] = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, each]) => seconds % each === 0) ?? ["second", 1];
  return formatOf("NumberFormat", { style: "unit", unit, unitDisplay: "long" }).format(seconds / length);
}

/** Text that cannot hide or reorder its neighbours. */
export function printable(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (found) => `\\u${found.codePointAt(0).toString(16).padStart(4, "0")}`);
}

/** A length for a bar, in thousandths. */
export function share(part, whole) {
  const [some, all] = [BigInt(part), BigInt(whole)];
  return all > 0n && some > 0n ? Math.min(1000, Number((1000n * some + all - 1n) / all)) : 0;
}

/** What the reader typed, in their own form, as decimal text with at most so many places. */
export function typedNumber(text, places) {
  const marks = Object.fromEntries(formatOf("NumberFormat", {}).formatToParts(12345.6).map((part) => [part.type, part.value.normalize("NFKC")]));
  const [whole, fraction = "", ...more] = text.normalize("NFKC").trim().split(marks.decimal);
  const [first, ...thousands] = whole.split(marks.group);
  const digits = first + thousands.join("");
  const isGrouped = !thousands.length || (/^[1-9]\d{0,2}$/.test(first) && thousands.every((part) => part.length === 3));
  if (more.length || !isGrouped || !/^\d{1,18}$/.test(digits) || !/^\d*$/.test(fraction) || fraction.length > places) {
    throw new Failure({ message: t("“{text}” is not a number such as {example}.", { text: text.slice(0, 40), example: number(places ? 1234.5 : 1234) }) });
  }
  return fraction ? `${digits}.${fraction}` : digits;
}

export function typedQuota(text) {
  const millionths = scaled(typedNumber(text, PLACES), PLACES);
  if (millionths % MILLIONTHS_PER_POINT) throw new Failure({ message: t("An amount is a multiple of {point}.", { point: money(1) }) });
  return millionths / MILLIONTHS_PER_POINT;
}

/** An amount as it would be typed. */
export const forTyping = (quota) => number(inCurrency(quota));
