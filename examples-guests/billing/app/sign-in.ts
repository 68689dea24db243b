// A stand-in for your application's sign-in. It asks for no password, and forgets its cookies when it stops.

import { randomUUID } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";

export type User = { id: string; name: string; role: "customer" | "manager" };

// The ids are opaque, because Loom does not encrypt ids.
const USERS: User[] = [
  { id: "c-1", name: "Ada", role: "customer" },
  { id: "c-2", name: "Bob", role: "customer" },
  { id: "m-1", name: "Meg", role: "manager" },
];
const usersByCookie = new Map<string, User>();

export function signIn(response: ServerResponse, name: string): User {
  const user = USERS.find((user) => user.name === name);
  if (user === undefined) throw new RangeError(`there is no user ${name}`);
  const cookie = randomUUID();
  usersByCookie.set(cookie, user);
  response.setHeader("set-cookie", `billing=${cookie}; HttpOnly; SameSite=Strict`);
  return user;
}

export function userOf(request: IncomingMessage): User {
  const cookie = request.headers.cookie?.match(/(?:^|; )billing=([\w-]+)/)?.[1];
  const user = usersByCookie.get(cookie ?? "");
  if (user === undefined) throw new RangeError("you are not signed in");
  return user;
}
