// The API's names and terms, in the reader's language. A name that is not listed is shown as it is.

import { duration, list, money, number, printable, time } from "./format.js";
import { t } from "./language.js";

export function kindName(kind) {
  return {
    input: t("Input"),
    cache_read: t("Cache read"),
    cache_write: t("Cache write"),
    cache_write_1h: t("Cache write, 1 hour"),
    audio_input: t("Audio input"),
    cached_audio: t("Cached audio"),
    image_input: t("Image input"),
    cached_image: t("Cached image"),
    output: t("Output"),
    reasoning: t("Reasoning"),
    audio_output: t("Audio output"),
    image_output: t("Image output"),
    characters: t("Characters"),
    pixels: t("Pixels"),
    per_call: t("Calls"),
    per_second: t("Seconds"),
    per_megapixel: t("Megapixels"),
    tool: t("Tool"),
    multiplier: t("Multiplier"),
    minimum: t("Minimum charge"),
    minimum_charge: t("Minimum charge"),
    minimum_seconds: t("Minimum seconds"),
    pixel_step: t("Pixels are rounded up to"),
  }[kind] ?? kind;
}

/** What a kind's price is for. */
export function unitOf(kind) {
  return kind.startsWith("per_") ? t("each") : kind === "tool" ? t("/ 1K") : t("/ 1M");
}

export function tierName(tier) {
  return { standard: t("Standard"), priority: t("Priority"), flex: t("Flex"), batch: t("Batch"), ultrafast: t("Ultrafast") }[tier] ?? tier;
}

/** When a price rule applies. */
export function conditions(rule) {
  return [
    rule.service_tier && `${t("Service tier")}: ${tierName(rule.service_tier)}`,
    rule.context_above >= 0 && t("input above {count}", { count: number(rule.context_above) }),
    rule.context_up_to >= 0 && t("input up to {count}", { count: number(rule.context_up_to) }),
    rule.output_above >= 0 && t("output above {count}", { count: number(rule.output_above) }),
    rule.output_up_to >= 0 && t("output up to {count}", { count: number(rule.output_up_to) }),
    rule.uncounted && t("not counting {kinds}", { kinds: list(rule.uncounted.map(kindName)) }),
    (rule.dates || rule.weekdays || rule.hours) && [...(rule.dates ?? []), ...(rule.weekdays ?? []).map(weekday), ...(rule.hours ?? []), rule.zone ?? "UTC"].join(" "),
    rule.since && t("from {time}", { time: time(rule.since) }),
    rule.uses && t("using {kinds}", { kinds: list(rule.uses.map(kindName)) }),
    ...Object.entries(rule.options ?? {}).map((option) => printable(option.join(" = "))),
  ].filter(Boolean).join(", ");
}

function weekday(name) {
  const date = new Date(2024, 0, 1 + ["mon", "tue", "wed", "thu", "fri", "sat", "sun"].indexOf(name));
  return date.toLocaleDateString(document.documentElement.lang, { weekday: "short" });
}

export function markName(mark) {
  const [name, ...field] = mark.split(":");
  const names = {
    late: t("late"),
    repriced: t("repriced"),
    clamped: t("clamped"),
    truncated: t("truncated"),
    estimated: t("estimated"),
    fallback: t("fallback price"),
    empty: t("no usage"),
    unbilled: t("unbilled"),
  };
  return printable([names[name] ?? name, ...field].join(": "));
}

/** Nothing for an account that is simply active. */
export function statesOf(account) {
  const state = { ACCOUNT_STATE_EXPIRED: t("expired"), ACCOUNT_STATE_DISABLED: t("disabled"), ACCOUNT_STATE_CLOSED: t("closed") }[account.state];
  return [state, account.shadow && t("shadow mode")].filter(Boolean);
}

export function movementName(kind) {
  return {
    opening: t("Opening balance"),
    credit: t("Credit"),
    debit: t("Debit"),
    grant: t("Grant"),
    refund: t("Refund"),
    correction: t("Correction"),
    expiry: t("Expiry"),
  }[kind] ?? kind;
}

export function periodName(period) {
  if (!period) return t("in all");
  if (period.every) return t("every {length}", { length: duration(period.every) });
  const unit = { PERIOD_UNIT_DAY: t("a day"), PERIOD_UNIT_WEEK: t("a week"), PERIOD_UNIT_MONTH: t("a month") }[period.unit];
  return `${unit} (${period.time_zone || "UTC"})`;
}

export const budgetTerms = (budget) => `${money(budget.limit_quota)} ${periodName(budget.period)}`;

/** An account's rules as [name, value], but for its budgets and rate limits, which have standings. */
export function rulesOf(rules) {
  return [
    rules.closed && [t("State"), t("closed")],
    rules.disabled && [t("State"), t("disabled")],
    rules.shadow && [t("State"), t("shadow mode")],
    rules.plan && [t("Plan"), printable(rules.plan)],
    rules.paid_until_time && [t("Paid until"), time(rules.paid_until_time)],
    rules.group && [t("Group"), printable(rules.group)],
    rules.expire_time && [t("Expires"), time(rules.expire_time)],
    rules.allowed_models.length && [t("Allowed models"), list(rules.allowed_models)],
    rules.allowed_groups.length && [t("Allowed groups"), list(rules.allowed_groups)],
    ...Object.entries(rules.ratios).map(([pattern, ratio]) => [t("Negotiated ratio"), `${printable(pattern)} × ${number(ratio)}`]),
    rules.unlimited && [t("Credit line"), t("unlimited")],
    rules.credit_line_quota !== "0" && [t("Credit line"), money(rules.credit_line_quota)],
    rules.low_balance_quota !== "0" && [t("Low balance"), money(rules.low_balance_quota)],
  ].filter(Boolean);
}

/** An enum's value in lower case, for one that has no words of its own. */
export const plainName = (value, prefix) => value.slice(prefix.length).replaceAll("_", " ").toLowerCase();
