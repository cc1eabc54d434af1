// Draws a table as lines or bars. A chart is {kind, x, y}: a column's name, and a list of them.

import {isNumeric} from './csv.js';
import {compact, h, svg} from './dom.js';

const height = 280, margin = {top: 16, right: 24, bottom: 30, left: 60};
const mostBars = 200, colours = 6, labelWidth = 110;

const isTime = ({type}) => /^(date|timestamp)/.test(type);

export function defaultChart(columns, kind) {
  const x = columns.find(isTime) ?? columns.find(column => !isNumeric(column)) ?? columns[0];
  const y = columns.find(column => isNumeric(column) && column !== x) ?? columns.find(isNumeric);
  return y && {kind, x: x.name, y: [y.name]};
}

export function chartControls(columns, chart, change) {
  const toggle = name => change({...chart, y: chart.y.includes(name) ? chart.y.filter(other => other !== name) : [...chart.y, name]});
  return [
    h('label', {}, 'x ', h('select', {'data-key': 'x', onchange: event => change({...chart, x: event.target.value})},
      columns.map(({name}) => h('option', {value: name, selected: name === chart.x}, name)))),
    columns.filter(isNumeric).map(({name}, i) => h('label', {class: `series-${i % colours}`},
      h('input', {type: 'checkbox', 'data-key': `y-${i}`, checked: chart.y.includes(name), onchange: () => toggle(name)}), name)),
  ];
}

// ticks are round numbers that span a range.
function ticks(least, most) {
  const rough = (most - least || Math.abs(most) || 1) / 4, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough);
  const first = Math.floor(least / step), steps = Math.min(Math.max(Math.ceil(most / step) - first, 1), 10);
  return Array.from({length: steps + 1}, (_, i) => (first + i) * step);
}

const scale = (from, to, start, end) => value => from === to ? (start + end) / 2 : start + (value - from) / (to - from) * (end - start);

export function drawChart(columns, allRows, chart, width) {
  const x = columns.findIndex(column => column.name === chart.x), bars = chart.kind === 'bar';
  const series = columns.filter(isNumeric).map((column, i) => ({name: column.name, index: columns.indexOf(column), class: `series-${i % colours}`}))
    .filter(({name}) => chart.y.includes(name));
  const measure = bars ? null : isNumeric(columns[x]) ? Number : isTime(columns[x]) ? Date.parse : null;
  const rows = measure
    ? allRows.filter(row => row[x] !== null && isFinite(measure(row[x]))).sort((a, b) => measure(a[x]) - measure(b[x]))
    : allRows.slice(0, bars ? mostBars : undefined);
  const isDrawn = text => text !== null && isFinite(text);
  const values = series.flatMap(({index}) => rows.map(row => row[index]).filter(isDrawn).map(Number));
  if (values.length === 0) return h('p', {class: 'empty'}, 'There are no numbers to draw.');

  const right = Math.max(width, 320) - margin.right, band = (right - margin.left) / rows.length;
  const along = measure && scale(measure(rows[0][x]), measure(rows.at(-1)[x]), margin.left + 8, right - 8);
  const places = rows.map((row, i) => measure ? along(measure(row[x])) : margin.left + (i + 0.5) * band);
  const bound = pick => values.reduce((a, b) => pick(a, b), bars ? 0 : values[0]);
  const levels = ticks(bound(Math.min), bound(Math.max)), y = scale(levels[0], levels.at(-1), height - margin.bottom, margin.top);

  const marks = series.map((one, n) => {
    const points = rows.map((row, i) => ({row, at: places[i], value: row[one.index]})).filter(point => isDrawn(point.value));
    const title = ({row, value}) => svg('title', {}, `${row[x]}\n${one.name}: ${value}`);
    const thick = Math.min(band * 0.72 / series.length, 56);
    return svg('g', {class: one.class}, bars
      ? points.map(p => svg('rect', {
        x: p.at + (n - series.length / 2) * thick, width: thick * 0.94, y: Math.min(y(p.value), y(0)), height: Math.abs(y(p.value) - y(0)), rx: 2,
      }, title(p)))
      : [svg('polyline', {points: points.map(p => `${p.at},${y(p.value)}`).join(' ')}),
        points.length <= mostBars && points.map(p => svg('circle', {cx: p.at, cy: y(p.value), r: 3}, title(p)))]);
  });
  return [
    svg('svg', {class: 'chart', viewBox: `0 0 ${right + margin.right} ${height}`, role: 'img', 'aria-label': `${chart.kind} chart of ${chart.y.join(', ')} by ${chart.x}`},
      levels.map(level => [
        svg('line', {x1: margin.left, x2: right, y1: y(level), y2: y(level)}),
        svg('text', {x: margin.left - 8, y: y(level) + 4, 'text-anchor': 'end'}, compact(level))]),
      marks, labels(rows.map(row => row[x] ?? 'null'), places, isTime(columns[x]))),
    bars && allRows.length > mostBars && h('p', {class: 'empty'}, `The first ${mostBars} rows are drawn.`),
  ];
}

// labels leaves out those that would touch the one before.
function labels(texts, places, areTimes) {
  const oneDay = texts.every(text => text.slice(0, 11) === texts[0].slice(0, 11)) && texts[0].length > 10;
  let free = -Infinity;
  return texts.map((text, i) => {
    if (areTimes) text = oneDay ? text.slice(11, 19) : text.slice(0, 16).replace('T', ' ');
    if (text.length > 16) text = `${text.slice(0, 15)}…`;
    const half = Math.min(text.length * 7, labelWidth) / 2;
    if (places[i] - half < free) return null;
    free = places[i] + half + 14;
    return svg('text', {x: places[i], y: height - 10, 'text-anchor': 'middle'}, text);
  });
}
