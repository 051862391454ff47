// A report may hold hundreds of charts, so each is drawn when it comes near the screen.
const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting) continue;
      watcher.unobserve(target);
      const theme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
      vegaEmbed(target, JSON.parse(target.textContent), { actions: false, tooltip: { theme } });
    }
  },
  { rootMargin: "600px" },
);
document.querySelectorAll(".chart").forEach((chart) => watcher.observe(chart));
