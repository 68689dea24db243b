// `node:os`. The answers are fixed, so that a replay does not depend on the machine that runs it.

import { dlopen, errno, priority, signals } from "unenv/node/internal/os/constants";
import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import * as namespace from "./os.ts";
import * as process from "./process.ts";

/** The most memory that 32-bit WebAssembly can address. */
const MEMORY_BYTES = 2 ** 32;

export const EOL = "\n";
export const devNull = "/dev/null";
export const constants = { dlopen, errno, priority, signals };

export const arch = (): string => process.arch;
export const availableParallelism = (): number => 1;
export const cpus = (): object[] => [
  { model: process.arch, speed: 0, times: { user: 0, nice: 0, sys: 0, idle: 0, irq: 0 } },
];
export const endianness = (): string => "LE";
export const freemem = (): number => MEMORY_BYTES;
export const getPriority = (): number => 0;
export const homedir = (): string => "/";
export const hostname = (): string => "loom";
export const loadavg = (): number[] => [0, 0, 0];
export const machine = arch;
export const networkInterfaces = (): object => ({});
export const platform = (): string => process.platform;
export const release = (): string => "0.0.0";
export const tmpdir = (): string => "/tmp";
export const totalmem = (): number => MEMORY_BYTES;
export const type = (): string => "Linux";
export const uptime = process.uptime;
export const userInfo = (): object => ({
  uid: -1,
  gid: -1,
  username: "loom",
  homedir: homedir(),
  shell: null,
});
export const version = (): string => "Loom";
export const { setPriority } = unsupportedExports("os", "the host schedules scripts, so remove the call");

export default defaultExport(namespace);
