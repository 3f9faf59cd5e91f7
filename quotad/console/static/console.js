// The frame: signing in, the choice of language and zone, and the page that the address names.

import { address, forgetKept, hrefOf, readAddress } from "./address.js";
import { printable, time } from "./format.js";
import { LANGUAGES, speak, speech, t, zone } from "./language.js";
import { AccountPage } from "./pages/account.js";
import { AccountsPage } from "./pages/accounts.js";
import { AlertsPage, ChangesPage } from "./pages/events.js";
import { LogPage, ReceiptPage } from "./pages/log.js";
import { OverviewPage } from "./pages/overview.js";
import { PriceBookPage } from "./pages/price_book.js";
import { PricingPage } from "./pages/pricing.js";
import { StatementPage } from "./pages/statement.js";
import { OpenAction, Unanswered } from "./parts/action.js";
import { Choice, Field, Form } from "./parts/forms.js";
import { Link, Problem } from "./parts/layout.js";
import { html, render, useEffect, useRef } from "./ui.js";
import { can, dropped, keepChecking, signIn, silentSince, visitor } from "./visitor.js";

const Accounts = (values) => html`<${values.name ? AccountPage : AccountsPage} ...${values} />`;

/** Those that the visitor may open. A page with `under` has no tab of its own. */
function pages() {
  return [
    { name: "overview", title: t("Overview"), Page: OverviewPage, open: can("ReportUsage") },
    { name: "account", title: t("Accounts"), Page: Accounts, open: can("GetAccount") },
    { name: "statement", title: t("Statement"), Page: StatementPage, open: can("GetStatement"), under: "account" },
    { name: "log", title: t("Log"), Page: LogPage, open: can("ListReceipts") },
    { name: "receipt", title: t("Receipt"), Page: ReceiptPage, open: can("FindReceipts"), under: "log" },
    { name: "pricing", title: t("Pricing"), Page: PricingPage, open: visitor.get().sees_prices },
    { name: "prices", title: t("Price book"), Page: PriceBookPage, open: can("ListPriceVersions") },
    { name: "alerts", title: t("Alerts"), Page: AlertsPage, open: can("WatchAlerts") },
    { name: "changes", title: t("Changes"), Page: ChangesPage, open: can("ListChanges") },
  ].filter((page) => page.open);
}

function Console() {
  const [who, { page, values, entry, isNew }, silent] = [visitor.use(), address.use(), silentSince.use()];
  const look = [speech.use().locale, zone.use()];
  const main = useRef();
  const open = who ? pages() : [];
  const wanted = open.find(({ name }) => name === page);
  const current = wanted ?? (who?.name || !(page || dropped.get()) ? open[0] : undefined);
  useEffect(() => {
    document.title = `${current?.title ?? t("Sign in")} · quotad`;
  });
  useEffect(forgetKept, [who?.name]);
  useEffect(() => {
    if (isNew) scrollTo(0, 0);
    main.current.focus({ preventScroll: true });
  }, [entry]);
  const tab = ({ name, title }) => html`<a href=${hrefOf(name)} aria-current=${name === (current?.under ?? current?.name) ? "page" : null}>${title}</a>`;
  return html`
    <header>
      <span class="brand"><img src="static/icon.svg" alt="" width="22" height="22" />quotad</span>
      <nav aria-label=${t("Pages")}>${open.filter(({ under }) => !under).map(tab)}</nav>
      <div class="visitor">
        ${who?.name
          ? html`<span class="muted">${printable(who.name)}</span><button onClick=${() => signIn("")}>${t("Sign out")}</button>`
          : current && html`<${Link} to="sign-in">${t("Sign in")}<//>`}
      </div>
    </header>
    ${silent && html`<p class="silence" role="alert">${t("The daemon is not answering.")} ${who && t("What you see is from {time}.", { time: time(silent) })}</p>`}
    <main ref=${main} tabindex="-1" class=${silent ? "stale" : ""}>
      ${current && who.name && html`<${Unanswered} /><${OpenAction} />`}
      ${current ? html`<${current.Page} key=${[entry, who.name, ...look].join()} ...${ownValues(values)} />` : (who || silent) && html`<${SignIn} />`}
    </main>
    <${Settings} />`;
}

/** Preact gives these two names a meaning of its own. */
function ownValues({ key, ref, ...values }) {
  return values;
}

function SignIn() {
  const reason = {
    wrong: t("That token is wrong, or has been revoked."),
    revoked: t("You were signed out, because your token has been revoked."),
    role: t("That token's role may not use the console."),
  }[dropped.use()];
  return html`
    <${Form} class="panel sign-in" onSubmit=${({ token }) => signIn(token.trim())}>
      <h1>${t("Sign in")}</h1>
      <p class="muted">${t("The console needs a viewer, accounts or admin token. To make one:")}</p>
      <code>quotad token create NAME --role viewer</code>
      <${Problem} error=${reason && { message: reason }} />
      <${Field} label=${t("Token")} name="token" type="password" required />
      <button class="primary">${t("Sign in")}</button>
    <//>`;
}

function Settings() {
  const zones = [...new Set(["UTC", zone.get(), ...Intl.supportedValuesOf("timeZone")])];
  return html`
    <footer class="inline">
      <${Choice} label=${t("Language")} value=${speech.get().language} options=${Object.entries(LANGUAGES)} onChange=${(event) => speak(event.target.value)} />
      <${Choice} label=${t("Time zone")} value=${zone.get()} options=${zones.map((name) => [name, name])} onChange=${(event) => zone.set(event.target.value)} />
      ${speech.get().language !== "en" && html`<p class="muted">${t("A model made this translation. Messages from the daemon are in English.")}</p>`}
    </footer>`;
}

addEventListener("hashchange", readAddress);
readAddress();
keepChecking();
await speak();
render(html`<${Console} />`, document.body);
