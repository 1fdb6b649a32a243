// This moves about a trace's steps without leaving the page, so that the judge's reason stays in view.
import { refresh } from "./workbench.js";

const [steps, reason, nextQuotation] = ["steps", "reason", "next-quotation"].map((id) => document.getElementById(id));
const quotations = [...document.querySelectorAll("a.quotation")];
let followed;

/** Marks the step or quotation that the address names. Quotations overlap, so one may be several marks. */
function point() {
  const anchor = location.hash.slice(1);
  for (const mark of steps.querySelectorAll("mark")) {
    mark.classList.toggle("current", mark.dataset.quotes.split(" ").includes(anchor));
  }
  for (const step of steps.querySelectorAll(".step")) step.classList.toggle("current", step.id === anchor);
}

/** Shows whose link was followed and why, below the steps. */
function showReason(link) {
  followed = link;
  const card = link.closest(".card");
  const own = link.querySelector(".reason");
  const about = link.closest("li") ?? card;
  const texts = [...about.querySelectorAll(":scope > .text, :scope > .fields .text")].map((text) => text.textContent);
  const parts = new Set([own?.textContent, ...(link.closest("#runners-up") ? [] : texts)].filter(Boolean));
  reason.querySelector("b").textContent = card.querySelector("h2, summary").textContent;
  reason.querySelector(".text").textContent = [...parts].join(" · ");
  reason.hidden = false;
}

async function follow(link) {
  const url = new URL(link.href);
  const expanding = link.matches(".omitted");
  const top = link.getBoundingClientRect().top;
  if (!steps.contains(link)) showReason(link);
  if (expanding || url.searchParams.get("page") !== steps.dataset.page) {
    const response = await fetch(url).catch(() => null);
    if (!response?.ok) return location.assign(url);
    steps.dataset.page = refresh(await response.text()).getElementById("steps").dataset.page;
  }
  history.replaceState(null, "", url);
  point();
  const target = document.getElementById(url.hash.slice(1));
  target?.focus({ preventScroll: true });
  if (expanding) scrollBy(0, target.getBoundingClientRect().top - top);
  else target?.scrollIntoView();
}

addEventListener("click", (event) => {
  const link = event.target.closest("a.quotation, a.step-link, a.omitted, #steps .pager a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  follow(link);
});
reason.querySelector("button").addEventListener("click", () => {
  reason.hidden = true;
  followed.focus();
});
if (nextQuotation && quotations.length) {
  nextQuotation.hidden = false;
  nextQuotation.addEventListener("click", () => {
    const link = quotations[(quotations.indexOf(followed) + 1) % quotations.length];
    link.scrollIntoView({ block: "nearest" });
    follow(link);
  });
}
// A field of the label takes every key but this one.
addEventListener("keydown", ({ key, target }) => key === "Escape" && target.closest("#label") && target.blur());
addEventListener("hashchange", point);
point();
