"use strict";
// All that a viewer has chosen is in the address after "#", so that any view can be sent to a colleague. The keys are
// q, queue, resource, show, node, eviction, job and pod.

const address = { hash: null, keys: null };

function chosen(key) {
  const { hash } = location;
  if (hash !== address.hash) Object.assign(address, { hash, keys: new URLSearchParams(hash.slice(1)) });
  return address.keys.get(key) ?? "";
}

const matches = (text) => text.toLowerCase().includes(chosen("q").toLowerCase());

// Today's address with those keys changed. An empty value removes its key.
function addressWith(changes) {
  const keys = new URLSearchParams(location.hash.slice(1));
  for (const [key, value] of Object.entries(changes)) value ? keys.set(key, value) : keys.delete(key);
  return `#${keys.toString().replaceAll("%2F", "/")}`;
}

const go = (changes) => location.assign(addressWith(changes));

// `key` lets a redrawn part find the link that had the focus.
function link(key, changes, ...children) {
  const made = Object.assign(element("a", "", ...children), { href: addressWith(changes) });
  made.dataset.key = key;
  return made;
}

const NO_JOB = { job: "", pod: "" };
const podLink = (pod, ...children) => link(`pod ${pod}`, { job: "", pod }, ...children);
const nodeLink = (node, key = node) => link(`node ${key}`, { ...NO_JOB, node }, node);
const queueLink = (queue, key) => link(`queue ${key}`, { ...NO_JOB, queue }, swatch(colourOf(queue), queue));
const jobLink = ({ kind, name }) =>
  kind === "Pod" ? podLink(name, name) : link(`job ${name}`, { job: name, pod: "" }, name);
