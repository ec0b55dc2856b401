//! The writes that turn the live objects into the desired ones. Only `Write::carry_out` does I/O.

use crate::engine::Action;
use crate::engine::action::BackoffScope;
use std::collections::BTreeSet;
use std::fmt;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};
use serde::Deserialize;
use serde_json::{Value, json};

use super::credentials::{Credentials, Issued};
use super::live::HostedKind;
use super::{LiveObjects, Ownership, drift};
use crate::controllers::Error;
use crate::objects::{ApiError, Namespace};
use crate::pki::spawn_signing;

/// What one pass wants. Its writes do not depend on each other.
pub struct DesiredObjects<'a> {
    pub live_objects: &'a LiveObjects,
    pub ownership: &'a Ownership,
    pub now: Timestamp,
    pub writes: Vec<Write>,
    /// When the next certificate is due, and when the first expires.
    pub renewal: Option<Timestamp>,
    pub expiry: Option<Timestamp>,
    /// The kind and name of each object that `prune` must keep.
    wanted: BTreeSet<(String, String)>,
}

/// A part of what a pass wants, which no longer borrows the live objects.
#[derive(Default)]
pub struct DesiredPart {
    writes: Vec<Write>,
    renewal: Option<Timestamp>,
    expiry: Option<Timestamp>,
    wanted: BTreeSet<(String, String)>,
}

/// One write to an object. It succeeds only if the object is still as it was read, present or absent.
#[derive(Clone)]
pub struct Write {
    resource: ApiResource,
    name: String,
    live: Option<Value>,
    /// The desired object. Absent for a deletion.
    wanted: Option<Value>,
    /// What is yet to be put into a wanted Secret.
    credentials: Option<(Credentials, Timestamp)>,
}

impl<'a> DesiredObjects<'a> {
    pub fn new(live_objects: &'a LiveObjects, ownership: &'a Ownership, now: Timestamp) -> Self {
        Self {
            live_objects,
            ownership,
            now,
            writes: Vec::new(),
            renewal: None,
            expiry: None,
            wanted: BTreeSet::new(),
        }
    }

    /// Returns what has been wanted so far, for another `DesiredObjects` to include.
    pub fn into_part(self) -> DesiredPart {
        DesiredPart {
            writes: self.writes,
            renewal: self.renewal,
            expiry: self.expiry,
            wanted: self.wanted,
        }
    }

    pub fn include(&mut self, part: &DesiredPart) {
        self.writes.extend_from_slice(&part.writes);
        self.renewal = self.renewal.into_iter().chain(part.renewal).min();
        self.expiry = self.expiry.into_iter().chain(part.expiry).min();
        self.wanted.extend(part.wanted.iter().cloned());
    }

    /// Plans to create or repair the object. Returns it if it is as wanted already.
    pub fn want<K: HostedKind>(&mut self, object: K) -> Option<&'a K> {
        let live = self.keep::<K>(&object.name_any());
        if self.is_met(&object) {
            return live;
        }
        self.write(object, live, None);
        None
    }

    /// Whether `want` would write nothing.
    pub fn is_met<K: HostedKind>(&self, object: &K) -> bool {
        let live = self.live_objects.get::<K>(&object.name_any());
        live.is_some_and(|live| {
            !drift::has_drifted(&json!(live), &self.with_ownership(object.clone()))
        })
    }

    /// Whether the live object was made from this spec, whatever has become of it since.
    pub fn was_asked_for<K: HostedKind>(&self, object: &K) -> bool {
        let live = self.live_objects.get::<K>(&object.name_any());
        live.is_some_and(|live| {
            drift::was_asked_for(&json!(live), &self.with_ownership(object.clone()))
        })
    }

    /// Whether the pass has a write for this object already.
    pub fn has_write_for<K: HostedKind>(&self, object: &K) -> bool {
        self.writes
            .iter()
            .any(|write| write.resource.kind == K::kind(&()) && write.name == object.name_any())
    }

    /// Plans to create the object, but never to change it. Returns it if it is there.
    pub fn want_once<K: HostedKind>(&mut self, object: K) -> Option<&'a K> {
        self.keep(&object.name_any()).or_else(|| self.want(object))
    }

    /// Leaves an object as it is, if it is there.
    pub fn keep<K: HostedKind>(&mut self, name: &str) -> Option<&'a K> {
        self.wanted.insert((K::kind(&()).into(), name.into()));
        self.live_objects.get(name)
    }

    /// Plans to issue the Secret if it is missing, altered, or due for renewal. Otherwise returns it.
    pub fn issue(&mut self, credentials: Credentials) -> Option<&'a Secret> {
        let live = self.keep::<Secret>(&credentials.name);
        let issued = live.and_then(|live| credentials.issued(live));
        self.expiry = self
            .expiry
            .into_iter()
            .chain(issued.and_then(|issued| issued.expiry))
            .min();
        match live
            .zip(issued)
            .filter(|(_, issued)| issued.renewal.is_none_or(|time| self.now < time))
        {
            Some((live, Issued { renewal, .. })) => {
                self.renewal = self.renewal.into_iter().chain(renewal).min();
                self.want(credentials.carried_over(live)).or(Some(live))
            }
            None => {
                self.write(credentials.empty(), live, Some(credentials));
                None
            }
        }
    }

    pub fn delete<K: HostedKind>(&mut self, live: &K) {
        if live.meta().deletion_timestamp.is_none() {
            let resource = ApiResource::erase::<K>(&());
            let name = live.name_any();
            self.writes.push(Write {
                resource,
                name,
                live: Some(json!(live)),
                wanted: None,
                credentials: None,
            });
        }
    }

    /// Deletes the objects of a kind that are `disposable`, and have been neither wanted nor kept.
    pub fn prune<K: HostedKind>(&mut self, disposable: impl Fn(&K) -> bool) {
        for live in K::of_kind(self.live_objects)
            .iter()
            .filter(|live| disposable(live))
        {
            if !self
                .wanted
                .contains(&(K::kind(&()).into(), live.name_any()))
            {
                self.delete(live);
            }
        }
    }

    fn write<K: HostedKind>(
        &mut self,
        object: K,
        live: Option<&K>,
        credentials: Option<Credentials>,
    ) {
        // An object that is being deleted is made again once it has gone.
        if live.is_none_or(|live| live.meta().deletion_timestamp.is_none()) {
            self.writes.push(Write {
                resource: ApiResource::erase::<K>(&()),
                name: object.name_any(),
                live: live.map(|live| json!(live)),
                wanted: Some(self.with_ownership(object)),
                credentials: credentials.map(|credentials| (credentials, self.now)),
            });
        }
    }

    fn with_ownership<K: HostedKind>(&self, mut object: K) -> Value {
        object.labels_mut().extend(self.ownership.all_labels());
        if object.owner_references().is_empty() {
            object.meta_mut().owner_references =
                self.ownership.owner.clone().map(|owner| vec![owner]);
        }
        let mut object = json!(object);
        drift::stamp(&mut object);
        object
    }
}

impl Write {
    /// Whether a user would want an event for it: it renews a certificate, or replaces or stops pods.
    pub fn is_notable(&self) -> bool {
        self.live.is_some() && (self.credentials.is_some() || self.resource.group == "apps")
    }

    /// Whether the write is to an object of kind `K`.
    pub fn is_of<K: HostedKind>(&self) -> bool {
        self.resource.kind == K::kind(&())
    }

    /// Returns the reason of the write's event.
    pub fn verb(&self) -> &'static str {
        match (&self.live, &self.wanted, &self.credentials) {
            (None, ..) => "Create",
            (_, None, _) => "Delete",
            (.., Some(_)) => "Renew",
            _ => "Update",
        }
    }

    /// Returns the action that makes this write. It backs off by itself, apart from other writes.
    pub fn action(self) -> Action<Box<Self>> {
        let is_notable = self.is_notable();
        let action = Action::new(self.verb(), self.to_string(), Box::new(self));
        Action {
            is_notable,
            ..action.with_backoff(BackoffScope::Description)
        }
    }

    pub async fn carry_out(&self, namespace: &Namespace) -> Result<(), Error> {
        let api = namespace.dynamic(&self.resource);
        let object = |value: &Value| {
            let encode_error = |error| {
                ApiError::new(
                    format!("encode {}", self.name),
                    kube::Error::SerdeError(error),
                )
            };
            DynamicObject::deserialize(value).map_err(encode_error)
        };
        let mut wanted = self.wanted.clone();
        if let Some((wanted, (credentials, now))) = wanted.as_mut().zip(self.credentials.clone()) {
            let secret = spawn_signing(move || credentials.issue(now)).await??;
            json_patch::merge(wanted, &json!(secret));
        }
        let (live, wanted) = match (self.live.clone(), wanted) {
            (Some(live), Some(wanted)) => (live, wanted),
            (Some(live), None) => return Ok(api.delete(&object(&live)?).await?),
            (None, None) => return Ok(()),
            (None, Some(wanted)) => match api.create(&object(&wanted)?).await {
                Err(error) if error.is_race() => {
                    return self.restore_labels(namespace, &wanted, error).await;
                }
                result => return Ok(result?),
            },
        };
        Ok(api
            .replace(&object(&drift::repaired(&live, &wanted))?)
            .await?)
    }

    /// Handles a create that failed with `conflict`. Only an object of ours that has lost its labels is taken back.
    async fn restore_labels(
        &self,
        namespace: &Namespace,
        wanted: &Value,
        conflict: ApiError,
    ) -> Result<(), Error> {
        let api = namespace.dynamic(&self.resource);
        let Some(live) = api.get(&self.name).await? else {
            return Err(conflict.into());
        };
        let owner_uid = wanted["metadata"]["ownerReferences"][0]["uid"].as_str();
        let is_ours = live
            .owner_references()
            .iter()
            .any(|owner| Some(owner.uid.as_str()) == owner_uid);
        if !is_ours {
            return Err(Error::NameTaken(format!(
                "{} {}",
                self.resource.kind, self.name
            )));
        }
        let labels = &wanted["metadata"]["labels"];
        if json!(live.labels()) == *labels {
            return Err(conflict.into());
        }
        Ok(api
            .patch(&live, json!({"metadata": {"labels": labels}}))
            .await?)
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.verb(), self.resource.kind, self.name)
    }
}

#[cfg(test)]
impl Write {
    /// Applies the write to `live_objects`. A new spec has no status until its controller has seen it.
    pub fn pretend(&self, live_objects: &mut LiveObjects) {
        live_objects.edit(|objects| {
            self.apply_to(objects);
            if self.wanted.is_some()
                && let Some(written) = objects.last_mut()
            {
                written["status"].take();
            }
        });
    }

    /// Applies the write to a list of objects, without an API server.
    pub fn apply_to(&self, objects: &mut Vec<Value>) {
        objects.retain(|object| {
            object["kind"] != self.resource.kind || object["metadata"]["name"] != self.name
        });
        let Some(mut wanted) = self.wanted.clone() else {
            return;
        };
        if let Some((credentials, now)) = &self.credentials {
            json_patch::merge(&mut wanted, &json!(credentials.issue(*now).unwrap()));
        }
        objects.push(
            self.live
                .as_ref()
                .map_or(wanted.clone(), |live| drift::repaired(live, &wanted)),
        );
    }
}
