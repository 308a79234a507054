// A half-written message outlasts a look at another page, and a reload.

export function keepUnsent(box) {
  const name = `retinue.unsent:${location.pathname}`;
  box.value ||= sessionStorage.getItem(name) ?? "";
  addEventListener("pagehide", () => sessionStorage.setItem(name, box.value));
}
