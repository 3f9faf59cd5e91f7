// The versions of the price book, and the ways to make a new one.

import { listed } from "../api.js";
import { printable, time } from "../format.js";
import { t } from "../language.js";
import { useGrowing } from "../live.js";
import { ActionButton } from "../parts/action.js";
import { Badges, Grid, Heading, Live, More, Notice } from "../parts/layout.js";
import * as actions from "../parts/price_actions.js";
import { html } from "../ui.js";
import { can } from "../visitor.js";

const STEP = 25;

export function PriceBookPage() {
  const versions = useGrowing((count) => listed("ListPriceVersions", {}, "versions", count), "versions", STEP);
  const columns = [[t("Price version")], [t("Time"), "time wide"], [t("By"), "wide"], [t("Reason")], ["", "number"]];
  const cells = ({ version, create_time: created, actor, note }, index) => [
    html`${version}<${Badges} items=${[index === 0 && t("In force now")]} />`, time(created), printable(actor), printable(note),
    index > 0 && html`<${ActionButton} action=${actions.rollBack(version)} label=${t("Roll back")} />`,
  ];
  const offered = [actions.editModel(""), actions.editGroup(), actions.editChannel(), actions.editPurchasePrice(), actions.upload()];
  return html`
    <${Heading} title=${t("Price book")} about=${t("Each change makes a new version. Open holds keep the one that they were made with.")} />
    <${Notice}>${!can("SetPrices") && t("Changes need an admin token, and a daemon started with --http-admin.")}<//>
    <div class="actions">${offered.map((action) => html`<${ActionButton} action=${action} />`)}</div>
    <${Live} of=${versions}>${({ items, more }) => html`
      <div class="panel flush"><${Grid} columns=${columns} rows=${items.map(cells)} /></div>
      <${More} shown=${more} onClick=${versions.showMore} />`}
    <//>`;
}
