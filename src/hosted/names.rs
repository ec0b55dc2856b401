//! What a hosted control plane's objects are called.

use serde_json::json;

use crate::fingerprint::fingerprint;

/// With the longest ending, a Service's name stays within 63 characters and a StatefulSet's within 52.
const MAX_STEM: usize = 32;

#[derive(Clone)]
pub struct Names {
    stem: String,
    pub namespace: String,
}

impl Names {
    /// A name that a Service could not start with is shortened or respelled, and then made unique again.
    pub fn new(control_plane: &str, namespace: &str) -> Self {
        let fits = control_plane.len() <= MAX_STEM
            && control_plane.starts_with(char::is_alphabetic)
            && !control_plane.contains('.');
        let stem = if fits {
            control_plane.into()
        } else {
            let plain = format!("cp-{}", control_plane.replace('.', "-"));
            format!("{plain:.23}-{:.8}", fingerprint(&json!(control_plane)))
        };
        Self {
            stem,
            namespace: namespace.into(),
        }
    }

    pub fn stem(&self) -> &str {
        &self.stem
    }

    /// Returns the name of a component's Deployment, Service and Secret alike.
    pub fn of(&self, role: &str) -> String {
        format!("{}-{role}", self.stem)
    }

    /// Returns the DNS name of a component's Service.
    pub fn host(&self, role: &str) -> String {
        format!("{}.{}.svc", self.of(role), self.namespace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_gives_services_of_its_own() {
        let long = "a".repeat(62);
        let all = [
            "demo",
            "1st",
            "a.b",
            "a-b",
            &format!("{long}b"),
            &format!("{long}c"),
        ]
        .map(|name| Names::new(name, "ns").of("x"));
        assert_eq!(all[0], "demo-x");
        for (index, name) in all.iter().enumerate() {
            assert!(
                name.len() <= MAX_STEM + 2
                    && name.starts_with(char::is_alphabetic)
                    && !name.contains('.'),
                "{name}"
            );
            assert!(!all[..index].contains(name), "{name}");
        }
    }
}
