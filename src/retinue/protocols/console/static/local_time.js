// <local-time at="ISO 8601" [seconds]>: a moment in the reader's time zone, with its day unless
// that is today.

class LocalTime extends HTMLElement {
  static observedAttributes = ["at"];

  // In a shadow, the text is not a difference from the server's HTML.
  #text = this.attachShadow({ mode: "open" });

  attributeChangedCallback() {
    const at = new Date(this.getAttribute("at"));
    const isToday = at.toDateString() === new Date().toDateString();
    this.#text.textContent = at.toLocaleString([], {
      dateStyle: isToday ? undefined : "medium",
      timeStyle: this.hasAttribute("seconds") ? "medium" : "short",
    });
  }
}

customElements.define("local-time", LocalTime);
