// A table that a cell prints: its rows, sorted and downloaded at will, or a chart of them.

import {readResult} from './api.js';
import {chartControls, defaultChart, drawChart} from './chart.js';
import {csvHeader, csvLines, isNumeric} from './csv.js';
import {count, download, fill, h} from './dom.js';

const pageRows = 200;
// keptRows is how many of a stream's latest rows stay in the page.
const keptRows = 5000;
const longestCell = 2000;

const byText = new Intl.Collator('en', {numeric: true}).compare;

export class Result {
  #rows = [];
  #seen = 0;
  // #result is the server's id for the table, if it has more rows than the page.
  #result = '';
  #downloading = null;
  #sort = null;
  #shown = pageRows;
  #drawing = false;
  #bar = h('div', {class: 'bar'});
  #note = h('span', {class: 'dim'});
  #save = h('button', {class: 'quiet', 'data-key': 'CSV', onclick: () => this.#download()});
  #view = h('div', {class: 'view', tabindex: 0, 'aria-label': 'Result', onscroll: () => this.#extend()});

  // A table that is whole is a changing one: its rows come again and again, each time in place of the last.
  constructor({columns, live, whole}, chart, onChart) {
    Object.assign(this, {columns, live, whole, onChart});
    const has = name => columns.some(column => column.name === name);
    this.chart = chart && ([chart.x, ...chart.y].every(has) ? chart : defaultChart(columns, chart.kind));
    this.element = h('div', {class: 'result'}, this.#bar, this.#view);
    this.#labelSave();
    this.#drawBar();
    this.#drawSoon();
  }

  add({rows = [], skipped = 0, omitted = 0, result = ''}) {
    if (this.whole) this.#rows = [], this.#seen = omitted;
    this.#rows = this.#rows.concat(rows).slice(this.live ? -keptRows : 0);
    this.#seen += rows.length + skipped;
    this.#result ||= result;
    this.#drawSoon();
  }

  #useChart(chart) {
    this.onChart(this.chart = chart);
    this.#drawBar();
    this.#draw();
  }

  #drawBar() {
    const tab = (label, kind) => h('button', {
      'data-key': label, 'aria-pressed': String(this.chart?.kind === kind), disabled: kind && !this.columns.some(isNumeric),
      onclick: () => this.#useChart(kind && {...this.chart ?? defaultChart(this.columns), kind}),
    }, label);
    fill(this.#bar,
      h('span', {class: 'tabs'}, tab('Table'), tab('Line', 'line'), tab('Bar', 'bar')),
      this.chart && chartControls(this.columns, this.chart, chart => this.#useChart(chart)),
      h('span', {class: 'grow'}), this.#note, this.#save);
  }

  // A second click gives up. A download that fails half way leaves no file.
  async #download() {
    if (this.#downloading) return this.#downloading.abort();
    const {signal} = this.#downloading = new AbortController();
    try {
      const parts = this.#result ? await this.#fetchCSV(signal) : [csvHeader(this.columns), csvLines(this.#sorted())];
      download('result.csv', new Blob(parts, {type: 'text/csv'}));
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      this.#downloading = null;
      this.#labelSave();
    }
  }

  // Unless they are to be sorted, rows become blobs as they come, which a browser may keep on disk.
  async #fetchCSV(signal) {
    const parts = [csvHeader(this.columns)], sort = this.#sort, held = [];
    let received = 0;
    for await (const {columns, rows = [], done, error} of readResult(this.#result, signal)) {
      if (error) throw new Error(error);
      if (columns && JSON.stringify(columns) !== JSON.stringify(this.columns)) throw new Error('The table has other columns by now. Run its cell again.');
      if (sort) held.push(rows);
      else parts.push(new Blob([csvLines(rows)]));
      fill(this.#save, `Stop at ${count(received += rows.length, 'row')}`);
      if (done) return [...parts, csvLines(this.#sorted(held.flat(), sort))];
    }
    throw new Error('The server hung up before the table had ended.');
  }

  // #end says which rows the page has, of more than it keeps.
  get #end() { return this.whole ? 'first' : 'latest'; }

  #labelSave() {
    if (!this.#downloading) fill(this.#save, this.#seen > this.#rows.length ? `Download the ${this.#end} ${count(this.#rows.length, 'row')}` : 'Download CSV');
  }

  #drawSoon() {
    if (this.#drawing) return;
    this.#drawing = true;
    setTimeout(() => {
      this.#drawing = false;
      this.#draw();
    }, this.live ? 200 : 0);
  }

  #draw() {
    const kept = this.#seen > this.#rows.length ? `; the ${this.#end} ${this.#rows.length.toLocaleString('en')} are kept` : '';
    const use = this.chart ? 'drawn' : this.#sort ? 'sorted' : 'shown';
    fill(this.#note, this.#result ? `only the first ${count(this.#seen, 'row')} are ${use}; the download has all` : count(this.#seen, 'row') + kept);
    this.#labelSave();
    fill(this.#view, this.chart ? drawChart(this.columns, this.#sorted(), this.chart, this.#view.clientWidth) : this.#table());
  }

  #extend() {
    const view = this.#view;
    if (this.chart || this.#shown >= this.#rows.length || view.scrollTop + 2 * view.clientHeight < view.scrollHeight) return;
    this.#shown += pageRows;
    this.#draw();
  }

  // NULLs come first, as in SQL here. Text settles numbers that a float cannot tell apart.
  #sorted(rows = this.#rows, sort = this.#sort) {
    if (!sort) return rows;
    const {index, sign} = sort, column = this.columns[index];
    const compare = isNumeric(column) ? (a, b) => a - b || (a < 0 ? -1 : 1) * byText(a, b)
      : column.type === 'string' ? byText : (a, b) => Date.parse(a) - Date.parse(b) || byText(a, b);
    return rows.toSorted(({[index]: a}, {[index]: b}) => sign * (a === null || b === null ? (b === null) - (a === null) : compare(a, b)));
  }

  #table() {
    const classes = this.columns.map(column => isNumeric(column) && 'numeric');
    const head = this.columns.map((column, index) => {
      const sign = this.#sort?.index === index ? this.#sort.sign : 0;
      const onclick = () => {
        this.#sort = sign < 0 ? null : {index, sign: sign ? -1 : 1};
        this.#draw();
      };
      return h('th', {class: classes[index], 'aria-sort': {1: 'ascending', '-1': 'descending'}[sign]},
        h('button', {onclick, 'data-key': `sort-${index}`}, h('span', {}, column.name), h('small', {}, column.type)));
    });
    const rows = this.live && !this.whole && !this.#sort ? this.#rows.toReversed() : this.#sorted();
    const cell = (text, i) => h('td', {class: classes[i]},
      text === null ? h('i', {class: 'dim'}, 'null') : text.length > longestCell ? `${text.slice(0, longestCell)}…` : text);
    return h('table', {}, h('thead', {}, h('tr', {}, head, h('td', {class: 'rest'}))),
      h('tbody', {}, rows.slice(0, this.#shown).map(row => h('tr', {}, row.map(cell), h('td')))));
  }
}
