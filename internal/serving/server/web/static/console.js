// The console: the stored flows, and one of them as it stands, asked for every second.

import {call, get} from './api.js';
import {byId, fill, h, notify, on, refill} from './dom.js';
import {Graph, stateOf} from './graph.js';
import {drawRebuild} from './rebuild.js';
import {showRetry} from './retry.js';
import {showTables} from './tables.js';

const pollInterval = 1000, longestPayload = 4000;

let wanted = '', flow = null, graph = null, services = new Map();
// visit counts the times that the page was shown or hidden, so that an earlier one's polling ends.
let visit = 0;

export function hideConsole() { visit++; }

export async function showConsole(name) {
  wanted = name || wanted;
  for (const own = ++visit; own === visit;) {
    if (!document.hidden) await refresh(own).catch(error => error.status === 404 || notify(error.message));
    await new Promise(resolve => setTimeout(resolve, pollInterval));
  }
}

const badge = state => h('span', {class: `badge ${state}`}, state);
const clock = time => h('time', {title: time}, new Date(time).toLocaleTimeString('en-GB'));

async function refresh(own = visit) {
  const flows = await get('flows'), name = (flows.find(each => each.name === wanted) ?? flows[0])?.name;
  const [next, rejects] = name ? await Promise.all([get('flow', {name}), get('flow/rejects', {name})]) : [];
  if (own !== visit) return;
  refill(byId('flows'), flows.map(each => [each.name, each.title, each.state, Boolean(each.rebuild), each.name === name]), list => list.map(([id, title, state, rebuilds, shown]) =>
    h('li', {}, h('a', {href: `#console/${encodeURIComponent(id)}`, 'data-key': id, 'aria-current': shown && 'page'}, title), rebuilds && badge('rebuild'), badge(state))));
  byId('flow').hidden = !(byId('no-flow').hidden = Boolean(name));
  if (!name) return;
  if (name !== flow?.name || JSON.stringify(next.nodes) !== JSON.stringify(flow.nodes)) {
    const fresh = new Graph(byId('graph'), next.nodes, showDetail);
    await fresh.arrange();
    if (own !== visit) return;
    [graph, services] = [fresh, new Map()];
    graph.draw();
  }
  flow = next;
  graph.update(services = withRates(flow.services));
  showHeading();
  showTables(flow);
  showDetail();
  showRetry(flow, rejects);
  refill(byId('marks'), flow.marks ?? [], drawMarks);
  refill(byId('rejects'), rejects, drawRejects);
}

// A rate is rows out in a second, over the last few polls.
function withRates(statuses) {
  const now = performance.now();
  return new Map(statuses.map(status => {
    const counts = [...services.get(status.name)?.counts.slice(-4) ?? [], [now, status.rowsOut]], [then, before] = counts[0];
    return [status.name, {...status, counts, rate: Math.max(status.rowsOut - before, 0) / (now - then) * 1000 || 0}];
  }));
}

// A flow that drains for a takeover goes on by itself, so it is not one to resume.
const isStopped = () => flow.rebuild || flow.editPending ? Boolean(flow.stop || flow.held) : ['stopped', 'draining'].includes(flow.state);

function showHeading() {
  refill(byId('flow-name'), flow.title, title => title);
  refill(byId('flow-state'), flow.state, badge);
  fill(byId('flow-note'), flow.editPending && 'An edit takes over once the flow has drained.');
  refill(byId('refusal'), flow.editRefused ?? '', why => why && `The last edit was refused: ${why}`);
  refill(byId('rebuild'), [flow.rebuild, flow.stop, flow.held], () => flow.rebuild && drawRebuild(flow));
  refill(byId('stop-or-resume'), isStopped(), stopped => stopped ? 'Resume' : 'Stop');
}

function showDetail() {
  const node = graph.selected, service = services.get(node.service);
  if (!service) return;
  refill(byId('detail-name'), [node.name, stateOf(service)], ([name, state]) => [name, badge(state)]);
  const facts = {
    'Does': node.does, 'Service': node.service !== node.name && node.service, 'Waits for': service.waitsFor,
    'Rows': `${service.rowsIn.toLocaleString('en')} in, ${service.rowsOut.toLocaleString('en')} out, ${service.rejects.toLocaleString('en')} rejected`,
    'Lag': service.lag, 'Event time': service.eventTime, 'Held marks': service.heldMarks, 'Trigger': node.trigger,
    'Held rows': Object.entries(service.heldRows ?? {}).map(([table, rows]) => `${rows.toLocaleString('en')} for ${table}`).join(', '),
    'Columns': node.columns, 'Variables': node.variables, 'Last error': service.lastError,
  };
  refill(byId('detail'), Object.entries(facts).filter(([, value]) => value), known =>
    known.map(([label, value]) => [h('dt', {}, label), h('dd', {class: label === 'Last error' && 'bad'}, value)]));
}

function drawMarks(marks) {
  if (marks.length === 0) return h('p', {class: 'hint'}, 'No mark has been finished since the server started.');
  const variables = mark => Object.entries(mark.variables).map(([name, value]) => h('div', {}, h('span', {class: 'dim'}, `${name} `), value));
  return h('table', {},
    h('thead', {}, h('tr', {}, ['Mark', 'Table', 'Rows', 'Variables', 'At'].map(label => h('th', {class: ['Mark', 'Rows'].includes(label) && 'numeric'}, label)))),
    h('tbody', {}, marks.map(mark => h('tr', {},
      h('td', {class: 'numeric'}, mark.mark), h('td', {}, mark.table), h('td', {class: 'numeric'}, mark.status === 'ok' ? mark.rows : badge('failed')),
      h('td', {class: 'wraps'}, variables(mark)), h('td', {class: 'dim'}, clock(mark.time))))));
}

function drawRejects(rejects) {
  if (rejects.length === 0) return h('p', {class: 'hint'}, 'Nothing has been rejected.');
  return rejects.map(({time, reject: {reason, table, error, origin = {}, payload, payloadBase64}}) => {
    const place = origin.file ? [origin.file, origin.line].filter(Boolean).join(':') : origin.subject && `${origin.subject} #${origin.sequence}`;
    const content = payload ?? (payloadBase64 && `base64: ${payloadBase64}`);
    return h('article', {class: 'reject'},
      h('header', {}, h('span', {class: 'badge failed'}, reason), h('b', {}, table), h('span', {class: 'dim grow'}, place), clock(time)),
      h('p', {}, error), content && h('pre', {}, content.length > longestPayload ? `${content.slice(0, longestPayload)}…` : content));
  });
}

const act = action => call('POST', `flow/${action}`, {name: flow.name}).then(() => refresh());

on('stop-or-resume', 'click', () => act(isStopped() ? 'resume' : 'stop'));
on('reset', 'click', () => confirm(`Delete the flow ${flow.title} with its state? What it has written stays, so its script would write that again.\n\n` +
  'To pause it, use Stop. To change it or mend its results, run its cell as a rebuild, which sends no row twice.') && act('reset'));
