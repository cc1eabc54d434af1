// A cell: an editor, and what its last run gave.

import {runCell} from './api.js';
import {fill, h, iconButton} from './dom.js';
import {Editor} from './editor.js';
import {Result} from './result.js';
import {drawSubmission, offerRebuild} from './submission.js';

const mostNotes = 200;

export class Cell {
  #button = h('button', {class: 'run', onclick: () => this.runOrStop()});
  #label = h('small', {class: 'dim'});
  #output = h('div', {class: 'output'});
  #running = null;
  // #asked has the last run's parameters. They hold for that run alone, so that nobody rebuilds unawares.
  #asked = {};
  #rerun = asked => {
    this.focus(); // the button goes with the output
    return this.run(asked);
  };

  // book is the notebook's side: changed, ran, blame, and the ways to add, move and remove a cell.
  constructor({source = '', chart}, book) {
    Object.assign(this, {chart, book});
    this.editor = new Editor(source, () => book.changed(), event => this.#key(event));
    this.element = h('section', {class: 'cell', 'aria-label': 'Cell'},
      h('div', {class: 'gutter'}, this.#button, this.#label),
      h('div', {class: 'card'}, this.editor.element,
        h('div', {class: 'tools'},
          iconButton('↑', 'Move up', () => book.move(this, -1)), iconButton('↓', 'Move down', () => book.move(this, 1)),
          iconButton('+', 'Add a cell below', () => book.add(this)), iconButton('×', 'Delete the cell', () => book.remove(this))),
        this.#output));
    this.#show('new');
  }

  toJSON() { return {source: this.editor.text, chart: this.chart}; }

  focus() { this.editor.input.focus(); }

  #key(event) {
    const {input} = this.editor, step = {ArrowUp: -1, ArrowDown: 1}[event.key];
    const atEdge = input.selectionStart === input.selectionEnd && input.selectionStart === (step < 0 ? 0 : input.value.length);
    if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) this.runOrStop();
    else if (event.key === 'Enter' && event.shiftKey) this.run(), (this.book.beside(this, 1) ?? this.book.add(this)).focus();
    else if (event.key === 'Enter' && event.altKey) this.book.add(this);
    else if (step && event.altKey) this.book.move(this, step);
    else if (step && atEdge && !event.shiftKey) this.book.beside(this, step)?.focus();
    else return false;
    return true;
  }

  #show(state) {
    this.element.dataset.state = state;
    fill(this.#button, state === 'running' ? '■' : '▶');
    this.#button.title = this.#button.ariaLabel = state === 'running' ? 'Stop (Ctrl-Enter)' : 'Run (Ctrl-Enter)';
  }

  stop() { this.#running?.abort(); }

  runOrStop() { return this.#running ? this.stop() : this.run(); }

  // run says whether the cell has succeeded. For a stream it says so once that has started.
  run(asked = {}) {
    if (this.#running) return Promise.resolve(true);
    this.#running = new AbortController();
    this.#asked = asked;
    this.#show('running');
    this.editor.mark(null);
    fill(this.#output);
    return this.book.inTurn(() => new Promise(settle => this.#follow(settle)));
  }

  async #follow(settle) {
    const began = performance.now(), results = new Map(), {signal} = this.#running;
    let failure = 'The server hung up before the cell had ended.', needs;
    try {
      for await (const event of runCell(this.editor.text, this.#asked, signal)) {
        this.#take(event, results);
        if (event.live) settle(true), this.book.ran(this);
        if (event.done) ({error: failure, needs} = event);
      }
    } catch (error) {
      failure = signal.aborted ? '' : error.message;
      if (error.status === 400 && this.#asked.rebuild) needs = this.#asked.partial ? 'partial' : 'rebuild'; // to mend the time
    }
    if (failure) {
      this.#output.append(h('pre', {class: 'error', role: 'alert'}, failure));
      if (needs) this.#output.append(offerRebuild(needs, this.#asked, this.#rerun));
      this.book.blame(failure);
    } else if (signal.aborted || this.#output.childElementCount === 0) {
      this.#output.append(h('p', {class: 'note dim'}, signal.aborted ? 'Stopped.' : `Done in ${Math.round(performance.now() - began)} ms.`));
    }
    this.#running = null;
    this.#show(failure ? 'failed' : 'done');
    settle(!failure && !signal.aborted);
    this.book.ran(this);
  }

  #take(event, results) {
    if (event.file) {
      this.file = event.file;
      fill(this.#label, event.file.replace('cell-', ''));
    } else if (event.columns) {
      results.set(event.table, new Result(event, this.chart, chart => {
        this.chart = chart;
        this.book.changed();
      }));
      this.#output.append(results.get(event.table).element);
    } else if (event.table) {
      results.get(event.table)?.add(event);
    } else if (event.log && this.#output.childElementCount >= mostNotes) {
      if (!this.#output.querySelector('.cut')) this.#output.append(h('p', {class: 'note dim cut'}, 'Further lines of the log are not shown.'));
    } else if (event.log) {
      this.#output.append(h('p', {class: `note log ${event.log.level}`}, [event.log.message, event.log.error].filter(Boolean).join(': ')));
    } else if (event.submitted) {
      this.#output.append(drawSubmission(event.submitted, this.#asked, this.#rerun));
    }
  }
}
