// The notebook: its cells in order, saved a moment after each change.

import {call, get} from './api.js';
import {refreshCatalog} from './catalog.js';
import {Cell} from './cell.js';
import {byId, download, fill, h, notify, on, reporting} from './dom.js';
import {refreshFiles, whenPicked} from './files.js';

const format = 1, saveDelay = 600;

let name = '', names = [], cells = [];
let saveTimer = null, saving = Promise.resolve(), turn = Promise.resolve();

const book = {
  changed() {
    fill(byId('saved'), 'Saving…');
    clearTimeout(saveTimer);
    saveTimer = setTimeout(reporting(save), saveDelay);
  },
  ran: reporting(() => Promise.all([refreshCatalog(), refreshFiles()])),
  // inTurn runs cells in the order they were started, which separate requests would not keep.
  inTurn: run => turn = turn.then(run),
  // blame marks each place that an error names. It may lie in the cell that defined a table.
  blame(message) {
    for (const [, file, line, column] of [...message.matchAll(/(cell-\d+):(\d+):(\d+)/g)].reverse()) {
      cells.find(cell => cell.file === file)?.editor.mark({line: Number(line), column: Number(column)});
    }
  },
  beside: (cell, step) => cells[cells.indexOf(cell) + step],
  add(after = cells.at(-1), source = '') {
    const cell = new Cell({source}, book);
    arrange(cells.toSpliced(cells.indexOf(after) + 1, 0, cell), cell);
    return cell;
  },
  move(cell, step) {
    const other = book.beside(cell, step);
    if (other) arrange(cells.map(each => each === cell ? other : each === other ? cell : each), cell);
  },
  remove(cell) {
    if (cell.editor.text.trim() && !confirm('Delete this cell and its script?')) return;
    cell.stop();
    const next = book.beside(cell, 1) ?? book.beside(cell, -1) ?? new Cell({}, book);
    arrange(cells.length > 1 ? cells.filter(each => each !== cell) : [next], next);
  },
};

function arrange(list, focused) {
  cells = list;
  fill(byId('cells'), cells.map(cell => cell.element));
  focused.focus();
  book.changed();
}

function save() {
  clearTimeout(saveTimer);
  saveTimer = null;
  const query = {name}, body = JSON.stringify({format, cells});
  return saving = saving.catch(() => {}).then(async () => {
    fill(byId('saved'), 'Not saved');
    await call('PUT', 'notebook', query, {body});
    fill(byId('saved'), saveTimer ? 'Saving…' : 'Saved');
    if (!names.includes(query.name)) await refreshList();
  });
}

async function refreshList() {
  names = await get('notebooks');
  fill(byId('notebooks'), [...new Set([...names, name])].filter(Boolean).map(each => h('li', {},
    h('a', {href: `#notebook/${encodeURIComponent(each)}`, 'data-key': each, 'aria-current': each === name && 'page'}, each))));
}

function useName(next) {
  byId('notebook-name').value = name = next;
  history.replaceState(null, '', `#notebook/${encodeURIComponent(name)}`);
}

function unusedName() {
  for (let n = 1; ; n++) if (![...names, name].includes(`Notebook ${n}`)) return `Notebook ${n}`;
}

export async function showNotebook(wanted) {
  if (saveTimer) await save();
  await refreshList();
  wanted ||= name || names[0] || unusedName();
  if (wanted !== name) {
    const stored = names.includes(wanted) ? (await get('notebook', {name: wanted})).cells : null;
    cells.forEach(cell => cell.stop());
    cells = (stored?.length ? stored : [{}]).map(cell => new Cell(cell, book));
    fill(byId('cells'), cells.map(cell => cell.element));
    fill(byId('saved'));
    cells[0].focus();
  }
  useName(wanted);
  await Promise.all([refreshList(), book.ran()]);
}

on('notebook-name', 'change', async ({target}) => {
  const old = name, next = target.value.trim();
  if (next === old) return;
  try {
    if (names.includes(next)) throw new Error(`There is a notebook ${next} already.`);
    useName(next);
    await save();
  } catch (error) {
    useName(old);
    return notify(error.message);
  }
  if (names.includes(old)) await call('DELETE', 'notebook', {name: old});
  await refreshList();
});
on('new-notebook', 'click', () => { location.hash = `notebook/${encodeURIComponent(unusedName())}`; });
on('add-cell', 'click', () => book.add());
on('run-all', 'click', async () => {
  for (const cell of cells) if (cell.editor.text.trim() && !await cell.run()) break;
});
on('export', 'click', async () => {
  await save();
  download(`${name}.byzer`, await (await call('GET', 'notebook/script', {name})).blob());
});
on('delete-notebook', 'click', async () => {
  if (!confirm(`Delete the notebook ${name}?`)) return;
  await save();
  await call('DELETE', 'notebook', {name});
  name = '';
  await showNotebook('');
});
addEventListener('beforeunload', event => saveTimer && event.preventDefault());
whenPicked(statement => {
  const last = cells.at(-1);
  (last.editor.text.trim() ? book.add() : last).editor.insert(statement);
});
