/* global exports */
Object.defineProperty(exports, '__esModule', { value: true });
exports.default = (numbers) => numbers.reduce((sum, number) => sum + number);
