// <attachment-list limit="bytes">: the files that were picked, pasted or dropped for a message.
// Each is uploaded at once, so that its draft need only name it. It begins with those that it
// links to.

import { download, remove, upload } from "./api.js";
import { draftOf, save } from "./drafts.js";
import { tell } from "./notices.js";

const IMAGE_TYPES = ["image/gif", "image/jpeg", "image/png", "image/webp"];

class AttachmentList extends HTMLElement {
  /** Each has a `name`. It has an `id` once it is uploaded, and until then a way to `read` it. */
  files = [];
  #form = this.closest("form");

  connectedCallback() {
    const form = this.#form;
    const picker = form.querySelector("[type=file]");
    picker.addEventListener("change", () => {
      this.#add([...picker.files].map(picked));
      picker.value = "";
    });
    form.addEventListener("paste", (event) => this.#take(event, event.clipboardData));
    form.addEventListener("drop", (event) => this.#take(event, event.dataTransfer));
    form.addEventListener("dragover", (event) => event.preventDefault());
    addEventListener("beforeunload", (event) => {
      if (this.files.some((file) => file.uploading)) event.preventDefault();
    });
    this.#add(draftOf(form).files ?? [...this.querySelectorAll("a")].map(linked));
  }

  /** The files as content blocks. One whose upload failed is tried again. */
  async blocks() {
    const files = this.files;
    await Promise.all(files.map((file) => this.#upload(file)));
    return files.map(({ id, type, name }) => {
      const source = { type: "file", file_id: id };
      const isImage = IMAGE_TYPES.includes(type);
      return isImage ? { type: "image", source } : { type: "document", source, title: name };
    });
  }

  /** A prompt takes a copy, so the uploads need not last. */
  drop(files) {
    for (const { id } of files) if (id) remove(id).catch(() => "It expires by itself.");
    this.files = this.files.filter((file) => !files.includes(file));
    this.#show();
  }

  #take(event, { files }) {
    if (!files.length) return;
    event.preventDefault();
    this.#add([...files].map(picked));
  }

  #add(files) {
    this.files = [...this.files, ...files];
    this.#show();
    for (const file of files) this.#upload(file).catch((error) => tell(this.#form, error.message));
  }

  async #upload(file) {
    if (file.id) return;
    file.uploading ??= this.#send(file).finally(() => {
      delete file.uploading;
      this.#show();
    });
    await file.uploading;
  }

  async #send(file) {
    const [data, limit] = [await file.read(), Number(this.getAttribute("limit"))];
    if (!data.size) throw new Error(`${file.name} is empty.`);
    if (data.size > limit) {
      throw new Error(`${file.name} is over the ${limit / 2 ** 20} MiB that a message may be.`);
    }
    Object.assign(file, { type: data.type, id: (await upload(data, file.name)).id });
  }

  #show() {
    const focused = [...this.children].indexOf(document.activeElement);
    this.replaceChildren(...this.files.map((file) => this.#chip(file)));
    if (focused >= 0) (this.children[focused] ?? this.#form.elements.text).focus();
    const uploaded = this.files.filter(({ id }) => id);
    if (!uploaded.length && !draftOf(this.#form).files) return;
    save(this.#form, { files: uploaded.map(({ id, name, type }) => ({ id, name, type })) });
  }

  #chip(file) {
    return Object.assign(document.createElement("button"), {
      type: "button",
      className: file.id ? "attachment" : "attachment unsent",
      textContent: file.name,
      ariaLabel: `Remove ${file.name}`,
      onclick: () => this.drop([file]),
    });
  }
}

function picked(file) {
  return { name: file.name, read: () => file };
}

function linked({ href, textContent, type }) {
  return { name: textContent, read: async () => new Blob([await download(href)], { type }) };
}

customElements.define("attachment-list", AttachmentList);
