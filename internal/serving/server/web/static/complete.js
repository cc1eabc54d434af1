// Suggests what may stand at the caret: a format, an option, a table, a column or a keyword.

import {get} from './api.js';
import {columnsOf, tableNames} from './catalog.js';
import {keywords, tokenize} from './syntax.js';

const commands = ['show', 'desc', 'explain', 'println', 'assert', 'cache', 'uncache', 'kill', 'fs', 'if', 'elif', 'else', 'fi'];
const statements = ['load', 'select', 'save', 'run', 'train', 'predict', 'register', 'set', 'connect', 'include', 'process'];
// patience is how long suggestions wait for a table's columns, in milliseconds.
const patience = 1500;

let operators;

const plain = (kind, names) => names.map(name => ({name, kind}));
const lower = token => token?.text.toLowerCase();

// suggest gives the place where the word at the caret starts, and what may replace it.
export async function suggest(text, caret) {
  const all = tokenize(text).filter(token => token.kind !== 'space');
  const current = all.find(token => token.start < caret && caret <= token.end);
  if (['comment', 'string', 'quoted', 'number'].includes(current?.kind)) return {from: caret, items: []};
  const from = current && current.kind !== 'sign' ? current.start : caret;
  const code = all.filter(token => token.kind !== 'comment');
  const first = code.findLastIndex(token => token.end <= from && (token.text === ';' || lower(token) === 'begin')) + 1;
  const end = code.findIndex(token => token.start >= caret && token.text === ';');
  const statement = code.slice(first, end < 0 ? undefined : end);
  const typed = text.slice(from, caret).toLowerCase();
  const defined = code.slice(0, first).filter((_, i) => lower(code[i - 1]) === 'as' && code[i + 1]?.text === ';').map(token => token.text);
  const items = typed.startsWith('!')
    ? plain('command', commands.map(name => `!${name}`))
    : await candidates(statement, statement.filter(token => token.end <= from), [...defined, ...tableNames()]);
  const matching = items.filter(item => item.name.toLowerCase().startsWith(typed) && item.name.toLowerCase() !== typed);
  return {from, items: [...Map.groupBy(matching, item => item.name).values()].map(same => same[0]).slice(0, 50)};
}

async function candidates(statement, before, tables) {
  const verb = lower(before[0]), previous = lower(before.at(-1));
  if (!verb) return plain('statement', statements);
  if (verb.startsWith('!') || ['from', 'join'].includes(previous)) return plain('table', tables);
  if (verb === 'select' || verb === 'with') {
    if (previous === 'as') return [];
    return [...await columns(statement, tables), ...plain('table', tables), ...plain('keyword', keywords)];
  }
  operators ??= await get('language');
  const own = operators.filter(operator => operator.verb === (verb === 'connect' ? 'load' : verb));
  const at = ['load', 'register', 'connect'].includes(verb) ? 1 : before.findIndex(token => lower(token) === 'as') + 1;
  if (at === 0) return [...plain('table', tables), ...plain('keyword', keywords)];
  if (at === before.length) {
    const path = verb === 'connect' ? '' : '.``';
    return own.map(({name, help}) => ({name, help, kind: verb, insert: name + path, back: path ? 1 : 0}));
  }
  if (!['where', 'options', 'and'].includes(previous)) return previous === 'as' ? [] : plain('keyword', ['where', 'and', 'as', 'partitionBy']);
  const operator = own.find(({name}) => name.toLowerCase() === lower(before[at]));
  return (operator?.options ?? []).map(({name, help}) => ({name, help, kind: 'option', insert: `${name}=""`, back: 1}));
}

async function columns(statement, tables) {
  const read = statement.filter((_, i) => ['from', 'join', ','].includes(lower(statement[i - 1]))).map(token => lower(token).replaceAll('`', ''));
  const late = new Promise(resolve => setTimeout(resolve, patience, []));
  const known = tables.filter(name => read.includes(name.toLowerCase())).map(name => Promise.race([columnsOf(name).catch(() => []), late]));
  return (await Promise.all(known)).flat().map(({name, type}) =>
    ({name, kind: type, insert: /^[\p{L}_][\p{L}\p{N}_]*$/u.test(name) ? name : `\`${name.replaceAll('`', '``')}\``}));
}
