// Keeps a served page up to date. The server sends a new <main>, or only the status while the report is the same.
"use strict";

const REFRESH_MS = 2000;
let dragging = false;
addEventListener("pointerdown", () => { dragging = true; }, true);
for (const ending of ["pointerup", "pointercancel", "blur"]) addEventListener(ending, () => { dragging = false; }, true);

function show(html) {
  const template = Object.assign(document.createElement("template"), { innerHTML: html });
  const fresh = template.content.firstElementChild, old = document.querySelector(fresh.id ? `#${fresh.id}` : "main");
  document.querySelector("#lost")?.remove();
  if (fresh.isEqualNode(old)) return;
  if (fresh.id) return old.replaceWith(fresh);
  const [top, ...tables] = [scrollY, ...[...old.querySelectorAll(".scroll")].map((table) => table.scrollTop)];
  old.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((table, number) => { table.scrollTop = tables[number] ?? 0; });
  scrollTo(scrollX, top);
  dispatchEvent(new Event("refreshed"));
}

function complain(cause) {
  document.querySelector("#lost")?.remove();
  const note = { id: "lost", className: "alarm", textContent: `This page is out of date: ${cause}` };
  document.querySelector("header").append(Object.assign(document.createElement("p"), note));
}

async function refresh() {
  const busy = () => dragging || !getSelection().isCollapsed;
  if (!document.hidden && !busy()) {
    try {
      const headers = { "Gssr-Edition": document.querySelector("main").dataset.edition ?? "none" };
      const response = await fetch(location.href, { headers }), text = await response.text();
      if (!response.ok) complain(text);
      else if (!busy()) show(text);
    } catch {
      complain("gssr serve does not answer.");
    }
  }
  setTimeout(refresh, REFRESH_MS);
}

setTimeout(refresh, REFRESH_MS);
