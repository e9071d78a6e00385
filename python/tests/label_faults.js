// Lists the labels of a page's charts that overlap each other or leave their SVG.
() => {
  // A text's box includes its line spacing, so boxes may touch where glyphs do not.
  const slack_px = 2;
  const shared = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]);
  return [...document.querySelectorAll("svg")].flatMap((svg, chart) => {
    const frame = svg.getBoundingClientRect();
    const labels = [...svg.querySelectorAll("text")]
      .map((node) => ({ text: node.textContent.trim(), box: node.getBoundingClientRect() }))
      .filter(({ text }) => text);
    return labels.flatMap(({ text, box }, index) => {
      const faults = labels
        .slice(index + 1)
        .filter((other) => shared(box, other.box, "left", "right") > 0)
        .filter((other) => shared(box, other.box, "top", "bottom") > slack_px)
        .map((other) => `overlaps "${other.text}"`);
      const is_outside =
        shared(box, frame, "left", "right") < box.width - 0.5 ||
        shared(box, frame, "top", "bottom") < box.height - slack_px;
      if (is_outside) faults.push("leaves its SVG");
      return faults.map((fault) => `chart ${chart + 1}: "${text}" ${fault}`);
    });
  });
}
