// The user's tables, each with its lineage, and its columns once they are asked for.

import {get} from './api.js';
import {byId, fill, h} from './dom.js';

const deepestLineage = 12;

let tables = [];
const columns = new Map(), opened = new Set();

export const tableNames = () => tables.flatMap(table => table.names ?? []);

// Finding columns may read the table's files, so they are kept until a cell has run.
export function columnsOf(table) {
  if (!columns.has(table)) columns.set(table, get('columns', {table}));
  return columns.get(table);
}

export async function refreshCatalog() {
  tables = await get('catalog');
  columns.clear();
  const entries = tableNames().sort().map(name => entry(name, tables.find(table => table.names?.includes(name))));
  fill(byId('catalog'), entries.length ? entries : h('p', {class: 'hint'}, 'The tables that your cells define appear here.'));
}

function entry(name, table) {
  const body = h('div', {class: 'about'});
  const ontoggle = async ({target}) => {
    if (!target.open) return opened.delete(name);
    opened.add(name);
    const list = h('dl', {class: 'columns'});
    fill(body, list, h('h3', {}, 'Lineage'), h('ul', {class: 'lineage'}, lineage(table, new Set(), 0)));
    fill(list, await columnsOf(name).then(
      found => found.map(column => [h('dt', {}, column.name), h('dd', {}, column.type)]),
      error => h('dd', {class: 'bad'}, error.message.split('\n')[0])));
  };
  return h('details', {open: opened.has(name), ontoggle},
    h('summary', {'data-key': name}, name, table.stream && h('span', {class: 'badge running'}, 'stream')), body);
}

function lineage(table, seen, depth) {
  const again = seen.has(table), inputs = again ? [] : table.inputs ?? [];
  seen.add(table);
  return h('li', {}, h('b', {}, table.name), !table.names && h('small', {class: 'dim'}, ' (earlier)'),
    h('code', {title: table.does}, again ? 'as above' : table.does),
    inputs.length > 0 && h('ul', {}, depth < deepestLineage ? inputs.map(input => lineage(tables[input], seen, depth + 1)) : h('li', {}, '…')));
}
