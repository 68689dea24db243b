// `node:tty`. A script never has a terminal.

import { unsupportedExports } from "./internal/exports.ts";

export const isatty = (): boolean => false;
export const { ReadStream, WriteStream } = unsupportedExports("tty", "print with console or process.stdout");

export default { isatty, ReadStream, WriteStream };
