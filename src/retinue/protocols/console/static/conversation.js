// A thread's page: following its stream, staying at its end, and reading back from there.

import { request } from "./api.js";
import { parse, update } from "./morph.js";
import { attempt, setTrouble } from "./notices.js";
import { explain } from "./refresh.js";

const RETRY_AFTER = 2000;
const NEAR_THE_END = 40;

export function followConversation(main) {
  const scroller = document.getElementById("scroller");
  stayAtTheEnd(scroller);
  offerEarlier(scroller);
  if (main.dataset.changes) listen(new URL(main.dataset.changes, location), main.dataset.after);
}

/** A browser allows six connections to a server, so only a page that can be seen holds one. */
function listen(url, after) {
  let stream, retry;
  let whileClosed = RETRY_AFTER / 2;

  function hangUp() {
    clearTimeout(retry);
    stream?.close();
  }

  function connect() {
    hangUp();
    if (document.hidden) return;
    url.searchParams.set("after", after);
    stream = new EventSource(url);
    stream.addEventListener("changes", (event) => {
      apply(JSON.parse(event.data));
      after = event.lastEventId;
    });
    // A deletion begins by closing, so the page looks again, ever more seldom.
    stream.addEventListener("closed", () => {
      hangUp();
      retry = setTimeout(connect, (whileClosed *= 2));
    });
    stream.addEventListener("reload", () => location.reload());
    stream.addEventListener("open", () => setTrouble("stream", null));
    stream.addEventListener("error", async () => {
      hangUp();
      retry = setTimeout(connect, RETRY_AFTER);
      // A stream does not say why it failed, and a request to the same address does.
      await request(url).then(
        (response) => response.body.cancel(),
        (error) => explain("stream", error),
      );
    });
  }

  document.addEventListener("visibilitychange", connect);
  connect();
}

function apply(html) {
  const changes = parse(html);
  document.title = changes.title;
  update([...changes.body.children]);
}

/** Follows what is added, until the reader scrolls up or opens something to read it. */
function stayAtTheEnd(scroller) {
  const target = document.getElementById(location.hash.slice(1));
  let isFollowing = !scroller.contains(target);
  let position = 0;

  const follow = () => isFollowing && scroller.scrollTo(0, scroller.scrollHeight);
  const distance = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;

  scroller.addEventListener("scroll", () => {
    if (distance() < NEAR_THE_END) isFollowing = true;
    else if (scroller.scrollTop < position) isFollowing = false;
    position = scroller.scrollTop;
  });
  scroller.addEventListener("click", (event) => {
    if (event.target.closest("summary")) isFollowing = false;
  });
  document.addEventListener("sent", () => {
    isFollowing = true;
    follow();
  });
  const sizes = new ResizeObserver(follow);
  sizes.observe(scroller);
  sizes.observe(document.getElementById("runs"));
}

function offerEarlier(scroller) {
  const offer = document.getElementById("earlier");
  offer.addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (!link) return;
    event.preventDefault();
    attempt(offer, async () => {
      const page = parse(await (await request(link.href)).text());
      const fromTheEnd = scroller.scrollHeight - scroller.scrollTop;
      const runs = [...page.getElementById("runs").children];
      document
        .getElementById("runs")
        .prepend(...runs.filter(({ id }) => !document.getElementById(id)));
      update([page.getElementById("earlier")]);
      scroller.scrollTop = scroller.scrollHeight - fromTheEnd;
    });
  });
}
