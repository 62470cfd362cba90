// Progressive enhancement: every page works without this file. Text from the server is never parsed as
// markup here, apart from the progress page, which the server has already escaped.
"use strict";

const getElement = (id) => document.getElementById(id);

function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

for (const form of document.querySelectorAll("[data-confirm]")) {
  form.addEventListener("submit", (event) => confirm(form.dataset.confirm) || event.preventDefault());
}

for (const menu of document.querySelectorAll(".menu")) {
  document.addEventListener("click", (event) => {
    if (!menu.firstElementChild.contains(event.target)) menu.open = false;
  });
  menu.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    menu.open = false;
    menu.firstElementChild.focus();
  });
}

// Check the size first: a browser uploads the entire file before it shows a 413 response.
for (const input of document.querySelectorAll("[data-max-bytes]")) {
  input.addEventListener("change", () => {
    const maxBytes = Number(input.dataset.maxBytes);
    const isTooLarge = input.files[0]?.size > maxBytes;
    input.setCustomValidity(isTooLarge ? `The file exceeds the limit of ${maxBytes / 1e6} MB. Try gzip.` : "");
    input.reportValidity();
  });
}

getElement("file")?.form.addEventListener("submit", ({ target }) => {
  const button = target.querySelector(".primary");
  button.textContent = "Sending…";
  addEventListener("pageshow", () => (button.textContent = "Rank"), { once: true });
});

const overflowObserver = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    // Deferred, because the hint resizes the observed element.
    requestAnimationFrame(() => target.classList.toggle("scrollable", target.scrollWidth > target.clientWidth + 1));
  }
});
for (const element of document.querySelectorAll(".scroll")) overflowObserver.observe(element);

// A Manhattan plot that is wider than the screen opens on its first locus, which is drawn last.
for (const figure of document.querySelectorAll(".figure:has(.manhattan .lead)")) {
  const lead = [...figure.querySelectorAll(".lead")].at(-1).getBoundingClientRect();
  figure.scrollLeft = lead.left - figure.getBoundingClientRect().left - figure.clientWidth / 2;
}

function initPhenotypeSearch(input, options, selectedTerms) {
  function addTerm(name) {
    const lines = selectedTerms.value.split("\n").filter((line) => line.trim());
    selectedTerms.value = [...new Set([...lines, name])].join("\n");
    input.value = "";
    options.replaceChildren();
    input.focus();
  }

  function renderOption({ id, name }) {
    const button = createElement("button", "", `${name} `, createElement("span", "muted", id));
    button.type = "button";
    button.addEventListener("click", () => addTerm(name));
    return button;
  }

  input.addEventListener("input", async () => {
    const text = input.value;
    const { terms, error } = await fetch(`/api/phenotypes?${new URLSearchParams({ text })}`)
      .then((response) => response.json())
      .catch(() => ({ error: "The server is not responding." }));
    if (text !== input.value) return;
    const message = error ?? (text.trim() ? "No term matches." : "");
    options.replaceChildren(...(terms?.length ? terms.map(renderOption) : [createElement("small", "", message)]));
  });
  input.parentElement.addEventListener("keydown", (event) => {
    const items = [input, ...options.querySelectorAll("button")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) items[items.indexOf(event.target) + step]?.focus();
    else if (event.key === "Enter" && event.target === input) items[1]?.click();
    else return;
    event.preventDefault();
  });
  input.parentElement.hidden = false;
}
if (getElement("phenotype-search")) initPhenotypeSearch(...["phenotype-text", "phenotype-options", "hpo"].map(getElement));

async function pollProgress() {
  try {
    const response = await fetch(location.href);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const progress = page.getElementById("progress");
    if (!progress) return location.reload();
    getElement("progress").replaceWith(progress);
  } catch {
    getElement("progress").replaceChildren(createElement("p", "notice bad", "The server is not responding. Trying again."));
  }
  setTimeout(pollProgress, 500);
}
if (getElement("progress")) setTimeout(pollProgress, 300);

function initEditor(text) {
  const [gutter, check, jump] = ["gutter", "check", "jump"].map(getElement);
  const getLines = () => text.value.split("\n");
  // The text that a result or a download holds, if any.
  let savedText = "isUnsaved" in text.dataset ? null : text.defaultValue;
  let timer, frame;

  function goToLine(line) {
    const start = getLines().slice(0, line - 1).reduce((sum, item) => sum + item.length + 1, 0);
    text.focus({ preventScroll: true });
    text.setSelectionRange(start, start);
    text.scrollTop = (line - 6) * parseFloat(getComputedStyle(text).lineHeight);
  }

  function renderLineNumbers(errorLines = []) {
    const rules = getLines().flatMap((line, n) => {
      const name = /^\s*rule\s+(\w+)/.exec(line)?.[1];
      return name ? [new Option(name, n + 1)] : [];
    });
    jump.replaceChildren(new Option("Go to a rule…", ""), ...rules);
    gutter.replaceChildren(
      ...getLines().map((_, n) => (errorLines.includes(n + 1) ? createElement("mark", "", `${n + 1}\n`) : `${n + 1}\n`)),
    );
    gutter.scrollTop = text.scrollTop;
  }

  function renderError({ line, message }) {
    const button = Object.assign(createElement("button", "", `Line ${line}`), { type: "button" });
    button.addEventListener("click", () => goToLine(line));
    return createElement("div", "notice bad", ...(line ? [button] : []), message);
  }

  function renderCheckResult({ rules, mistakes, notes, idle }) {
    if (mistakes.length) return mistakes.map(renderError);
    const summary = createElement("summary", "", `${idle.length} cannot fire with this server's sources`);
    const idleRules = createElement("details", "muted", summary, ...idle.map((item) => createElement("div", "", item)));
    return [
      createElement("div", "for", `✓ No mistakes in ${rules} rule${rules === 1 ? "" : "s"}.`),
      ...notes.map((note) => createElement("div", "notice warn", note)),
      ...(idle.length ? [idleRules] : []),
    ];
  }

  async function checkRules() {
    const submittedText = text.value;
    const request = { method: "POST", headers: { "content-type": "application/json" } };
    const result = await fetch("/api/rules/check", { ...request, body: JSON.stringify({ text: submittedText, run: text.dataset.run }) })
      .then((response) => response.json())
      .catch(() => ({ error: "The server is not responding, so these rules are unchecked." }));
    if (submittedText !== text.value) return;
    if (result.error) result.mistakes = [{ message: result.error }];
    if (!result.mistakes.length && submittedText !== text.defaultValue) document.querySelector(".error")?.remove();
    check.replaceChildren(...renderCheckResult(result));
    renderLineNumbers(result.mistakes.map(({ line }) => line));
  }

  text.addEventListener("input", () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(() => renderLineNumbers());
    clearTimeout(timer);
    timer = setTimeout(checkRules, 400);
  });
  text.addEventListener("scroll", () => (gutter.scrollTop = text.scrollTop));
  text.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) text.form.requestSubmit();
  });
  // Re-ranking loads a new page, so save the caret and scroll positions.
  text.form.addEventListener("submit", () => {
    savedText = text.value;
    sessionStorage.editorPosition = JSON.stringify([text.selectionStart, text.scrollTop]);
  });
  addEventListener("beforeunload", (event) => text.value === savedText || event.preventDefault());
  jump.addEventListener("change", () => jump.value && goToLine(Number(jump.value)));
  jump.hidden = false;
  renderLineNumbers();
  const linkedRule = [...jump.options].find((option) => `#rule-${option.text}` === location.hash);
  const inheritedRule = document.querySelector(".inherited")?.querySelector(`[id="${CSS.escape(location.hash.slice(1))}"]`);
  if (linkedRule) goToLine(Number(linkedRule.value));
  else if (inheritedRule) {
    inheritedRule.parentElement.open = true;
    inheritedRule.scrollIntoView();
  } else if (sessionStorage.editorPosition) {
    const [caret, top] = JSON.parse(sessionStorage.editorPosition);
    text.setSelectionRange(caret, caret);
    text.scrollTop = top;
  }
  sessionStorage.removeItem("editorPosition");
  checkRules();
}
if (getElement("gutter")) initEditor(getElement("rules_text"));
