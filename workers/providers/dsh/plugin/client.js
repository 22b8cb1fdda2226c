// The half of the plugin that runs in DSH's page: an entry in the sidebar, and the panel that it opens.

window.__ModuleLoader__.load({
  id: "backlore-dsh",
  factory(require) {
    const { createElement: h, useLayoutEffect, useRef, useState } = require("react");
    // DSH drops a panel when another is chosen. This is the view to come back to.
    let lastView = "";

    // In a frame, the page keeps its own styles, keys, address and content policy.
    function Panel() {
      const frame = useRef(null);
      const [src] = useState(() => `backlore/${lastView}`);
      useLayoutEffect(() => {
        const node = frame.current;
        return () => void (lastView = node.contentDocument?.location?.hash ?? "");
      }, []);
      return h("iframe", {
        ref: frame,
        src,
        title: "Backlore",
        onLoad: (event) => event.target.focus(),
        style: { display: "block", flex: 1, width: "100%", height: "100%", border: 0 },
      });
    }

    function Icon({ size = 16 }) {
      const pen = { fill: "none", stroke: "currentColor", strokeWidth: 1.2, strokeLinecap: "round" };
      const clock = h("path", { d: "M2 8a6 6 0 1 0 1.8-4.3L2 5.5M2 2.5v3h3M8 5v3.2l2.2 1.3" });
      return h("svg", { width: size, height: size, viewBox: "0 0 16 16", ...pen }, clock);
    }

    /** Early releases have no panels. There, a button at the sidebar's foot opens the page in a dialog. */
    function DialogButton({ wide }) {
      const [isOpen, setOpen] = useState(false);
      const look = { display: "flex", alignItems: "center", gap: 8, padding: 8, border: 0, cursor: "pointer" };
      const style = { ...look, background: "none", color: "inherit", font: "inherit", fontSize: 14 };
      const button = { type: "button", "aria-label": "Backlore", style, onClick: () => setOpen(true) };
      const dialog = {
        ref: (node) => void (node && !node.open && node.showModal()),
        style: { display: "flex", flexDirection: "column", width: "92vw", height: "92vh", padding: 0, border: 0 },
        onClose: () => setOpen(false),
      };
      const close = h("button", { style: { ...style, alignSelf: "end" }, onClick: dialog.onClose }, "Close");
      return h(
        "div",
        null,
        h("button", button, h(Icon), wide && "Backlore"),
        isOpen && h("dialog", dialog, close, h(Panel)),
      );
    }

    function apply({ slots }) {
      const entry = { name: "sidebar.panellist", id: "backlore", order: 50, label: () => "Backlore" };
      slots.inject("main", () => slots.register({ name: "main", key: "backlore" }, Panel));
      slots.inject(entry.name, () => slots.register(entry, Icon));
      const foot = { name: "sidebar.footer.action", id: "backlore" };
      slots.inject(foot.name, () => (slots.spec(entry.name) ? [] : slots.register(foot, DialogButton)));
    }

    return { inject: ["slots"], apply };
  },
});
