// The server renders and escapes everything. This only fetches parts of pages again, and points.
"use strict";

const POLL_MS = 1000;
const TYPING_MS = 500;

/** Puts each [data-region] of a fetched page in the place of its namesake, if it changed. */
function refresh(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  for (const region of fresh.querySelectorAll("[data-region]")) {
    const old = document.getElementById(region.id);
    if (old && old.innerHTML !== region.innerHTML) old.replaceChildren(...region.childNodes);
  }
  return fresh;
}

async function poll(live) {
  try {
    if (!document.hidden) {
      const response = await fetch(live.dataset.poll);
      if (response.redirected) return location.replace(response.url);
      const { changed, poll: again } = refresh(await response.text()).getElementById(live.id).dataset;
      if (changed && changed !== live.dataset.changed) return location.reload();
      if (!again) return;
      document.getElementById("offline").hidden = true;
    }
  } catch {
    document.getElementById("offline").hidden = false;
  }
  setTimeout(poll, POLL_MS, live);
}

/** Checks and saves the draft as it is typed. */
function checkWhileTyping(form) {
  let timer;
  let latest;
  async function check() {
    const mine = (latest = fetch(location.pathname, { method: "POST", body: new URLSearchParams(new FormData(form)) }));
    const html = await (await mine).text();
    if (mine === latest) refresh(html);
  }
  // Typing can begin before this script has loaded.
  if ([...form.querySelectorAll("input, textarea")].some((field) => field.value !== field.defaultValue)) check();
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(check, TYPING_MS);
  });
  form.addEventListener("submit", ({ submitter }) => {
    clearTimeout(timer);
    if (!submitter?.dataset.busy) return;
    submitter.textContent = submitter.dataset.busy;
    form.inert = true;
  });
}

function refuseLargeFile(input) {
  input.addEventListener("change", () => {
    input.setCustomValidity(input.files[0]?.size > input.dataset.limit ? input.dataset.tooLarge : "");
    input.reportValidity();
  });
}

/** Quotations overlap, so one may be several marks. */
function pointAtQuotation() {
  for (const mark of document.querySelectorAll("mark")) {
    mark.classList.toggle("current", mark.dataset.quotes.split(" ").includes(location.hash.slice(1)));
  }
}

document.querySelectorAll("[data-poll]").forEach((live) => setTimeout(poll, POLL_MS, live));
document.querySelectorAll("form[data-check]").forEach(checkWhileTyping);
document.querySelectorAll("input[data-limit]").forEach(refuseLargeFile);
addEventListener("hashchange", pointAtQuotation);
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
pointAtQuotation();
