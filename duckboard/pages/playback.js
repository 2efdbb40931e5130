"use strict";
// Plays the numbers that playback.py packs. Only numbers and our own names go into markup.

const all = (root, selector) => [...root.querySelectorAll(selector)];
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const path = points => "M" + points.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join(" ");
const upright = (style, x, height) => `<path class="${style}" d="M${x} 0V${height}"/>`;

function unpack([unit, steps]) {
  let total = 0;
  return steps.map(step => (step === null ? NaN : (total += step) * unit));
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find(factor => power * factor >= least * 0.999);
}

// About `count` round numbers from low to high.
function marks(low, high, count) {
  const step = roundStep((high - low) / count), first = Math.ceil(low / step);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, index) => +((first + index) * step).toPrecision(9));
}

// The duck

const multiply = ([w, x, y, z], [a, b, c, d]) => [
  w * a - x * b - y * c - z * d, w * b + x * a + y * d - z * c,
  w * c - x * d + y * a + z * b, w * d + x * c - y * b + z * a,
];
const aboutZ = angle => [Math.cos(angle / 2), 0, 0, Math.sin(angle / 2)];

function place({ position, quat }, point) {
  const [w, x, y, z] = quat, turned = multiply(multiply(quat, [0, ...point]), [w, -x, -y, -z]);
  return position.map((value, axis) => value + turned[axis + 1]);
}

function linkPoses(links, tilt, angle) {
  const poses = {};
  for (const [name, parent, position, quat] of links) {
    poses[name] = parent === null ? { position, quat: tilt } : {
      position: place(poses[parent], position),
      quat: multiply(multiply(poses[parent].quat, quat), aboutZ(angle(name))),
    };
  }
  return poses;
}

function hull(points) {
  const sorted = [...points].sort((a, b) => a[0] - b[0] || a[1] - b[1]);
  const turnsLeft = (a, b, c) => (b[0] - a[0]) * (c[1] - a[1]) > (b[1] - a[1]) * (c[0] - a[0]);
  return [sorted, [...sorted].reverse()].flatMap(sweep => {
    const half = [];
    for (const point of sweep) {
      while (half.length > 1 && !turnsLeft(half.at(-2), half.at(-1), point)) half.pop();
      half.push(point);
    }
    return half;
  });
}

// Each view turns a point in metres into millimetres right, down and towards the reader.
const VIEWS = {
  side: ([x, y, z]) => [1000 * x, -1000 * z, -1000 * y],
  front: ([x, y, z]) => [1000 * y, -1000 * z, 1000 * x],
};

// It rests on the floor, at x.
function duck(data, poses, view, x, style) {
  const parts = data.parts.map(part => {
    const points = part.points.map(([link, point]) => view(place(poses[link], point)));
    return { ...part, points, depth: points.reduce((sum, p) => sum + p[2], 0) / points.length };
  });
  const lowest = Math.max(...parts.flatMap(part => part.points.map(point => point[1])));
  if (isNaN(lowest)) return "";
  const outlines = parts.sort((a, b) => a.depth - b.depth).map(({ name, solid, points }) =>
    `<path data-part="${name}" d="${solid ? path(hull(points)) + "z" : path(points)}"/>`);
  const rings = (style == "real" ? data.suspects : []).map(joint => view(poses[joint].position))
    .map(([x, y]) => `<circle cx="${x}" cy="${y}" r="17"/>`);
  const drawn = [...outlines, ...rings].join("");
  return `<g class="duck ${style}" transform="translate(${x} ${-lowest})">${drawn}</g>`;
}

function drawDucks(root, data, value) {
  const tilt = multiply(aboutZ(-value("yaw")), ["qw", "qx", "qy", "qz"].map(value));
  // The right leg's columns are mirrored.
  const posed = suffix => linkPoses(data.links, tilt, joint =>
    value(joint + suffix) * (joint.startsWith("right_") ? -1 : 1));
  const apart = root.querySelector(".with-ghost") ? 110 : 0;
  const real = posed(""), ghost = posed(" ghost");
  for (const [name, view] of Object.entries(VIEWS)) {
    const svg = root.querySelector(`.${name} svg`), half = 150 + apart / 2;
    let floor = '<path class="floor" d="M-2000 0H2000V500H-2000z"/>';
    for (let mark = -600; name == "side" && mark <= 600; mark += 100) {
      floor += upright("marks", mark - (1000 * value("ahead") || 0) % 100, 10);
    }
    svg.setAttribute("viewBox", `${-half} -300 ${2 * half} 320`);
    svg.innerHTML = floor + duck(data, ghost, view, apart, "ghost") + duck(data, real, view, -apart, "real");
  }
}

// Returns the function that puts the duck on it.
function drawWay(svg, { x = [], y = [] }) {
  const width = svg.clientWidth, height = svg.clientHeight;
  const [[left, right], [low, high]] = [x, y].map(values => extent([values], [0, 0]));
  const scale = Math.min((width - 40) / (right - left + 0.3), (height - 50) / (high - low + 0.3));
  const at = (x, y) =>
    [width / 2 + scale * (x - (left + right) / 2), height / 2 - scale * (y - (low + high) / 2)];
  const metres = roundStep(30 / scale), points = x.map((each, row) => at(each, y[row]));
  svg.innerHTML = `<path class="line asked" d="${line(points)}"/>
    <path class="marks" d="M10 ${height - 8}h${metres * scale}"/>
    <text x="10" y="${height - 13}">${+metres.toPrecision(1)} m</text>
    <g class="duck"><path d="M11 0L-7 7V-7z"/></g>`;
  return value => svg.lastElementChild.setAttribute("transform",
    `translate(${at(value("x") || 0, value("y") || 0)}) rotate(${-value("yaw") * 180 / Math.PI || 0})`);
}

// The plots

const MARGIN = { left: 36, right: 8, top: 6, bottom: 16 };

function extent(columns, [low, high] = [Infinity, -Infinity]) {
  for (const value of columns.flat()) {
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return low <= high ? [low, high] : [0, 0];
}

// It breaks where nothing was measured.
function line(points) {
  return points.map(([x, y], row) => isNaN(x + y) ? "" :
    `${row && !isNaN(points[row - 1][0] + points[row - 1][1]) ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`).join("");
}

// Returns the function that moves its cursor.
function drawPlot({ svg, lines }, times, [from, to], [low, high], falls, seek) {
  const width = svg.clientWidth, height = svg.clientHeight, bottom = height - MARGIN.bottom;
  const across = width - MARGIN.left - MARGIN.right;
  const x = time => MARGIN.left + across * (clamp(time, from, to) - from) / (to - from);
  const y = value => bottom - (bottom - MARGIN.top) * (value - low) / (high - low);
  svg.innerHTML = [
    ...marks(low, high, height / 24).map(value =>
      `<path class="grid" d="M${MARGIN.left} ${y(value)}h${across}"/>
      <text x="${MARGIN.left - 4}" y="${y(value) + 4}" text-anchor="end">${value}</text>`),
    ...marks(from, to, across / 60).map(time => upright("grid", x(time), bottom) +
      `<text x="${Math.min(x(time), width - 16)}" y="${height - 3}" text-anchor="middle">${time} s</text>`),
    ...falls.filter(time => from <= time && time <= to).map(time => upright("fell", x(time), bottom)),
    ...lines.map(({ column, style, values }) =>
      `<path class="line ${style}" data-column="${column}" d="${line(values.map((value, row) => [x(times[row]), y(value)]))}"/>`),
    upright("cursor", 0, bottom),
  ].join("");
  svg.onpointerdown = svg.onpointermove = event => {
    const share = (event.clientX - svg.getBoundingClientRect().left - MARGIN.left) / across;
    if (event.buttons) seek(from + clamp(share, 0, 1) * (to - from));
  };
  return time => svg.lastElementChild.setAttribute("transform", `translate(${x(time)})`);
}

// The player

function player(root) {
  const data = JSON.parse(root.querySelector("script").textContent);
  const columns = Object.fromEntries(
    Object.entries(data.columns).map(([name, packed]) => [name, unpack(packed)]));
  const labels = data.labels.flatMap(([label, rows]) => Array(rows).fill(label));
  const times = columns.time ?? [0], end = Math.max(times.at(-1), 0.1);
  const [play, speed, span, slider, clock, timeline] =
    [".play", ".speed", ".span", ".timeline input", "output", ".timeline svg"].map(s => root.querySelector(s));
  const rowAt = time => Math.max(times.findLastIndex(each => each <= time + 1e-6), 0);
  const spanS = () => Math.min(span.value, end);
  let now = data.start, from = 0, frame = null, cursors = [], putOnWay = () => {};

  function drawGroup(group, seconds) {
    const rows = [rowAt(seconds[0]), rowAt(seconds[1]) + 1];
    const hidden = all(root, ".choices input:not(:checked)").map(box => box.name);
    const plots = all(group, "figure > svg").map(svg => {
      const spec = JSON.parse(svg.parentNode.dataset.spec);
      const lines = spec.lines.filter(({ style }) => !hidden.some(name => style.endsWith(name)))
        .map(each => ({ ...each, values: columns[each.column].slice(...rows) }));
      const least = group.matches(".angles") ? undefined : spec.least;
      return { svg, lines, range: extent(lines.map(each => each.values), least) };
    });
    const widest = Math.max(group.dataset.leastRange, ...plots.map(({ range }) => range[1] - range[0]));
    return plots.map(plot => {
      const [low, high] = plot.range, size = widest || high - low;
      const bottom = group.matches(".angles") ? (low + high - size) / 2 : low;
      const range = [bottom - 0.03 * size, bottom + 1.03 * size];
      return drawPlot(plot, times.slice(...rows), seconds, range, data.falls, seek);
    });
  }

  function drawTimeline() {
    const width = timeline.clientWidth, x = time => width * time / end;
    const asked = times.map((_, row) => Math.hypot(
      ...["ahead", "to the left", "turning left"].map(axis => columns[`${axis} asked`]?.[row] ?? NaN)));
    const most = extent([asked], [0, 0.1])[1];
    timeline.innerHTML = [
      `<path class="line asked" d="${line(asked.map((size, row) => [x(times[row]), 29 - 13 * size / most]))}"/>`,
      ...marks(0, end, width / 60).map(time => `<text x="${x(time) + 2}" y="11">${x(time) < width - 28 ? time + " s" : ""}</text>`),
      `<rect class="shown" x="${x(from)}" width="${x(spanS())}" height="32"/>`,
      ...data.falls.map(time => upright("fell", x(time), 32)),
      upright("cursor", 0, 32),
    ].join("");
    return time => timeline.lastElementChild.setAttribute("transform", `translate(${x(time)})`);
  }

  function drawAll() {
    if (!root.clientWidth) return;
    const groups = all(root, ".plots").filter(group => !group.closest("details:not([open])"));
    cursors = groups.flatMap(group => drawGroup(group, group.matches(".overview") ? [0, end] : [from, from + spanS()]));
    cursors.push(drawTimeline());
    putOnWay = drawWay(root.querySelector(".way svg"), columns);
    drawMoment();
  }

  function drawMoment() {
    const row = rowAt(now), value = name => columns[name]?.[row] ?? NaN;
    slider.value = now;
    clock.textContent = `${now.toFixed(2)} s  ${labels[row]}`;
    drawDucks(root, data, value);
    putOnWay(value);
    for (const move of cursors) move(now);
  }

  // Moves the plots' span, so that this share of it lies before the cursor.
  function frameCursor(share) {
    from = clamp(now - share * spanS(), 0, end - spanS());
    drawAll();
  }

  // The plots stand still while the cursor is inside them, so that they can be read.
  function seek(time, share = 0.5) {
    now = time;
    if (now < from || now > from + spanS()) frameCursor(share); else drawMoment();
  }

  function playFrom(last) {
    frame = requestAnimationFrame(() => {
      const stamp = performance.now(), next = now + speed.value * Math.min(stamp - last, 200) / 1000;
      seek(next > end ? 0 : next, 0);
      playFrom(stamp);
    });
  }

  play.onclick = () => {
    if (frame) frame = cancelAnimationFrame(frame); else playFrom(performance.now());
    play.textContent = frame ? "Pause" : "Play";
  };
  slider.oninput = () => { now = +slider.value; frameCursor(0.5); };
  span.onchange = () => frameCursor(0.5);
  for (const box of all(root, ".choices input")) box.onchange = drawAll;
  for (const details of all(root, "details")) details.ontoggle = drawAll;
  new ResizeObserver(drawAll).observe(timeline.parentNode);
  // A fall opens on the steps that led to it.
  frameCursor(data.falls.length ? 0.9 : 0.5);
}

// A report holds many recordings, and each is unpacked only when it is opened.
for (const root of all(document, ".playback")) {
  const closed = root.closest("details:not([open])");
  if (closed) closed.addEventListener("toggle", () => player(root), { once: true });
  else player(root);
}
