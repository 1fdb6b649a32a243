// This keeps each keystroke in the browser's storage. It is no module, so it runs before the form appears.
addEventListener("input", ({ target: { form } }) => {
  if (!form?.matches("[data-draft]")) return;
  localStorage.setItem(`${location.pathname} ${form.elements.typist.value}`, new URLSearchParams(new FormData(form)));
});
