// How the page writes numbers, GUIDs and peers.

import { html } from "./dom.js";

export const short = (id) => id.slice(0, 8);
// nameOf is what people call a peer, or the start of its GUID.
export const nameOf = (state, id) => state.peers.get(id)?.name || short(id);
export const whole = (n) => Math.round(n).toLocaleString("en");
export const plural = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
export const rate = (n) => (n > 0 && n < 9.95 ? n.toFixed(1) : whole(n));

// size returns a number and its unit.
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 5);
  const n = bytes / 1024 ** power;
  return [power > 0 && n < 99.95 ? n.toFixed(1) : whole(n), ["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]];
}

export function duration(nanoseconds) {
  const ms = nanoseconds / 1e6;
  return ms < 995 ? `${Number(ms.toPrecision(2))}\u00a0ms` : `${(ms / 1000).toFixed(1)}\u00a0s`;
}

export function sharedDigits(a, b) {
  let n = 0;
  while (n < a.length && a[n] === b[n]) n++;
  return n;
}

export const stressed = (text, digits) => [html("b", {}, text.slice(0, digits)), text.slice(digits)];
export const dot = (health) => html("i", { class: `dot ${health}` });
export const tag = (text) => html("span", { class: "tag" }, text);
export const quiet = (...text) => html("span", { class: "quiet" }, text);

// chip is a peer that a click chooses.
export const chip = (id, content = short(id), title = id) =>
  html("button", { class: "chip", type: "button", "data-peer": id, title }, content);

// peerChip also shows the peer's name and health, if the view has them. With
// digits, the GUID matters too, and that many of them are stressed.
export function peerChip(state, id, digits) {
  const { health, name } = state.peers.get(id) ?? {};
  const guid = (!name || digits !== undefined) && html("span", {}, stressed(short(id), digits ?? 0));
  return chip(id, [health && dot(health), guid, name && html("span", {}, name)], health ? `${id}: ${health}` : id);
}

export const isLive = (peer) => peer.health !== "down" && peer.health !== "stopped";
export const isCalm = (peers) => peers.every((peer) => !peer.news && (!isLive(peer) || peer.health === "settled"));
