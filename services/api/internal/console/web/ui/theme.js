// Light or dark: as the system says, until the user chooses.

import { h } from "./dom.js";

const themeKey = "metalbus.theme";

export function restoreTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(themeKey) ?? "";
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (localStorage.getItem(themeKey) ?? system) === "dark" ? "light" : "dark";
  if (next === system) localStorage.removeItem(themeKey);
  else localStorage.setItem(themeKey, next);
  restoreTheme();
}

export function themeButton() {
  const label = "Switch between light and dark";
  return h("button", { class: "quiet theme", "aria-label": label, title: label, onclick: switchTheme });
}
