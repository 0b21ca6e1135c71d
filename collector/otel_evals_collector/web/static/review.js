// Saves a label, and goes on to the next trace only once the collector has it.
"use strict";

on("submit", "#label", async (form, event) => {
  event.preventDefault();
  if (form.inert) return;
  const { trace, name, here, next } = form.dataset;
  const label = event.submitter.value || null;
  form.inert = true;
  const saved = await post("/review/labels", { trace_id: trace, name, label, note: form.note.value });
  if (saved) location.assign(label ? next : here);
  else form.inert = false;
});

// The address names the trace on show, so that Back returns to it even once it has a label.
if ($("#label")) history.replaceState(null, "", $("#label").dataset.here);
on("click", "#back", () => history.back());
addEventListener("pageshow", (event) => event.persisted && location.reload());
