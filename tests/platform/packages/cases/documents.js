// Packages that read and write file formats.

import * as cheerio from "cheerio";
import { parse as parseCsv } from "csv-parse";
import ExcelJS from "exceljs";
import { XMLBuilder, XMLParser } from "fast-xml-parser";
import { gunzipSync, gzipSync, strFromU8, strToU8 } from "fflate";
import Handlebars from "handlebars";
import JSZip from "jszip";
import { marked } from "marked";
import Papa from "papaparse";
import { PDFDocument, StandardFonts } from "pdf-lib";
import qs from "qs";
import YAML from "yaml";
import { collect } from "../requests.js";

const CSV = 'name,total\r\n"Müller, Zoë",12.5\r\n"says ""hi""",3\r\n';
const DATE = new Date("2024-01-02T03:04:06Z");

function base64(bytes) {
  return btoa(String.fromCharCode(...bytes));
}

export async function pdfInvoice() {
  const invoice = await PDFDocument.create({ updateMetadata: false });
  invoice.setTitle("Invoice №1");
  const font = await invoice.embedFont(StandardFonts.Helvetica);
  invoice.addPage([300, 200]).drawText("Total: 12,50 €", { x: 20, y: 100, size: 14, font });
  const bytes = await invoice.save();
  const loaded = await PDFDocument.load(bytes);
  return { file: base64(bytes), title: loaded.getTitle(), size: loaded.getPage(0).getSize() };
}

export async function excelWorkbook() {
  const workbook = new ExcelJS.Workbook();
  workbook.addWorksheet("Orders").addRows([
    ["Zoë", 12.5, DATE],
    ["Sum", { formula: "SUM(B1:B1)", result: 12.5 }],
  ]);
  const loaded = await new ExcelJS.Workbook().xlsx.load(await workbook.xlsx.writeBuffer());
  return loaded.getWorksheet("Orders").getSheetValues();
}

export async function zipArchive() {
  const zip = new JSZip().file("orders.csv", CSV, { date: DATE });
  const bytes = await zip.generateAsync({ type: "uint8array", compression: "DEFLATE" });
  const loaded = await JSZip.loadAsync(bytes);
  return { file: base64(bytes), text: await loaded.file("orders.csv").async("string") };
}

export function gzipFile() {
  const bytes = gzipSync(strToU8(CSV.repeat(20)), { mtime: DATE });
  return { file: base64(bytes), text: strFromU8(gunzipSync(bytes)) };
}

export function papaparseCsv() {
  const { data } = Papa.parse(CSV, { header: true, dynamicTyping: true, skipEmptyLines: true });
  return { data, text: Papa.unparse(data) };
}

export function csvParseStream() {
  const parser = parseCsv({ columns: true, cast: true });
  parser.write(CSV.slice(0, 16));
  parser.end(CSV.slice(16));
  return collect(parser);
}

export function yamlDocument() {
  const value = YAML.parse("base: &base { retries: 3 }\njob:\n  <<: *base\n  script: |\n    echo é\n", {
    merge: true,
  });
  return { value, text: YAML.stringify(value) };
}

export function xmlDocument() {
  const options = { ignoreAttributes: false };
  const value = new XMLParser(options).parse('<order id="1"><item>A &amp; B</item><item>2.5</item></order>');
  return { value, text: new XMLBuilder(options).build(value) };
}

export function htmlScraping() {
  const $ = cheerio.load('<ul><li class="price">12&nbsp;&euro;<li><a href="/next">Next</a></ul>');
  $("a").attr("rel", "next");
  return [$("li.price").text(), $("li:nth-child(2) > a").attr("href"), $.html()];
}

export function markdown() {
  return marked.parse("# Grüße\n\n- **paid** [receipt](/r?a=1&b=2)\n\n| a | b |\n|---|--:|\n| `x` | 2 |\n");
}

export function handlebarsTemplate() {
  Handlebars.registerHelper("money", (cents) => (cents / 100).toFixed(2));
  const render = Handlebars.compile(
    "{{#each items}}{{name}}: {{money cents}}{{#unless @last}}, {{/unless}}{{/each}}",
  );
  return render({
    items: [
      { name: "<Tea>", cents: 250 },
      { name: "Café", cents: 1999 },
    ],
  });
}

export function queryStrings() {
  const text = qs.stringify({ filter: { tags: ["a b", "ü"], since: DATE } });
  return { text, value: qs.parse(text) };
}
