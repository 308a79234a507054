// Starts what a signed-in page needs.

import { handleForms } from "./actions.js";
import { guardAim } from "./aim.js";
import "./attachments.js";
import { followConversation } from "./conversation.js";
import { keepDrafts } from "./drafts.js";
import { handleKeys } from "./keyboard.js";
import "./local_time.js";
import { keepRefreshing } from "./refresh.js";
import { tidyTickets } from "./tickets.js";

const tickets = document.getElementById("tickets");
if (tickets) tidyTickets(tickets); // Before the guard, which must see what that has moved.

guardAim();
handleForms();
handleKeys();
keepDrafts();
keepRefreshing();

const conversation = document.querySelector(".conversation");
if (conversation) followConversation(conversation);

document.getElementById("renaming")?.addEventListener("beforetoggle", ({ target: form }) => {
  form.elements.title.value = document.querySelector("h1").title;
});
