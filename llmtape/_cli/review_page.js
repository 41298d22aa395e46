// The filters live in the address, after its #, so that each view has a link.
const form = document.forms.filters;
const entries = [...document.querySelectorAll(".entry")];
const texts = new Map();
let filters = new URLSearchParams();

const plain = (text) => text.toLowerCase().replace(/\s+/g, " ").trim();

function matches(entry, [name, value]) {
  if (name === "tape") return entry.dataset.tape === value;
  if (name !== "q") return (entry.dataset[name] ?? value).split(" ").includes(value);
  if (!texts.has(entry)) texts.set(entry, plain(entry.textContent));
  return texts.get(entry).includes(plain(value));
}

function showMatches() {
  for (const entry of entries) entry.hidden = ![...filters].every((each) => matches(entry, each));
  const number = entries.filter((entry) => !entry.hidden).length;
  form.elements.shown.value = `${number.toLocaleString("en")} of ${entries.length.toLocaleString("en")} shown`;
  document.getElementById("clear").hidden = !String(filters);
}

function followAddress() {
  const entry = entries.find((each) => `#${each.id}` === location.hash);
  const given = [...new URLSearchParams(location.hash.slice(1))].filter(([, value]) => value);
  if (!entry || entry.hidden) filters = new URLSearchParams(given);
  for (const name of ["q", "kind", "tape"]) form.elements[name].value = filters.get(name) ?? "";
  const status = filters.has("change") ? null : (filters.get("status") ?? "");
  for (const radio of form.elements.status) radio.checked = radio.value === status;
  showMatches();
  if (entry) entry.open = true;
  if (!location.hash) return;
  (entry ?? form.parentElement).scrollIntoView();
  (entry ?? entries.find((each) => !each.hidden))?.firstElementChild.focus({ preventScroll: true });
}

form.addEventListener("input", ({ target: { name, value } }) => {
  if (name === "status") filters.delete("change");
  value ? filters.set(name, value) : filters.delete(name);
  history.replaceState(null, "", `#${filters}`);
  showMatches();
  if (form.parentElement.getBoundingClientRect().top < 0) form.parentElement.scrollIntoView();
});
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("click", ({ target }) => {
  if (target.name !== "open") return;
  for (const entry of entries) entry.open = target.value === "all" && !entry.hidden;
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === form.elements.q) return;
  event.preventDefault();
  form.elements.q.focus();
});
addEventListener("click", (event) => {
  if (event.target.closest("a")?.hash !== location.hash) return;
  event.preventDefault(); // The address stays, so no hashchange would come.
  followAddress();
});
addEventListener("hashchange", followAddress);
form.hidden = false;
followAddress();
