// Rows of intervals on a canvas. Every chart shows the same range of cycles.

const LEFT = 230, RIGHT = 104, AXIS_HEIGHT = 22, FONT = "11px system-ui, sans-serif";
const FEWEST_CYCLES = 10;
const tip = document.getElementById("tip");
const STACKED_FIRST = ["busy", "dma", "input", "room", "barrier"];
let pointedAt = null;

const formatCount = (number) => Math.round(number).toLocaleString("en-US");

/** The number of entries of a sorted array that are at most `value`. */
function countUpTo(sorted, value) {
  let low = 0, high = sorted.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The range of cycles on show. */
class View {
  constructor(cycles) {
    Object.assign(this, { cycles: Math.max(1, cycles), first: 0, last: Math.max(1, cycles), listeners: [] });
  }

  get width() {
    return this.last - this.first;
  }

  show(first, width) {
    width = Math.min(this.cycles, Math.max(FEWEST_CYCLES, width));
    this.first = Math.max(0, Math.min(this.cycles - width, first));
    this.last = this.first + width;
    this.listeners.forEach((listener) => listener());
  }

  zoom(factor, about = this.first + this.width / 2) {
    const width = Math.max(FEWEST_CYCLES, this.width * factor);
    this.show(about - ((about - this.first) * width) / this.width, width);
  }

  pan(share) {
    this.show(this.first + share * this.width, this.width);
  }
}

/** Draws on one canvas, in CSS pixels and cycles, with the colours of the style sheet. */
class Pen {
  constructor(canvas, width, height, view) {
    // Browsers refuse a canvas much taller than this.
    this.ratio = Math.min(devicePixelRatio, 16000 / Math.max(1, height));
    canvas.width = width * this.ratio;
    canvas.height = height * this.ratio;
    canvas.style.height = `${height}px`;
    Object.assign(this, { view, width, pixels: Math.max(1, width - LEFT - RIGHT), colours: {} });
    this.context = canvas.getContext("2d");
    this.context.scale(this.ratio, this.ratio);
    Object.assign(this.context, { font: FONT, textBaseline: "middle", imageSmoothingEnabled: false });
  }

  colour(name) {
    return (this.colours[name] ??= getComputedStyle(document.body).getPropertyValue(`--${name}`).trim());
  }

  /** How far into the plot a cycle is. One outside the view is at its edge. */
  offset(cycle) {
    return Math.max(0, Math.min(1, (cycle - this.view.first) / this.view.width)) * this.pixels;
  }

  box(colour, offset, y, width, height) {
    this.context.fillStyle = this.colour(colour);
    this.context.fillRect(LEFT + offset, y, width, height);
  }

  text(colour, text, offset, y, align = "left", room = Infinity) {
    const whole = text, measure = () => this.context.measureText(text).width;
    // A long name loses its middle, since names often differ only at their ends.
    for (let kept = Math.floor((whole.length * room) / measure()); measure() > room && kept > 1; kept--) {
      const head = Math.floor((kept - 1) / 2);
      text = `${whole.slice(0, head)}…${whole.slice(whole.length - (kept - 1 - head))}`;
    }
    Object.assign(this.context, { fillStyle: this.colour(colour), textAlign: align });
    this.context.fillText(text, LEFT + offset, y);
  }

  /** Text on a plate, so that it can be read over whatever is drawn there. */
  label(colour, text, offset, y, align) {
    const width = this.context.measureText(text).width + 4;
    this.box("ground", align === "left" ? offset - 2 : offset + 2 - width, y - 6, width, 12);
    this.text(colour, text, offset, y, align);
  }

  /** In each column, the colours of `shares` on top of each other, each as high as its share of the time. */
  stack(shares, y, height) {
    const layers = [...shares].sort(([a], [b]) => STACKED_FIRST.indexOf(a) - STACKED_FIRST.indexOf(b));
    const image = new ImageData(this.pixels, height), pixels = new Uint32Array(image.data.buffer);
    const totals = new Float32Array(this.pixels);
    for (const [name, share] of layers) {
      const rgb = parseInt(this.colour(name).slice(1), 16);
      const [pixel] = new Uint32Array(Uint8Array.of(rgb >> 16, (rgb >> 8) & 255, rgb & 255, 255).buffer);
      for (let x = 0; x < this.pixels; x++) {
        const from = Math.round(totals[x] * height), to = Math.round((totals[x] += share[x]) * height);
        for (let up = from; up < Math.min(to, height); up++) pixels[(height - 1 - up) * this.pixels + x] = pixel;
      }
    }
    const strip = new OffscreenCanvas(this.pixels, height);
    strip.getContext("2d").putImageData(image, 0, 0);
    this.context.drawImage(strip, LEFT, y, this.pixels, height);
  }
}

/** A row of intervals. `about(i)` has the lines of the tooltip of each, the first of which is its name. */
class IntervalRow {
  constructor(label, figure, height, { start, length }, colourOf, about) {
    Object.assign(this, { label, figure, height, start, length, colourOf, about });
    let furthest = 0;
    this.reach = start.map((cycle, i) => (furthest = Math.max(furthest, cycle + length[i])));
  }

  draw(pen, y, height) {
    const from = countUpTo(this.reach, pen.view.first - 1), to = countUpTo(this.start, pen.view.last);
    const isDense = to - from > pen.pixels / 3, shares = new Map();
    for (let i = from; i < to; i++) {
      const left = pen.offset(this.start[i]), right = pen.offset(this.start[i] + this.length[i]);
      const colour = this.colourOf(i), width = right - left;
      if (isDense) {
        if (!shares.has(colour)) shares.set(colour, new Float32Array(pen.pixels));
        const share = shares.get(colour);
        for (let x = Math.floor(left); x < right; x++) share[x] += Math.min(right, x + 1) - Math.max(left, x);
      } else if (width > 0) {
        pen.box(colour, left, y, width > 5 ? width - 1 : Math.max(1, width), height);
        const isWait = ["input", "room", "barrier"].includes(colour);
        if (width > 60 && height >= 11) {
          // Where room is short, a wait loses its line and then its subject, since a part of that would read as work.
          const [whole] = this.about(i), fits = (text) => pen.context.measureText(text).width <= width - 8;
          const bare = whole.replace(/ \([^(]*\)$/, "");
          const name = isWait ? [whole, bare, bare.replace(/ to [\w ]+$/, ""), "waiting"].find(fits) ?? "" : whole;
          pen.text(isWait ? "ink" : "page", name, left + 4, y + height / 2 + 0.5, "left", width - 8);
        }
      }
    }
    if (isDense) pen.stack(shares, y, height);
  }

  describe(cycle, slack) {
    let nearest = null;
    for (let i = countUpTo(this.start, cycle + slack) - 1; i >= 0 && this.reach[i] >= cycle - slack; i--) {
      const end = this.start[i] + this.length[i];
      if (this.start[i] <= cycle && cycle < end) return this.about(i);
      if (end >= cycle - slack) nearest = i;
    }
    return nearest === null ? null : this.about(nearest);
  }
}

/** A step function, as the least and the most in each pixel. `marks` are [value, colour, words, alignment]. */
class LevelRow {
  constructor(label, figure, height, { start, bytes }, top, marks, about) {
    Object.assign(this, { label, figure, height, start, bytes, top, marks, about });
  }

  draw(pen, y, height) {
    const scale = (height - 16) / Math.max(1, this.top), floor = y + height;
    let next = countUpTo(this.start, pen.view.first);
    for (let x = 0; x < pen.pixels; x++) {
      let least = this.bytes[next - 1] ?? 0, most = least;
      for (const edge = pen.view.first + ((x + 1) * pen.view.width) / pen.pixels; this.start[next] < edge; next++) {
        least = Math.min(least, this.bytes[next]);
        most = Math.max(most, this.bytes[next]);
      }
      pen.box("reserved", x, floor, 1, -most * scale);
      pen.box("peak", x, floor, 1, -least * scale);
    }
    for (const [value, colour, words, align] of this.marks) {
      const level = floor - Math.min(value, this.top) * scale;
      if (value <= this.top) pen.box(colour, 0, level - 1, pen.pixels, 1);
      // Each label sits on its own line: under it, if another line is just above.
      const isCrowded = this.marks.some(([other]) => other > value && other <= this.top && (other - value) * scale < 14);
      pen.label(colour, words, align === "left" ? 4 : pen.pixels - 4, level + (isCrowded ? 8 : -8), align);
    }
  }

  describe(cycle) {
    return this.about(this.bytes[countUpTo(this.start, cycle) - 1] ?? 0, cycle);
  }
}

class Chart {
  constructor(element, view, isStalled) {
    Object.assign(this, { element, view, isStalled, rows: [], drag: null, pointer: null, isDue: false });
    [this.axis, this.canvas] = ["axis", "rows"].map((className) =>
      element.appendChild(Object.assign(document.createElement("canvas"), { className })),
    );
    element.tabIndex = 0;
    view.listeners.push(() => this.redraw());
    new ResizeObserver(() => this.redraw()).observe(element);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
    this.listen();
  }

  show(rows) {
    this.rows = rows;
    this.draw();
  }

  redraw() {
    if (!this.isDue) requestAnimationFrame(() => this.draw());
    this.isDue = true;
  }

  draw() {
    this.isDue = false;
    const width = this.element.clientWidth, height = this.rows.reduce((sum, row) => sum + row.height, 0);
    if (!width) return;
    const pen = new Pen(this.canvas, width, height, this.view);
    let y = 0;
    for (const row of this.rows) {
      pen.text("ink", row.label, -8, y + row.height / 2, "right", LEFT - 10);
      pen.text("faint", row.figure, pen.pixels + 6, y + row.height / 2, "left", RIGHT - 6);
      pen.box("ground", 0, y + 1, pen.pixels, row.height - 2);
      row.draw(pen, y + 1, row.height - 2);
      y += row.height;
    }
    if (this.isStalled && this.view.last >= this.view.cycles) pen.box("error", pen.pixels - 1, 0, 3, height);
    if (this.drag?.to !== undefined) {
      const [left, right] = [this.drag.from, this.drag.to].map((cycle) => pen.offset(cycle));
      pen.context.globalAlpha = 0.25;
      pen.box("accent", left, 0, right - left, height);
    }
    this.drawAxis(new Pen(this.axis, width, AXIS_HEIGHT, this.view));
    this.hover();
  }

  drawAxis(pen) {
    const { first, last, width } = this.view, least = Math.max(1, (width * 100) / pen.pixels);
    const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(least))).find((n) => n >= least);
    for (let cycle = Math.ceil(first / step) * step; cycle <= last; cycle += step) {
      pen.box("faint", pen.offset(cycle), AXIS_HEIGHT - 5, 1, 5);
      pen.text("faint", formatCount(cycle), pen.offset(cycle), 9, "center");
    }
    pen.text("faint", "cycle", -48, 9, "right");
  }

  get cyclesPerPixel() {
    return this.view.width / Math.max(1, this.element.clientWidth - LEFT - RIGHT);
  }

  cycleAt(event) {
    return this.view.first + (event.clientX - this.canvas.getBoundingClientRect().left - LEFT) * this.cyclesPerPixel;
  }

  listen() {
    const { element, canvas, view } = this;
    const keys = {
      w: () => view.zoom(0.5, this.cycleAtPointer), s: () => view.zoom(2, this.cycleAtPointer), a: () => view.pan(-0.2),
      d: () => view.pan(0.2), ArrowLeft: () => view.pan(-0.2), ArrowRight: () => view.pan(0.2),
      Escape: () => view.show(0, Infinity),
    };
    // The keys go to the chart under the pointer, or else to the one with the focus.
    document.addEventListener("keydown", (event) => {
      const action = keys[event.key] ?? keys[event.key.toLowerCase()];
      const isMeant = pointedAt ? pointedAt === this : document.activeElement === element;
      if (!action || !isMeant || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    });
    document.addEventListener("scroll", () => this.hover(), { capture: true, passive: true });
    element.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    canvas.addEventListener("dblclick", () => view.show(0, Infinity));
    canvas.addEventListener("pointerenter", (event) => this.point(event));
    canvas.addEventListener("pointerleave", () => {
      if (pointedAt === this) pointedAt = null;
      tip.hidden = true;
    });
    canvas.addEventListener("pointercancel", () => (this.drag = null));
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.drag = { from: this.cycleAt(event), pans: event.shiftKey };
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      this.point(event);
      if (!this.drag) return;
      if (this.drag.pans) return view.pan((this.drag.from - this.cycleAt(event)) / view.width);
      this.drag.to = this.cycleAt(event);
      this.redraw();
    });
    canvas.addEventListener("pointerup", () => {
      const { from, to = from } = this.drag ?? {};
      const [first, last] = [Math.max(view.first, Math.min(from, to)), Math.min(view.last, Math.max(from, to))];
      this.drag = null;
      if (last - first > 4 * this.cyclesPerPixel) view.show(first, last - first);
      this.redraw();
    });
  }

  /** A plain wheel is left to scroll the page. */
  wheel(event) {
    if (event.ctrlKey || event.metaKey) {
      this.view.zoom(Math.exp(Math.max(-50, Math.min(50, event.deltaY)) / 120), this.cycleAt(event));
    } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.view.pan((event.deltaX || event.deltaY) / 800);
    } else return;
    event.preventDefault();
  }

  point({ clientX, clientY }) {
    [pointedAt, this.pointer] = [this, { clientX, clientY }];
    this.hover();
  }

  /** Undefined unless the pointer is over the cycles on show. */
  get cycleAtPointer() {
    const cycle = pointedAt === this ? this.cycleAt(this.pointer) : NaN;
    return cycle >= this.view.first && cycle <= this.view.last ? cycle : undefined;
  }

  /** Describe what is under the pointer, which a zoom or a scroll changes as a move does. */
  hover() {
    if (pointedAt !== this) return;
    const event = this.pointer, isOver = document.elementFromPoint(event.clientX, event.clientY) === this.canvas;
    let y = event.clientY - this.canvas.getBoundingClientRect().top;
    const row = this.rows.find((row) => (y -= row.height) < 0), cycle = this.cycleAt(event);
    const isInside = isOver && !this.drag && row && cycle >= this.view.first && cycle <= this.view.last;
    const lines = isInside && row.describe(cycle, this.cyclesPerPixel);
    tip.hidden = !lines;
    if (!lines) return;
    tip.textContent = lines.filter(Boolean).join("\n");
    const below = event.clientY + 16;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${below + tip.offsetHeight > innerHeight ? below - tip.offsetHeight - 28 : below}px`;
  }
}

