//! Extreme values for every field that a CRD has, so that tests cover a new field by themselves. The unit tests, the simulation
//! and the lab's tests all use this module.

use std::fmt;

use serde_json::{Map, Value, json};

use super::control_plane::v1beta1;

/// Times that an API server admits.
pub const TIMES: [&str; 8] = [
    "9999-12-31T23:59:59Z",
    "9999-12-31T23:59:59.999999999-23:59",
    "9999-12-30T22:00:00Z",
    "8999-12-31t23:59:59z",
    "2262-04-11T23:47:17Z",
    "1969-12-31T23:59:59Z",
    "0001-01-01T00:00:00Z",
    "0000-01-01T00:00:00+23:59",
];

pub const NUMBERS: [i64; 11] = [
    i64::MIN,
    -(1 << 31),
    -1,
    0,
    1,
    65535,
    65536,
    (1 << 31) - 1,
    1 << 32,
    1 << 53,
    i64::MAX,
];

/// Texts that are extreme for whatever a field may be parsed as.
pub const TEXTS: [&str; 26] = [
    "",
    " \n",
    "-1",
    "65535",
    "4294967296",
    "9223372036854775807",
    "18446744073709551616",
    "1e999",
    "NaN",
    "8388607Ti",
    "3.65535.65535",
    "v1.65535.65535",
    "v1.99.9999",
    "0.0.0.0/0",
    "255.255.255.255/32",
    "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff/128",
    "https://[::1]:65536",
    "59 23 31 12 *",
    "*/4294967296 * * * *",
    "{{-}}",
    "{%-",
    "\u{0}",
    "é\u{10ffff}é",
    "/",
    "-009999-01-02T01:59:59Z",
    "9999-12-30T22:00:00Z",
];

/// Each CRD's kind and schema.
pub fn kinds(crds: &[Value]) -> Vec<(String, Value)> {
    let kind = |crd: &Value| {
        crd["spec"]["names"]["kind"]
            .as_str()
            .unwrap_or_default()
            .to_string()
    };
    crds.iter()
        .map(|crd| {
            (
                kind(crd),
                crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone(),
            )
        })
        .collect()
}

/// A field at any depth, or the entries of a list or a map.
#[derive(Clone)]
pub struct Field<'a> {
    /// The keys that lead to it from the top of the object, each with the schema of what it leads to. A list's item has `None`.
    path: Vec<(Option<&'a str>, &'a Value)>,
    pub schema: &'a Value,
}

/// All that is under `spec` or `status` in a kind's schema.
pub fn fields<'a>(kind: &'a Value, part: &'a str) -> Vec<Field<'a>> {
    let schema = &kind["properties"][part];
    let mut found = Vec::new();
    Field {
        path: vec![(Some(part), schema)],
        schema,
    }
    .collect_children(&mut found);
    found
}

impl<'a> Field<'a> {
    fn collect_children(&self, found: &mut Vec<Self>) {
        let named = self.schema["properties"].as_object().into_iter().flatten();
        let named = named.map(|(name, schema)| (Some(name.as_str()), schema));
        let entries = [
            (None, &self.schema["items"]),
            (Some("key"), &self.schema["additionalProperties"]),
        ];
        for (key, schema) in named
            .chain(entries)
            .filter(|(_, schema)| schema.is_object() && !v1beta1::is_refusal(schema))
        {
            let mut child = Self {
                path: self.path.clone(),
                schema,
            };
            child.path.push((key, schema));
            found.push(child.clone());
            child.collect_children(found);
        }
    }

    /// The values at and within the bounds of its schema. Patterns and CEL rules are not applied, so some would be refused.
    pub fn extremes(&self) -> Vec<Value> {
        let schema = self.schema;
        if let Some(choices) = schema["enum"].as_array() {
            return choices.clone();
        }
        let count = |keyword: &str| schema[keyword].as_u64().unwrap_or(1).min(1000) as usize;
        match schema["type"].as_str() {
            Some("boolean") => vec![json!(true), json!(false)],
            Some("integer") => numbers(schema),
            Some("string") if schema["format"] == "date-time" => TIMES.map(Value::from).into(),
            Some("string") => TEXTS
                .iter()
                .map(|text| json!(text))
                .chain([json!("é".repeat(count("maxLength")))])
                .collect(),
            Some("array") => vec![
                json!([]),
                json!(vec![least(&schema["items"]); count("maxItems")]),
            ],
            Some("object") if schema["x-kubernetes-preserve-unknown-fields"] == true => {
                vec![
                    least(schema),
                    json!({"kind": i64::MIN, "name": [], "metadata": 1e308, "spec": {"replicas": i64::MAX}}),
                ]
            }
            Some(_) => vec![least(schema)],
            // An integer or a string.
            None => numbers(schema)
                .into_iter()
                .chain(TEXTS.map(Value::from))
                .collect(),
        }
    }

    /// Sets it in an object. What is missing on the way there is made, with its required fields.
    pub fn set(&self, object: &mut Value, value: Value) {
        let mut place = object;
        for (key, schema) in &self.path {
            if key.is_none() && place.get(0).is_none() {
                *place = json!([null]);
            }
            place = match key {
                Some(key) => &mut place[key],
                None => &mut place[0],
            };
            if place.is_null() {
                *place = least(schema);
            }
        }
        *place = value;
    }
}

impl fmt::Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<_> = self
            .path
            .iter()
            .map(|(key, _)| key.unwrap_or("0"))
            .collect();
        f.write_str(&keys.join("."))
    }
}

fn numbers(schema: &Value) -> Vec<Value> {
    let bound = |keyword: &str, default| {
        schema[keyword]
            .as_f64()
            .map_or(default, |bound| bound as i64)
    };
    let minimum = bound("minimum", i64::MIN);
    let maximum = bound("maximum", i64::MAX);
    let mut numbers = NUMBERS
        .map(|number| number.clamp(minimum, maximum))
        .to_vec();
    numbers.dedup();
    numbers.into_iter().map(Value::from).collect()
}

/// A small value that has the schema's type and its required fields.
pub fn least(schema: &Value) -> Value {
    match schema["type"].as_str() {
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        Some("boolean") => json!(false),
        Some("integer") => json!(
            schema["minimum"]
                .as_f64()
                .map_or(1, |minimum| minimum as i64)
        ),
        Some("string") if schema["format"] == "date-time" => json!("2026-01-01T00:00:00Z"),
        Some("array") => json!([]),
        Some("object") => {
            let required = schema["required"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str);
            Value::Object(
                required
                    .map(|name| (name.into(), least(&schema["properties"][name])))
                    .collect::<Map<_, _>>(),
            )
        }
        _ => json!("a"),
    }
}
