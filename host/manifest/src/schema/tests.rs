//! Schemas and values that would take exponential time or overflow the stack, if their cost were not bounded.

use serde_json::{Map, Value, json};

use super::*;

const TOO_MUCH_WORK: &str = "more work than is allowed";
const TOO_INTRICATE: &str = "too intricate to compile";

fn check(schema: &Value, value: &Value) -> Result<(), String> {
    Schema::new(Json::of(schema)).check("it", &Json::of(value))
}

#[track_caller]
fn assert_refused(schema: &Value, value: &Value, part: &str) {
    let error = check(schema, value).unwrap_err();
    assert!(error.contains(part), "{error}");
}

/// A filter is a string, or `{op, args}` with filters as its arguments.
fn filters() -> Value {
    let operator = |op| {
        let args = json!({"type": "array", "items": {"$ref": "#"}});
        json!({"type": "object", "properties": {"op": {"const": op}, "args": args}, "required": ["op", "args"]})
    };
    json!({"oneOf": [operator("and"), operator("or"), operator("not"), {"type": "string"}]})
}

fn nested_filter(depth: usize, leaf: Value) -> Value {
    (0..depth).fold(leaf, |inner, _| json!({"op": "not", "args": [inner]}))
}

/// A schema with the definitions `0` to `height`. `level` builds each definition from a reference to the next one.
/// The final definition is `last`.
fn tower(height: usize, level: impl Fn(Value) -> Value, last: Value) -> Value {
    let reference = |to: usize| json!({"$ref": format!("#/$defs/{to}")});
    let mut definitions = Map::from_iter((0..height).map(|at| (at.to_string(), level(reference(at + 1)))));
    definitions.insert(height.to_string(), last);
    json!({"$defs": definitions, "$ref": "#/$defs/0"})
}

#[test]
fn case_a_wrong_leaf_under_a_recursive_one_of_is_refused_and_named() {
    for depth in [1, 12, 100] {
        assert_eq!(check(&filters(), &nested_filter(depth, json!("x"))), Ok(()));
        let wrong = nested_filter(depth, json!(7));
        let place = format!("look at {}", "/args/0".repeat(depth));
        assert_refused(&filters(), &wrong, &format!("{place}, which is 7"));
        let quiet = Schema::new(Json::of(&filters())).check_without_values("it", &Json::of(&wrong));
        assert!(quiet.unwrap_err().ends_with(&place));
    }
}

#[test]
fn an_error_without_values_names_no_key_that_only_the_value_has() {
    let schema = json!({"anyOf": [{"type": "null"}, {"additionalProperties": {"type": "string"}}]});
    let quiet = Schema::new(Json::of(&schema)).check_without_values("it", &Json::of(&json!({"ada": 1})));
    assert_eq!(quiet.unwrap_err(), "it does not fit its schema: it fails the rule at /anyOf; look at /*");
}

#[test]
fn case_towers_and_cycles_of_references_end() {
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let schema = tower(60, |next| json!({keyword: [next, next]}), json!({"type": "string"}));
        assert_refused(&schema, &json!(1), "does not fit");
    }
    assert_eq!(check(&tower(60, |next| json!({"allOf": [next, next]}), json!({})), &json!(1)), Ok(()));

    // Every definition refers to every other, so no result can be reused.
    let all = Vec::from_iter(
        (0..30).map(|to| json!({"anyOf": [{"not": {"$ref": format!("#/$defs/{to}")}}, {"type": "number"}]})),
    );
    let knot = tower(30, |_| json!({"allOf": all}), json!({}));
    assert_refused(&knot, &json!(1), TOO_MUCH_WORK);

    let mut chain = tower(5000, |next| json!({"allOf": [next]}), json!({"items": {"$ref": "#"}}));
    chain["type"] = json!("array");
    assert_eq!(check(&chain, &json!([])), Ok(()));
    assert_refused(&chain, &(0..120).fold(json!([]), |inner, _| json!([inner])), "cannot be checked");
}

#[test]
fn case_a_schema_that_would_explode_when_compiled_is_refused() {
    let mut gathering =
        tower(60, |next| json!({"allOf": [next, next]}), json!({"patternProperties": {"a+b": {}}}));
    gathering["unevaluatedProperties"] = json!(false);

    let mut resources = Map::new();
    for level in 0..60 {
        let next = ["a", "b"].map(|side| json!({"$ref": format!("urn:{side}:{}", level + 1)}));
        for side in ["a", "b"] {
            let branches = if level < 59 { json!(next) } else { json!([true]) };
            resources.insert(
                format!("{side}{level}"),
                json!({"$id": format!("urn:{side}:{level}"), "allOf": branches}),
            );
        }
    }
    let scopes = json!({"$defs": resources, "$ref": "urn:a:0"});
    let long_locations = json!({"properties": {"k".repeat(100_000): {"allOf": vec![json!({}); 10_000]}}});
    let patterns = Vec::from_iter((0..2000).map(|at| json!({"pattern": format!("{at}(a|b){{9000}}")})));

    for schema in [gathering, scopes, long_locations, json!({"anyOf": patterns})] {
        assert_refused(&schema, &json!({}), TOO_INTRICATE);
    }
}

#[test]
fn case_a_costly_pattern_refuses_the_value_even_under_not() {
    let backtracking = "^(a|a)*(?=b)\\1$";
    let text = json!("a".repeat(60));
    assert_refused(&json!({"not": {"pattern": backtracking}}), &text, TOO_MUCH_WORK);
    let names = json!({"not": {"patternProperties": {backtracking: false}}});
    assert!(check(&names, &json!({"a".repeat(60): 1})).is_err());

    let long = json!("a".repeat(200_000));
    for pattern in ["a[ab]{9000}c", "^(?:(?=.*$)a)*$"] {
        assert_refused(&json!({"pattern": pattern}), &long, TOO_MUCH_WORK);
    }
}

#[test]
fn ordinary_patterns_work_on_large_values() {
    for (pattern, fitting, other) in [
        ("^[A-Za-z0-9+/]*={0,2}$", "QUJD".repeat(500_000), "a b"),
        ("^.{1,5000}$", "é".repeat(5000), ""),
        ("^(?!\\s*$).+", "word ".repeat(50_000), "  "),
        ("^(?:(?!<script).)*$", "word ".repeat(10_000), "a <script>"),
        ("\\bend\\b", "word ".repeat(2000) + "end", "ending"),
        ("^(?!\\.)(?!.*\\.\\.)[\\w.]+@\\w+$", "ada.l@example".into(), "a..b@example"),
        (
            "^(?=.{1,253}\\.?$)[a-z](?:[a-z-]{0,61}[a-z])?(?:\\.[a-z](?:[a-z-]{0,61}[a-z])?)*\\.?$",
            "eu.shop.example".into(),
            "-a",
        ),
        ("^\\p{L}{1,100}$", "Åsa".into(), "1"),
        ("^\\d+$", "12".into(), "١٢"),
    ] {
        let schema = json!({"items": {"pattern": pattern}});
        assert_eq!(check(&schema, &json!([fitting, 1])), Ok(()), "{pattern}");
        assert_refused(&schema, &json!([other]), &format!("at /0, {other:?} does not match \"{pattern}\""));
    }
    let hosts =
        json!({"items": {"pattern": "^(?=.{1,253}$)(?:[a-z](?:[a-z-]{0,61}[a-z])?\\.)+[a-z]{2,63}$"}});
    assert_eq!(check(&hosts, &json!(vec!["eu-west.shop.example"; 20_000])), Ok(()));
    assert_refused(&json!({"pattern": "("}), &json!(""), "not a usable JSON Schema");
}

#[test]
fn a_large_honest_value_passes_and_a_wide_schema_cannot_multiply_its_cost() {
    let wide = json!({"op": "and", "args": vec![nested_filter(2, json!("x")); 20_000]});
    assert_eq!(check(&filters(), &wide), Ok(()));

    let closed = json!({"items": {"allOf": [{"properties": {"n": {"multipleOf": 1e-300}}}], "unevaluatedProperties": false}});
    assert_eq!(check(&closed, &json!(vec![json!({"n": 1e300}); 1000])), Ok(()));
    assert_refused(&closed, &json!([{"m": 1}]), "'m' was unexpected");

    let mut branches = vec![json!({"maximum": -1}); 20_000];
    branches.push(json!(true));
    assert_refused(&json!({"items": {"anyOf": branches}}), &json!(vec![0; 20_000]), TOO_MUCH_WORK);
}

#[test]
fn case_unique_items_takes_linear_time() {
    let schema = json!({"uniqueItems": true});
    let shape =
        |bits: u32| Value::from_iter((0..16).map(|at| json!(vec![json!([]); (bits >> at & 1) as usize])));
    assert_eq!(check(&schema, &Value::from_iter((0..30_000).map(shape))), Ok(()));
    assert_eq!(check(&schema, &json!([u64::MAX, u64::MAX - 1, "1", 1, [1], {"a": 1}])), Ok(()));
    for twins in [json!([1, 1.0]), json!([0, -0.0]), json!([{"a": [2], "b": 1}, {"b": 1.0, "a": [2]}])] {
        assert_refused(&schema, &twins, "has non-unique elements");
    }
}
