// Follow the dashboard's own links without loading Streamlit anew: it draws whatever the
// browser's history moves to.
if (!window.pacekeeperGo) {
  window.pacekeeperGo = (address) => {
    const pageOf = (search) => new URLSearchParams(search).get("page");
    const leaves = pageOf(address) !== pageOf(location.search);
    history.pushState({}, "", address);
    dispatchEvent(new PopStateEvent("popstate"));
    document.getElementById("vg-tooltip-element")?.classList.remove("visible");
    if (leaves) document.querySelector(".stMain")?.scrollTo(0, 0);
  };

  document.addEventListener("click", (event) => {
    const link = event.target.closest('.pk a[href^="?"]');
    const elsewhere = event.button || event.ctrlKey || event.metaKey || event.shiftKey;
    if (link && !elsewhere) {
      event.preventDefault();
      window.pacekeeperGo(link.getAttribute("href"));
    }
  });
}
