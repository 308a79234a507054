// Light or dark. Not a module, so that it runs before the first paint.

{
  const root = document.documentElement;
  const system = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = localStorage.getItem("retinue.theme") ?? "";

  // Switching back to what the system has means following the system again.
  addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    const next = (root.dataset.theme || system()) === "dark" ? "light" : "dark";
    root.dataset.theme = next === system() ? "" : next;
    localStorage.setItem("retinue.theme", root.dataset.theme);
  });
}
