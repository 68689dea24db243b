"""Libraries that need no network."""

import io
from datetime import UTC, datetime
from decimal import Decimal

import attrs
import babel.dates
import babel.numbers
import bs4
import dateutil.parser
import dateutil.rrule
import dateutil.tz
import jinja2
import jsonschema
import jwt
import markdown
import openpyxl
import phonenumbers
import pydantic
import pypdf
import pytz
import tenacity
import yaml

from suite import case

MOMENT = datetime(2024, 7, 1, 12, 30, tzinfo=UTC)


@case("PyJWT")
def tokens(mock):
    key = "k" * 32
    token = jwt.encode({"sub": "ada", "exp": 4_000_000_000}, key)
    try:
        jwt.decode(jwt.encode({"exp": 1}, key), key, ["HS256"])
    except jwt.ExpiredSignatureError as error:
        return [token, jwt.decode(token, key, ["HS256"]), str(error)]


@case("python-dateutil")
def dates(mock):
    local = dateutil.parser.parse("1 July 2024 12:30 UTC").astimezone(dateutil.tz.gettz("America/New_York"))
    fridays = dateutil.rrule.rrulestr("FREQ=MONTHLY;BYDAY=-1FR;COUNT=6", dtstart=local)
    return [moment.isoformat() for moment in [local, *fridays]]


@case("pytz")
def pytz_zones(mock):
    return [MOMENT.astimezone(pytz.timezone(zone)).strftime("%c %Z %z") for zone in ("Asia/Kolkata", "CET")]


@case("babel")
def locales(mock):
    return [
        [
            babel.numbers.format_currency(Decimal("1234567.5"), "EUR", locale=locale),
            babel.dates.format_datetime(MOMENT, "full", babel.dates.get_timezone("Europe/Paris"), locale),
        ]
        for locale in ("de_DE", "en_IN", "ja_JP")
    ]


@case("pydantic")
def validation(mock):
    class Signup(pydantic.BaseModel):
        site: pydantic.HttpUrl
        at: datetime
        code: str = pydantic.Field(pattern=r"^[A-Z]{3}$")

    valid = Signup(site="https://bücher.test/a", at="2024-07-01T12:30:00+02:00", code="ABC")
    try:
        Signup(site="nowhere", at="soon", code="abc")
    except pydantic.ValidationError as error:
        return [valid.model_dump_json(), error.errors(), Signup.model_json_schema()]


@case("jsonschema")
def json_schemas(mock):
    schema = {"$defs": {"n": {"type": "integer", "minimum": 0}}, "items": {"$ref": "#/$defs/n"}}
    jsonschema.Draft202012Validator.check_schema(schema)
    return [error.message for error in jsonschema.Draft202012Validator(schema).iter_errors([1, -1, "x"])]


@case("Jinja2")
def templates(mock):
    files = {
        "base": "<p>{% block b %}{% endblock %}</p>",
        "page": "{% extends 'base' %}{% block b %}{{ x|join(', ') }}{% endblock %}",
    }
    environment = jinja2.Environment(loader=jinja2.DictLoader(files), autoescape=True)
    return environment.get_template("page").render(x=["<a>", "é"])


@case("PyYAML")
def yaml_documents(mock):
    return yaml.safe_dump(
        yaml.safe_load("base: &b {at: 2024-07-01, on: yes}\ncopy: {<<: *b, n: 0x10}"), sort_keys=False
    )


@case("Markdown")
def markdown_with_extensions(mock):
    return markdown.markdown("# Title\n\n|a|b|\n|-|-|\n|*1*|2|\n", extensions=["tables", "toc"])


@case("beautifulsoup4")
def html(mock):
    soup = bs4.BeautifulSoup("<ul><li class=a>caf&eacute;</li><li><a href=/x>link</ul>", "html.parser")
    return [soup.select_one("li.a").text, soup.select_one("li > a")["href"], soup.prettify()]


@case("tenacity")
def retries(mock):
    for attempt in tenacity.Retrying(stop=tenacity.stop_after_attempt(5), wait=tenacity.wait_fixed(0.001)):
        with attempt:
            number = attempt.retry_state.attempt_number
            assert number == 3
    return number


@case("attrs")
def attrs_classes(mock):
    @attrs.frozen
    class Item:
        count: int = attrs.field(converter=int, validator=attrs.validators.gt(0))
        tags: list = attrs.Factory(list)

    return [attrs.asdict(attrs.evolve(Item("2"), tags=["a"])), Item(1) == Item("1")]


@case("openpyxl")
def spreadsheets(mock):
    book = openpyxl.Workbook()
    book.active.append(["é", 1.5, datetime(2024, 7, 1), "=B1*2"])
    book.save(file := io.BytesIO())
    return [str(cell.value) for cell in openpyxl.load_workbook(file).active[1]]


@case("pypdf")
def pdfs(mock):
    writer = pypdf.PdfWriter()
    writer.add_blank_page(200, 100).rotate(90)
    writer.add_metadata({"/Title": "Invoice é"})
    writer.add_attachment("a.txt", b"attached")
    writer.write(file := io.BytesIO())
    reader = pypdf.PdfReader(file)
    return [reader.metadata.title, reader.pages[0].rotation, reader.attachments["a.txt"][0].decode()]


@case("phonenumbers")
def phone_numbers(mock):
    numbers = [phonenumbers.parse("020 7946 0018", "GB"), phonenumbers.parse("+1 202 555 0143")]
    style = phonenumbers.PhoneNumberFormat.INTERNATIONAL
    return [[phonenumbers.format_number(n, style), phonenumbers.region_code_for_number(n)] for n in numbers]
