const [PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, LINE] = [420, 110, 240, 22];

export const figure = (value) =>
  value === undefined ? 'fails' : value.toLocaleString('en', { maximumSignificantDigits: 3 });

function panel({ label, values }, index, height, highlighted) {
  const most = Math.max(...Object.values(values).filter(Number.isFinite));
  const bars = Object.entries(values).map(([name, value], line) => {
    const [y, width] = [(line + 1) * LINE + 8, ((value ?? 0) / most) * BAR_WIDTH];
    return (
      `<text y="${y + 13}">${name}</text><text x="${(LABEL_WIDTH + width + 6).toFixed(1)}" y="${y + 13}">${figure(value)}</text>` +
      `<rect x="${LABEL_WIDTH}" y="${y}" width="${width.toFixed(1)}" height="16" fill="${name === highlighted ? '#d6244f' : '#9aa5b1'}"/>`
    );
  });
  const place = `translate(${16 + (index % 2) * PANEL_WIDTH} ${12 + (index >> 1) * height})`;
  return `<g transform="${place}"><text y="16" font-weight="bold">${label}</text>\n${bars.join('\n')}</g>`;
}

/** An SVG with a bar chart for each row, two abreast. */
export function chartOf(rows, highlighted) {
  const height = (Object.keys(rows[0].values).length + 2) * LINE;
  const size = `width="${2 * PANEL_WIDTH}" height="${Math.ceil(rows.length / 2) * height + 12}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="13" fill="#1f2933">
<rect ${size} fill="#fff"/>
${rows.map((row, index) => panel(row, index, height, highlighted)).join('\n')}
</svg>
`;
}
