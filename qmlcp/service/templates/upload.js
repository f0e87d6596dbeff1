// Sends the form without leaving the page, so that its files and entries outlive a refusal.
// The form also works without this script.
"use strict";

const form = document.forms[0];
const byId = (id) => document.getElementById(id);

function show(view) {
  byId("upload").hidden = view === "result";
  byId("result").hidden = view !== "result";
  scrollTo(0, 0);
}

function clearRefusals() {
  for (const note of form.querySelectorAll(".refusal")) note.hidden = true;
  for (const control of form.elements) control.removeAttribute("aria-invalid");
}

function showRefusal({ detail, fields }) {
  const named = Object.keys(fields).filter((id) => byId(`${id}-refusal`));
  for (const id of named.length ? named : ["form"]) {
    const note = byId(`${id}-refusal`);
    note.textContent = fields[id] ?? detail;
    note.hidden = false;
    note.closest("details")?.setAttribute("open", "");
    byId(id)?.setAttribute("aria-invalid", "true");
  }
  byId(named.at(1) ?? named.at(0))?.focus();
}

function showResult(texts) {
  const record = byId("record").files[0] ?? byId("second").files[0];
  const stem = record.name.replace(/\.[^.]*$/, "");
  for (const [kind, type] of [["html", "text/html"], ["json", "application/json"]]) {
    const link = byId(`download-${kind}`);
    URL.revokeObjectURL(link.href);
    link.href = URL.createObjectURL(new Blob([texts[kind]], { type }));
    // The suffix keeps a download from taking the name of a record that is itself JSON.
    link.download = `${stem}-certificate.${kind}`;
  }
  const page = new DOMParser().parseFromString(texts.html, "text/html");
  byId("certificate").replaceChildren(...page.body.children);
  history.pushState("result", "");
  show("result");
}

function empty(picker) {
  picker.value = "";
  picker.dispatchEvent(new Event("change"));
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  clearRefusals();
  const body = new FormData(form);
  body.set("format", "both");
  form.elements.format.disabled = true;
  byId("progress").textContent = "Certifying…";
  try {
    // An address may hold the token, which fetch refuses; the browser sends that by itself.
    const reply = await fetch(new URL("certify", location.origin + location.pathname), { method: "POST", body });
    (reply.ok ? showResult : showRefusal)(await reply.json());
  } catch {
    const detail = "The upload did not go through. Check that the service is running, that the files are within its limits, and that none has changed since you chose it.";
    showRefusal({ detail, fields: {} });
  } finally {
    form.elements.format.disabled = false;
    byId("progress").textContent = "";
  }
});

for (const picker of form.querySelectorAll("[type=file]")) {
  const remove = Object.assign(document.createElement("button"), {
    type: "button", className: "remove", textContent: "Remove", hidden: !picker.files.length,
  });
  remove.setAttribute("aria-label", `Remove: ${picker.labels[0].textContent}`);
  remove.addEventListener("click", () => empty(picker));
  picker.addEventListener("change", () => { remove.hidden = !picker.files.length; });
  picker.after(remove);
}

addEventListener("popstate", ({ state }) => show(byId("certificate").firstChild && state));
byId("change").addEventListener("click", () => history.back());
byId("another").addEventListener("click", () => {
  for (const id of ["record", "second", "settings_file"]) empty(byId(id));
  byId("label").value = "";
  history.back();
});
