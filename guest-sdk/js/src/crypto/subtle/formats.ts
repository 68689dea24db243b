// Generates, imports and exports the keys of `crypto.subtle`, and checks their usages.

import { isObject } from "../../web/idl.ts";
import { isBufferSource } from "../../web/text.ts";
import { fromJwk, type KeyMaterial, publicPart, toJwk, typeOf } from "../keys.ts";
import { type Chosen, findDefinition } from "./algorithms.ts";
import type { Definition } from "./definition.ts";
import { fail, failingAs } from "./errors.ts";
import { createKey, type CryptoKey, type KeyDescription, type KeyState } from "./key.ts";
import { copyBytes } from "./parameters.ts";

export type KeyPair = { publicKey: CryptoKey; privateKey: CryptoKey };
export type Permissions = Pick<KeyState, "extractable" | "usages">;

const PUBLIC_USAGES: KeyUsage[] = ["encrypt", "verify", "wrapKey"];

function usagesFor(type: KeyType, usages: KeyUsage[]): KeyUsage[] {
  if (type === "secret") return usages;
  return usages.filter((usage) => PUBLIC_USAGES.includes(usage) === (type === "public"));
}

function checkUsages(what: string, usages: KeyUsage[], allowed: KeyUsage[]): void {
  const wrong = usages.find((usage) => !allowed.includes(usage));
  if (wrong) fail("SyntaxError", `${what} cannot have the usage "${wrong}"`);
}

function checkHasUsage(type: KeyType, usages: KeyUsage[]): void {
  if (type !== "public" && usages.length === 0) fail("SyntaxError", `a ${type} key needs at least one usage`);
}

function describe({ definition, parameters }: Chosen, material: KeyMaterial): KeyDescription {
  return { name: definition.name, ...definition.describe(material, parameters) };
}

export function generate(chosen: Chosen, { extractable, usages }: Permissions): CryptoKey | KeyPair {
  const { definition, parameters } = chosen;
  checkUsages(`a key for ${definition.name}`, usages, definition.usages);
  const material = failingAs("OperationError", () => definition.generate!(parameters));
  const algorithm = describe(chosen, material);
  const type = typeOf(material);
  checkHasUsage(type, usagesFor(type, usages));
  const key = createKey({ material, algorithm, extractable, usages: usagesFor(type, usages) });
  if (material instanceof Uint8Array) return key;
  const publicState = { material: publicPart(material), algorithm, usages: usagesFor("public", usages) };
  return { publicKey: createKey({ ...publicState, extractable: true }), privateKey: key };
}

export function importKey(
  format: KeyFormat,
  data: unknown,
  chosen: Chosen,
  permissions: Permissions,
): CryptoKey {
  const { definition, parameters } = chosen;
  const { extractable, usages } = permissions;
  if (format === "jwk" && (isBufferSource(data) || !isObject(data)))
    throw new TypeError("a JWK must be an object");
  const jwk = format === "jwk" ? (data as JsonWebKey) : undefined;
  const bytes = jwk ? undefined : copyBytes(data);
  checkFormat(definition, format);

  let type: KeyType = "secret";
  if (definition.kind) type = format === "pkcs8" || jwk?.d !== undefined ? "private" : "public";
  checkUsages(`a ${type} key for ${definition.name}`, usages, usagesFor(type, definition.usages));
  if (extractable && definition.isNeverExtractable) {
    fail("SyntaxError", `a key for ${definition.name} cannot be extractable`);
  }

  const kind = definition.kind?.(parameters);
  const state = failingAs("DataError", () => {
    const material = jwk ? fromJwk(jwk) : decode(format, bytes!, kind);
    const foundKind = material instanceof Uint8Array ? undefined : material.kind;
    if (foundKind !== kind) throw new Error(`the key is ${foundKind ?? "secret"}, not ${kind ?? "secret"}`);
    if (material instanceof Uint8Array) __loom.crypto.refusePlaceholder(material);
    const state = { material, algorithm: describe(chosen, material), extractable, usages };
    if (jwk) checkJwk(jwk, definition, state);
    return state;
  });
  checkHasUsage(type, usages);
  return createKey(state);
}

export function exportKey(format: KeyFormat, key: KeyState): Bytes | JsonWebKey {
  const { material, algorithm, extractable, usages } = key;
  const definition = findDefinition(algorithm.name)!;
  if (definition.isNeverExtractable)
    fail("NotSupportedError", `a key for ${algorithm.name} cannot be exported`);
  if (!extractable) fail("InvalidAccessError", "the key is not extractable");
  checkFormat(definition, format);
  if (format === "jwk") {
    const alg = definition.omitsJwkAlgorithm ? undefined : definition.jwkAlgorithms?.(algorithm)[0];
    return { key_ops: [...usages], ext: extractable, ...(alg && { alg }), ...toJwk(material) };
  }
  if (material instanceof Uint8Array) return material.slice();
  if (!!material.private !== (format === "pkcs8")) {
    fail("InvalidAccessError", `a ${typeOf(material)} key cannot be exported as ${format}`);
  }
  return format === "raw" ? material.public.slice() : __loom.crypto.encodeKey(format, material);
}

function checkFormat({ name, formats }: Definition, format: KeyFormat): void {
  if (!formats.includes(format))
    fail("NotSupportedError", `a key for ${name} cannot have the format ${format}`);
}

function decode(format: KeyFormat, bytes: Bytes, kind: KeyKind | undefined): KeyMaterial {
  if (!kind) return bytes;
  if (format === "raw") return __loom.crypto.makeKey(kind, bytes, undefined);
  __loom.crypto.refusePlaceholder(bytes);
  return __loom.crypto.decodeKey(format as DerFormat, bytes);
}

/** Checks that the JWK allows what the caller asks for. */
function checkJwk(
  jwk: JsonWebKey,
  definition: Definition,
  { algorithm, extractable, usages }: KeyState,
): void {
  const { alg, ext, key_ops: operations, use } = jwk;
  const algorithms = definition.jwkAlgorithms?.(algorithm);
  if (alg !== undefined && algorithms && !algorithms.includes(alg)) {
    throw new Error(`the JWK's "alg" is ${alg}, not ${algorithms[0]}`);
  }
  const expectedUse = definition.usages.includes("sign") ? "sig" : "enc";
  if (use !== undefined && use !== expectedUse && usages.length > 0) {
    throw new Error(`the JWK's "use" is ${use}, not ${expectedUse}`);
  }
  if (operations !== undefined) {
    const allowed = new Set(operations);
    if (allowed.size !== operations.length) throw new Error(`the JWK's "key_ops" has a duplicate`);
    const missing = usages.find((usage) => !allowed.has(usage));
    if (missing) throw new Error(`the JWK's "key_ops" lacks ${missing}`);
  }
  if (ext !== undefined && !ext && extractable) throw new Error("the JWK is not extractable");
}
