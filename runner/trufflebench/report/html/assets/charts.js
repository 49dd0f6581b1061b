// Draws each figure when it first comes near the screen.
{
  const style = getComputedStyle(document.documentElement);
  const colour = (name) => style.getPropertyValue(name).trim();

  const template = () => {
    const axis = {
      automargin: true,
      gridcolor: colour("--rule"),
      linecolor: colour("--rule"),
      zeroline: false,
      ticklabelstandoff: 5,
      separatethousands: true,
      title: { standoff: 10, font: { size: 12 } },
    };
    return {
      layout: {
        font: { family: style.fontFamily, size: 12, color: colour("--muted") },
        paper_bgcolor: "transparent",
        plot_bgcolor: "transparent",
        margin: { l: 10, r: 14, t: 10, b: 10 },
        legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
        hovermode: "closest",
        hoverlabel: { namelength: -1 },
        xaxis: axis,
        yaxis: axis,
      },
    };
  };

  const draw = (plot) => {
    const { data, layout } = JSON.parse(plot.nextElementSibling.textContent);
    Plotly.newPlot(plot, data, { ...layout, template: template() }, {
      displayModeBar: false,
      responsive: true,
    });
  };

  const waiting = new Set(document.querySelectorAll(".plot"));
  const drawOnce = (plot) => waiting.delete(plot) && draw(plot);
  const observer = new IntersectionObserver(
    (entries) => entries.filter((it) => it.isIntersecting).forEach((it) => drawOnce(it.target)),
    { rootMargin: "300px" },
  );
  waiting.forEach((plot) => observer.observe(plot));
  addEventListener("beforeprint", () => waiting.forEach(drawOnce));
}
