// What a cell shows of a flow that it has submitted, and the ways to run it again as a rebuild.
// rerun takes the parameters rebuild, emitFrom and partial.

import {get} from './api.js';
import {fill, h, refill} from './dom.js';
import {drawRebuild} from './rebuild.js';

const pollInterval = 1000;

const lists = {
  kept: 'Keeps its state', refilled: 'Gets all rows of its changing table', fresh: 'Starts afresh', dropped: 'State is dropped',
  corrected: 'Gets the differences', continued: 'Goes on from where it is', replayed: 'Gets all of history',
};

const offers = {
  rebuild: ['Run as a rebuild', 'A rebuild reads the sources’ history while the old script goes on. Keyed sinks get the differences, and other sinks get nothing twice.'],
  partial: ['Rebuild from what is left', 'Totals and keyed sinks then lose what the missing messages had added. That cannot be undone.'],
};

// offerRebuild is for a script that needs one, or a partial one. asked has the parameters of the run that was refused.
export function offerRebuild(needs, asked, rerun) {
  const [label, cost] = offers[needs], partial = needs === 'partial';
  const emitFrom = h('input', {value: asked.emitFrom, placeholder: '2h, or 2026-01-31T12:00:00Z', spellcheck: 'false'});
  return h('div', {class: 'note offer'},
    h('p', {class: partial ? 'warn' : 'dim'}, cost),
    h('button', {'data-key': needs, onclick: () => rerun({rebuild: true, partial, emitFrom: emitFrom.value.trim()})}, label),
    h('label', {class: 'dim'}, 'If you wish, send output again from ', emitFrom));
}

function outcome({edit, rebuild, continues}) {
  if (continues) return ' goes on with its rebuild.';
  if (rebuild) return ' is submitted as a rebuild.';
  return edit ? ' is edited; the edit takes over once it has drained.' : ' is submitted.';
}

export function drawSubmission(change, asked, rerun) {
  const {flow} = change, link = h('a', {href: `#console/${encodeURIComponent(flow)}`}, flow.slice(flow.indexOf('/') + 1));
  const listed = Object.entries(lists).filter(([key]) => change[key]), sequel = h('div', {class: 'sequel'});
  // Wrong results, and output that is wanted again, take a rebuild of a script that is not refused.
  const unasked = () => h('details', {}, h('summary', {class: 'note dim'}, 'Rebuild…'), offerRebuild('rebuild', {}, rerun));
  if (change.edit || change.rebuild) follow(change, sequel, needs => offerRebuild(needs, asked, rerun), unasked);
  else if (!change.new) fill(sequel, unasked());
  return h('div', {class: 'submission'},
    h('p', {class: 'note'}, 'The flow ', link, outcome(change), change.withdraws && ' The rebuild that was going on is withdrawn.'),
    listed.length > 0 && h('dl', {class: 'note'}, listed.map(([key, label]) => [h('dt', {}, label), h('dd', {}, change[key].join(', '))])),
    sequel);
}

// follow shows what becomes of an edit or a rebuild, as either may yet be refused once the cell has ended.
async function follow(change, element, offer, unasked) {
  do {
    const flow = await get('flow', {name: change.flow}).catch(error => error.status === 404 ? null : undefined);
    if (flow === null) return fill(element, h('p', {class: 'note dim'}, 'The flow is no longer stored.'));
    if (flow?.editRefused) return fill(element, h('pre', {class: 'error', role: 'alert'}, flow.editRefused), flow.needs && offer(flow.needs));
    if (flow?.rebuild) refill(element, [flow.rebuild, flow.stop, flow.held], () => drawRebuild(flow));
    else if (flow && !flow.editPending) return fill(element, change.rebuild && h('p', {class: 'note dim'}, 'The rebuild has ended.'), unasked());
    await new Promise(resolve => setTimeout(resolve, pollInterval));
  } while (element.isConnected);
}
