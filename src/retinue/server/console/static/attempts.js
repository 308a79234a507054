// Doing what a form asks, one attempt at a time, and showing beside it why that failed.

export async function attempt(form, act) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const place = form.closest(".ticket, .run") ?? form;
  place.querySelector("[role=alert]")?.remove();
  try {
    await act();
  } catch (error) {
    const alert = Object.assign(document.createElement("p"), { className: "problem", role: "alert" });
    alert.textContent = error.message;
    place.append(alert);
  } finally {
    form.ariaBusy = null;
  }
}
