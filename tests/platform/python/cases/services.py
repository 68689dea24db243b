"""The SDKs of services, against the routes in `routes.js`."""

import hashlib
import hmac
import time

import anthropic
import boto3
import openai
import pydantic
import slack_sdk
import stripe

from suite import case

MESSAGES = [{"role": "user", "content": "Héllo"}]


class Answer(pydantic.BaseModel):
    text: str


@case("stripe", network=True)
def stripe_calls(mock):
    client = stripe.StripeClient("sk_test_1", base_addresses={"api": mock.url})
    customer = client.v1.customers.create({"name": "Ada", "metadata": {"plan": "pro"}})
    try:
        client.v1.charges.create({"amount": 100, "currency": "eur"})
    except stripe.CardError as error:
        return [type(customer).__name__, customer.description, error.code, error.http_status]


@case("stripe", network=True)
async def stripe_async(mock):
    client = stripe.StripeClient("sk_test_1", base_addresses={"api": mock.url})
    return (await client.v1.customers.create_async({"name": "Ada"})).description


@case("stripe")
def stripe_webhook(mock):
    payload = '{"id": "evt_1", "object": "event", "type": "charge.succeeded"}'
    now = int(time.time())
    signature = hmac.new(b"whsec_1", f"{now}.{payload}".encode(), hashlib.sha256).hexdigest()
    return stripe.Webhook.construct_event(payload, f"t={now},v1={signature}", "whsec_1").type


@case("openai", network=True)
def openai_sync(mock):
    chat = openai.OpenAI(api_key="key", base_url=f"{mock.secure}/v1").chat.completions
    parsed = chat.parse(model="m", messages=MESSAGES, response_format=Answer).choices[0].message.parsed
    stream = chat.create(model="m", messages=MESSAGES, stream=True)
    return [parsed.text, [chunk.choices[0].delta.content for chunk in stream]]


@case("openai", network=True)
async def openai_async(mock):
    async with openai.AsyncOpenAI(api_key="key", base_url=f"{mock.secure}/v1") as client:
        stream = await client.chat.completions.create(model="m", messages=MESSAGES, stream=True)
        return [chunk.choices[0].delta.content async for chunk in stream]


@case("anthropic", network=True)
def anthropic_sync(mock):
    client = anthropic.Anthropic(api_key="key", base_url=mock.secure)
    return client.messages.create(model="m", max_tokens=9, messages=MESSAGES).to_dict()


@case("anthropic", network=True)
async def anthropic_async(mock):
    async with (
        anthropic.AsyncAnthropic(api_key="key", base_url=mock.secure) as client,
        client.messages.stream(model="m", max_tokens=9, messages=MESSAGES) as stream,
    ):
        return [[text async for text in stream.text_stream], (await stream.get_final_message()).stop_reason]


@case("slack_sdk", network=True)
def slack_message(mock):
    client = slack_sdk.WebClient("xoxb-1", base_url=f"{mock.secure}/api/")
    return client.chat_postMessage(channel="#orders", text="Shipped ✅").data


@case("boto3", network=True)
def s3_objects(mock):
    keys = {"aws_access_key_id": "id", "aws_secret_access_key": "key"}
    s3 = boto3.client("s3", endpoint_url=mock.url, region_name="eu-west-1", **keys)
    stored = s3.put_object(Bucket="bucket", Key="a b.txt", Body=b"contents")
    body = s3.get_object(Bucket="bucket", Key="a b.txt")["Body"].read()
    try:
        s3.get_object(Bucket="bucket", Key="missing")
    except s3.exceptions.NoSuchKey as error:
        return [stored["ETag"], body.decode(), error.response["Error"]["Code"]]
