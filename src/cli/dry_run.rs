//! What `kubectl apply` would store, as the API server says in a dry run.

use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::core::discovery::Scope;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use super::manifests::Manifest;
use crate::api::names::LAST_APPLIED_ANNOTATION;
use crate::controllers::control_plane::dedicated::replacing;
use crate::objects::ApiError;

pub struct Applied {
    pub resource: ApiResource,
    pub before: Option<DynamicObject>,
    pub after: DynamicObject,
}

impl Applied {
    pub fn path(&self) -> String {
        let collection =
            DynamicObject::url_path(&self.resource, self.after.metadata.namespace.as_deref());
        format!("{collection}/{}", self.after.name_any())
    }

    pub fn changes_spec(&self) -> bool {
        self.before
            .as_ref()
            .is_none_or(|before| before.data["spec"] != self.after.data["spec"])
    }
}

pub enum DryRunResult {
    Applied(Box<Applied>),
    /// The API server refuses the object, for this reason.
    Refused(String),
    /// The user may not make the change, and so may not try it.
    Forbidden(String),
}

pub async fn apply(
    client: &Client,
    manifest: &Manifest,
    namespace: &str,
) -> Result<DryRunResult, ApiError> {
    match send_dry_run(client, manifest, namespace).await {
        Ok(applied) => Ok(DryRunResult::Applied(Box::new(applied))),
        Err(kube::Error::Api(status))
            if status.is_forbidden() && status.message.contains(" cannot ") =>
        {
            Ok(DryRunResult::Forbidden(status.message))
        }
        Err(kube::Error::Api(status)) if (400..500).contains(&status.code) => {
            Ok(DryRunResult::Refused(cause(&status.message).into()))
        }
        Err(error) => Err(ApiError::new(
            format!("try {} {}", manifest.kind.kind, manifest.name),
            error,
        )),
    }
}

async fn send_dry_run(
    client: &Client,
    manifest: &Manifest,
    namespace: &str,
) -> Result<Applied, kube::Error> {
    let (resource, capabilities) = match kube::discovery::pinned_kind(client, &manifest.kind).await
    {
        Err(kube::Error::Discovery(_)) => Err(unknown_kind(manifest)),
        Err(kube::Error::Api(status)) if status.code == 404 => Err(unknown_kind(manifest)),
        found => found,
    }?;
    let mut body = manifest.body.clone();
    let api: Api<DynamicObject> = if capabilities.scope == Scope::Namespaced {
        body["metadata"]["namespace"] = json!(namespace);
        Api::namespaced_with(client.clone(), namespace, &resource)
    } else {
        Api::all_with(client.clone(), &resource)
    };
    let before = api.get_opt(&manifest.name).await?;
    let after = match &before {
        Some(before) => {
            let patch = Patch::Merge(patch(
                before.annotations().get(LAST_APPLIED_ANNOTATION),
                body,
            ));
            api.patch(
                &manifest.name,
                &PatchParams::default().dry_run().validation_strict(),
                &patch,
            )
            .await?
        }
        // The client's `create` cannot ask for unknown fields to be refused.
        None => {
            let request = hyper::Request::post(format!(
                "{}?dryRun=All&fieldValidation=Strict",
                api.resource_url()
            ));
            let request = request
                .header("content-type", "application/json")
                .body(body.to_string().into_bytes());
            client
                .request(request.map_err(kube::Error::HttpError)?)
                .await?
        }
    };
    Ok(Applied {
        resource,
        before,
        after,
    })
}

/// Returns a refusal without the object that it quotes.
///
/// When it refuses a patch, the API server quotes the whole object that would result, with all the data of a stored Secret.
fn cause(message: &str) -> &str {
    let Some((_, quoted)) = message.split_once("patch: Invalid value: \"") else {
        return message;
    };
    let mut escaped = false;
    for (index, letter) in quoted.char_indices() {
        if letter == '"' && !escaped {
            return quoted[index + 1..].trim_start_matches([':', ' ']);
        }
        escaped = letter == '\\' && !escaped;
    }
    "it is not valid"
}

fn unknown_kind(manifest: &Manifest) -> kube::Error {
    let message = format!(
        "it has no kind {} in {}",
        manifest.kind.kind,
        manifest.kind.api_version()
    );
    kube::Error::Api(
        kube::core::Status::failure(&message, "NotFound")
            .with_code(404)
            .boxed(),
    )
}

/// kubectl takes out what it applied last time and is no longer in the file, and leaves what others have set.
fn patch(last_applied: Option<&String>, mut body: Value) -> Value {
    // kubectl adds an annotation of its own, so it never takes them all out.
    if body["metadata"]["annotations"].is_null() {
        body["metadata"]["annotations"] = json!({});
    }
    replacing(
        &last_applied
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default(),
        body,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_loses_the_object_that_it_quotes() {
        let object = json!({"data": {"key": "hidden\\"}, "a\": b": "hidden"}).to_string();
        let message = format!(
            r#" "" is invalid: patch: Invalid value: {object:?}: unknown field "stringdata""#
        );
        assert_eq!(cause(&message), r#"unknown field "stringdata""#);
        assert_eq!(
            cause("spec.replicas: Invalid value: 2"),
            "spec.replicas: Invalid value: 2"
        );
    }

    #[test]
    fn only_what_was_applied_before_is_taken_out() {
        let last = json!({"metadata": {"annotations": {"old": ""}}, "spec": {"kept": 1, "dropped": {"a": 1}}});
        let mut stored = last.clone();
        json_patch::merge(
            &mut stored,
            &json!({"metadata": {"annotations": {"ours": ""}}, "spec": {"scaled": 5}}),
        );
        json_patch::merge(
            &mut stored,
            &patch(
                Some(&last.to_string()),
                json!({"metadata": {}, "spec": {"kept": 2}}),
            ),
        );
        assert_eq!(
            stored,
            json!({"metadata": {"annotations": {"ours": ""}}, "spec": {"kept": 2, "scaled": 5}})
        );
    }
}
