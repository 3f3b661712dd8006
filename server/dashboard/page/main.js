// The page's state, and the polling that keeps it current.

import { byId } from "./dom.js";
import { compare, drawFeed } from "./feed.js";
import { drawMirrors, drawPeer, drawPeers, drawRoute } from "./panels.js";
import { drawRing, peerAt } from "./ring.js";
import { drawSummary, record } from "./summary.js";

const PAUSE = 1000;
// TIMEOUT is longer than the peer's own, so it ends only a wait for a frozen peer.
const TIMEOUT = 17000;
// The events wait for no other peer, so their silence is that of the page's own.
const EVENTS_TIMEOUT = 1800;

const state = {
  view: undefined, // the latest view of the ring
  events: [],
  peers: new Map(), // the view's peers by GUID, corrected by later events
  failure: "", // why the latest view failed
  silence: "", // why the latest events failed
  get lost() {
    return this.silence || this.failure;
  },
  key: (byId("key").value = sessionStorage.getItem("key") ?? byId("key").value),
  location: undefined, // where key lives, or {error}
  chosen: undefined,
  detail: undefined, // the chosen peer's status, or {error}
  pointed: undefined, // the peer under the pointer
  measure: byId("load").querySelector(":checked").value,
  filter: "",
};

// The secret stays with this tab and this origin, and out of the address bar.
let secret = sessionStorage.getItem("secret") ?? "";

function logIn(pasted) {
  secret = pasted.replace(/^.*#pass=/s, "").replace(/[^\x21-\x7e]|["'<>]/g, "");
  sessionStorage.setItem("secret", secret);
  byId("login").hidden = true;
  if (secret) Object.values(polls).forEach((again) => again());
  else askForToken(false);
}

function askForToken(refused) {
  secret = "";
  sessionStorage.removeItem("secret");
  byId("refused").hidden = !refused;
  byId("login").hidden = false;
  byId("token").focus();
  draw();
}

async function ask(route) {
  const shown = secret;
  try {
    const response = await fetch(`data/${route}`, { headers: { Authorization: `Bearer ${shown}` }, signal: AbortSignal.timeout(route === "events" ? EVENTS_TIMEOUT : TIMEOUT) });
    if (response.status === 401 && shown === secret) askForToken(true);
    return response.ok ? await response.json() : { error: (await response.text()).trim() };
  } catch (error) {
    return { error: error.name === "TimeoutError" ? "it may be frozen or overloaded" : error.message };
  }
}

// poll asks for a route again and again, one question at a time. It returns a
// function that asks at once, and drops the answer that is under way.
function poll(route, take) {
  let timer;
  let round = 0;
  return async function again() {
    clearTimeout(timer);
    const mine = ++round;
    if (secret && route() && !document.hidden) {
      const answer = await ask(route());
      if (mine !== round || !secret) return;
      take(answer);
      draw();
    }
    timer = setTimeout(again, PAUSE);
  };
}

const polls = {
  view: poll(() => "view", (view) => {
    state.failure = view.error ?? "";
    if (state.failure) return;
    if (view.time !== state.view?.time) record(view);
    if (state.view) compare(state.view, view);
    state.view = view;
    if (!state.chosen) choose(view.self);
  }),
  events: poll(() => "events", (events) => {
    state.silence = events?.error ?? "";
    if (Array.isArray(events)) state.events = events;
  }),
  location: poll(() => state.key && `locate?${new URLSearchParams({ key: state.key })}`, (location) => {
    state.location = location;
  }),
  detail: poll(() => state.chosen && `peers/${state.chosen}`, (detail) => {
    state.detail = detail;
  }),
};

function choose(id) {
  if (!id || id === state.chosen) return;
  Object.assign(state, { chosen: id, detail: undefined });
  polls.detail();
  draw();
}

function pick(id) {
  choose(id);
  if (id) byId("peer").scrollIntoView({ block: "nearest" });
}

// currentPeers shows a failure as soon as the feed does. The next view may be
// seconds away, as it waits for the very peer that failed. Until then, nobody
// knows that the replicas are in place.
function currentPeers({ view, events }) {
  const peers = new Map(view.peers.map((peer) => [peer.id, peer]));
  for (const { kind, peer, time } of events) {
    const health = { suspected: "suspected", dead: "down", departed: "stopped", alive: "repairing", joined: "repairing" }[kind];
    if (health && peers.has(peer) && Date.parse(time) > Date.parse(view.time)) peers.set(peer, { ...peers.get(peer), health, news: true });
  }
  return peers;
}

let frame;

function draw() {
  frame ??= requestAnimationFrame(() => {
    frame = undefined;
    const main = document.querySelector("main");
    main.hidden = !secret || !(state.view || state.lost);
    byId("health").hidden = byId("about").hidden = main.hidden;
    if (main.hidden) return;
    main.classList.toggle("stale", Boolean(state.lost));
    if (!state.view) return drawSummary(state);
    state.peers = currentPeers(state);
    for (const part of [drawSummary, drawRing, drawRoute, drawFeed, drawPeer, drawPeers, drawMirrors]) part(state);
  });
}

function change(changes) {
  if (Object.entries(changes).some(([name, value]) => state[name] !== value)) draw();
  Object.assign(state, changes);
}

function onSubmit(id, act) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    act();
  });
}

function readLink() {
  const { hash, pathname } = window.location;
  history.replaceState(null, "", pathname);
  logIn(hash.startsWith("#pass=") ? hash : secret);
}

onSubmit("login", () => {
  logIn(byId("token").value);
  byId("token").value = "";
});
onSubmit("locate", () => {
  change({ key: byId("key").value, location: undefined });
  sessionStorage.setItem("key", state.key);
  polls.location();
});
byId("load").addEventListener("change", (event) => change({ measure: event.target.value }));
byId("filter").addEventListener("input", (event) => change({ filter: event.target.value }));
byId("ring").addEventListener("pointermove", (event) => change({ pointed: peerAt(state, event) }));
byId("ring").addEventListener("pointerleave", () => change({ pointed: undefined }));
byId("ring").addEventListener("click", (event) => pick(peerAt(state, event)));
document.addEventListener("click", (event) => pick(event.target.closest("[data-peer]")?.dataset.peer));
window.addEventListener("resize", draw);
window.addEventListener("hashchange", readLink);
readLink();
