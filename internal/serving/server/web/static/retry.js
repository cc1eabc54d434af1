// The console's way to have a flow try its rejects again.

import {call} from './api.js';
import {byId, count, fill, h, on, refill} from './dom.js';

// A count reads every reject that is yet to be tried. So it is made when there are new ones, or else seldom, and takes only a share of the time.
const recountAfter = 10000, restFactor = 10;

let flow = null;
// found is the last dry run's answer, and done the last retry's, with its time and whether the flow was stopped.
let found = [], done = null;
let counted = {};

const ask = async (name, parameters) => (await call('POST', 'flow/retry', {name, ...parameters})).json();
const reason = () => byId('retry-reason').value;

// showRetry is called at each poll, with the flow's latest rejects.
export function showRetry(next, rejects) {
  if (next.name !== flow?.name) [found, done, counted] = [[], null, {}];
  flow = next;
  byId('retry').hidden = !flow.mayRetry || rejects.length === 0;
  const key = JSON.stringify([rejects[0]?.sequence, flow.editPending, Boolean(flow.rebuild)]), now = performance.now();
  if (!byId('retry').hidden && !(now < counted.restsUntil) && (key !== counted.key || now > counted.at + recountAfter)) recount(key);
  draw();
}

async function recount(key) {
  const own = counted = {key, at: performance.now(), restsUntil: Infinity};
  const answer = await ask(flow.name, {dryRun: true}).catch(error => { own.failure = error.message; });
  own.restsUntil = own.at + restFactor * (performance.now() - own.at);
  if (own !== counted) return;
  found = answer ?? [];
  draw();
}

function draw() {
  const chosen = reason();
  refill(byId('retry-reason'), [...new Set(found.map(kind => kind.reason))].sort(), reasons =>
    [h('option', {value: ''}, 'any reason'), reasons.map(each => h('option', {selected: each === chosen}, each))]);
  const meant = found.filter(kind => !reason() || kind.reason === reason());
  const tried = meant.reduce((sum, kind) => sum + (kind.whyNot ? 0 : kind.count), 0);
  refill(byId('retry-now'), tried, () => `Retry ${tried.toLocaleString('en')}`);
  byId('retry-now').disabled = tried === 0;
  // Without a retry to tell of, it says why the button leaves some out.
  const told = done?.found ?? meant.filter(kind => kind.whyNot);
  refill(byId('retried'), [told, done?.at, counted.failure], () => [
    counted.failure && h('li', {class: 'bad'}, counted.failure),
    done && h('li', {class: 'dim'}, `The retry at ${done.at} found${told.length ? ':' : ' nothing left to try.'}`),
    told.map(({table, reason, count: n, whyNot}) => h('li', {class: whyNot && 'warn'}, `${count(n, 'reject')} of ${table}, for ${reason}: `,
      whyNot ? `left, as ${whyNot}` : `handed to the flow${done.waits ? ', for when it runs' : ''}`))]);
}

on('retry-reason', 'change', () => {
  done = null;
  draw();
});
on('retry-now', 'click', async () => {
  const {name} = flow, answer = await ask(name, {reason: reason()});
  if (name !== flow.name) return;
  [found, done, counted] = [[], {found: answer, at: new Date().toLocaleTimeString('en-GB'), waits: flow.state === 'stopped'}, {}];
  draw();
});
