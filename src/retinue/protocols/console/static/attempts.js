// Doing what a form asks, one attempt at a time, and showing beside it why that failed.

export async function attempt(form, act) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const place = form.closest(".ticket, .run") ?? form;
  place.querySelector("[role=alert]")?.remove();
  try {
    await act();
  } catch (error) {
    const alert = Object.assign(document.createElement("p"), {
      className: "problem",
      role: "alert",
    });
    alert.append(...error.message.split("`").map((text, n) => (n % 2 ? code(text) : text)));
    place.append(alert);
  } finally {
    form.ariaBusy = null;
  }
}

function code(textContent) {
  return Object.assign(document.createElement("code"), { textContent });
}
