//! Reads and changes the fields of an object by their dotted paths.

use serde_json::{Value, json};

use crate::api::control_plane::v1beta1::is_refusal;

pub fn pointer(path: &str) -> String {
    format!("/{}", path.replace('.', "/"))
}

pub fn get_mut<'a>(object: &'a mut Value, path: &str) -> Option<&'a mut Value> {
    object.pointer_mut(&pointer(path))
}

/// Removes a field, and returns its value unless that is null.
pub fn take(object: &mut Value, path: &str) -> Option<Value> {
    let (parent, name) = match path.rsplit_once('.') {
        Some((parent, name)) => (get_mut(object, parent)?, name),
        None => (object, path),
    };
    parent
        .as_object_mut()?
        .remove(name)
        .filter(|value| !value.is_null())
}

/// Sets a field, and makes an object of whatever is on the way there.
pub fn put(object: &mut Value, path: &str, value: Value) {
    let place = path.split('.').fold(object, |parent, name| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[name]
    });
    *place = value;
}

/// Returns the paths of the fields that a CRD's schema lacks.
pub fn unknown(value: &Value, schema: &Value, path: &str) -> Vec<String> {
    let mut found = Vec::new();
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        found.extend(unknown(item, &schema["items"], &format!("{path}[{index}]")));
    }
    if let (Some(fields), Some(known)) = (value.as_object(), schema["properties"].as_object()) {
        for (name, field) in fields {
            let path = format!("{path}.{name}");
            match known.get(name).filter(|schema| !is_refusal(schema)) {
                Some(schema) => found.extend(unknown(field, schema, &path)),
                None => found.push(path),
            }
        }
    }
    found
}
