// One account as it stands: its money, every limit that bears on it, its holds and its spending.

import { call, listed } from "../api.js";
import { aligned, list, money, number, printable, share, time } from "../format.js";
import { t } from "../language.js";
import { useGrowing, useLive } from "../live.js";
import * as actions from "../parts/account_actions.js";
import { ActionButton } from "../parts/action.js";
import { Figures, Meter, moneyFigure } from "../parts/charts.js";
import { AccountLink, Badges, Empty, Facts, Grid, Heading, Link, Live, More, Notice, Panel } from "../parts/layout.js";
import { Spending } from "../parts/spending.js";
import { html } from "../ui.js";
import { can, visitor } from "../visitor.js";
import { budgetTerms, periodName, rulesOf, statesOf } from "../words.js";
import { AccountsPage } from "./accounts.js";

const HOLDS_STEP = 20;
const MOST_PLANS = 1000;

async function read(name) {
  const standing = await call("GetAccount", { account: name });
  const path = [standing.account];
  while (path.at(-1).parent) path.push((await call("GetAccount", { account: path.at(-1).parent })).account);
  const plans = can("UpdateAccount") && can("ListPlans") ? (await listed("ListPlans", {}, "plans", MOST_PLANS)).items : [];
  return { ...standing, path, plans };
}

export function AccountPage({ name, span, search = name }) {
  const standing = useLive(() => read(name), name);
  if (standing.error?.reason === "UNKNOWN_ACCOUNT") return html`<${Live} of=${standing} /><${AccountsPage} search=${search} />`;
  return html`
    <${Live} of=${standing}>${(data) => html`<${Standing} ...${data} />`}<//>
    ${standing.data && html`<${Holds} under=${name} count=${standing.data.account.open_reservations} />`}
    ${standing.data && can("ReportUsage") && html`<${Spending} under=${name} span=${span} />`}`;
}

function Standing({ account, path, plans, grants, budgets, rates, refusal, binding_account: binder, binding_budget: bindingBudget }) {
  const { name, wallet } = account;
  const hasWallet = wallet === name;
  const about = hasWallet ? t("It has its own wallet.") : wallet ? t("It spends from the wallet of {account}.", { account: printable(wallet) }) : t("It spends from a wallet above it.");
  const binds = bindingBudget ? t("Set by the budget {budget} of {account}", { budget: printable(bindingBudget), account: printable(binder) })
    : binder && t("Set by the wallet of {account}", { account: printable(binder) });
  const ofWallet = (label) => (hasWallet ? label : `${label} · ${printable(wallet)}`);
  const figures = [
    [...moneyFigure(t("Available"), account.available_quota).slice(0, 2), binds],
    wallet && moneyFigure(ofWallet(t("Balance")), account.balance_quota),
    wallet && moneyFigure(ofWallet(t("Held")), account.held_quota),
  ];
  const inherited = path.flatMap((level) => rulesOf(level.rules_in_effect ?? level.rules).map(([rule, value]) => [rule, html`${value}<${From} owner=${level.name} name=${name} />`]));
  const isTop = name === visitor.get().scope;
  const offered = [
    ...(hasWallet ? [actions.credit(name), actions.debit(name), actions.grant(name)] : []),
    ...(isTop ? [] : [actions.setBudget(account), actions.setLimits(account), plans.length > 0 && actions.setPlan(account, plans), actions.toggle(account)]),
    actions.createAccount(name),
    actions.createKey(name),
  ];
  return html`
    <${Heading} title=${html`${printable(name)}<${Badges} items=${statesOf(account)} />`} about=${[printable(account.label), about].filter(Boolean).join(" · ")}>
      <div class="links">
        ${account.parent && html`<${Link} to="account" values=${{ name: account.parent }}>${t("Parent")}<//>`}
        ${account.children !== "0" && html`<${Link} to="account" values=${{ under: name }}>${t("Subtree")}<//>`}
        ${can("ListReceipts") && html`<${Link} to="log" values=${{ under: name }}>${t("Charges")}<//>`}
        ${can("GetStatement") && hasWallet && html`<${Link} to="statement" values=${{ account: name }}>${t("Statement")}<//>`}
        ${visitor.get().sees_prices && html`<${Link} to="pricing" values=${{ account: name }}>${t("Pricing")}<//>`}
      </div>
    <//>
    <div class="actions">${offered.filter(Boolean).map((action) => html`<${ActionButton} action=${action} />`)}</div>
    <${Notice}>${refusal && `${account.shadow ? t("Shadow mode admits requests that would otherwise be refused:") : t("Paid requests are refused now:")} ${printable(refusal.message)}`}<//>
    <${Figures} items=${figures} />
    <div class="pair">
      <${Panel} title=${t("Grants")}><${Standings} items=${grants.map(grantStanding)} /><//>
      <${Panel} title=${t("Limits")}>
        <${Standings} items=${[...budgets.map((budget) => budgetStanding(budget, account, isTop)), ...rates.flatMap((rate) => rateStandings(rate, name))]} />
      <//>
    </div>
    ${inherited.length > 0 && html`<${Panel} title=${t("Rules")}><${Facts} items=${inherited} /><//>`}`;
}

const From = ({ owner, name }) => owner !== name && html` <span class="muted">(${t("inherited from")} <${AccountLink} name=${owner} />)</span>`;
const leftOf = (left, whole) => t("{left} left of {whole}", { left, whole });
const heldPart = (quota) => quota !== "0" && `${t("Held")} ${money(quota)}`;
const onlyFor = (label, patterns) => patterns.length > 0 && `${label}: ${list(patterns)}`;

function grantStanding({ grant, remaining_quota: remaining, held_quota: held, end_time: end, ended }) {
  const renews = grant.renewal && end !== grant.expire_time;
  return {
    name: printable(grant.reason || grant.id),
    text: leftOf(money(remaining), [money(grant.quota), grant.renewal && periodName(grant.renewal)].filter(Boolean).join(" ")),
    share: share(remaining, grant.quota),
    notes: [
      heldPart(held), onlyFor(t("Only for models"), grant.models), onlyFor(t("Allowed groups"), grant.groups),
      ended ? t("expired") : end && `${renews ? t("Renews") : t("Expires")} ${time(end)}`,
    ],
  };
}

function budgetStanding({ account: owner, name, budget, spent_quota: spent, held_quota: held, end_time: end, raised }, account, isTop) {
  const used = BigInt(spent) + BigInt(held);
  const isEditable = owner === account.name && !isTop && Object.hasOwn(account.rules.budgets, name);
  return {
    name: html`${printable(name)}<${From} owner=${owner} name=${account.name} />`,
    text: leftOf(money(BigInt(budget.limit_quota) - used), budgetTerms(budget)),
    share: share(BigInt(budget.limit_quota) - used, budget.limit_quota),
    notes: [
      `${t("Spent")} ${money(spent)}`, heldPart(held), onlyFor(t("Only for models"), budget.models), budget.soft && t("It only warns."),
      raised && t("Raised by {amount} until {time}", { amount: money(raised.extra_quota), time: time(raised.expire_time) }),
      end && t("Resets {time}", { time: time(end) }),
    ],
    action: isEditable && html`<${ActionButton} action=${actions.setBudget(account, name)} label=${t("Edit")} />`,
  };
}

function rateStandings(rate, name) {
  const uses = [
    [t("Requests a minute"), rate.requests, rate.requests_per_minute],
    [t("Tokens a minute"), rate.tokens, rate.tokens_per_minute],
    [t("Open holds"), rate.open_reservations, rate.max_open_reservations],
  ];
  return uses.filter(([, , limit]) => limit !== "0").map(([label, used, limit]) => ({
    name: html`${label}<${From} owner=${rate.account} name=${name} />`,
    text: leftOf(number(BigInt(limit) - BigInt(used)), number(limit)),
    share: share(BigInt(limit) - BigInt(used), limit),
    notes: [],
  }));
}

function Standings({ items }) {
  const entry = ({ name, text, share: length, notes, action }) => html`
    <li>
      <div class="standing"><b>${name}</b><span>${text}</span></div>
      <${Meter} share=${length} />
      <div class="title"><p class="muted">${notes.filter(Boolean).join(" · ")}</p>${action}</div>
    </li>`;
  return items.length ? html`<ul class="standings">${items.map(entry)}</ul>` : html`<${Empty}>${t("none")}<//>`;
}

function Holds({ under, count }) {
  // Listing scans every hold, so it stops at the number that there are.
  const read = async (wanted) => (count === "0" ? { items: [] } : listed("ListReservations", { under }, "reservations", Math.min(wanted, Number(count))));
  const holds = useGrowing(read, ["holds", under, count === "0"], HOLDS_STEP);
  const columns = [[t("Reservation"), "id"], [t("Account"), "wide"], [t("Model")], [t("Expires"), "wide time"], [t("Held"), "number"], ["", "number"]];
  const cells = (hold) => [
    html`${hold.reservation_id}<br /><span class="muted">${printable(hold.request_id)}</span>`,
    printable(hold.account), printable(hold.model), time(hold.expire_time), aligned(hold.held_quota),
    html`<${ActionButton} action=${actions.release(hold)} />`,
  ];
  return count !== "0" && html`
    <${Panel} title=${`${t("Open holds")} (${number(count)})`}>
      <${Live} of=${holds}>${({ items, more }) => html`
        <${Grid} columns=${columns} rows=${items.map(cells)} nothing=${t("none")} />
        <${More} shown=${more && items.length < Number(count)} onClick=${holds.showMore} />`}
      <//>
    <//>`;
}
