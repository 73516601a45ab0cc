// The two charts, which share an axis of steps.

const KINDS = ["held", "tensor", "tile", "scratch"];
const MARGIN = {left: 64, right: 4, top: 20, bottom: 22};

// Puts the segments of a plan end to end.
function makeTimeline(plan, tensors) {
  const steps = [], buffers = [], starts = [];
  const isTile = name => {
    const {shape: whole, stored_shape: stored, axis_order: order} = tensors.get(name);
    return order !== null && stored.reduce((a, b) => a * b, 1) < whole.reduce((a, b) => a * b, 1);
  };
  for (const segment of plan.segments) {
    const start = steps.length;
    starts.push(start);
    for (const label of segment.steps) steps.push({label, held: segment.held_bytes, tensor: 0, tile: 0, scratch: 0});
    for (const buffer of segment.steps.length > 0 ? segment.buffers : []) {
      const kind = buffer.tensors.length === 0 ? "scratch" : buffer.tensors.every(isTile) ? "tile" : "tensor";
      buffers.push({...buffer, kind, first: start + buffer.first, last: start + buffer.last});
      for (let step = buffer.first; step <= buffer.last; ++step) steps[start + step][kind] += buffer.bytes;
    }
  }
  for (const step of steps) step.total = KINDS.reduce((sum, kind) => sum + step[kind], 0);
  const bands = plan.groups.map((group, index) => ({
    number: index + 1, tiles: group.tiles,
    first: starts[group.segment] + group.first, last: starts[group.segment] + group.last,
  }));
  return {steps, buffers, starts, bands};
}

function showTip(event, lines) {
  const tip = byId("tip");
  tip.replaceChildren(...lines.map(line => element("div", {}, line)));
  tip.hidden = false;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - 480))}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
}

class Charts {
  constructor(plan, timeline, onPick) {
    Object.assign(this, timeline, {plan, onPick, matches: () => true});
    const memory = byId("memory");
    memory.onpointerdown = event => {
      this.anchor = this.stepAt(event);
      if (event.isTrusted) memory.setPointerCapture(event.pointerId);
    };
    memory.onpointermove = event => this.hover(event);
    memory.onpointerup = event => {
      const ends = [this.anchor, this.stepAt(event)];
      if (this.anchor !== undefined && ends[0] !== ends[1]) this.zoom(Math.min(...ends), Math.max(...ends) + 1);
      this.anchor = undefined;
    };
    memory.onpointercancel = () => this.anchor = undefined;
    memory.onpointerleave = byId("arena").onpointerout = () => {
      byId("tip").hidden = true;
      this.cursor.setAttribute("width", 0);
    };
    byId("reset").onclick = () => this.zoom(0, this.steps.length);
    addEventListener("resize", () => this.draw());
    this.zoom(0, this.steps.length);
  }

  zoom(begin, end) {
    Object.assign(this, {begin, end});
    byId("reset").hidden = end - begin === this.steps.length;
    this.draw();
  }

  // Fades the buffers that fail the test.
  highlight(matches) {
    this.matches = matches;
    for (const [buffer, box] of this.boxes) box.classList.toggle("dimmed", !matches(buffer));
  }

  draw() {
    this.right = byId("memory").clientWidth - MARGIN.right;
    this.pitch = (this.right - MARGIN.left) / (this.end - this.begin);
    this.drawMemory();
    this.drawArena();
  }

  x(step) {
    return MARGIN.left + (Math.min(Math.max(step, this.begin), this.end) - this.begin) * this.pitch;
  }

  stepAt(event) {
    const offset = event.clientX - byId("memory").getBoundingClientRect().left - MARGIN.left;
    return Math.min(Math.max(this.begin + Math.floor(offset / this.pitch), this.begin), this.end - 1);
  }

  hover(event) {
    const index = this.stepAt(event), step = this.steps[index], from = this.anchor ?? index;
    const left = this.x(Math.min(from, index));
    fill(this.cursor, {x: left, width: Math.max(1, this.x(Math.max(from, index) + 1) - left)}, []);
    showTip(event, [`Step ${index}: ${step.label}`, `${bytesText(step.total)} in use`]);
  }

  // Clears a chart and draws its axes. Returns the function from bytes to a height.
  axes(svg, most) {
    const bottom = svg.clientHeight - MARGIN.bottom;
    most = Math.max(most, 4);
    const y = bytes => bottom - bytes / most * (bottom - MARGIN.top);
    svg.replaceChildren();
    for (let bytes = 0; bytes <= most; bytes += 2 ** Math.ceil(Math.log2(most / 5))) {
      svg.append(shape("line", {class: "grid", x1: MARGIN.left, x2: this.right, y1: y(bytes), y2: y(bytes)}),
                 shape("text", {x: MARGIN.left - 8, y: y(bytes) + 4, "text-anchor": "end"}, bytesText(bytes)));
    }
    for (const start of this.starts.filter(step => step > this.begin && step < this.end))
      svg.append(shape("line", {class: "border", x1: this.x(start), x2: this.x(start), y1: MARGIN.top, y2: bottom}));
    return y;
  }

  drawMemory() {
    const svg = byId("memory"), budget = this.plan.memory_budget, working = this.plan.working_bytes;
    // A budget far above the need would flatten the chart.
    const fitsScale = budget !== null && budget <= 4 * working;
    const y = this.axes(svg, Math.max(working, fitsScale ? budget : 0));

    // Where steps share a pixel, the fullest is drawn, so that no peak is lost.
    const stride = Math.ceil(1 / Math.max(this.pitch, 1e-6)), columns = [];
    for (let first = this.begin; first < this.end; first += stride) {
      const shared = this.steps.slice(first, Math.min(first + stride, this.end));
      columns.push({first, step: shared.reduce((a, b) => b.total > a.total ? b : a)});
    }
    for (let top = KINDS.length; top > 0; --top) {
      if (columns.every(({step}) => step[KINDS[top - 1]] === 0)) continue;
      const outline = columns.map(({first, step}) =>
          `V${y(KINDS.slice(0, top).reduce((sum, kind) => sum + step[kind], 0))}H${this.x(first + stride)}`);
      svg.append(shape("path", {
        class: `area ${KINDS[top - 1]}`, "shape-rendering": "crispEdges",
        d: `M${MARGIN.left},${y(0)}${outline.join("")}V${y(0)}Z`,
      }));
    }

    if (fitsScale)
      svg.append(shape("line", {class: "budget", x1: MARGIN.left, x2: this.right, y1: y(budget), y2: y(budget)}));
    if (budget !== null) {
      const place = {class: "budget-label", x: this.right, y: (fitsScale ? y(budget) : MARGIN.top) - 6};
      svg.append(shape("text", {...place, "text-anchor": "end"},
                       `budget ${bytesText(budget)}${fitsScale ? "" : ", far above"}`));
    }
    for (const band of this.bands) {
      const left = this.x(band.first), width = this.x(band.last + 1) - left;
      if (width === 0) continue;
      const box = {x: left, width: Math.max(width - 2, 1), y: y(0) + 4, height: 15, rx: 3};
      svg.append(shape("rect", {class: "band", ...box}));
      if (width < 24) continue;
      svg.append(shape("text", {x: left + width / 2, y: y(0) + 15, "text-anchor": "middle"},
                       width < 90 ? band.number : width < 260 ? `tile group ${band.number}`
                       : `tile group ${band.number}, run for each of ${counted(band.tiles, "tile")}`));
    }
    this.cursor = svg.appendChild(shape("rect", {class: "band", y: MARGIN.top, height: y(0) - MARGIN.top, width: 0}));
  }

  drawArena() {
    const svg = byId("arena");
    const shown = this.buffers.filter(buffer => buffer.last >= this.begin && buffer.first < this.end);
    const y = this.axes(svg, shown.reduce((most, buffer) => Math.max(most, buffer.offset + buffer.bytes), 0));
    this.boxes = shown.map(buffer => {
      const left = this.x(buffer.first), top = y(buffer.offset + buffer.bytes);
      const width = Math.max(this.x(buffer.last + 1) - left, 1), height = Math.max(y(buffer.offset) - top, 1);
      const box = svg.appendChild(shape("rect", {
        class: `buffer ${buffer.kind}${Math.min(width, height) > 3 ? " roomy" : ""}`, x: left, y: top, width, height,
      }));
      box.onpointermove = event => showTip(event, [
        ...buffer.tensors.slice(0, 6),
        ...buffer.tensors.length > 6 ? [`and ${buffer.tensors.length - 6} more`] : [],
        ...buffer.kind === "scratch" ? [`Scratch space of ${this.steps[buffer.first].label}`] : [],
        `${bytesText(buffer.bytes)} at offset ${buffer.offset}, steps ${buffer.first} to ${buffer.last}`,
      ]);
      const label = visible(buffer.tensors.join(", "));
      if (height >= 13 && width >= 8 + 7 * label.length)
        svg.append(shape("text", {class: "label", x: left + 5, y: top + height / 2 + 4}, label));
      box.onclick = () => this.onPick(buffer);
      return [buffer, box];
    });
    const rough = Math.max(1, 90 / Math.max(this.pitch, 1e-6)), power = 10 ** Math.floor(Math.log10(rough));
    const gap = [1, 2, 5, 10].map(factor => factor * power).find(size => size >= rough);
    for (let step = Math.ceil(this.begin / gap) * gap; step < this.end && this.x(step) < this.right - 50; step += gap)
      svg.append(shape("text", {x: this.x(step), y: y(0) + 15}, `step ${step}`));
    this.highlight(this.matches);
  }
}

