// A flow as a graph: a card for each operator, and a box that folds for each call of a process.

import {call} from './api.js';
import {compact, count, fill, h, reporting, svg} from './dom.js';

const card = {width: 280, height: 82}, shortCard = {...card, height: 44};
const spacing = {across: 28, down: 32, lane: 8, header: 34, padding: 12};
// A wide graph shrinks to fit, as far as it can still be read.
const smallestZoom = 0.7, margin = 16;
// foldAbove is the number of operators above which processes start folded.
const foldAbove = 24;
const worstFirst = ['failed', 'restarting', 'unowned', 'paused', 'starting', 'running', 'stopped', 'ended'];

const position = (element, {x, y, width, height}) => {
  Object.assign(element.style, {left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px`});
  return element;
};

export const stateOf = service => service.stuck ? 'stuck' : service.state;

export class Graph {
  // open says, for each process that the user has clicked, whether it is unfolded.
  #open = new Map();
  #cards = [];
  #services = new Map();
  #layout;
  #asked = 0;

  constructor(element, nodes, onSelect) {
    Object.assign(this, {element, nodes, onSelect, selected: nodes[0]});
  }

  // A service's figures stand on its first operator.
  #leads(node) { return this.nodes.find(other => other.service === node.service) === node; }

  // group makes the boxes for the nodes that lie in one call, which is depth calls deep.
  #group(nodes, depth) {
    const boxes = [...Map.groupBy(nodes, node => node.processes?.[depth]?.call ?? node)].map(([key, members]) => {
      if (typeof key !== 'string') return {...this.#leads(key) ? card : shortCard, members, key: `node ${key.name}`};
      const path = members[0].processes.slice(0, depth + 1), id = JSON.stringify(path.map(process => process.call));
      const box = {...card, members, key: id, process: path.at(-1), serial: path.some(process => process.serial)};
      const isOpen = this.#open.get(id) ?? this.nodes.length <= foldAbove;
      return isOpen ? {...box, inner: this.#group(members, depth + 1)} : box;
    });
    // A process may read a table that is defined after its first operator.
    return boxes.sort((a, b) => nodes.indexOf(a.members.at(-1)) - nodes.indexOf(b.members.at(-1)));
  }

  // arrange has the server place the boxes as they are folded now. It is false if a later call has overtaken it.
  async arrange() {
    const own = ++this.#asked, top = this.#group(this.nodes, 0);
    const flatten = boxes => boxes.flatMap(box => [box, ...flatten(box.inner ?? box.inside ?? [])]);
    const boxes = flatten(top), cards = boxes.filter(box => !box.inner);
    const cardOf = new Map(cards.flatMap(box => box.members.map(node => [node.name, box])));
    for (const to of cards) {
      to.edges = to.members.flatMap(node => [...(node.inputs ?? []).map(source => ({source})), node.trigger && {source: node.trigger, trigger: true}])
        .filter(edge => edge && cardOf.has(edge.source) && cardOf.get(edge.source) !== to)
        .map(edge => ({...edge, from: cardOf.get(edge.source), to}));
    }
    const describe = ({key, width, height, inner, edges}) => ({id: key, width, height, inside: inner?.map(describe), in: edges?.map(edge => ({from: edge.from.key}))});
    const picture = await (await call('POST', 'layout', {}, {body: JSON.stringify({boxes: top.map(describe), spacing})})).json();
    flatten(picture.inside).forEach(({x, y, width, height, in: edges}, i) => {
      Object.assign(boxes[i], {x, y, width, height});
      edges?.forEach(({lanes}, j) => Object.assign(boxes[i].edges[j], {lanes}));
    });
    if (own === this.#asked) this.#layout = {picture, boxes, edges: cards.flatMap(box => box.edges)};
    return own === this.#asked;
  }

  // draw shows what arrange has placed.
  draw() {
    const {picture: top, boxes, edges} = this.#layout;
    this.#cards = [];
    const elements = boxes.map(box => position(box.inner ? this.#frame(box) : this.#card(box), box));
    this.edges = edges.map(edge => ({source: this.nodes.find(node => node.name === edge.source), element: drawEdge(edge)}));
    this.element.onkeydown = event => this.#walk(event);
    Object.assign(this.element.style, {width: `${top.width}px`, height: `${top.height}px`});
    fill(this.element, svg('svg', {width: top.width, height: top.height, 'aria-hidden': 'true'}, this.edges.map(edge => edge.element)), elements);
    this.update(this.#services);
  }

  #folder(box, attributes, ...children) {
    const onclick = reporting(async () => {
      this.#open.set(box.key, !box.inner);
      // Meanwhile another flow may have taken this one's place.
      if (await this.arrange() && this.#cards[0].element.isConnected) this.draw();
    });
    return h('button', {...attributes, 'data-key': box.key, 'aria-expanded': String(Boolean(box.inner)), onclick}, children);
  }

  #frame(box) {
    return h('div', {class: 'process'}, this.#folder(box, {title: `${box.process.call}: a call of ${box.process.name}`},
      h('b', {}, `▾ ${box.process.name}`), h('span', {class: 'grow'}), schedule(box)));
  }

  #card(box) {
    const [node] = box.members, figures = h('span', {class: 'figures'}), waits = h('span', {class: 'waits'});
    const select = () => {
      this.selected = node;
      this.update(this.#services);
      this.onSelect();
    };
    const element = box.process
      ? this.#folder(box, {class: 'node folded'}, h('span', {class: 'name'}, h('b', {}, `▸ ${box.process.name}`), schedule(box)),
        h('code', {}, `${box.process.call}: ${count(box.members.length, 'operator')}`), figures, waits)
      : h('button', {class: `node ${node.kind}`, 'data-key': box.key, onfocus: select, onclick: select},
        h('span', {class: 'name'}, h('b', {}, node.name), h('small', {}, this.#leads(node) ? node.kind : `in ${node.service}`)),
        h('code', {}, node.does), this.#leads(node) && [figures, waits]);
    this.#cards.push({box, element, figures, waits});
    return element;
  }

  // update takes each service's status by name, with its rate.
  update(services) {
    this.#services = services;
    const room = this.element.parentElement.clientWidth - 2 * margin;
    this.element.style.zoom = Math.max(Math.min(room / parseFloat(this.element.style.width), 1), smallestZoom);
    for (const {box, element, figures, waits} of this.#cards) {
      const own = [...new Set(box.members.map(node => services.get(node.service)))].filter(Boolean), last = own.at(-1);
      if (!last) continue;
      const sum = field => own.reduce((total, service) => total + service[field], 0);
      const worst = own.toSorted((a, b) => worstFirst.indexOf(a.state) - worstFirst.indexOf(b.state))[0];
      element.dataset.state = stateOf(worst);
      element.ariaCurrent = !box.process && box.members[0] === this.selected ? 'true' : null;
      fill(figures, h('span', {class: 'rows'}, `${compact(last.rowsOut)} out`), h('span', {}, `${compact(Number(last.rate.toPrecision(2)))}/s`),
        h('span', {class: sum('lag') > 0 && 'warn'}, `lag ${compact(sum('lag'))}`),
        sum('rejects') > 0 && h('span', {class: 'bad'}, `✕ ${compact(sum('rejects'))}`));
      const doing = worst.waitsFor ? `waits for ${worst.waitsFor}` : worst.state;
      fill(waits, last.eventTime && h('time', {title: `event time ${last.eventTime}`}, `◷ ${last.eventTime.slice(11, 19)} `), doing).title = doing;
    }
    for (const {source, element} of this.edges) element.classList.toggle('busy', services.get(source.service)?.rate > 0);
  }

  // walk moves the focus to the nearest button in an arrow's direction.
  #walk(event) {
    const [dx, dy] = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]}[event.key] ?? [];
    if (dx === undefined || event.altKey) return;
    event.preventDefault();
    const middle = element => (box => [box.x + box.width / 2, box.y + box.height / 2])(element.getBoundingClientRect());
    const [x0, y0] = middle(event.target);
    const distance = button => {
      const [x, y] = middle(button), ahead = (x - x0) * dx + (y - y0) * dy, aside = Math.abs((x - x0) * dy + (y - y0) * dx);
      return ahead > 1 ? ahead + aside * (dx ? 4 : 0.25) : Infinity;
    };
    [...this.element.querySelectorAll('button')].filter(button => isFinite(distance(button))).sort((a, b) => distance(a) - distance(b))[0]?.focus();
  }
}

const schedule = box => h('span', {class: 'badge'}, box.serial ? 'serial' : 'parallel');

function drawEdge({from, to, trigger, lanes = []}) {
  const side = from.x < to.x ? -1 : 1, aside = trigger ? side * card.width / 4 : 0;
  const end = [to.x + to.width / 2 + aside, to.y - 6];
  let [x, y] = [from.x + from.width / 2 + aside, from.y + from.height], d = `M${x},${y}`;
  const curve = (x2, y2) => {
    const bend = Math.max(Math.abs(y2 - y) / 2, 16);
    d += ` C${x},${y + bend} ${x2},${y2 - bend} ${x2},${y2}`;
    [x, y] = [x2, y2];
  };
  for (const lane of lanes) {
    curve(lane.x + lane.width / 2, lane.y);
    d += ` V${y += lane.height}`;
  }
  curve(...end);
  return svg('g', {class: trigger ? 'edge trigger' : 'edge'}, svg('path', {d}), svg('polygon', {points: `${x - 4},${y - 1} ${x + 4},${y - 1} ${x},${y + 6}`}),
    trigger && svg('text', {x: x + side * 10, y: y + 2, 'text-anchor': side < 0 ? 'end' : 'start'}, 'trigger'));
}
