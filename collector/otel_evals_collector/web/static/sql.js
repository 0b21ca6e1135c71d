// The editor of the SQL console.
"use strict";

const editor = $(".editor");

editor.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) editor.form.requestSubmit();
});

on("click", "[data-insert]", (button) => {
  editor.setRangeText(button.dataset.insert, editor.selectionStart, editor.selectionEnd, "end");
  editor.focus();
});

editor.setSelectionRange(editor.value.length, editor.value.length);
