// The top of the page: health, alerts and the ring-wide figures.

import { byId, html, show, svg } from "./dom.js";
import { dot, duration, isCalm, isLive, nameOf, peerChip, plural, rate, short, size, whole } from "./words.js";

const HISTORY = 60;
const history = { reads: [], writes: [], stored: [], saved: [] };

const total = (view, field) => view.peers.reduce((sum, peer) => sum + peer[field], 0);

// record adds a view to the small charts.
export function record(view) {
  const now = { reads: view.traffic?.reads.rate, writes: view.traffic?.writes.rate, stored: total(view, "bytes"), saved: view.figures.cache_bytes_saved };
  for (const [name, value] of Object.entries(now)) {
    if (value !== undefined) history[name] = [...history[name], value].slice(-HISTORY);
  }
}

function chart(values) {
  const top = 1.2 * Math.max(...values, 1);
  const last = Math.max(values.length - 1, 1);
  const points = values.map((value, i) => `${((100 * i) / last).toFixed(1)},${(30 - (30 * value) / top).toFixed(1)}`).join(" ");
  return svg("svg", { viewBox: "0 0 100 30", preserveAspectRatio: "none", "aria-hidden": "true" },
    values.length > 1 && [svg("polygon", { points: `0,30 ${points} 100,30` }), svg("polyline", { points })]);
}

const tile = (name, title, [number, unit], note) =>
  html("div", { id: name, class: "card tile" },
    html("h2", {}, title), html("strong", {}, number, html("small", {}, unit)), chart(history[name]), html("p", {}, note));

function flowTile(name, title, flow) {
  if (!flow) return tile(name, title, ["–", ""], "measuring");
  return tile(name, title, [rate(flow.rate), "/s"], flow.rate ? `p50 ${duration(flow.p50_ns)} · p99 ${duration(flow.p99_ns)}` : "none just now");
}

function tiles(view) {
  const { cache_hits: hits = 0, cache_misses: misses = 0, cache_bytes_saved: saved = 0, cache_bytes: held = 0 } = view.figures;
  const ratio = `${whole((100 * hits) / (hits + misses))}% of ${plural(hits + misses, "request")} hit · ${size(held).join(" ")} cached`;
  return [
    flowTile("reads", "Reads", view.traffic?.reads),
    flowTile("writes", "Writes", view.traffic?.writes),
    tile("stored", "Stored, all replicas", size(total(view, "bytes")), `${plural(total(view, "arcs"), "replica")} of ${plural(total(view, "leading"), "arc")}`),
    tile("saved", "Downloads saved by the cache", size(saved), hits + misses ? ratio : "no requests yet"),
  ];
}

// lacking returns how many peers are left, if they are too few for a repair.
function lacking({ view, peers }) {
  const live = [...peers.values()].filter(isLive).length;
  return live < view.replicas && !view.unavailable && !isCalm([...peers.values()]) && live;
}

const copies = (n) => `Only ${n === 1 ? "one copy" : `${n} copies`}`;

function verdict(state) {
  const { view, peers, lost } = state;
  if (lost) return ["down", "No contact"];
  if (view.unavailable) return ["down", `${plural(view.unavailable.length, "arc")} unavailable`];
  if (lacking(state)) return ["repairing", `${copies(lacking(state))}: start a peer`];
  const count = (health) => [...peers.values()].filter((peer) => peer.health === health).length;
  const trouble = ["down", "suspected", "starting"].filter(count).map((health) => ` · ${whole(count(health))} ${health}`).join("");
  return isCalm([...peers.values()]) ? ["settled", `All replicas in place${trouble}`] : ["repairing", `Repairing${trouble}`];
}

const notice = (tone, title, ...words) => html("p", { class: `card ${tone}` }, html("strong", {}, title), " ", words);

function alerts(state) {
  const { view, lost } = state;
  if (lost) return notice("down", "This peer does not answer.", `The page keeps trying, and shows the ring as it last was. (${lost})`);
  const start = (view.start ?? []).slice(0, 12).map((peer) => [peerChip(state, peer.id), " "]);
  return [
    view.unavailable && notice("down", `${plural(view.unavailable.length, "arc")} without a live majority.`,
      "Their keys cannot be read or written. ", start.length > 0 && ["Start these peers: ", start],
      "For peers that are gone for good, run ", html("code", {}, "peer recover"), "."),
    lacking(state) && notice("repairing", `${copies(lacking(state))} of each key.`,
      `The ring keeps ${view.replicas}, and needs as many peers. Start one that is down, or add one.`),
    view.unreached && notice("repairing", "Part of the ring did not answer in time:",
      `GUIDs that start with ${view.unreached.slice(0, 12).join(", ")}. The figures leave those peers out.`),
    view.relay_warning && notice("repairing", "The ring depends on one relay:", `${view.relay_warning}.`),
    view.peers.filter((peer) => peer.reach?.problem).slice(0, 3).map((peer) => notice("down", `Peer ${nameOf(state, peer.id)} cannot be reached:`, `${peer.reach.problem}.`)),
    view.traffic?.failures > 0 && notice("repairing", `${rate(view.traffic.failures)} operations a second fail,`, "as not done or with an unknown outcome."),
  ];
}

export function drawSummary(state) {
  const { view } = state;
  const [tone, words] = verdict(state);
  show(byId("health"), html("span", { class: `pill ${tone}` }, dot(tone), words));
  show(byId("alerts"), alerts(state));
  if (!view) return;
  show(byId("about"), "ring ", html("code", {}, short(view.ring)), ", seen from peer ", html("code", {}, nameOf(state, view.self)));
  show(byId("tiles"), tiles(view));
}
