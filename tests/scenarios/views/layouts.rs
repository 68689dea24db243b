//! Checking and drawing layouts, with no server.

use loom_journal::{Json, Sequence};
use loom_manifest::view::*;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

fn draw_text(layout: &Value, data: &str) -> Drawing {
    let layout = Layout::parse(&Json::of(layout)).unwrap();
    layout.draw(&Json::parse(data).unwrap().raw(), Sequence(7), &|_| true)
}

fn draw(layout: &Value, data: &Value) -> Drawing {
    draw_text(layout, &data.to_string())
}

fn path(path: &str) -> Value {
    json!({"path": path})
}

fn column(children: impl IntoIterator<Item = Value>) -> Value {
    json!({"type": "column", "children": Vec::from_iter(children)})
}

fn payload(drawing: &Drawing, values: Value) -> Result<String, String> {
    let values = serde_json::from_value(values).unwrap();
    drawing.controls["root"].payload(&values).map(|json| json.text().into())
}

#[test]
fn a_mistake_is_refused_with_its_place() {
    let text = json!({"type": "text", "text": "a"});
    let form = |fields: Value| json!({"type": "form", "submit": "Go", "gate": "g", "fields": fields, "payload": {"k": 1}});
    let field = json!({"name": "a", "label": "A"});
    let nested = |depth| (1..depth).fold(text.clone(), |inner, _| column([inner]));
    let deep_payload = (0..=MAX_DEPTH).fold(json!(1), |inner, _| json!([inner]));
    for (layout, expected) in [
        (json!([text]), "at `layout`, a component must be an object"),
        (
            column([text.clone(), json!({"type": "buton"})]),
            "at `layout.children[1].type`, there is no component `buton`; did you mean `button`?",
        ),
        (json!({"type": "text", "text": "a", "html": "<b>"}), "at `layout`, a text takes no `html`"),
        (json!({"type": "metric", "label": "a"}), "at `layout`, `value` is missing"),
        (
            json!({"type": "badge", "text": "a", "tone": "red"}),
            "at `layout.tone`, unknown variant `red`, expected one of `neutral`",
        ),
        (
            json!({"type": "text", "text": {"pth": "a"}}),
            "at `layout.text`, a binding takes no `pth`; did you mean `path`?",
        ),
        (
            json!({"type": "text", "text": path("/a/b")}),
            "at `layout.text.path`, expected keys and indexes with dots",
        ),
        (json!({"type": "text", "text": path("a[0]")}), "such as `items.0.name`"),
        (json!({"type": "timeline", "items": "log"}), "at `layout.items`, expected an array or a binding"),
        (json!({"type": "progress", "value": "half"}), "at `layout.value`, expected a number"),
        (
            json!({"type": "table", "rows": [], "columns": []}),
            "at `layout.columns`, expected 1 to 32 entries",
        ),
        (json!({"type": "button", "label": "a"}), "give either `gate` or `request`"),
        (
            json!({"type": "button", "label": "a", "gate": "g", "request": "r"}),
            "give either `gate` or `request`",
        ),
        (
            json!({"type": "button", "label": "a", "gate": "g", "payload": deep_payload}),
            "a payload nests more than 12 deep",
        ),
        (form(json!([field, field])), "at `layout.fields[1]`, the form has two fields named `a`"),
        (form(json!([{"name": "k", "label": "K"}])), "`k` is both a field and a key of `payload`"),
        (form(json!([{"name": "a", "label": "A", "kind": "choice"}])), "needs `options`"),
        (json!({"type": "text", "text": path("$sequence")}), "only a `payload` may bind `$sequence`"),
        (nested(MAX_DEPTH + 1), "components nest more than 12 deep"),
        (
            column(vec![text.clone(); MAX_COMPONENTS]),
            "at `layout.children[199]`, the layout has more than 200",
        ),
        (json!({"type": "text", "text": "x".repeat(MAX_LAYOUT_BYTES)}), "the limit is 65536"),
    ] {
        let error = Layout::parse(&Json::of(&layout)).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    for layout in [nested(MAX_DEPTH), column(vec![text.clone(); MAX_COMPONENTS - 1])] {
        Layout::parse(&Json::of(&layout)).unwrap();
    }
}

#[test]
fn values_keep_their_digits_and_a_wrong_type_is_drawn_as_empty() {
    let layout = column([
        json!({"type": "text", "text": "hidden", "visible": path("zero")}),
        json!({"type": "metric", "label": path("half"), "value": path("n.0"), "unit": path("n.1")}),
        json!({"type": "badge", "text": path("nothing.here"), "tone": path("n"), "hidden": path("zero")}),
        json!({"type": "progress", "value": path("n.0"), "max": path("half")}),
        json!({"type": "table", "rows": path("half"), "columns": [{"label": "A", "field": ""}]}),
        json!({"type": "timeline", "items": ["a", {"text": "b", "at": "1970-01-01T00:00:01Z", "tone": "info"}, {"note": "unbound"}]}),
    ]);
    let data = r#"{"zero": 0.0, "n": [123456789012345678901234567890, 1.10], "half": "\ud83d"}"#;
    assert_eq!(
        json!(draw_text(&layout, data).root.children()),
        json!([
            {"id": "root-1", "type": "metric", "label": "\u{fffd}".repeat(3), "value": "123456789012345678901234567890", "unit": "1.10"},
            {"id": "root-2", "type": "badge", "text": "", "tone": "neutral"},
            {"id": "root-3", "type": "progress", "label": "", "value": 100, "max": 100},
            {"id": "root-4", "type": "table", "columns": ["A"], "rows": [], "omitted": 0},
            {"id": "root-5", "type": "timeline", "omitted": 0, "items": [
                {"text": "a", "tone": "neutral"}, {"text": "b", "at": 1000, "tone": "info"},
                {"text": "", "tone": "neutral"}]},
        ])
    );
}

#[test]
fn a_drawing_stays_small_however_often_a_large_value_is_bound() {
    let table =
        json!({"type": "table", "rows": path("rows"), "columns": vec![json!({"label": "", "field": ""}); 4]});
    let timeline = json!({"type": "timeline", "items": path("rows")});
    let data = json!({"big": "é".repeat(500_000), "rows": Vec::from_iter(0..1000)});

    let lists = json!(draw(&column([table.clone(), timeline.clone()]), &data).root.children());
    assert_eq!((&lists[0]["rows"][199][0], &lists[0]["omitted"]), (&json!("199"), &json!(800)));
    assert_eq!((&lists[1]["items"][0]["text"], &lists[1]["omitted"]), (&json!("800"), &json!(800)));

    let text = json!({"type": "text", "text": path("big")});
    let button = json!({"type": "button", "label": "Go", "gate": "g", "payload": vec![path("big"); 5]});
    let drawing = draw(&column([text, table, timeline, button].iter().cycle().take(160).cloned()), &data);
    assert!(Json::of(&drawing.root).text().len() < 3 * MAX_TEXT_BYTES);
    let drawn = json!(drawing.root.children());
    assert!(drawn[0]["text"].as_str().unwrap().ends_with("é…"));
    assert_eq!(drawn[1]["omitted"], 1000);
    assert_eq!((&drawn[3]["label"], &drawn[3]["enabled"]), (&json!("Go"), &json!(false)));
}

#[test]
fn a_form_sends_what_was_entered_and_names_a_bad_field() {
    let form = json!({"type": "form", "submit": "Go", "request": "r",
    "payload": {"seen": path("$sequence"), "file": {"literal": {"path": "a"}}},
    "fields": [
        {"name": "who", "label": "", "required": true, "value": path("who")},
        {"name": "n", "label": "", "kind": "number"},
        {"name": "size", "label": "", "options": path("sizes")},
        {"name": "gift", "label": "", "kind": "checkbox"},
        {"name": "pin", "label": "", "value": path("pin")},
    ]});
    let drawing = draw(&form, &json!({"who": "Ada", "sizes": [1, "L"], "pin": "[masked]"}));
    assert_eq!(
        payload(&drawing, json!({})).unwrap(),
        r#"{"file":{"path":"a"},"gift":false,"seen":7,"who":"Ada"}"#
    );
    assert_eq!(
        payload(&drawing, json!({"who": "\"B\"", "n": "", "size": "1", "gift": true})).unwrap(),
        r#"{"file":{"path":"a"},"gift":true,"seen":7,"size":1,"who":"\"B\""}"#
    );
    for (typed, sent) in [
        ("007", "7"),
        (" .50", "0.50"),
        ("-0", "-0"),
        ("+1e3", "1e3"),
        ("5.", "5"),
        ("18446744073709551617", "18446744073709551617"),
    ] {
        assert!(
            payload(&drawing, json!({"n": typed})).unwrap().contains(&format!(r#""n":{sent},"#)),
            "{typed}"
        );
    }
    for (values, expected) in [
        (json!({"who": " "}), "the field `who` is required"),
        (json!({"who": "a\nb"}), "the field `who` must be one line"),
        (json!({"n": "1,000"}), "the field `n` must be a number"),
        (json!({"n": "NaN"}), "the field `n` must be a number"),
        (json!({"n": 1}), "the field `n` must be sent as text"),
        (json!({"size": "XL"}), "the field `size` must be one of its options"),
        (json!({"gift": "yes"}), "the field `gift` must be true or false"),
        (json!({"seen": "9"}), "there is no field `seen`"),
    ] {
        let error = payload(&drawing, values).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn a_payload_never_sends_a_mask_in_place_of_a_value() {
    let button = json!({"type": "button", "label": "Go", "gate": "g", "payload": path("card")});
    let drawing = draw(&button, &json!({"card": {"pin": "[masked]"}}));
    assert_eq!(json!(drawing.root)["enabled"], false);
    assert!(payload(&drawing, json!({})).unwrap_err().contains("binds `card`, which holds a masked value"));
}

fn any_data() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        "[\"\\\\<{\\[\u{1b}\né ]{0,5}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("[ab]", inner, 0..3).prop_map(|fields| json!(fields)),
        ]
    })
}

fn any_layout() -> impl Strategy<Value = Value> {
    let binding = || "[ab](\\.[ab01]){0,2}".prop_map(|text| path(&text));
    let leaf = (0..9usize, binding(), binding()).prop_map(|(kind, first, second)| {
        let field = json!({"name": "f", "label": first, "options": second, "value": first});
        json!([
            {"type": "text", "text": first, "visible": second},
            {"type": "badge", "text": first, "tone": second},
            {"type": "metric", "label": first, "value": second},
            {"type": "progress", "value": first, "max": second},
            {"type": "table", "rows": first, "columns": [{"label": second, "field": "a"}]},
            {"type": "timeline", "items": first},
            {"type": "stream", "text": first, "hidden": second},
            {"type": "button", "label": first, "gate": "g", "payload": [second]},
            {"type": "form", "submit": first, "request": "r", "fields": [field]},
        ])[kind]
            .take()
    });
    leaf.prop_recursive(3, 12, 4, |inner| prop::collection::vec(inner, 0..4).prop_map(column))
}

fn ids(drawn: &Drawn) -> Vec<&str> {
    [&*drawn.id].into_iter().chain(drawn.children().iter().flat_map(ids)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_layout_draws_any_data_and_only_what_it_binds(layout in any_layout(), a in any_data(), b in any_data()) {
        let drawing = draw(&layout, &json!({"a": a, "b": b}));
        let with_more = draw_text(&layout, &format!("{:#}", json!({"a": a, "b": b, "c": "unbound"})));
        prop_assert_eq!(&with_more.root, &drawing.root);
        prop_assert_eq!(&with_more.substance, &drawing.substance);

        let ids = ids(&drawing.root);
        prop_assert_eq!(ids[0], "root");
        prop_assert_eq!(std::collections::BTreeSet::from_iter(&ids).len(), ids.len());
        for (id, control) in &drawing.controls {
            prop_assert!(ids.contains(&&**id));
            prop_assert!(control.payload(&FieldValues::new()).is_ok());
        }
        prop_assert_eq!(serde_json::from_str::<Drawn>(Json::of(&drawing.root).text()).unwrap(), drawing.root);
    }

    #[test]
    fn a_payload_holds_the_bound_value_and_changes_the_substance(first in any_data(), second in any_data()) {
        let button = json!({"type": "button", "label": "Go", "gate": "g", "payload": {"x": [path("a")]}});
        let before = draw(&button, &json!({"a": first}));
        let after = draw(&button, &json!({"a": second}));
        prop_assert_eq!(payload(&before, json!({})).unwrap(), json!({"x": [first]}).to_string());
        prop_assert_eq!(before.substance == after.substance, first == second);
    }
}
