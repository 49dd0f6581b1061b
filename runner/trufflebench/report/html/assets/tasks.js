// The task-by-arm grids. Rows are made a page at a time, and a task's details when it is opened.
{
  const PAGE = 15;

  // Children that are strings become text nodes, so nothing from a run is ever parsed as HTML.
  const make = (tag, className, ...children) => {
    const element = document.createElement(tag);
    if (className) element.className = className;
    element.append(...children.filter((child) => child != null));
    return element;
  };

  const listing = (lines) =>
    make("pre", "listing", ...lines.map(([number, text, labelled]) =>
      make("span", labelled ? "line labelled" : "line",
        make("span", "number", `${number ?? ""}`), text)));

  const labelList = (labels) =>
    make("ul", "labels", ...labels.map((label) =>
      make("li", "", make("code", "", label.path), make("span", "muted", ` ${label.extent}`),
        label.lines.length ? listing(label.lines) : null)));

  const ranking = (hits) =>
    hits.length === 0
      ? make("p", "muted", "No hit.")
      : make("ol", "ranking", ...hits.map(([path, labelled]) =>
        make("li", labelled ? "labelled" : "",
          path === null ? make("span", "muted", "no corpus file") : make("code", "", path),
          labelled ? make("span", "tag", "labelled") : null)));

  const excerpt = ({ path, lines }) => {
    if (lines.length === 0) return make("p", "muted", `${path}: unreadable in events.jsonl.`);
    const inLabel = lines.filter(([, , labelled]) => labelled).length;
    const element = make("details", "excerpt",
      make("summary", "", make("code", "", path),
        make("span", "tag", `${inLabel} of ${lines.length} labelled`)),
      listing(lines));
    element.open = inLabel > 0;
    return element;
  };

  const answer = (arm, cell, task) => {
    const heading = make("h4", "arm", arm.name);
    heading.style.setProperty("--arm", arm.colour);
    if (!cell.scores) return make("div", "answer", heading, make("p", "muted", cell.note));
    return make("div", "answer",
      heading,
      make("p", "muted", cell.facts.join(" · ")),
      cell.note ? make("p", "caution", cell.note) : null,
      cell.change
        ? make("p", "", make("strong", cell.change.outcome, cell.change.outcome),
          ` ${cell.change.text}`)
        : null,
      ...cell.misses.map(([place, kind]) =>
        make("p", "miss", make("code", "", place), " ", make("strong", "", kind))),
      cell.change?.bisect ? make("pre", "command", cell.change.bisect) : null,
      ranking(cell.hits),
      make("h5", "", "Verified lines of labelled files"),
      ...(cell.excerpts.length
        ? cell.excerpts.map((index) => excerpt(task.excerpts[index]))
        : [make("p", "muted", "None.")]));
  };

  const details = (task, arms, chosen) => {
    const cell = make("td", "", make("div", "",
      task.query === null ? null : make("blockquote", "", task.query),
      task.labels.length ? make("h5", "", "Labels") : null,
      labelList(task.labels),
      make("div", "answers", ...chosen.map((index) => answer(arms[index], task.cells[index], task)))));
    cell.colSpan = arms.length + 1;
    return make("tr", "details", cell);
  };

  const setUp = (grid) => {
    const { arms, tasks } = JSON.parse(grid.querySelector("script").textContent);
    const [metric, filter, search, body, count, more] = [
      "[name=metric]", "[name=filter]", "[name=search]", "tbody", ".count", ".more",
    ].map((selector) => grid.querySelector(selector));
    const isMany = grid.classList.contains("many");
    let matching = [];
    let shown = 0;

    const score = (cell) => cell?.scores?.[metric.value] ?? null;
    const has = (outcome) => (task) => task.cells.some((it) => it.change?.outcome === outcome);
    const filters = {
      all: () => true,
      differ: (task) => new Set(task.cells.map(score).filter((it) => it !== null)).size > 1,
      won: has("won"),
      lost: has("lost"),
      mixed: has("mixed"),
      missed: (task) => task.cells.some((it) => score(it) === 0) && !task.cells.some(score),
    };

    const scoreCell = (task, cell) => {
      const value = score(cell);
      if (value === null) {
        const why = cell.scores ? "unknown" : cell.status;
        return Object.assign(make("td", "score muted", isMany ? "-" : why), { title: why });
      }
      const { outcome, scores, text } = cell.change ?? {};
      const isElsewhere = outcome !== "mixed" && !scores?.includes(metric.value);
      const figure = isMany ? `${+value.toFixed(2)}`.replace(/^0\./, ".") : value.toFixed(2);
      const element = make("td", isMany && !isElsewhere ? `score ${outcome}` : "score",
        figure, outcome && !isMany
        ? make("span", `change ${outcome}`, isElsewhere ? `${outcome}*` : outcome)
        : null);
      if (text) element.title = text;
      element.style.setProperty("--score", value);
      return element;
    };

    const taskRow = (task) => {
      const button = make("button", "", make("span", "id", task.id),
        task.query === null ? null : make("span", "query", task.query.slice(0, 240) + (task.query.length > 240 ? "..." : "")));
      button.ariaExpanded = "false";
      const row = make("tr", "task", make("th", "", button),
        ...task.cells.map((cell) => scoreCell(task, cell)));
      let opened = null;
      row.addEventListener("click", (event) => {
        // Of many arms, the first is shown beside the one that was clicked, or else the second.
        const column = (event.target.closest("td")?.cellIndex ?? 0) - 1;
        const chosen = isMany ? [0, Math.max(1, column)] : [...arms.keys()];
        if (opened) row.nextElementSibling.remove();
        opened = opened === `${chosen}` ? null : `${chosen}`;
        button.ariaExpanded = `${opened !== null}`;
        if (opened) row.after(details(task, arms, chosen));
      });
      return row;
    };

    const showUpTo = (wanted) => {
      body.append(...matching.slice(shown, wanted).map(taskRow));
      shown = Math.min(wanted, matching.length);
      count.textContent = `${shown} of ${matching.length} shown`;
      more.hidden = shown === matching.length;
    };

    const refresh = () => {
      const wanted = search.value.trim().toLowerCase();
      const mentions = (task) =>
        [task.id, task.query ?? "", ...task.labels.map((label) => label.path)]
          .some((text) => text.toLowerCase().includes(wanted));
      matching = tasks.filter(filters[filter.value]).filter(mentions);
      body.replaceChildren();
      shown = 0;
      showUpTo(PAGE);
    };

    for (const control of [metric, filter, search]) control.addEventListener("input", refresh);
    more.addEventListener("click", () => showUpTo(matching.length));
    refresh();
  };

  document.querySelectorAll(".grid").forEach(setUp);
}
