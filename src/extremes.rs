//! Puts extreme values through a plan, and fails on a panic.
//!
//! A plan is slow in a debug build, so a test takes a sample. `EXTREMES=7` picks another one, and `EXTREMES=all` tries every case.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Value, json};

use crate::api::crds::Provider;
use crate::api::extremes::{self, NUMBERS, TEXTS, TIMES};

/// A name for the failure's message, and the input.
pub type Case<T> = (String, T);

/// `object` with each extreme value in each field of its spec, one at a time.
pub fn specs(kind: &str, object: &Value) -> Vec<Case<Value>> {
    let kinds = extremes::kinds(&Provider::ControlPlane.crds());
    let (_, schema) = kinds.iter().find(|(name, _)| name == kind).unwrap();
    let mut cases = Vec::new();
    for field in extremes::fields(schema, "spec") {
        for value in field.extremes() {
            let name = format!("{field} = {:.60}", value.to_string());
            let mut object = object.clone();
            field.set(&mut object, value);
            cases.push((name, object));
        }
    }
    cases
}

/// Extreme texts for an annotation. If its usual text is a JSON object, each field of that gets extreme values too.
pub fn annotation_texts(usual: &str) -> Vec<String> {
    let mut texts: Vec<_> = TEXTS.into_iter().chain(TIMES).map(String::from).collect();
    let values: Vec<_> = texts
        .iter()
        .map(|text| json!(text))
        .chain(NUMBERS.map(Value::from))
        .collect();
    if let Ok(Value::Object(fields)) = serde_json::from_str(usual) {
        for key in fields.keys() {
            for value in &values {
                let mut changed = fields.clone();
                match &mut changed[key] {
                    Value::Object(inner) => {
                        inner.values_mut().for_each(|field| *field = value.clone())
                    }
                    field => *field = value.clone(),
                }
                texts.push(json!(changed).to_string());
            }
        }
    }
    texts
}

/// Tries a seeded sample of `count` cases.
pub fn try_sample<T>(mut cases: Vec<Case<T>>, count: usize, attempt: impl Fn(&T)) {
    let seed = std::env::var("EXTREMES").unwrap_or_default();
    if seed != "all" {
        cases.sort_by_cached_key(|(name, _)| {
            let mut hasher = DefaultHasher::new();
            (&seed, name).hash(&mut hasher);
            hasher.finish()
        });
        cases.truncate(count);
    }
    assert!(!cases.is_empty());
    let panics = cases
        .iter()
        .filter(|(_, input)| catch_unwind(AssertUnwindSafe(|| attempt(input))).is_err());
    assert_eq!(
        panics.map(|(name, _)| name.as_str()).collect::<Vec<_>>(),
        [""; 0]
    );
}
