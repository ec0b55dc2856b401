//! The requests to a real workload cluster that drain a Node, and that follow a rotation.

use std::collections::BTreeSet;

use futures::future::{join_all, try_join_all};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Node, Pod, Secret};
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, DynamicObject, EvictParams, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::node_list::{Drain, DrainedPod};
use super::survey::{self, ObjectId, Renewal, Survey, SurveyQuery};
use crate::api::{capi, reading};
use crate::pki;

/// On a Node that Quorate drains: since when, and then the word `KEEP_CORDONED` if someone else had cordoned it.
const DRAIN_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/quorate-drain";
const KEEP_CORDONED: &str = "cordoned";
/// On a token's Secret: the time of the rotation's step for which it was emptied.
const RENEWED_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/quorate-renewed";
/// How many token Secrets one action renews or deletes.
const TOKEN_BATCH: usize = 50;

fn id_of(object: &impl ResourceExt) -> ObjectId {
    ObjectId {
        namespace: object.namespace().unwrap_or_default(),
        name: object.name_any(),
    }
}

fn controller_kind(pod: &Pod) -> Option<&str> {
    let mut owners = pod.owner_references().iter();
    Some(&owners.find(|owner| owner.controller == Some(true))?.kind)
}

/// Lists a Node's pods, other than static ones and those that have finished.
async fn pods_on(client: &Client, node: &str) -> Result<Vec<Pod>, kube::Error> {
    let fields = format!("spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed");
    let api = Api::<Pod>::all(client.clone());
    let mut pods = api
        .list(&ListParams::default().fields(&fields))
        .await?
        .items;
    pods.retain(|pod| {
        !pod.annotations()
            .contains_key("kubernetes.io/config.mirror")
    });
    Ok(pods)
}

async fn pods_to_drain(client: &Client, node: &str) -> Result<Vec<DrainedPod>, kube::Error> {
    let mut pods = pods_on(client, node).await?;
    pods.retain(|pod| controller_kind(pod) != Some("DaemonSet"));
    let names: BTreeSet<_> = pods.iter().map(|pod| id_of(pod).namespace).collect();
    let api = Api::<Namespace>::all(client.clone());
    let namespaces = try_join_all(names.iter().map(|name| api.get_metadata_opt(name))).await?;
    // A pod can outlive its Namespace, if someone has taken that one's finalizer off.
    let labels_of = |pod: &Pod| {
        let mut found = namespaces.iter().flatten();
        let own = found.find(|one| one.metadata.name == pod.metadata.namespace);
        own.map(|one| one.labels().clone()).unwrap_or_default()
    };
    let describe = |pod: &Pod| DrainedPod {
        id: id_of(pod),
        labels: pod.labels().clone(),
        namespace_labels: labels_of(pod),
        is_ending: capi::is_deleting(pod),
    };
    Ok(pods.iter().map(describe).collect())
}

/// Returns how far Quorate's drain of a Node has got, if there is one.
pub(super) async fn read_drain(
    client: &Client,
    node: &DynamicObject,
) -> Result<Option<Drain>, kube::Error> {
    let Some(note) = node.annotations().get(DRAIN_ANNOTATION) else {
        return Ok(None);
    };
    Ok(Some(Drain {
        since: note
            .split(' ')
            .next()
            .and_then(reading::time)
            .unwrap_or_default(),
        is_cordoned: node.data["spec"]["unschedulable"] == true,
        pods: pods_to_drain(client, &node.name_any()).await?,
    }))
}

async fn patch_node(
    api: &Api<Node>,
    node: &Node,
    note: Option<String>,
    is_cordoned: bool,
) -> Result<(), kube::Error> {
    let patch = json!({
        "metadata": {"uid": node.uid(), "annotations": {DRAIN_ANNOTATION: note}},
        "spec": {"unschedulable": is_cordoned},
    });
    let name = node.name_any();
    api.patch(&name, &PatchParams::default(), &Patch::Merge(patch))
        .await?;
    Ok(())
}

pub(super) async fn drain(
    client: Client,
    name: &str,
    pods: &[ObjectId],
) -> Result<(), kube::Error> {
    let nodes = Api::<Node>::all(client.clone());
    let node = nodes.get(name).await?;
    let is_cordoned = node.spec.as_ref().and_then(|spec| spec.unschedulable) == Some(true);
    let earlier = node.annotations().get(DRAIN_ANNOTATION).cloned();
    if earlier.is_none() || !is_cordoned {
        let suffix = if is_cordoned { KEEP_CORDONED } else { "" };
        let note = earlier.unwrap_or_else(|| format!("{:.0} {suffix}", Timestamp::now()));
        patch_node(&nodes, &node, Some(note), true).await?;
    }
    // A budget that protects one pod holds up no other.
    join_all(pods.iter().map(|id| evict(&client, id)))
        .await
        .into_iter()
        .collect()
}

pub(super) async fn uncordon(client: Client, name: &str) -> Result<(), kube::Error> {
    let nodes = Api::<Node>::all(client);
    let node = nodes.get(name).await?;
    match node.annotations().get(DRAIN_ANNOTATION) {
        Some(note) => patch_node(&nodes, &node, None, note.ends_with(KEEP_CORDONED)).await,
        None => Ok(()),
    }
}

async fn evict(client: &Client, pod: &ObjectId) -> Result<(), kube::Error> {
    let api = Api::<Pod>::namespaced(client.clone(), &pod.namespace);
    match api.evict(&pod.name, &EvictParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        // To others this code means that the server is busy. Here it is a refusal, which status should quote.
        Err(kube::Error::Api(mut status)) if status.code == 429 => {
            status.code = 403;
            status.message = format!("pod {pod} stays: {}", status.message);
            Err(kube::Error::Api(status))
        }
        result => result.map(drop),
    }
}

pub(super) async fn survey(
    client: Client,
    bundle: &str,
    query: &SurveyQuery,
) -> Result<Survey, kube::Error> {
    let Some(since) = query.since else {
        let root_cas = ListParams::default().fields("metadata.name=kube-root-ca.crt");
        let published = Api::<ConfigMap>::all(client).list(&root_cas).await?.items;
        let blocks = |text: &str| {
            let text = pki::certificates_in(text);
            let mut blocks: Vec<_> = text.split("-----BEGIN").map(String::from).collect();
            blocks.sort();
            blocks
        };
        let is_current = |config_map: &ConfigMap| {
            let text = config_map.data.as_ref().and_then(|data| data.get("ca.crt"));
            text.is_some_and(|text| blocks(text) == blocks(bundle))
        };
        return Ok(Survey {
            has_root_ca: published.iter().all(is_current),
            ..Survey::default()
        });
    };

    let mut survey = Survey {
        has_root_ca: true,
        ..Survey::default()
    };
    let nodes = Api::<Node>::all(client.clone());
    for node in nodes.list_metadata(&ListParams::default()).await? {
        let name = node.name_any();
        if capi::created(&node) < since && !query.own_nodes.contains(&name) {
            survey.nodes.push(name);
        }
    }
    if query.has_dropped {
        let api = Api::<Secret>::namespaced(client, "kube-system");
        let tokens = ListParams::default().fields("type=bootstrap.kubernetes.io/token");
        let tokens = api.list_metadata(&tokens).await?;
        let old = tokens.iter().filter(|token| capi::created(*token) < since);
        survey.bootstrap_tokens = old.map(id_of).collect();
        return Ok(survey);
    }
    for node in &query.own_nodes {
        let pods = pods_on(&client, node).await?.into_iter();
        let old = pods.filter(|pod| capi::created(pod) < since && has_token(pod));
        survey.pods.extend(old.map(|pod| survey::Pod {
            id: id_of(&pod),
            has_controller: controller_kind(&pod).is_some(),
            is_ending: capi::is_deleting(&pod),
        }));
    }
    let tokens = ListParams::default().fields("type=kubernetes.io/service-account-token");
    for secret in Api::<Secret>::all(client).list_metadata(&tokens).await? {
        let renewed = secret.annotations().get(RENEWED_ANNOTATION);
        if capi::created(&secret) < since && renewed != Some(&since.to_string()) {
            survey.token_secrets.push(id_of(&secret));
        }
    }
    Ok(survey)
}

fn has_token(pod: &Pod) -> bool {
    let volumes = pod
        .spec
        .iter()
        .flat_map(|spec| spec.volumes.iter().flatten());
    let projected = volumes.filter_map(|volume| volume.projected.as_ref()?.sources.as_ref());
    projected
        .flatten()
        .any(|source| source.service_account_token.is_some())
}

pub(super) async fn renew(client: Client, renewal: &Renewal) -> Result<(), kube::Error> {
    match renewal {
        Renewal::Evict(pod) => evict(&client, pod).await,
        Renewal::DeleteSecrets(secrets) => {
            for secret in secrets.iter().take(TOKEN_BATCH) {
                let api = Api::<Secret>::namespaced(client.clone(), &secret.namespace);
                api.delete(&secret.name, &DeleteParams::default()).await?;
            }
            Ok(())
        }
        Renewal::Tokens(secrets, since) => {
            let patch: Value = json!({
                "metadata": {"annotations": {RENEWED_ANNOTATION: since.to_string()}},
                "data": {"token": null},
            });
            for secret in secrets.iter().take(TOKEN_BATCH) {
                let api = Api::<Secret>::namespaced(client.clone(), &secret.namespace);
                let params = PatchParams::default();
                api.patch_metadata(&secret.name, &params, &Patch::Merge(&patch))
                    .await?;
            }
            Ok(())
        }
    }
}
