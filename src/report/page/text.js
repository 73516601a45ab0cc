// Numbers and names as text. Whatever comes from a model enters the page through `element` or `shape`, as a text node.

const byId = id => document.getElementById(id);

// Shows the characters that would hide or reorder text.
const visible = text => String(text).replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    character => `\\u{${character.codePointAt(0).toString(16)}}`);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child instanceof Node ? child : visible(child));
  return node;
}

const element = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) =>
    fill(document.createElementNS(byId("memory").namespaceURI, tag), attributes, children);

function scaled(value, base, units) {
  let unit = 0;
  for (; value >= base && unit + 1 < units.length; ++unit) value /= base;
  return `${value < 1000 ? Number(value.toPrecision(3)) : Math.round(value)} ${units[unit]}`;
}

const bytesText = bytes => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
const flopsText = flops => scaled(flops, 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP"]);
const shapeText = dims => `[${dims.join(", ")}]`;
const counted = (count, noun, plural = `${noun}s`) => `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;

// A column has a `title`, a `cell` function of a row, and perhaps a class: `style` for all cells, `td` for data.
function table(columns, rows, heading = column => column.title) {
  const cells = (tag, content) =>
      columns.map(column => element(tag, {class: column[tag] ?? column.style ?? ""}, content(column)));
  return element("table", {},
      element("thead", {}, element("tr", {}, cells("th", heading))),
      element("tbody", {}, rows.map(row => element("tr", {}, cells("td", column => column.cell(row))))));
}

