// What support staff do to an account. Each reads the account afresh, so that the effect shown is true.

import { ask, call } from "../api.js";
import { forTyping, list, money, number, printable, time, typedNumber, typedQuota } from "../format.js";
import { t, zone } from "../language.js";
import { html } from "../ui.js";
import { budgetTerms, periodName } from "../words.js";
import { arrow, refuse } from "./action.js";
import { Check, Choice, Field } from "./forms.js";
import { Notice } from "./layout.js";

const fresh = async (name) => (await call("GetAccount", { account: name })).account;
const named = (name) => [t("Account"), printable(name)];
const orNone = (text) => text || t("none");
const AmountField = (rest) => html`<${Field} label=${t("Amount")} name="amount" inputmode="decimal" required ...${rest} />`;
const TimeField = (rest) => html`<${Field} placeholder="2030-01-31, 30d" ...${rest} />`;
const typedTime = async (text) => (text.trim() ? (await ask("time", { text, zone: zone.get() })).time : undefined);
const typedList = (text) => text.split(",").map((item) => item.trim()).filter(Boolean);
const typedPeriod = (unit) => (unit ? { unit, time_zone: zone.get() } : undefined);

function PeriodChoice({ label, none, more = [], value }) {
  const units = ["PERIOD_UNIT_DAY", "PERIOD_UNIT_WEEK", "PERIOD_UNIT_MONTH"].map((unit) => [unit, periodName(typedPeriod(unit))]);
  return html`<${Choice} label=${label} name="period" value=${value} options=${[...more, ["", none], ...units]} />`;
}

async function balanceEffect(name, quota) {
  const { balance_quota: balance } = await fresh(name);
  return [named(name), [t("Amount"), money(quota)], [t("Balance"), arrow(money(balance), money(BigInt(balance) + quota))]];
}

export const credit = (account) => ({
  method: "Credit",
  title: t("Credit"),
  fields: html`<${AmountField} />`,
  async prepare({ amount, reason }, id) {
    const quota = typedQuota(amount);
    return { request: { id, account, quota: String(quota), reason }, effect: await balanceEffect(account, quota) };
  },
});

export const debit = (account) => ({
  method: "Debit",
  title: t("Debit"),
  fields: html`<${AmountField} /><${Check} label=${t("Allow debt")} name="debt" />`,
  async prepare({ amount, debt, reason }, id) {
    const quota = typedQuota(amount);
    return { request: { id, account, quota: String(quota), allow_debt: Boolean(debt), reason }, effect: await balanceEffect(account, -quota) };
  },
});

export const grant = (account) => ({
  method: "CreateGrant",
  title: t("Grant"),
  fields: html`
    <${AmountField} />
    <${TimeField} label=${t("Expires")} name="expires" />
    <${PeriodChoice} label=${t("Renews")} none=${t("never")} />
    <${Field} label=${t("Only for models")} name="models" placeholder="gpt-*, claude-*" />`,
  async prepare({ amount, expires, period, models, reason }, id) {
    const quota = typedQuota(amount);
    const terms = { id, quota: String(quota), expire_time: await typedTime(expires), renewal: typedPeriod(period), models: typedList(models), reason };
    const effect = [
      ...(await balanceEffect(account, quota)),
      [t("Expires"), terms.expire_time ? time(terms.expire_time) : t("never")],
      [t("Renews"), terms.renewal && periodName(terms.renewal)],
      [t("Only for models"), list(terms.models)],
    ];
    return { request: { account, grant: terms }, effect };
  },
});

const unrefunded = (receipt) => BigInt(receipt.charged_quota) - BigInt(receipt.refunded_quota);

export const refund = (receipt) => ({
  method: "Refund",
  title: t("Refund"),
  fields: html`<${AmountField} value=${forTyping(unrefunded(receipt))} />`,
  async prepare({ amount, reason }, id) {
    const quota = typedQuota(amount);
    // To the API, 0 means all of it.
    if (quota === 0n || quota > unrefunded(receipt)) refuse(t("Up to {amount} can be refunded.", { amount: money(unrefunded(receipt)) }));
    return { request: { id, receipt_id: receipt.receipt_id, quota: String(quota), reason }, effect: await balanceEffect(receipt.account, quota) };
  },
});

export const release = (hold) => ({
  method: "ExpireReservation",
  title: t("Release"),
  prepare: async ({ reason }) => ({
    request: { reservation_id: hold.reservation_id, reason },
    effect: [named(hold.account), [t("Held"), arrow(money(hold.held_quota), money(0))]],
    details: html`<p class="muted">${t("If the gateway commits it later, that is still charged.")}</p>`,
  }),
});

function existsAlready(error) {
  if (error.reason !== "ACCOUNT_EXISTS") throw error;
  return {};
}

export const createAccount = (parent = "") => ({
  method: "CreateAccounts",
  title: t("New account"),
  fields: html`
    <${Field} label=${t("Name")} name="name" value=${parent && `${parent}/`} required />
    <${Field} label=${t("Label")} name="label" />
    ${parent && html`<${Check} label=${t("With a wallet of its own")} name="wallet" />`}`,
  prepare: async ({ name, label, wallet, reason }) => ({
    request: { accounts: [{ name: name.trim(), label: label.trim(), parent, wallet: Boolean(wallet) }], reason },
    effect: [named(name), [t("Label"), printable(label)], [t("Parent"), printable(parent)], [t("Wallet"), wallet || !parent ? t("its own") : t("its parent's")]],
    details: html`<p class="muted">${t("A name can never be changed. A label can.")}</p>`,
  }),
  recover: existsAlready,
});

export const createKey = (parent) => ({
  method: "CreateKey",
  title: t("New API key"),
  fields: html`<${Field} label=${t("Label")} name="label" /><${TimeField} label=${t("Expires")} name="expires" />`,
  async prepare({ label, expires, reason }, id) {
    const account = { name: `${parent}/key-${id.slice(-8)}`, parent, label: label.trim(), rules: { expire_time: await typedTime(expires) } };
    const ends = account.rules.expire_time;
    return { request: { account, reason }, effect: [named(account.name), [t("Label"), printable(label)], [t("Expires"), ends ? time(ends) : t("never")]] };
  },
  recover: existsAlready,
  outcome: ({ secret }) => (secret
    ? html`<p>${t("Copy the key now. It is shown only once.")}</p><code class="secret">${secret}</code>`
    : html`<${Notice}>${t("The key was made, but the answer that held it was lost. Disable it, and make another.")}<//>`),
});

/** An action that sets some of an account's rules. `read(values)` gives {path: [name, before, after]} and the rules. */
function update(account, title, fields, read) {
  return {
    method: "UpdateAccount",
    title,
    fields,
    async prepare(values) {
      const { rules, label, words } = await read(values, await fresh(account.name));
      const changes = Object.entries(words).filter(([, [, before, after]]) => before !== after);
      if (!changes.length) refuse(t("Nothing would change."));
      const paths = changes.map(([path]) => path).filter((path) => path !== "label");
      return {
        request: { account: account.name, rules, label, update_mask: { paths }, reason: values.reason },
        effect: [named(account.name), ...changes.map(([, [name, before, after]]) => [name, arrow(orNone(before), orNone(after))])],
      };
    },
  };
}

export function toggle(account) {
  const disabled = !account.rules.disabled;
  const state = (isDisabled) => (isDisabled ? t("disabled") : t("active"));
  return update(account, disabled ? t("Disable") : t("Enable"), null, async (_, now) => ({
    rules: { disabled },
    words: { disabled: [t("State"), state(now.rules.disabled), state(disabled)] },
  }));
}

export function setBudget(account, name = "") {
  const old = account.rules.budgets[name];
  const kept = old?.period ? [["kept", periodName(old.period)]] : [];
  const fields = html`
    <${Field} label=${t("Name")} name="name" value=${name} readonly=${Boolean(old)} required />
    <${AmountField} label=${old ? t("Limit (empty removes it)") : t("Limit")} value=${old && forTyping(old.limit_quota)} required=${!old} />
    <${PeriodChoice} label=${t("Period")} none=${t("in all")} more=${kept} value=${kept[0]?.[0]} />`;
  return update(account, t("Set a budget"), fields, async (values, now) => {
    const [key, before] = [values.name.trim(), now.rules.budgets[values.name.trim()]];
    const period = values.period === "kept" ? old.period : typedPeriod(values.period);
    const after = values.amount.trim() ? { ...before, limit_quota: String(typedQuota(values.amount)), period } : undefined;
    return { rules: { budgets: { [key]: after } }, words: { [`budgets.${key}`]: [printable(key), before && budgetTerms(before), after && budgetTerms(after)] } };
  });
}

export function setLimits(account) {
  const counts = { requests_per_minute: t("Requests a minute"), tokens_per_minute: t("Tokens a minute"), max_open_reservations: t("Open holds") };
  const shown = (count) => (count === "0" ? "" : number(count));
  const fields = html`
    ${Object.entries(counts).map(([rule, label]) => html`<${Field} label=${label} name=${rule} value=${shown(account.rules[rule])} inputmode="numeric" />`)}
    <${Field} label=${t("Allowed models")} name="models" value=${account.rules.allowed_models.join(", ")} />
    <${Field} label=${t("Group")} name="group" value=${account.rules.group} />
    <${Field} label=${t("Label")} name="label" value=${account.label} />`;
  // Against the form's first values, so that a field left alone never undoes someone else's change.
  return update(account, t("Edit limits and label"), fields, async (values) => {
    const rules = { allowed_models: typedList(values.models), group: values.group.trim() };
    const words = {
      allowed_models: [t("Allowed models"), list(account.rules.allowed_models), list(rules.allowed_models)],
      group: [t("Group"), printable(account.rules.group), printable(rules.group)],
      label: [t("Label"), printable(account.label), printable(values.label.trim())],
    };
    for (const [rule, label] of Object.entries(counts)) {
      rules[rule] = typedNumber(values[rule] || "0", 0);
      words[rule] = [label, shown(account.rules[rule]), shown(rules[rule])];
    }
    return { rules, words, label: values.label.trim() === account.label ? undefined : values.label.trim() };
  });
}

export function setPlan(account, plans) {
  const options = [["", t("none")], ...plans.map(({ plan }) => [plan.name, printable(plan.name)])];
  const fields = html`
    <${Choice} label=${t("Plan")} name="plan" value=${account.rules.plan} options=${options} />
    <${TimeField} label=${t("Paid until")} name="paid" value=${account.rules.paid_until_time} />`;
  const until = (stamp) => stamp && time(stamp);
  return update(account, t("Set the plan"), fields, async ({ plan, paid }, { rules: before }) => {
    const rules = { plan, paid_until_time: await typedTime(paid) };
    const words = {
      plan: [t("Plan"), printable(before.plan), printable(plan)],
      paid_until_time: [t("Paid until"), until(before.paid_until_time), until(rules.paid_until_time)],
    };
    return { rules, words };
  });
}
