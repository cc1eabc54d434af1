// How far a flow's rebuild has got, as the console and a cell show it.

import {h} from './dom.js';

function timeLeft(seconds) {
  const [size, unit] = [[3600, 'h'], [60, 'min']].find(([size]) => seconds >= 1.5 * size) ?? [1, 's'];
  return `about ${Math.max(Math.round(seconds / size), 1)} ${unit} left`;
}

// meanwhile says what the stored flow does.
function meanwhile({stop, held, rebuild}) {
  if (stop) return 'The flow is stopped, and stays so after the takeover.';
  if (held) return 'The flow stays stopped until the takeover, and then runs.';
  return rebuild.takingOver ? 'Output pauses until the new script has taken over.' : 'The old script runs until the takeover.';
}

// drawRebuild takes a flow as the server shows it.
export function drawRebuild(flow) {
  const {read, left, secondsLeft, takingOver, waitsFor} = flow.rebuild, all = read + left;
  // The last round of a flow that was stopped is all of its history, so what is left counts for more than the stage.
  const isClosing = takingOver && left === 0;
  const figures = all > 0 && `${read.toLocaleString('en')} of ${all.toLocaleString('en')} read${secondsLeft ? `, ${timeLeft(secondsLeft)}` : ''}`;
  return h('div', {class: 'progress'},
    h('b', {}, isClosing && !waitsFor ? 'Taking over' : 'Rebuilding'),
    h('progress', {'aria-label': 'History read', max: all || 1, value: all > 0 && read}),
    h('span', {}, figures), h('span', {class: 'dim'}, meanwhile(flow)),
    waitsFor && h('p', {class: 'warn'}, `It waits for ${waitsFor}`));
}
