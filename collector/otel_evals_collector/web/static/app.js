// What every page does: local times, keys, rows, tips, live regions, and talking to the collector.
// Stored text reaches the page only as the server's escaped markup, or through `textContent`.
"use strict";

const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

function on(type, selector, handler) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handler(target, event);
  });
}

function toast(text) {
  const box = $(".toast");
  box.textContent = text;
  box.hidden = false;
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => (box.hidden = true), 5000);
}

// The answer to a JSON request, or null once the user has been told why there is none.
async function post(url, body) {
  try {
    const headers = { "content-type": "application/json" };
    const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
    const answer = await response.json();
    if (response.ok) return answer;
    toast(answer.message);
  } catch {
    toast("The collector does not answer. Nothing was saved.");
  }
  return null;
}

async function fetchPage(url, options) {
  const response = await fetch(url, options);
  if (!response.ok) throw new Error(`status ${response.status}`);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  localiseTimes(page);
  return page;
}

// Times

const DAY = { month: "short", day: "numeric" };
const MINUTE = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const SECOND = { ...MINUTE, second: "2-digit" };
const TIME_FORMATS = Object.fromEntries(
  Object.entries({
    day: DAY,
    minute: { ...DAY, ...MINUTE },
    second: SECOND,
    full: { ...DAY, ...SECOND },
    past: { year: "numeric", ...DAY, ...MINUTE },
  }).map(([name, options]) => [name, new Intl.DateTimeFormat(undefined, options)]),
);

function localiseTimes(within) {
  for (const element of $$("time", within)) {
    const moment = new Date(element.dateTime);
    const usual = moment.getFullYear() === new Date().getFullYear() ? "full" : "past";
    element.textContent = TIME_FORMATS[element.dataset.format ?? usual].format(moment);
    element.title = element.dateTime;
  }
}

// Keys

let afterG = false;

function stepThroughRows(step) {
  const rows = $$("[data-row]");
  const place = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(0, Math.min(rows.length - 1, place + step))]?.focus();
}

function isTyping(event) {
  return event.target.matches("input, textarea, select");
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    for (const menu of $$(".menu[open]")) menu.open = false;
    if (isTyping(event)) event.target.blur();
  }
  if (isTyping(event) || event.ctrlKey || event.metaKey || event.altKey) return;
  if ($("dialog[open]") || event.defaultPrevented) return;
  const key = afterG ? `g ${event.key}` : event.key;
  afterG = key === "g";
  const target = $$("[data-key]").find((element) => element.dataset.key === key);
  if (target) {
    event.preventDefault();
    if (target.matches("input, textarea")) target.focus();
    else if (!event.repeat) target.click();
  } else if (key === "j" || key === "k") {
    stepThroughRows(key === "j" ? 1 : -1);
  }
});

// Controls

on("click", "tr:has(a[data-row])", (row, event) => {
  if (event.target.closest("a, button, input") || !getSelection().isCollapsed) return;
  const link = $("a[data-row]", row);
  if (event.ctrlKey || event.metaKey) open(link.href);
  else link.click();
});

on("click", "[data-copy]", async (button) => {
  // Browsers offer the clipboard only over TLS and on loopback.
  if (!navigator.clipboard) return prompt("Copy this:", button.dataset.copy);
  await navigator.clipboard.writeText(button.dataset.copy);
  toast("Copied.");
});

on("click", "#theme", () => {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = wanted === system ? "" : wanted;
  localStorage.setItem("theme", root.dataset.theme);
});

on("click", "#help", () => $("dialog").showModal());
on("click", "body", (_, event) => {
  for (const menu of $$(".menu[open]")) menu.open = menu.contains(event.target);
});

on("change", "form[data-filters] select", (select) => select.form.requestSubmit());
on("formdata", "form[data-filters]", (_, { formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

document.addEventListener("pointermove", (event) => {
  const tip = $(".tip");
  const source = event.target.closest?.("[data-tip]");
  tip.hidden = !source;
  if (!source) return;
  const { at, tip: text } = source.dataset;
  tip.textContent = at ? `${TIME_FORMATS.full.format(new Date(at))}\n${text}` : text;
  const left = Math.min(event.clientX + 14, document.body.clientWidth - tip.offsetWidth - 8);
  tip.style.left = `${left}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
});

// Live regions

const POLL_MS = 1500;

// Asks whether anything has arrived, which costs nothing, and only then for the page.
async function follow() {
  const region = $("[data-live]");
  if (!region) return;
  const began = performance.now();
  if (!document.hidden && getSelection().type !== "Range" && !$(".menu[open]")) {
    try {
      const { revision } = await (await fetch("/revision")).json();
      if (revision !== region.dataset.live) renew(region, await fetchPage(location.href));
    } catch {
      // The collector may be restarting: the next round asks again.
    }
  }
  // A slow page is asked for less often, so that a forgotten tab takes little from ingest.
  setTimeout(follow, Math.max(POLL_MS, 10 * (performance.now() - began)));
}

function renew(region, page) {
  const fresh = $("[data-live]", page);
  if (!fresh) return location.reload();
  const focused = region.contains(document.activeElement) && document.activeElement.href;
  const scrolled = $(".scroll", region)?.scrollLeft;
  region.replaceWith(fresh);
  $(".scroll", fresh)?.scrollTo({ left: scrolled });
  $$("a", fresh).find((link) => link.href === focused)?.focus({ preventScroll: true });
}

localiseTimes(document);
setTimeout(follow, POLL_MS);
