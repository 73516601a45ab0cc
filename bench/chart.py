"""Draws ratios as an SVG bar chart."""

from html import escape

LEFT, TOP, ROW, WIDTH = 130, 40, 24, 440


def bar_chart(title: str, ratios: dict[str, float]) -> str:
    """Bars start at 0, and a line marks 1."""
    scale = WIDTH / max(*ratios.values(), 1)
    bottom = TOP + ROW * len(ratios)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 60}" height="{bottom + 26}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="22" font-weight="bold">{escape(title)}</text>',
    ]
    for row, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda item: -item[1])):
        y = TOP + ROW * row
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{ratio * scale:.0f}" height="{ROW - 5}" fill="#3b78b5"/>',
            f'<text x="{LEFT + max(ratio, 1) * scale + 6:.0f}" y="{y + 14}">{ratio:.2f}x</text>',
        ]
    one = f"{LEFT + scale:.0f}"
    parts += [
        f'<line x1="{one}" x2="{one}" y1="{TOP - 5}" y2="{bottom}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{one}" y="{bottom + 16}" text-anchor="middle">1x</text>',
    ]
    return "\n".join([*parts, "</svg>\n"])
