export const STYLES = `
:root {
  color-scheme: light dark;
  --page: #f5f6f9; --card: #fff; --well: #f1f3f7; --line: #e2e5ec; --ink: #1b2130; --faint: #687185;
  --waiting: #c6bdf3; --completed: #5a93e6; --running: #2aa88a; --dropped: #98a0b0;
  --retried: #d98d0b; --failed: #d92f45;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #11141b; --card: #191d27; --well: #212633; --line: #2c3242; --ink: #e6e9f0; --faint: #929bb0;
    --waiting: #5c5199; --completed: #4b82d3; --dropped: #6c7487; --retried: #efad37; --failed: #ff6173;
  }
}
* { box-sizing: border-box; margin: 0; }
html { scrollbar-gutter: stable; background: var(--page); }
body { max-width: 1280px; margin: auto; padding: 24px; color: var(--ink); font: 14px/1.45 Inter, system-ui, sans-serif; }
h1 { font-size: 22px; overflow-wrap: anywhere; }
h2 { font-size: 15px; }
h3 { margin: 12px 0 4px; font-size: 13px; overflow-wrap: anywhere; }
small { margin-left: 6px; font-size: 12px; font-weight: 400; }
small, dt, th, header p, .legend, .faint { color: var(--faint); }
.failed { color: var(--failed); font-weight: 600; }
.retried { color: var(--retried); font-weight: 600; }

dl { display: flex; flex-wrap: wrap; gap: 12px; margin-top: 14px; }
dl div, section { background: var(--card); border: 1px solid var(--line); border-radius: 10px; }
dl div { flex: 1; padding: 10px 16px; white-space: nowrap; }
dt, th, header p, .legend { font-size: 12px; }
dd { font-size: 22px; font-weight: 600; }
section { margin-top: 12px; padding: 14px 16px; }
header { display: flex; flex-wrap: wrap; align-items: baseline; gap: 4px; margin-bottom: 6px; }
header p { flex: 1; margin-left: 8px; }
button { min-width: 30px; padding: 3px 9px; border: 1px solid var(--line); border-radius: 6px; }
button { background: none; color: inherit; font: inherit; font-size: 12px; cursor: pointer; }
button:hover { background: var(--well); }

#tracks { position: relative; cursor: crosshair; user-select: none; touch-action: pan-y; }
canvas { display: block; width: 100%; }
#axis { position: sticky; top: 0; background: var(--card); }
#selection { position: absolute; inset-block: 0; background: var(--ink); opacity: 0.15; }
#tip { position: fixed; width: max-content; max-width: 420px; padding: 6px 10px; border-radius: 6px; }
#tip { background: var(--ink); color: var(--card); font-size: 12px; white-space: pre-wrap; pointer-events: none; }
.legend { display: flex; flex-wrap: wrap; gap: 16px; margin-top: 12px; padding: 0; list-style: none; }
.legend i { display: inline-block; width: 9px; height: 9px; margin-right: 6px; border-radius: 2px; }

.scroll { max-height: 420px; overflow: auto; }
table { width: 100%; border-spacing: 0; font-variant-numeric: tabular-nums; }
th { position: sticky; top: 0; background: var(--card); font-weight: 500; }
th, td { padding: 6px 8px; vertical-align: baseline; }
td { border-top: 1px solid var(--line); }
.text { min-width: 90px; text-align: left; }
.text, #tip { overflow-wrap: anywhere; }
.figure { text-align: right; white-space: nowrap; }
.bar { width: 240px; }
.bar div { min-width: 2px; height: 8px; border-radius: 2px; background: var(--completed); }
summary { cursor: pointer; }
pre { margin-top: 6px; color: var(--faint); font-size: 12px; white-space: pre-wrap; }
`;
