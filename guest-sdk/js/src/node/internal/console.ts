// The methods of a console, for the global one and for `new Console`.

type Method = (...values: any[]) => void;
type Print = (text: string) => void;

export interface ConsoleOptions {
  print: Print;
  printError: Print;
  /** Turns the arguments of `log` into text. */
  format(...values: unknown[]): string;
  /** Turns one value into text, with quotes around a string. */
  inspect(value: unknown, options?: object): string;
}

function drawTable(columns: string[][]): string {
  const widths = columns.map((cells) => cells.reduce((width, cell) => Math.max(width, cell.length), 0));
  const rule = (left: string, middle: string, right: string): string =>
    left + widths.map((width) => "─".repeat(width + 2)).join(middle) + right;
  const [head, ...rows] = columns[0].map(
    (_, row) => `│ ${columns.map((cells, column) => cells[row].padEnd(widths[column])).join(" │ ")} │`,
  );
  return [rule("┌", "┬", "┐"), head, rule("├", "┼", "┤"), ...rows, rule("└", "┴", "┘")].join("\n");
}

/** Returns the table's columns. Each starts with its heading. */
function tableColumns(
  data: object,
  only: string[] | undefined,
  show: (value: unknown) => string,
): string[][] {
  const rows = Object.entries(data instanceof Map || data instanceof Set ? [...data] : data);
  const isRecord = (row: unknown): boolean => Object(row) === row;
  const keys = only ?? new Set(rows.flatMap(([, row]) => (isRecord(row) ? Object.keys(row) : [])));
  const columns = [["(index)", ...rows.map(([index]) => index)]];
  for (const key of keys) {
    columns.push([key, ...rows.map(([, row]) => (isRecord(row) && key in row ? show(row[key]) : ""))]);
  }
  if (rows.some(([, row]) => !isRecord(row))) {
    columns.push(["Values", ...rows.map(([, row]) => (isRecord(row) ? "" : show(row)))]);
  }
  return columns;
}

export function consoleMethods({
  print,
  printError,
  format,
  inspect,
}: ConsoleOptions): Record<string, Method> {
  const counts = new Map<string, number>();
  const startTimes = new Map<string, number>();
  let indent = "";

  const indented = (text: string): string => (indent ? indent + text.replaceAll("\n", `\n${indent}`) : text);
  const log: Method = (...values) => print(indented(format(...values)));
  const error: Method = (...values) => printError(indented(format(...values)));
  const group: Method = (...values) => {
    if (values.length) log(...values);
    indent += "  ";
  };
  const timeLog: Method = (label = "default", ...values) => {
    const start = startTimes.get(label);
    if (start === undefined) error("Warning: No such label '%s'", label);
    else log("%s: %sms", label, Number((performance.now() - start).toFixed(3)), ...values);
  };
  // These methods have an effect only in a terminal or a debugger.
  const ignore: Method = () => {};

  return {
    log,
    info: log,
    debug: log,
    dirxml: log,
    error,
    warn: error,
    dir: (value, options) => log(inspect(value, options)),
    trace: (...values) => error(Object.assign(new Error(format(...values)), { name: "Trace" })),
    assert(condition, ...values) {
      if (!condition) error(values.length ? `Assertion failed: ${format(...values)}` : "Assertion failed");
    },
    table(data, only) {
      if (Object(data) !== data) return log(data);
      log(drawTable(tableColumns(data, only, (value) => inspect(value, { breakLength: Infinity }))));
    },
    group,
    groupCollapsed: group,
    groupEnd: () => void (indent = indent.slice(2)),
    count(label = "default") {
      counts.set(label, (counts.get(label) ?? 0) + 1);
      log("%s: %d", label, counts.get(label));
    },
    countReset: (label = "default") => void counts.delete(label),
    time: (label = "default") => void startTimes.set(label, performance.now()),
    timeLog,
    timeEnd(label = "default") {
      timeLog(label);
      startTimes.delete(label);
    },
    clear: ignore,
    profile: ignore,
    profileEnd: ignore,
    timeStamp: ignore,
  };
}
