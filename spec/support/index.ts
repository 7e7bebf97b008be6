export * from './async';
export * from './clock';
export * from './collect';
export * from './console';
export * from './database';
export * from './held';
export * from './memory';
export * from './values';
