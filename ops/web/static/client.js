// Mounts the panel in #backlore, or at the end of the page, and tells the server how far it got.
(async () => {
  // A relay may serve everything below a prefix.
  const home = new URL("../../", document.currentScript?.src || location.origin);

  const beacon = (stage, detail = "") =>
    fetch(new URL("agent-context/api/beacon", home), {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ stage, detail }),
    }).catch(() => {});

  const styled = new Promise((resolve) => {
    const sheet = { rel: "stylesheet", href: new URL("static/panel.css", home), onload: resolve, onerror: resolve };
    document.head.append(Object.assign(document.createElement("link"), sheet));
  });

  try {
    const [{ mount }] = await Promise.all([import(new URL("static/app.js", home)), styled]);
    mount(document.getElementById("backlore") ?? document.body.appendChild(document.createElement("div")));
    beacon("mounted");
  } catch (error) {
    beacon("failed", String(error));
    throw error;
  }
})();
