// The user's folder: browse, upload, download, delete, and load a file in a cell.

import {call, get} from './api.js';
import {byId, download, fill, h, iconButton, notify, on} from './dom.js';

const loads = [
  [/\.xlsx$/i, 'excel', ' where header="true" and inferSchema="true"'],
  [/\.[ct]sv(\.gz)?$/i, 'csv', ' where header="true" and inferSchema="true"'],
  [/\.(json|jsonl|ndjson)(\.gz)?$/i, 'json', ''],
  [/\.parquet$/i, 'parquet', ''],
  [/$/, 'text', ''],
];

let folder = '', pick;

// whenPicked names who is given the statement that loads a file.
export function whenPicked(action) { pick = action; }

function loadStatement(name) {
  const [, format, options] = loads.find(([pattern]) => pattern.test(name));
  const table = name.split('.')[0].replace(/[^\p{L}\p{N}]+/gu, '_').replace(/^(?=\d|$)/, 't');
  return `load ${format}.\`${`${folder}/${name}`.replaceAll('`', '``')}\`${options} as ${table};`;
}

function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 4);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${['B', 'kB', 'MB', 'GB', 'TB'][power]}`;
}

function enter(path) {
  folder = path;
  return refreshFiles();
}

export async function refreshFiles() {
  const files = await get('folder', {path: folder}).catch(error => {
    if (error.status !== 404 || !folder) throw error;
  });
  if (!files) return enter('');
  fill(byId('files'),
    folder && h('li', {}, h('button', {'data-key': '/', title: 'Up', onclick: () => enter(folder.slice(0, folder.lastIndexOf('/')))}, `← ${folder}`)),
    files.sort((a, b) => b.folder - a.folder).map(entry),
    files.length === 0 && h('li', {class: 'hint'}, 'Upload files, or drop them here.'));
}

function entry(file) {
  const path = `${folder}/${file.name}`;
  const remove = async () => {
    if (confirm(`Delete ${path}${file.folder ? ' and all in it' : ''}?`)) await call('DELETE', 'file', {path}).then(refreshFiles);
  };
  return h('li', {},
    file.folder
      ? h('button', {'data-key': '/', onclick: () => enter(path)}, `${file.name}/`)
      : h('button', {'data-key': path, title: `Load ${file.name} in a cell`, onclick: () => pick(loadStatement(file.name))}, file.name),
    !file.folder && h('small', {class: 'dim'}, size(file.bytes)),
    h('span', {class: 'tools'},
      !file.folder && iconButton('↓', `Download ${file.name}`, async () => download(file.name, await (await call('GET', 'file', {path})).blob())),
      iconButton('×', `Delete ${file.name}`, remove)));
}

async function upload(files) {
  const into = folder, present = (await get('folder', {path: into})).map(file => file.name);
  for (const file of files) {
    if (present.includes(file.name) && !confirm(`Replace ${file.name}?`)) continue;
    notify(`Uploading ${file.name}…`);
    await call('PUT', 'file', {path: `${into}/${file.name}`}, {body: file});
    notify(`${file.name} is uploaded.`);
    await refreshFiles();
  }
}

on('new-folder', 'click', async () => {
  const name = prompt('The name of the new folder'), path = `${folder}/${name?.replace(/^\/+|\/+$/g, '')}`;
  if (name) await call('PUT', 'folder', {path}).then(() => enter(path));
});
on('choose-files', 'click', () => byId('upload').click());
on('upload', 'change', ({target}) => upload([...target.files]).finally(() => { target.value = ''; }));
on('notebook', 'dragover', event => event.dataTransfer.types.includes('Files') && event.preventDefault());
on('notebook', 'drop', event => {
  if (event.dataTransfer.files.length === 0) return;
  event.preventDefault();
  return upload([...event.dataTransfer.files]);
});
