// The reader's language and time zone. English is the key of each catalogue in languages/, which a model translated.

import { shared, stored } from "./ui.js";

export const LANGUAGES = { en: "English", zh: "中文", ja: "日本語", ko: "한국어", de: "Deutsch", fr: "Français" };

const languageOf = (tag) => tag.split("-")[0];
const chosen = stored(localStorage, "language", "");

export const zone = stored(localStorage, "zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
export const speech = shared({ language: "en", locale: "en", catalogue: {} });

/** With no argument, the last choice or else the browser's. The browser's region decides how numbers and dates look. */
export async function speak(choice) {
  if (choice) chosen.set(choice);
  const language = [chosen.get(), ...navigator.languages.map(languageOf), "en"].find((one) => one in LANGUAGES);
  const locale = navigator.languages.find((tag) => languageOf(tag) === language) ?? language;
  const catalogue = language === "en" ? {} : await (await fetch(`static/languages/${language}.json`)).json();
  document.documentElement.lang = locale;
  speech.set({ language, locale, catalogue });
}

export function t(english, values = {}) {
  return (speech.get().catalogue[english] ?? english).replace(/\{(\w+)\}/g, (_, name) => values[name]);
}
