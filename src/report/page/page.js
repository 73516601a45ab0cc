// Fills in the page from its data: the model's inputs and rules, and the document of `lamina plan --json`.

const ROWS_AT_ONCE = 200;

const hint = text => element("p", {class: "hint"}, text);

function showHeader(model, plan) {
  const title = model.title || "Model";
  document.title = visible(`${title} - Lamina plan`);
  byId("title").append(visible(title));
  const dims = Object.entries(plan.dims).map(([name, size]) => `${name} = ${[size].flat().join(" to ")}`);
  byId("dims").append(visible([...dims, `target ${plan.target}`].join("  \u00b7  ")));
}

function showNotices(plan) {
  const note = text => byId("notices").append(element("p", {class: "notice"}, text));
  if (plan.upper_bound) {
    note("Sizes are upper bounds over the ranges of the dims, with every tensor stored whole.");
    if (!plan.complete)
      note("This plan is incomplete. It leaves out subgraphs, and tensors whose sizes have no bound.");
  } else if (!plan.complete) {
    note("This plan is incomplete, and its figures are lower bounds. Part of the model depends on data, and is " +
         "planned as it runs. The page leaves out loops, branches, and all from the first size that depends on data.");
  }
  if (plan.target !== "cpu") note(`Lamina plans for the target '${plan.target}', but does not run on it.`);
  if (plan.memory_budget !== null && plan.working_bytes > plan.memory_budget)
    note(`The working memory is over the budget of ${bytesText(plan.memory_budget)}.`);
  if (plan.largest) {
    const {dim, size, limited_by: limit} = plan.largest;
    note(limit ? `The largest ${dim} that the ${limit} allows is ${size}.`
               : `The budget sets no limit on ${dim}. The search stopped at ${size}.`);
  }
}

function showFigures(plan) {
  const bound = plan.complete ? (plan.upper_bound ? "\u2264 " : "") : (plan.upper_bound ? "" : "\u2265 ");
  const figure = (title, value, remark) => byId("figures").append(element("div", {},
      element("dt", {}, title), element("dd", {class: "value"}, value), element("dd", {class: "hint"}, remark)));
  figure("Working memory", bound + bytesText(plan.working_bytes),
         plan.memory_budget === null ? "with no budget" : `of a budget of ${bytesText(plan.memory_budget)}`);
  figure("Weights", bytesText(plan.weight_bytes), "outside the budget");
  figure("Inputs and outputs", bytesText(plan.input_bytes + plan.output_bytes), "outside the budget");
  if (plan.upper_bound) return;
  figure("Arithmetic", bound + flopsText(plan.flops), `in ${counted(plan.launches, "launch", "launches")}`);
  if (plan.groups.length > 0) figure("Predicted time", `${plan.slowdown.toFixed(2)}\u00d7`, "that of an untiled run");
}

function showGroups(plan) {
  const numbered = (groups, prefix) => groups.flatMap((group, index) =>
      [{...group, number: prefix + (index + 1)}, ...numbered(group.children, `${prefix}${index + 1}.`)]);
  const nodes = group => element("details", {}, element("summary", {}, counted(group.nodes.length, "node")),
                                 group.nodes.map(label => element("div", {class: "name"}, label)));
  if (plan.groups.length === 0) return byId("groups").append(hint("Nothing in this plan is tiled."));
  byId("groups").append(table([
    {title: "Group", cell: group => group.number},
    {title: "Cuts", td: "name", cell: group => group.tensor},
    {title: "Tiles", style: "number", cell: group => group.tiles.toLocaleString("en")},
    {title: "Tile", cell: group => shapeText(group.tile)},
    {title: "Kind", cell: group => group.slides ? "sliding" : group.reduces ? "reducing" : "plain"},
    {title: "Runs", cell: nodes},
  ], numbered(plan.groups, "")));
}

function showRules(model) {
  byId("rules").append(
      table([
        {title: "Input", td: "name", cell: input => input.name},
        {title: "Type", cell: input => input.dtype},
        {title: "Shape", td: "name", cell: input => input.shape},
      ], model.inputs),
      model.rules.length === 0 ? hint("There are no further rules.")
                               : element("ul", {}, model.rules.map(rule => element("li", {class: "name"}, rule))));
}

class TensorTable {
  constructor(tensors, buffers) {
    const homes = new Map(buffers.flatMap(buffer => buffer.tensors.map(name => [name, buffer])));
    const dims = list => list === null ? "unknown" : shapeText(list);
    const size = row => row.bytes !== null ? (row.upper_bound ? "\u2264 " : "") + bytesText(row.bytes)
                      : row.max_bytes !== undefined ? `\u2264 ${bytesText(row.max_bytes)}` : "unknown";
    this.columns = [
      {title: "Name", td: "name", cell: row => row.name},
      {title: "Place", cell: row => row.place},
      {title: "Type", cell: row => row.dtype},
      {title: "Shape", cell: row => dims(row.shape)},
      {title: "Stored", cell: row => dims(row.stored_shape)},
      {title: "Format", cell: row => row.format},
      {title: "Size", style: "number", cell: size, rank: row => -(row.bytes ?? -1)},
      {title: "Offset", style: "number", cell: row => row.offset ?? "", rank: row => row.offset ?? Infinity},
      {title: "Buffer lives", style: "number", cell: ({home}) => home ? `${home.first}\u2013${home.last}` : "",
       rank: row => row.home?.first ?? Infinity},
    ];
    this.rows = [...tensors].map(([name, tensor]) => ({...tensor, name, home: homes.get(name)}));
    for (const row of this.rows)
      row.words = visible(this.columns.slice(0, 6).map(column => column.cell(row)).join(" ")).toLowerCase();
    this.onFilter = () => {};
    byId("search").oninput = () => this.search();
    byId("more").onclick = () => this.show(this.limit + 5 * ROWS_AT_ONCE);
    this.test = () => true;
    this.sort(this.columns.find(column => column.title === "Size"));
  }

  search() {
    const words = byId("search").value.toLowerCase().split(" ");
    this.filter(row => words.every(word => row.words.includes(word)));
  }

  // A second click on a buffer lets go of it.
  pick(buffer) {
    byId("search").value = "";
    if (buffer === this.picked || buffer.tensors.length === 0) return this.search();
    this.filter(row => row.home === buffer, buffer);
  }

  filter(test, picked) {
    Object.assign(this, {test, picked});
    this.show(ROWS_AT_ONCE);
    const found = this.rows.filter(test), homes = new Set(found.map(row => row.home));
    this.onFilter(buffer => found.length === this.rows.length || homes.has(buffer));
  }

  sort(column) {
    this.direction = column === this.order ? -this.direction : 1;
    this.order = column;
    const rank = column.rank ?? column.cell;
    this.rows.sort((a, b) => this.direction * ((rank(a) > rank(b)) - (rank(a) < rank(b))));
    this.show(ROWS_AT_ONCE);
  }

  show(limit) {
    this.limit = limit;
    const found = this.rows.filter(this.test);
    byId("tensors").replaceChildren(table(this.columns, found.slice(0, limit), column => {
      const arrow = column !== this.order ? "" : this.direction > 0 ? " \u25be" : " \u25b4";
      return Object.assign(element("button", {}, column.title + arrow), {onclick: () => this.sort(column)});
    }));
    const share = `${found.length.toLocaleString("en")} of ${counted(this.rows.length, "stored tensor")}`;
    byId("count").textContent = share + (this.picked ? ", in the chosen buffer" : "");
    byId("more").hidden = found.length <= limit;
  }
}

function main() {
  const [model, plan] = JSON.parse(byId("data").textContent);
  const tensors = new Map(Object.entries(plan.tensors));
  const timeline = makeTimeline(plan, tensors);
  showHeader(model, plan);
  showNotices(plan);
  showFigures(plan);
  showGroups(plan);
  showRules(model);
  const list = new TensorTable(tensors, timeline.buffers);
  if (timeline.steps.every(step => step.total === 0)) {
    byId("timeline").replaceChildren(element("h2", {}, "Memory over time"),
                                     hint("No step of this plan uses working memory."));
    return;
  }
  byId("held-key").hidden = timeline.steps.every(step => step.held === 0);
  const charts = new Charts(plan, timeline, buffer => list.pick(buffer));
  list.onFilter = matches => charts.highlight(matches);
}

main();
