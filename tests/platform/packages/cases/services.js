// HTTP clients, and the SDKs of services.

import { GetObjectCommand, ListObjectsV2Command, PutObjectCommand, S3Client } from "@aws-sdk/client-s3";
import { getSignedUrl } from "@aws-sdk/s3-request-presigner";
import { Octokit } from "@octokit/rest";
import { WebClient } from "@slack/web-api";
import { createClient } from "@supabase/supabase-js";
import axios from "axios";
import { gql, GraphQLClient } from "graphql-request";
import ky from "ky";
import { Resend } from "resend";
import Stripe from "stripe";
import twilio from "twilio";
import { collect, sent, thrown } from "../requests.js";

export const needsNetwork = true;

function stripe(url) {
  const { hostname, port } = new URL(url);
  return new Stripe("sk_test_1", { host: hostname, port, protocol: "http" });
}

export async function stripeCalls({ url }) {
  const { paymentIntents, customers } = stripe(url);
  const payment = { amount: 1250, currency: "eur", metadata: { order: "ü 1" } };
  const intent = await paymentIntents.create(payment, { idempotencyKey: "k1" });
  const all = await collect(customers.list({ limit: 1 }));
  return { intent, all, requests: await sent(url, "idempotency-key", "stripe-version") };
}

export async function stripeError({ url }) {
  const refund = () => stripe(url).refunds.create({ charge: "ch_1" });
  return {
    error: await thrown(refund, "type", "code", "statusCode", "message", "requestId"),
    requests: await sent(url),
  };
}

export async function stripeWebhook({ url }) {
  const { webhooks } = stripe(url);
  const payload = JSON.stringify({ id: "evt_1", object: "event", type: "charge.succeeded" });
  const header = await webhooks.generateTestHeaderStringAsync({ payload, secret: "whsec_1", timestamp: 1e9 });
  const verify = (body) => webhooks.constructEventAsync(body, header, "whsec_1", 300, undefined, 1e12);
  return { header, event: await verify(payload), forged: await thrown(() => verify(`${payload} `), "type") };
}

function s3(url) {
  const credentials = { accessKeyId: "AKID", secretAccessKey: "secret" };
  return new S3Client({ endpoint: url, region: "eu-west-1", forcePathStyle: true, credentials });
}

export async function s3Objects({ url }) {
  const client = s3(url);
  const object = { Bucket: "bucket", Key: "a b/ü.txt" };
  const { ETag } = await client.send(
    new PutObjectCommand({ ...object, Body: "Grüße", ContentType: "text/plain" }),
  );
  const { Body } = await client.send(new GetObjectCommand(object));
  const text = await Body.transformToString();
  const { Contents } = await client.send(new ListObjectsV2Command({ Bucket: "bucket", Prefix: "a" }));
  const missing = await thrown(
    () => client.send(new GetObjectCommand({ ...object, Key: "gone" })),
    "name",
    "message",
  );
  const requests = await sent(url, "x-amz-content-sha256", "x-amz-checksum-crc32");
  // The rest of the header depends on the time. `s3PresignedUrl` compares a whole signature.
  for (const { headers } of requests) headers.authorization = headers.authorization.split("/")[0];
  return { ETag, text, Contents, missing, requests };
}

export function s3PresignedUrl({ url }) {
  const command = new GetObjectCommand({ Bucket: "bucket", Key: "report.pdf" });
  return getSignedUrl(s3(url), command, { expiresIn: 60, signingDate: new Date("2024-01-02T03:04:05Z") });
}

export async function axiosRequests({ url }) {
  const client = axios.create({ baseURL: url, timeout: 60_000, headers: { authorization: "Bearer t" } });
  const { data } = await client.post("/mirror", { name: "Zoë" }, { params: { tags: ["a", "b"] } });
  const { data: unzipped } = await client.get("/gzip");
  const error = await thrown(() => client.get("/status/404"), "code", "status", "message");
  return { data, unzipped, error, requests: await sent(url) };
}

export async function kyRequests({ url }) {
  const client = ky.create({ prefixUrl: url, timeout: 60_000, retry: { limit: 1, delay: () => 1 } });
  const data = await client.post("mirror", { json: { name: "Zoë" }, searchParams: { page: 2 } }).json();
  const error = await thrown(() => client.get("status/500"), "name");
  return { data, error, requests: await sent(url) };
}

export async function octokitIssues({ url }) {
  const octokit = new Octokit({ auth: "token", baseUrl: `${url}/github` });
  const repository = { owner: "acme", repo: "shop" };
  const { data } = await octokit.rest.issues.create({ ...repository, title: "Bug", labels: ["p1"] });
  const all = await octokit.paginate(octokit.rest.issues.listForRepo, repository);
  return { data, all, requests: await sent(url, "accept") };
}

export async function slackMessage({ url }) {
  const client = new WebClient("xoxb-1", { slackApiUrl: `${url}/slack/`, retryConfig: { retries: 0 } });
  const blocks = [{ type: "section", text: { type: "mrkdwn", text: "*Paid* ✓" } }];
  const { ts } = await client.chat.postMessage({ channel: "C1", text: "Paid", blocks });
  const error = await thrown(() => client.conversations.info({ channel: "C2" }), "code", "message");
  return { ts, error, requests: await sent(url) };
}

export async function twilioMessage({ url }) {
  const client = twilio("AC1", "token");
  client.api.baseUrl = `${url}/twilio`;
  const { sid, dateCreated } = await client.messages.create({
    from: "+15550100",
    to: "+15550101",
    body: "Hi ✓",
  });
  const signature = twilio.getExpectedTwilioSignature("token", `${url}/hook`, { Body: "Hi" });
  const isValid = twilio.validateRequest("token", signature, `${url}/hook`, { Body: "Hi" });
  const reply = new twilio.twiml.MessagingResponse();
  reply.message("Thanks & bye");
  return { sid, dateCreated, signature, isValid, reply: reply.toString(), requests: await sent(url) };
}

export async function resendEmail({ url }) {
  const resend = new Resend("re_1", { baseUrl: `${url}/resend` });
  const email = { from: "a@example.com", to: "b@example.com", subject: "Invoice", html: "<b>€5</b>" };
  const { data, error } = await resend.emails.send(email, { idempotencyKey: "k1" });
  return { data, error, requests: await sent(url, "idempotency-key") };
}

export async function supabaseRows({ url }) {
  // Node 20 has no `WebSocket` either, and the client demands one even if it never subscribes.
  const options = {
    auth: { persistSession: false, autoRefreshToken: false },
    realtime: { transport: Object },
  };
  const client = createClient(`${url}/supabase`, "anon", options);
  const { data } = await client.from("orders").select("id, total").gt("total", 5).order("id").limit(2);
  const { error } = await client.from("orders").insert({ id: 1 });
  return { data, error, requests: await sent(url, "apikey") };
}

export async function graphqlQuery({ url }) {
  const query = gql`
    query Order($id: ID!) {
      order(id: $id) {
        total
      }
    }
  `;
  const data = await new GraphQLClient(`${url}/graphql`).request(query, { id: "o1" });
  return { data, requests: await sent(url, "accept") };
}
