// Signs in, and shows the page that the address names: #log?account=alice.

import { accountPage } from "./account.js";
import { get, hasToken, setToken } from "./api.js";
import { el, field, form, link, load, nodes, problem, remember } from "./dom.js";
import { logPage } from "./log.js";
import { overviewPage } from "./overview.js";
import { pricingPage } from "./pricing.js";

const PAGES = new Map([
  ["overview", { title: "Overview", render: overviewPage }],
  ["pricing", { title: "Pricing", render: pricingPage }],
  ["log", { title: "Log", render: logPage }],
  ["account", { title: "Accounts", render: accountPage }],
]);
const main = document.querySelector("main");

/** A link may carry a token. It is in the fragment, which no server sees, and leaves the address at once. */
function readAddress() {
  const [, name, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const { token, ...values } = Object.fromEntries(new URLSearchParams(query));
  if (token) {
    setToken(token);
    remember(name, values);
  }
  return { name, values };
}

function show() {
  const { name, values } = readAddress();
  return load(main, async () => {
    const session = await get("session");
    const open = session.name ? [...PAGES.keys()] : session.public ? ["pricing"] : [];
    const wanted = PAGES.has(name) || name === "sign-in" ? name : open[0];
    const current = open.includes(wanted) ? wanted : session.name && open[0];
    showHeader(session, open, current);
    document.title = `${PAGES.get(current)?.title ?? "Sign in"} · quotad`;
    return current ? PAGES.get(current).render(values, session) : signIn(session);
  });
}

function showHeader(session, open, current) {
  const tab = (name) => Object.assign(link(name, {}, PAGES.get(name).title), { ariaCurrent: name === current ? "page" : null });
  const signOut = el("button", { onclick: () => changeToken("") }, "Sign out");
  const visitor = session.name ? [el("span.muted", {}, session.name), signOut] : current && link("sign-in", {}, "Sign in");
  document.querySelector("nav").replaceChildren(...open.map(tab));
  document.querySelector(".visitor").replaceChildren(...nodes(visitor));
}

function changeToken(token) {
  setToken(token);
  show();
}

function signIn(session) {
  const reason = session.other_role ? "that token's role may not use the console." : "that token is wrong, or has been revoked.";
  const refusal = hasToken() && problem(reason);
  setToken("");
  return form("form.panel.sign-in", { changed: ({ token }) => changeToken(token.trim()) },
    el("h1", {}, "Sign in"),
    el("p.muted", {}, "The console needs a viewer or admin token. To make one:"),
    el("code", {}, "quotad token create NAME --role viewer"),
    refusal,
    field("Token", "token", {}, { type: "password", required: true }),
    el("button.primary", {}, "Sign in"));
}

addEventListener("hashchange", async () => {
  await show();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
});
addEventListener("token-refused", () => hasToken() && show());
show();
