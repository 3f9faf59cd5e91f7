// One charge in full.

import { call } from "../api.js";
import { money, number, points, printable, time } from "../format.js";
import { t } from "../language.js";
import { useLive } from "../live.js";
import { html } from "../ui.js";
import { markName, movementName } from "../words.js";
import { refund } from "./account_actions.js";
import { ActionButton } from "./action.js";
import { Itemisation } from "./itemisation.js";
import { AccountLink, Facts, Link, Live } from "./layout.js";

const REFRESH_MS = 10_000;

export function remarksOf({ marks, refunded_quota: returned }) {
  const quota = BigInt(returned);
  return [...marks.map(markName), quota > 0n && t("refunded {amount}", { amount: money(quota) }), quota < 0n && t("charged {amount} more", { amount: money(-quota) })];
}

function factsOf(receipt) {
  const later = (movement) => [
    movementName(movement.kind),
    [remarksOf({ marks: [], refunded_quota: movement.quota }).find(Boolean), time(movement.time), printable(movement.reason)].filter(Boolean).join(" · "),
  ];
  return [
    [t("Receipt"), html`<${Link} to="receipt" values=${{ id: receipt.receipt_id }}>${receipt.receipt_id}<//>`],
    [t("Time"), time(receipt.time)],
    [t("Account"), html`<${AccountLink} name=${receipt.account} />`],
    [t("Request"), printable(receipt.request_id)],
    [t("Reservation"), receipt.reservation_id],
    [t("Session"), printable(receipt.session)],
    [t("Node"), printable(receipt.node)],
    [t("Price version"), receipt.price_version !== "0" && receipt.price_version],
    [t("Marks"), receipt.marks.map(markName).join(", ")],
    ...Object.entries(receipt.tags).sort().map((tag) => [t("Tag"), printable(tag.join("="))]),
    [t("Flat amount"), printable(receipt.label)],
    [t("Held"), receipt.reservation_id && money(receipt.held_quota)],
    [t("Charged"), `${money(receipt.charged_quota)} (${points(receipt.charged_quota)})`],
    [t("Cache saved"), receipt.cache_saved_quota !== "0" && money(receipt.cache_saved_quota)],
    [t("Channel"), printable(receipt.channel)],
    [t("Cost"), receipt.cost_quota ? `${money(receipt.cost_quota)} (${number(receipt.cost_quota)})` : receipt.channel && t("unknown")],
    ...receipt.refunds.map(later),
  ];
}

export function Receipt({ id }) {
  // A caller may have used this receipt's id as a request id.
  const read = async () => {
    const { receipts } = await call("FindReceipts", { id });
    return receipts.find((receipt) => receipt.receipt_id === id) ?? receipts[0];
  };
  return html`
    <${Live} of=${useLive(read, id, REFRESH_MS)}>${(receipt) => html`
      <div class="receipt">
        ${receipt.itemisation && html`<${Itemisation} of=${receipt.itemisation} />`}
        <div class="stack">
          <${Facts} items=${factsOf(receipt)} />
          ${BigInt(receipt.charged_quota) > BigInt(receipt.refunded_quota) && html`<div class="actions"><${ActionButton} action=${refund(receipt)} /></div>`}
        </div>
      </div>`}
    <//>`;
}
