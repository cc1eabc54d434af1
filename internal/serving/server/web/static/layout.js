// Places boxes in layers from top to bottom. An edge that skips a layer gets a lane of its own there.

const gapX = 28, gapY = 32, laneWidth = 8;

// arrange gives each box {width, height} its x and y, and each edge {from, to} the lanes that it passes.
// Boxes come with inputs first; an edge that points back is left to find its own way.
export function arrange(boxes, edges) {
  const order = new Map(boxes.map((box, i) => [box, i])), above = new Map(boxes.map(box => [box, []]));
  const forward = edges.filter(edge => order.get(edge.from) < order.get(edge.to));
  const into = Map.groupBy(forward, edge => edge.to), layers = [];
  const place = (box, layer) => (layers[box.layer = layer] ??= []).push(box);
  for (const box of boxes) place(box, Math.max(0, ...(into.get(box) ?? []).map(edge => edge.from.layer + 1)));
  for (const edge of forward) {
    let previous = edge.from;
    edge.lanes = [];
    for (let layer = edge.from.layer + 1; layer < edge.to.layer; layer++) {
      const lane = {width: laneWidth, height: 0, isLane: true};
      place(lane, layer);
      above.set(lane, [previous]);
      edge.lanes.push(previous = lane);
    }
    above.get(edge.to).push(previous);
  }

  let y = 0;
  for (const layer of layers) {
    spread(layer, above);
    const height = Math.max(...layer.map(box => box.height));
    for (const box of layer) Object.assign(box, {y}, box.isLane && {height});
    y += height + gapY;
  }
  const all = layers.flat(), left = Math.min(...all.map(box => box.x));
  for (const box of all) box.x -= left;
  return {width: Math.max(...all.map(box => box.x + box.width)), height: y - gapY};
}

const mean = numbers => numbers.reduce((a, b) => a + b, 0) / (numbers.length || 1);

// spread puts each box as near the middle of its inputs as its neighbours allow.
function spread(layer, above) {
  const wish = new Map(layer.map(box => [box, mean(above.get(box).map(input => input.x + input.width / 2))]));
  let free = -Infinity;
  for (const box of layer.sort((a, b) => wish.get(a) - wish.get(b))) {
    box.x = Math.max(wish.get(box) - box.width / 2, free);
    free = box.x + box.width + gapX;
  }
  const shift = mean(layer.map(box => box.x + box.width / 2 - wish.get(box)));
  for (const box of layer) box.x -= shift;
}
