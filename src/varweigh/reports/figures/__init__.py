"""Figure layouts, which the templates render as SVG."""
