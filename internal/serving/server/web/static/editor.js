// An editor is a plain text area, which brings undo, input methods and screen readers with it.
// Its text is transparent, and lies exactly over a coloured copy.

import {suggest} from './complete.js';
import {fill, h} from './dom.js';
import {tokenize} from './syntax.js';

let editors = 0;

export class Editor {
  #copy = h('div', {class: 'copy', 'aria-hidden': 'true'});
  #menu = h('ul', {class: 'suggestions', role: 'listbox', id: `suggestions-${++editors}`, hidden: true});
  #error = null;
  #offer = null;
  #asked = 0;

  // onKey is given the keys that the editor has no use for.
  constructor(text, onChange, onKey) {
    this.input = h('textarea', {
      'aria-label': 'Script', 'aria-autocomplete': 'list', 'aria-controls': this.#menu.id, spellcheck: 'false', autocapitalize: 'off',
      placeholder: 'select 1 as n as result;',
      oninput: event => {
        this.mark(null);
        onChange();
        this.#close();
        if (event.inputType === 'insertText' && !this.inserting && /^[\p{L}\p{N}_.]$/u.test(event.data)) return this.#complete();
      },
      onkeydown: event => {
        if (!event.isComposing && (this.#menuKey(event) || onKey(event))) event.preventDefault();
      },
      onblur: () => this.#close(),
      onclick: () => this.#close(),
    });
    this.input.value = text;
    this.element = h('div', {class: 'editor'}, this.#copy, this.input, this.#menu);
    this.#paint();
  }

  get text() { return this.input.value; }

  // mark shows an error at {line, column}, both from 1, or none.
  mark(error) {
    this.#error = error;
    this.input.ariaInvalid = error ? 'true' : null;
    this.#paint();
  }

  #paint() {
    const error = this.#error, lines = [[]];
    let column = 1;
    for (const {kind, text} of tokenize(this.text)) {
      text.split('\n').forEach((piece, i) => {
        if (i > 0) column = (lines.push([]), 1);
        const end = column + [...piece].length;
        const wrong = error?.line === lines.length && column <= error.column && error.column < end;
        lines.at(-1).push(h('span', {class: wrong ? `${kind} wrong` : kind}, piece));
        column = end;
      });
    }
    fill(this.#copy, lines.map((spans, i) => h('div', {class: error?.line === i + 1 ? 'line failed' : 'line'}, spans)));
  }

  async #complete() {
    const asked = ++this.#asked, {from, items} = await suggest(this.text, this.input.selectionStart);
    if (asked !== this.#asked || items.length === 0) return;
    this.#offer = {from, items, chosen: 0, browsed: false};
    const {left, bottom} = this.#placeOf(from), frame = this.element.getBoundingClientRect();
    Object.assign(this.#menu.style, {left: `${Math.max(Math.min(left - frame.left - 8, frame.width - 340), 0)}px`, top: `${bottom - frame.top + 4}px`});
    this.#showMenu();
  }

  #placeOf(offset) {
    const before = this.text.slice(0, offset).split('\n'), line = this.#copy.children[before.length - 1];
    let rest = before.at(-1).length;
    for (const {firstChild: text} of line.children) {
      if (text?.length && rest <= text.length) {
        const range = new Range();
        range.setStart(text, rest);
        range.collapse(true);
        return range.getBoundingClientRect();
      }
      rest -= text?.length ?? 0;
    }
    return line.getBoundingClientRect();
  }

  #showMenu() {
    const {items, chosen} = this.#offer;
    fill(this.#menu, items.map((item, i) => h('li', {
      role: 'option', id: `${this.#menu.id}-${i}`, 'aria-selected': String(i === chosen),
      onmousedown: event => {
        event.preventDefault();
        this.#take(item);
      },
    }, h('span', {}, item.name), h('small', {}, item.kind), i === chosen && item.help && h('p', {}, item.help)))).hidden = false;
    this.#menu.children[chosen].scrollIntoView({block: 'nearest'});
    this.input.setAttribute('aria-activedescendant', this.#menu.children[chosen].id);
  }

  #close() {
    this.#asked++;
    this.#offer = null;
    this.#menu.hidden = true;
    this.input.removeAttribute('aria-activedescendant');
  }

  #take({name, insert = name, back = 0}) {
    this.input.selectionStart = this.#offer.from;
    this.insert(insert);
    this.input.selectionEnd = this.input.selectionStart -= back;
  }

  // insert types at the caret, in the one way that can be undone.
  insert(text) {
    this.input.focus();
    this.inserting = true;
    document.execCommand('insertText', false, text);
    this.inserting = false;
  }

  #menuKey(event) {
    const offer = this.#offer, step = {ArrowDown: 1, ArrowUp: -1}[event.key];
    if (event.ctrlKey && event.key === ' ') {
      this.#complete().catch(() => {});
    } else if (!offer || event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) {
      if (!offer || event.key === 'Enter') this.#close();
      return false;
    } else if (step) {
      Object.assign(offer, {chosen: (offer.chosen + step + offer.items.length) % offer.items.length, browsed: true});
      this.#showMenu();
    } else if (event.key === 'Tab' || event.key === 'Enter' && offer.browsed) {
      this.#take(offer.items[offer.chosen]);
    } else {
      this.#close();
      return event.key === 'Escape';
    }
    return true;
  }
}
