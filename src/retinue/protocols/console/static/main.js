// Starts what a signed-in page needs.

import { handleForms } from "./actions.js";
import { signOut } from "./api.js";
import "./attachments.js";
import { followConversation } from "./conversation.js";
import { handleKeys } from "./keyboard.js";
import "./local_time.js";
import { keepRefreshing } from "./refresh.js";
import { keepUnsent } from "./unsent.js";

handleForms();
handleKeys();
keepRefreshing();

const conversation = document.querySelector(".conversation");
if (conversation) followConversation(conversation);

const box = document.querySelector("#composer textarea");
if (box) keepUnsent(box);

document.getElementById("sign-out").addEventListener("click", signOut);
document.querySelector(".tabs [aria-current=page]")?.scrollIntoView({ inline: "center" });
