"use strict";
// Each canvas names its kind and carries its values. It is drawn when it nears the screen.

const style = getComputedStyle(document.documentElement);
const colour = (name) => style.getPropertyValue(`--${name}`).trim();
const percent = (share) => `${+(100 * share).toFixed(1)}%`;
// With digits down to a tenth of `step`, so that neighbours differ however large they are.
const brief = (value, step) =>
  value.toLocaleString("en", { maximumFractionDigits: Math.min(20, Math.max(0, 1 - Math.floor(Math.log10(step)))) });
const middles = (edges) => edges.slice(1).map((edge, index) => (edge + edges[index]) / 2);
const axis = (text, more = {}) => ({ type: "linear", title: { display: true, text }, ...more });
const unitAxis = (text) => axis(text, { min: 0, max: 1, ticks: { stepSize: 0.2 } });
const tooltip = (callbacks) => ({ tooltip: { callbacks, displayColors: false } });

Object.assign(Chart.defaults, {
  animation: false,
  maintainAspectRatio: false,
  locale: "en",
  color: colour("soft"),
  borderColor: colour("line"),
});
Object.assign(Chart.defaults.font, { family: "system-ui, sans-serif", size: 11 });
Chart.defaults.plugins.legend.display = false;

const line = (name, data, more = {}) => ({
  type: "line",
  data,
  borderColor: colour(name),
  backgroundColor: colour(name),
  borderWidth: 2,
  pointRadius: 0,
  ...more,
});

const diagonal = (low, high) =>
  line("served", [low, high].map((x) => ({ x, y: x })), {
    borderDash: [4, 4],
    borderWidth: 1,
    pointHitRadius: 0,
  });

// A point's area follows its rows.
function bubbles(points, largestRadius) {
  const most = Math.max(...points.map((point) => point.rows));
  return {
    type: "bubble",
    data: points.map((point) => ({ ...point, r: 1.5 + largestRadius * Math.sqrt(point.rows / most) })),
    backgroundColor: `${colour("train")}99`,
    borderWidth: 0,
    clip: false,
  };
}

function shares({ labels, ranges, shares }, horizontal) {
  const shareAxis = { border: { display: false }, ticks: { callback: percent, maxTicksLimit: 5 } };
  const valueAxis = {
    grid: { display: false },
    ticks: {
      callback: (index) => labels[index],
      autoSkip: !horizontal,
      autoSkipPadding: 14,
      maxRotation: 0,
    },
  };
  return {
    type: "bar",
    data: {
      labels,
      datasets: Object.entries(shares).map(([label, data]) => ({
        label,
        data,
        backgroundColor: colour(label),
        barPercentage: 1,
        maxBarThickness: 22,
      })),
    },
    options: {
      indexAxis: horizontal ? "y" : "x",
      interaction: { mode: "index", intersect: false, axis: horizontal ? "y" : "x" },
      scales: horizontal ? { x: shareAxis, y: valueAxis } : { x: valueAxis, y: shareAxis },
      plugins: tooltip({
        title: ([item]) => ranges[item.dataIndex] ?? item.label,
        label: (item) => `${item.dataset.label}: ${percent(item.raw)}`,
      }),
    },
  };
}

const CHARTS = {
  categories: (values) => shares(values, true),
  histogram: (values) => shares(values, false),

  learning({ steps, loss, validation_loss, kept_step }) {
    const curve = (losses) => steps.map((x, index) => ({ x, y: losses[index] }));
    const lone = steps.length === 1 ? 3 : 0;
    const pointRadius = steps.map((step) => (step === kept_step ? 5 : lone));
    return {
      data: {
        datasets: [
          line("eval", curve(validation_loss), { label: "validation", pointRadius }),
          line("train", curve(loss), { label: "training", pointRadius: lone }),
        ],
      },
      options: {
        interaction: { mode: "index", intersect: false },
        scales: { x: axis("step", { min: 0 }), y: axis("loss") },
        plugins: { legend: { display: true, align: "end", labels: { boxWidth: 9, boxHeight: 9 } } },
      },
    };
  },

  scatter({ edges, counts }) {
    const at = middles(edges);
    const points = counts
      .flatMap((row, actual) => row.map((rows, predicted) => ({ x: at[actual], y: at[predicted], rows })))
      .filter((point) => point.rows);
    const reached = points.flatMap((point) => [point.x, point.y]);
    return {
      data: { datasets: [bubbles(points, 6), diagonal(Math.min(...reached), Math.max(...reached))] },
      options: {
        scales: { x: axis("actual"), y: axis("predicted", { beginAtZero: false }) },
        plugins: tooltip({
          title: () => "",
          label: ({ raw }) => `actual ${brief(raw.x, at[1] - at[0])}, predicted ${brief(raw.y, at[1] - at[0])}: ${raw.rows ?? 0} rows`,
        }),
      },
    };
  },

  residuals({ edges, counts }) {
    const data = middles(edges).map((x, index) => ({ x, y: counts[index] }));
    return {
      type: "bar",
      data: {
        datasets: [{ data, backgroundColor: colour("train"), categoryPercentage: 1, barPercentage: 0.92 }],
      },
      options: {
        scales: { x: axis("predicted − actual", { offset: false, grace: "5%", grid: { offset: false } }), y: axis("rows") },
        plugins: tooltip({ title: ([{ raw }]) => `about ${brief(raw.x, edges[1] - edges[0])}`, label: ({ raw }) => `${raw.y} rows` }),
      },
    };
  },

  roc: ([falseRates, trueRates]) => ({
    data: {
      datasets: [
        line("train", falseRates.map((x, index) => ({ x, y: trueRates[index] })), { clip: false }),
        diagonal(0, 1),
      ],
    },
    options: {
      interaction: { mode: "nearest", intersect: false },
      scales: { x: unitAxis("false positive rate"), y: unitAxis("true positive rate") },
    },
  }),

  precision: ({ curve: [recalls, precisions], recall, precision }) => ({
    data: {
      datasets: [
        line("eval", precision === null ? [] : [{ x: recall, y: precision }], { pointRadius: 5, clip: false }),
        line("train", recalls.map((x, index) => ({ x, y: precisions[index] })), { clip: false }),
      ].reverse(),
    },
    options: {
      interaction: { mode: "nearest", intersect: false },
      scales: { x: unitAxis("recall"), y: unitAxis("precision") },
    },
  }),

  timeline({ starts, lines, level, title }) {
    const names = ["train", "eval", "good", "bad"];
    const datasets = Object.entries(lines).map(([label, data], index) =>
      line(names[index], data, { label, pointRadius: 2.5, spanGaps: true, clip: false }),
    );
    const dashed = { label: "", borderDash: [4, 4], borderWidth: 1, pointHitRadius: 0 };
    const lone = starts.length === 1 ? { pointStyle: "line", pointRadius: 60 } : {};
    const labels = { boxWidth: 9, boxHeight: 9, filter: (item) => item.text };
    return {
      data: { labels: starts, datasets: [...datasets, line("served", starts.map(() => level), { ...dashed, ...lone })] },
      options: {
        interaction: { mode: "index", intersect: false },
        scales: {
          x: { type: "category", offset: starts.length === 1, ticks: { maxRotation: 0, autoSkipPadding: 16 } },
          y: axis(title, { min: 0, grace: "5%" }),
        },
        plugins: { legend: { display: datasets.length > 1, align: "end", labels } },
      },
    };
  },

  calibration([counts, stated, happened]) {
    const points = counts
      .map((rows, index) => ({ x: stated[index] / rows, y: happened[index] / rows, rows }))
      .filter((point) => point.rows);
    // A rare event's points would huddle in the corner.
    const end = Math.min(1, 1.2 * Math.max(...points.flatMap((point) => [point.x, point.y])));
    const scale = (text) => (end < 0.6 ? axis(text, { min: 0 }) : unitAxis(text));
    return {
      data: { datasets: [bubbles(points, 8), diagonal(0, end < 0.6 ? end : 1)] },
      options: {
        layout: { padding: { top: 10, right: 10 }, autoPadding: false },
        scales: { x: scale("stated probability"), y: scale("observed share") },
        plugins: tooltip({
          title: () => "",
          label: ({ raw }) => `stated ${percent(raw.x)}, observed ${percent(raw.y)}: ${Math.round(raw.rows ?? 0)} rows`,
        }),
      },
    };
  },
};

function draw(canvas) {
  watcher.unobserve(canvas);
  if (!Chart.getChart(canvas)) {
    new Chart(canvas, CHARTS[canvas.dataset.kind](JSON.parse(canvas.dataset.values)));
  }
}

const watcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "1500px" },
);
const canvases = [...document.querySelectorAll("canvas")];
canvases.forEach((canvas) => watcher.observe(canvas));
addEventListener("beforeprint", () => canvases.filter((canvas) => canvas.offsetParent).forEach(draw));

const find = document.getElementById("find");
if (find) {
  const unfold = document.getElementById("unfold");
  const cards = [...document.querySelectorAll(".column")];
  const folded = new Set(cards.filter((card) => card.hidden));
  const filter = () => {
    const wanted = find.value.trim().toLowerCase();
    for (const card of cards) {
      card.hidden = wanted ? !card.dataset.name.toLowerCase().includes(wanted) : folded.has(card);
    }
  };
  find.addEventListener("input", filter);
  unfold.addEventListener("click", () => {
    folded.clear();
    find.value = "";
    unfold.hidden = true;
    filter();
  });
}

document.getElementById("copy")?.addEventListener("click", async ({ target }) => {
  const request = document.getElementById("request");
  // Selected first, for a browser that keeps its clipboard from a local file.
  getSelection().selectAllChildren(request);
  await navigator.clipboard.writeText(request.textContent);
  target.textContent = "Copied";
});
