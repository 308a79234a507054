// <attachment-list limit="bytes">: the files that were picked, pasted or dropped for a message.

import { upload } from "./api.js";

const IMAGE_TYPES = ["image/gif", "image/jpeg", "image/png", "image/webp"];

class AttachmentList extends HTMLElement {
  files = [];
  #uploads = new WeakMap();

  connectedCallback() {
    const form = this.closest("form");
    const picker = form.querySelector("[type=file]");
    picker.addEventListener("change", () => {
      this.#show([...this.files, ...picker.files]);
      picker.value = "";
    });
    form.addEventListener("paste", (event) => this.#take(event, event.clipboardData));
    form.addEventListener("drop", (event) => this.#take(event, event.dataTransfer));
    form.addEventListener("dragover", (event) => event.preventDefault());
  }

  /** The files as content blocks. Each is uploaded once, however often sending fails. */
  async blocks() {
    const limit = Number(this.getAttribute("limit"));
    if (this.files.reduce((sum, file) => sum + file.size, 0) > limit) {
      throw new Error(`A message and its attachments may be ${limit / 2 ** 20} MiB at most.`);
    }
    const blocks = [];
    for (const file of this.files) {
      if (!file.size) throw new Error(`${file.name} is empty.`);
      if (!this.#uploads.has(file)) this.#uploads.set(file, await upload(file));
      const source = { type: "file", file_id: this.#uploads.get(file).id };
      const isImage = IMAGE_TYPES.includes(file.type);
      blocks.push(
        isImage ? { type: "image", source } : { type: "document", source, title: file.name },
      );
    }
    return blocks;
  }

  clear() {
    this.#show([]);
  }

  #take(event, { files }) {
    if (!files.length) return;
    event.preventDefault();
    this.#show([...this.files, ...files]);
  }

  #show(files) {
    this.files = files;
    this.replaceChildren(...files.map((file) => this.#chip(file)));
  }

  #chip(file) {
    return Object.assign(document.createElement("button"), {
      type: "button",
      className: "attachment",
      textContent: file.name,
      ariaLabel: `Remove ${file.name}`,
      onclick: () => this.#show(this.files.filter((other) => other !== file)),
    });
  }
}

customElements.define("attachment-list", AttachmentList);
