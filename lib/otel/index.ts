export { createTracedMonitor, type TracedMonitorOptions } from './traced-monitor.ts';
