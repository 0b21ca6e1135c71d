// The waterfall of one trace, and adding the trace to a dataset.
"use strict";

const tree = $("[role=tree]");
const rows = $$(".span", tree);
const search = $("#find-span");
const levelOf = (row) => Number(row.getAttribute("aria-level"));
let chosen = $("[aria-selected=true]", tree);
let loading;

function choose(row) {
  if (!row) return;
  chosen.removeAttribute("aria-selected");
  chosen.tabIndex = -1;
  chosen = row;
  row.setAttribute("aria-selected", "true");
  row.tabIndex = 0;
  row.focus();
  // A held key passes many rows, and only the one that it ends on is wanted.
  loading?.abort();
  const { signal } = (loading = new AbortController());
  setTimeout(() => signal.aborted || show(row, signal), 25);
}

async function show(row, signal) {
  const id = new URL(row.href).searchParams.get("span");
  try {
    const page = await fetchPage(`${location.pathname}/spans/${id}`, { signal });
    $("#span").replaceWith($("#span", page));
    history.replaceState(null, "", row.href);
  } catch {
    if (!signal.aborted) location.assign(row.href);
  }
}

// A search shows every match. Without one, a row shows unless an ancestor is folded.
function layOut() {
  const sought = search.value.trim().toLowerCase();
  let foldedAt = Infinity;
  for (const row of rows) {
    const level = levelOf(row);
    const isFolded = level > foldedAt;
    if (!isFolded) foldedAt = row.getAttribute("aria-expanded") === "false" ? level : Infinity;
    row.hidden = sought ? !row.firstChild.textContent.toLowerCase().includes(sought) : isFolded;
  }
  for (const block of $$(".block", tree)) {
    const shown = [...block.children].filter((row) => !row.hidden).length;
    block.hidden = !shown;
    block.style.containIntrinsicSize = `${shown * 28}px`;
  }
}

function unfold(row, open) {
  row.setAttribute("aria-expanded", open);
  layOut();
}

function neighbour(step, fits = (row) => !row.hidden) {
  const place = rows.indexOf(chosen);
  return step > 0 ? rows.slice(place + 1).find(fits) : rows.slice(0, place).findLast(fits);
}

const MOVES = {
  j: () => choose(neighbour(1)),
  k: () => choose(neighbour(-1)),
  e: () => {
    const fails = (row) => !row.hidden && row.matches(".bad");
    choose(neighbour(1, fails) ?? rows.find(fails));
  },
};
const TREE_MOVES = {
  ArrowDown: MOVES.j,
  ArrowUp: MOVES.k,
  Home: () => choose(rows.find((row) => !row.hidden)),
  End: () => choose(rows.findLast((row) => !row.hidden)),
  ArrowRight: () => chosen.matches("[aria-expanded=false]") && unfold(chosen, true),
  ArrowLeft: () =>
    chosen.matches("[aria-expanded=true]")
      ? unfold(chosen, false)
      : choose(neighbour(-1, (row) => !row.hidden && levelOf(row) < levelOf(chosen))),
};

document.body.addEventListener("keydown", (event) => {
  if (isTyping(event) || afterG || event.ctrlKey || event.metaKey || event.altKey) return;
  const move = MOVES[event.key] ?? (tree.contains(event.target) && TREE_MOVES[event.key]);
  if (!move) return;
  event.preventDefault();
  move();
});

on("click", ".span", (row, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (event.target.matches("[aria-expanded] i")) unfold(row, row.matches("[aria-expanded=false]"));
  else choose(row);
});

search.addEventListener("input", layOut);
search.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  TREE_MOVES.Home();
});

on("submit", "form[data-add]", async (form, event) => {
  event.preventDefault();
  const dataset = new FormData(form, event.submitter).get("into");
  const added = await post("/datasets/additions", { dataset, trace_id: form.dataset.add });
  if (added) location.reload();
});

for (const row of rows) row.style.setProperty("--depth", levelOf(row) - 1);
layOut();
chosen.scrollIntoView({ block: "nearest" });
