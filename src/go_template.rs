//! The part of Go's templates that KubeadmControlPlane's fields have a use for: values and quoted text.

/// Why a template cannot be rendered. The template is not quoted, since a file can hold passwords.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line} has a template action other than quoted text or {known}")]
pub struct TemplateError {
    line: usize,
    known: String,
}

/// Renders a template. `values` has each value under its path, such as `.cluster.name`.
pub fn render(template: &str, values: &[(&str, &str)]) -> Result<String, TemplateError> {
    let mut text = String::new();
    let mut rest = template;
    while let Some((before, action)) = rest.split_once("{{") {
        let (trims, action) = match action.strip_prefix("- ") {
            Some(action) => (true, action),
            None => (false, action),
        };
        text += if trims { before.trim_end() } else { before };
        let Some((value, after)) = evaluate(action.trim_start(), values) else {
            let read = &template[..template.len() - action.len()];
            let paths: Vec<_> = values.iter().map(|(path, _)| *path).collect();
            return Err(TemplateError {
                line: read.matches('\n').count() + 1,
                known: paths.join(", "),
            });
        };
        text += &value;
        rest = after;
    }
    Ok(text + rest)
}

/// Returns the value of the action that `text` begins with, and what follows the action.
fn evaluate<'a>(text: &'a str, values: &[(&str, &str)]) -> Option<(String, &'a str)> {
    let (value, rest) = if let Some(raw) = text.strip_prefix('`') {
        let (value, rest) = raw.split_once('`')?;
        (value.into(), rest)
    } else if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
        (strings.next()?.ok()?, &text[strings.byte_offset()..])
    } else {
        let (path, rest) = text.split_at(text.find([' ', '}'])?);
        let (_, value) = values.iter().find(|(known, _)| *known == path)?;
        (value.to_string(), rest)
    };
    let rest = rest.trim_start();
    match rest.strip_prefix("-}}") {
        Some(after) => Some((value, after.trim_start())),
        None => Some((value, rest.strip_prefix("}}")?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALUES: [(&str, &str); 1] = [(".a.b", "1")];

    #[test]
    fn values_and_quoted_text_are_put_in_as_go_does() {
        let template = "{{.a.b}} {{ .a.b -}}\n x \n{{- \"{{ \\\"j\\\" }}\" }} {{ `{{ k }}` }}";
        assert_eq!(
            render(template, &VALUES).unwrap(),
            "1 1x{{ \"j\" }} {{ k }}"
        );
    }

    #[test]
    fn any_other_action_is_refused_by_its_line_and_not_quoted() {
        for action in [
            "{{ .a.c }}",
            "{{ if .a.b }}",
            "{{ .a.b | x }}",
            "{{ \"a",
            "{{",
        ] {
            assert_eq!(
                render(&format!("a\n{action}"), &VALUES)
                    .unwrap_err()
                    .to_string(),
                "line 2 has a template action other than quoted text or .a.b"
            );
        }
    }
}
