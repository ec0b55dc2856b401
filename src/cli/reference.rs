//! Writes the reference of every field as Markdown, from the CRDs' schemas. No I/O.

use serde_json::{Value, json};

use crate::api::control_plane::v1beta1;

const PREAMBLE: &str = "# API reference

`make generate` writes this page from the CRDs. A field that is laid out like an earlier one names that one, and its own
fields are not listed again. [etcd](api.md) and [control planes](control-plane-api.md) have the conditions, Secrets and labels.
";

/// The schema's keywords for bounds, each with its wording and its unit.
const BOUNDS: [(&str, &str, &str); 7] = [
    ("minimum", "at least", ""),
    ("maximum", "at most", ""),
    ("minLength", "at least", " characters"),
    ("maxLength", "at most", " characters"),
    ("minItems", "at least", " items"),
    ("maxItems", "at most", " items"),
    ("maxProperties", "at most", " keys"),
];

/// Returns the reference page for these CRDs.
pub fn markdown(crds: &[Value]) -> String {
    let links: Vec<_> = crds
        .iter()
        .map(|crd| link(text(&crd["spec"]["names"]["kind"])))
        .collect();
    let mut page = Page {
        text: format!("{PREAMBLE}\n{}\n", links.join(", ")),
        kind: "",
        listed: Vec::new(),
    };
    for crd in crds {
        page.write_crd(&crd["spec"]);
    }
    page.text
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn properties(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let all = object["properties"].as_object().into_iter().flatten();
    all.filter(|(_, schema)| !v1beta1::is_refusal(schema))
}

fn link(kind: &str) -> String {
    format!("[{kind}](#{})", kind.to_lowercase())
}

fn code(value: &Value) -> String {
    match value.as_str() {
        Some(text) => format!("`{text}`"),
        None => format!("`{value}`"),
    }
}

fn code_list<'a>(values: impl Iterator<Item = &'a Value>) -> String {
    values.map(code).collect::<Vec<_>>().join(", ")
}

struct Page<'a> {
    text: String,
    /// The kind whose section is being written.
    kind: &'a str,
    listed: Vec<ListedObject<'a>>,
}

/// An object whose fields are on the page already.
struct ListedObject<'a> {
    shape: Value,
    kind: &'a str,
    path: String,
}

impl<'a> Page<'a> {
    fn write_crd(&mut self, crd: &'a Value) {
        let Some(stored) = items(&crd["versions"]).find(|version| version["storage"] == true)
        else {
            return;
        };
        let schema = &stored["schema"]["openAPIV3Schema"];
        self.kind = text(&crd["names"]["kind"]);
        let versions = code_list(items(&crd["versions"]).map(|version| &version["name"]));
        let mut about = format!(
            "{} Group {}; versions {versions}",
            describe(schema),
            code(&crd["group"])
        );
        let short_names = code_list(items(&crd["names"]["shortNames"]));
        if !short_names.is_empty() {
            about += &format!("; short names {short_names}");
        }
        self.text += &format!("\n## {}\n\n{about}.\n\n", self.kind);
        self.text += "| Field | Type | Description |\n|---|---|---|\n";
        self.write_fields("", schema);
    }

    fn write_fields(&mut self, prefix: &str, object: &Value) {
        for (name, schema) in properties(object) {
            let required = items(&object["required"]).any(|field| field == name);
            self.write_field(format!("{prefix}{name}"), schema, required);
        }
    }

    /// Writes a field's row, and the rows of its own fields unless an earlier object has the same.
    fn write_field(&mut self, path: String, schema: &Value, required: bool) {
        let is_array = schema["type"] == "array";
        let element = if is_array { &schema["items"] } else { schema };
        let mut notes = Vec::new();
        if required {
            notes.push("Required.".to_string());
        }
        notes.push(describe(schema));
        let element_limits = limits(element);
        if is_array && !element_limits.is_empty() {
            notes.push(format!("Each: {element_limits}."));
        }
        let shape = shape(element);
        let earlier = self.listed.iter().find(|listed| listed.shape == shape);
        if let Some(ListedObject { kind, path, .. }) = earlier {
            if *kind == self.kind {
                notes.push(format!("Fields as in `{path}`."));
            } else {
                notes.push(format!("Fields as in `{path}` of {}.", link(kind)));
            }
        }
        let notes = notes
            .join(" ")
            .trim()
            .replace('|', r"\|")
            .replace('<', r"\<");
        self.text += &format!("| `{path}` | {} | {notes} |\n", type_name(schema));

        if earlier.is_none() && properties(element).next().is_some() {
            let prefix = if is_array {
                format!("{path}[].")
            } else {
                format!("{path}.")
            };
            self.listed.push(ListedObject {
                shape,
                kind: self.kind,
                path,
            });
            self.write_fields(&prefix, element);
        }
    }
}

/// Returns all that the rows of an object's fields would say, for comparing one object with
/// another.
fn shape(object: &Value) -> Value {
    let mut rows = Vec::new();
    for (name, field) in properties(object) {
        let nested = [shape(field), shape(&field["items"])];
        rows.push(json!([name, describe(field), type_name(field), nested]));
    }
    json!([rows, object["required"], limits(&object["items"])])
}

fn type_name(schema: &Value) -> String {
    let values = &schema["additionalProperties"];
    match text(&schema["type"]) {
        "" if schema["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        "" => "any".into(),
        "array" => format!("[]{}", type_name(&schema["items"])),
        "object" if values.is_object() => format!("map of {}", type_name(values)),
        "string" if schema["format"] == "date-time" => "time".into(),
        other => other.into(),
    }
}

/// Returns a field's description, followed by its default and its limits.
fn describe(schema: &Value) -> String {
    let mut description = text(&schema["description"]).to_string();
    let default = &schema["default"];
    // An empty default tells the reader nothing.
    if !["null", "[]", "{}", "\"\""].contains(&default.to_string().as_str()) {
        description += &format!(" Default: {}.", code(default));
    }
    let limits = limits(schema);
    if !limits.is_empty() {
        description += &format!(" Limits: {limits}.");
    }
    description
}

/// Returns a field's bounds, choices, pattern and validation rules, separated by semicolons.
fn limits(schema: &Value) -> String {
    let mut limits = Vec::new();
    for (keyword, wording, unit) in BOUNDS {
        if let Some(number) = schema[keyword].as_f64() {
            let unit = if number == 1.0 {
                unit.trim_end_matches('s')
            } else {
                unit
            };
            limits.push(format!("{wording} {number}{unit}"));
        }
    }
    let choices = code_list(items(&schema["enum"]).filter(|choice| *choice != ""));
    if !choices.is_empty() {
        limits.push(format!("one of {choices}"));
    }
    if let Some(pattern) = schema.get("pattern") {
        limits.push(format!("matches {}", code(pattern)));
    }
    for rule in items(&schema["x-kubernetes-validations"]) {
        // A rule that refuses everything only repeats the description.
        if rule["rule"] == "false" {
            continue;
        }
        match rule["message"].as_str() {
            Some(message) => limits.push(message.into()),
            None => limits.push(code(&rule["rule"])),
        }
    }
    limits.join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_is_listed_and_a_repeated_subtree_once() {
        let port = json!({"type": "integer", "description": "a|b <c>.", "default": 1, "minimum": 1.0, "maximum": 9});
        let server = json!({"type": "object", "properties": {"port": port}, "required": ["port"]});
        let mut other = server.clone();
        other["properties"]["port"]["maximum"] = json!(8);
        let fields = json!({"a": {"type": "array", "maxItems": 1, "items": server}, "b": server, "c": other});
        let version = json!({"name": "v1", "storage": true, "schema": {"openAPIV3Schema": {"properties": fields}}});
        let page = markdown(&[
            json!({"spec": {"group": "g", "names": {"kind": "K"}, "versions": [version]}}),
        ]);
        let expected = r"| `a` | []object | Limits: at most 1 item. |
| `a[].port` | integer | Required. a\|b \<c>. Default: `1`. Limits: at least 1; at most 9. |
| `b` | object | Fields as in `a`. |
| `c` | object |  |
| `c.port` | integer | Required. a\|b \<c>. Default: `1`. Limits: at least 1; at most 8. |
";
        assert!(page.ends_with(expected), "{page}");
    }
}
