// Packages for dates, money, validation, tokens, ids and control flow.

import Ajv from "ajv";
import addFormats from "ajv-formats";
import bcrypt from "bcryptjs";
import currency from "currency.js";
import { addBusinessDays } from "date-fns/addBusinessDays";
import { format } from "date-fns/format";
import { formatDistance } from "date-fns/formatDistance";
import { de } from "date-fns/locale/de";
import { formatInTimeZone, fromZonedTime } from "date-fns-tz";
import dayjs from "dayjs";
import timezone from "dayjs/plugin/timezone.js";
import utc from "dayjs/plugin/utc.js";
import Decimal from "decimal.js";
import { buildSchema, graphql } from "graphql";
import * as jose from "jose";
import jwt from "jsonwebtoken";
import { parsePhoneNumberWithError } from "libphonenumber-js";
import lodash from "lodash";
import { DateTime, Duration } from "luxon";
import { nanoid } from "nanoid";
import pLimit from "p-limit";
import pRetry from "p-retry";
import { bufferCount, concatMap, from, lastValueFrom, map, timer, toArray } from "rxjs";
import semver from "semver";
import * as uuid from "uuid";
import { z } from "zod";
import { thrown } from "../requests.js";

/** Half an hour before Europe's clocks go forward. */
const INSTANT = "2024-03-31T00:30:00Z";

export function luxonZonesAndLocales() {
  const berlin = DateTime.fromISO(INSTANT, { zone: "Europe/Berlin" });
  return {
    later: berlin.plus({ hours: 1 }).toISO(),
    newYork: berlin.setZone("America/New_York").toFormat("cccc d LLLL yyyy HH:mm ZZZZ"),
    french: berlin.setLocale("fr").toLocaleString(DateTime.DATE_HUGE),
    british: berlin.setLocale("en-GB").toLocaleString(DateTime.DATE_SHORT),
    relative: berlin.minus({ days: 3 }).setLocale("de").toRelative({ base: berlin }),
    parsed: DateTime.fromFormat("2 März 2024", "d LLLL yyyy", { locale: "de" }).toISODate(),
    duration: Duration.fromObject({ hours: 2, minutes: 5 }).toHuman(),
  };
}

export function dateFns() {
  const due = addBusinessDays(new Date(INSTANT), 3);
  return [format(due, "PPPP", { locale: de }), formatDistance(due, new Date(INSTANT))];
}

export function dateFnsTz() {
  return [
    formatInTimeZone(INSTANT, "America/Los_Angeles", "yyyy-MM-dd HH:mm zzz XXX"),
    fromZonedTime("2024-07-01 09:00", "Asia/Kolkata"),
  ];
}

export function dayjsZones() {
  dayjs.extend(utc);
  dayjs.extend(timezone);
  return [
    dayjs(INSTANT).tz("Australia/Sydney").format(),
    dayjs.tz("2024-11-03 12:00", "America/Chicago").toISOString(),
  ];
}

export function decimalInterest() {
  const total = new Decimal("1999.99").times(new Decimal("1.035").pow(10));
  return [total.toString(), total.toFixed(2, Decimal.ROUND_HALF_EVEN), Decimal.sqrt(2).toString()];
}

export function currencyShares() {
  const shares = currency("1.234,57", { symbol: "€", separator: ".", decimal: "," }).distribute(3);
  return shares.map((share) => share.format());
}

export function zodParsing() {
  const Order = z.object({
    email: z.email(),
    site: z.url(),
    due: z.coerce.date(),
    count: z.int().default(1),
  });
  return [
    Order.parse({ email: "a@example.com", site: "https://example.com/a", due: INSTANT }),
    Order.safeParse({ email: "a", site: "b", due: INSTANT, count: 1.5 }).error.issues,
  ];
}

export function ajvValidation() {
  const properties = { email: { type: "string", format: "email" }, age: { type: "integer", minimum: 18 } };
  const validate = addFormats(new Ajv({ allErrors: true })).compile({ type: "object", properties });
  return [validate({ email: "a@example.com", age: 18 }), validate({ email: "a", age: 3 }), validate.errors];
}

export function graphqlExecution() {
  const schema = buildSchema("type Query { greet(name: String!): String }");
  return graphql({
    schema,
    source: '{ greet(name: "Zoë") }',
    rootValue: { greet: ({ name }) => `Hi ${name}` },
  });
}

export async function joseSignatures() {
  const results = {};
  for (const alg of ["ES256", "EdDSA", "RS256"]) {
    const { publicKey, privateKey } = await jose.generateKeyPair(alg);
    const token = await new jose.SignJWT({ sub: "u1" }).setProtectedHeader({ alg }).sign(privateKey);
    const keys = jose.createLocalJWKSet({ keys: [await jose.exportJWK(publicKey)] });
    const fromPem = await jose.importSPKI(await jose.exportSPKI(publicKey), alg);
    const forged = token.replace(/\.[^.]+\./, `.${jose.base64url.encode('{"sub":"u2"}')}.`);
    results[alg] = [
      (await jose.jwtVerify(token, keys)).payload,
      await thrown(() => jose.jwtVerify(forged, fromPem), "code"),
    ];
  }
  const secret = new Uint8Array(32).fill(7);
  results.HS256 = await new jose.SignJWT({ sub: "u1" }).setProtectedHeader({ alg: "HS256" }).sign(secret);
  return results;
}

export async function joseEncryption() {
  const { publicKey, privateKey } = await jose.generateKeyPair("ECDH-ES+A256KW");
  const header = { alg: "ECDH-ES+A256KW", enc: "A256GCM" };
  const token = await new jose.EncryptJWT({ card: "4242" }).setProtectedHeader(header).encrypt(publicKey);
  return (await jose.jwtDecrypt(token, privateKey)).payload;
}

export async function jsonwebtoken() {
  const token = jwt.sign({ sub: "u1", iat: 1e9 }, "secret", { expiresIn: "1h" });
  const { publicKey, privateKey } = await jose.generateKeyPair("ES256", { extractable: true });
  const signed = jwt.sign({ sub: "u1", iat: 1e9 }, await jose.exportPKCS8(privateKey), {
    algorithm: "ES256",
  });
  return {
    token,
    claims: jwt.verify(token, "secret", { clockTimestamp: 1e9 }),
    expired: await thrown(() => jwt.verify(token, "secret"), "name", "expiredAt"),
    asymmetric: jwt.verify(signed, await jose.exportSPKI(publicKey)),
  };
}

export async function bcryptPasswords() {
  const hash = await bcrypt.hash("pässword", 4);
  return [
    bcrypt.hashSync("pässword", "$2b$04$abcdefghijklmnopqrstuu"),
    await bcrypt.compare("pässword", hash),
  ];
}

export function uuids() {
  return [
    uuid.v5("order-1", uuid.v5.URL),
    uuid.version(uuid.v4()),
    uuid.version(uuid.v7()),
    uuid.v4() === uuid.v4(),
  ];
}

export function nanoids() {
  const ids = Array.from({ length: 50 }, () => nanoid());
  return [new Set(ids).size, ids.every((id) => /^[\w-]{21}$/.test(id))];
}

export function phoneNumbers() {
  const number = parsePhoneNumberWithError("020 7946 0018", "GB");
  return [number.formatInternational(), number.getURI(), number.isValid()];
}

export function lodashReshaping() {
  const orders = [
    { who: "b", total: 2 },
    { who: "a", total: 3 },
    { who: "b", total: 4 },
  ];
  return [
    lodash(orders)
      .groupBy("who")
      .mapValues((group) => lodash.sumBy(group, "total"))
      .value(),
    lodash.merge(lodash.cloneDeep({ a: { at: new Date(INSTANT) } }), { a: { b: 1 } }),
    lodash.template("Hi <%- name %>")({ name: "<Zoë>" }),
  ];
}

export function semverRanges() {
  return [semver.maxSatisfying(["1.2.3", "1.10.0", "2.0.0"], "^1.2"), semver.inc("1.2.3", "preminor", "rc")];
}

export async function limitedConcurrency() {
  const limit = pLimit(2);
  const active = [];
  const double = async (number) => {
    await new Promise((resolve) => setTimeout(resolve, 1));
    active.push(limit.activeCount);
    return number * 2;
  };
  return { results: await limit.map([1, 2, 3, 4], double), mostActive: Math.max(...active) };
}

export async function retries() {
  const failures = [];
  const flaky = (attempt) => (attempt < 3 ? Promise.reject(new Error(`attempt ${attempt}`)) : "done");
  const result = await pRetry(flaky, {
    minTimeout: 1,
    onFailedAttempt: ({ error }) => failures.push(error.message),
  });
  return { result, failures };
}

export function rxjsBatches() {
  const delayed = (batch) => timer(1).pipe(map(() => batch.join("+")));
  return lastValueFrom(from([1, 2, 3, 4, 5]).pipe(bufferCount(2), concatMap(delayed), toArray()));
}
