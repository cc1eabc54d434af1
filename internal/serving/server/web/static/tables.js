// The changing tables of the console's flow, and a look at the rows of one.

import {readTable} from './api.js';
import {byId, fill, h, on, refill} from './dom.js';
import {Result} from './result.js';

let shown = null, reading = null;

export function showTables({name, title, tables = []}) {
  byId('tables').hidden = tables.length === 0;
  refill(byId('tables'), [name, tables], () => [h('span', {class: 'dim'}, 'Changing tables'),
    tables.map(table => h('button', {'data-key': table, onclick: () => open({name, title, table})}, table))]);
}

function open(wanted) {
  shown = wanted;
  fill(byId('table-name'), shown.table);
  fill(byId('table-load'), `load flow.\`${shown.title}.${shown.table}\` as t;`);
  fill(byId('table-rows'));
  byId('table').showModal();
  return read();
}

async function read() {
  reading?.abort();
  const {signal} = reading = new AbortController();
  let result, failure = 'The server hung up before the table had ended.';
  fill(byId('table-time'), 'Reading…');
  try {
    for await (const event of readTable(shown.name, shown.table, signal)) {
      if (event.columns) fill(byId('table-rows'), (result = new Result(event, undefined, () => {})).element);
      else if (event.table) result.add(event);
      else if (event.done) failure = event.error;
    }
  } catch (error) {
    failure = error.message;
  }
  if (signal.aborted) return;
  fill(byId('table-time'), !failure && `as of one step, read at ${new Date().toLocaleTimeString('en-GB')}`);
  if (failure) fill(byId('table-rows'), h('pre', {class: 'error', role: 'alert'}, failure));
}

on('table-again', 'click', read);
on('table-close', 'click', () => byId('table').close());
on('table', 'close', () => byId('table').open || reading?.abort());
