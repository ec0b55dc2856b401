//! The load on a workload cluster's Nodes.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use serde_json::{Value, json};

use crate::objects;
use crate::workload::api;

const TIMEOUT: Duration = Duration::from_secs(10);
/// The range of Kubernetes' quantities. Within it, no sum or share of loads overflows.
const SMALLEST: f64 = 1e-9;
const LARGEST: f64 = i64::MAX as f64;

/// The load on one Node. Each pair holds CPU in cores, and then memory in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub used: [f64; 2],
    pub allocatable: [f64; 2],
    pub measured: Timestamp,
}

impl Load {
    /// Reads the load from a Node's status and its NodeMetrics. Absent unless the Node is Ready and
    /// all figures can be read.
    pub fn of(status: &Value, sample: &Value) -> Option<Self> {
        status["conditions"]
            .as_array()?
            .iter()
            .find(|condition| condition["type"] == "Ready" && condition["status"] == "True")?;
        let allocatable = cpu_and_memory(&status["allocatable"])
            .filter(|pair| pair.iter().all(|amount| *amount >= SMALLEST))?;
        let measured = sample["timestamp"].as_str()?.parse().ok()?;
        Some(Self {
            used: cpu_and_memory(&sample["usage"])?,
            allocatable,
            measured,
        })
    }
}

fn cpu_and_memory(resources: &Value) -> Option<[f64; 2]> {
    let amount =
        |name: &str| quantity(resources[name].as_str()?).filter(|amount| *amount <= LARGEST);
    Some([amount("cpu")?, amount("memory")?])
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum LoadError {
    #[error(
        "the Cluster's kubeconfig Secret is missing, or has no server with a certificate or a token in it"
    )]
    Kubeconfig,
    #[error("the cluster does not serve metrics.k8s.io; install metrics-server")]
    NoApi,
    #[error("the cluster has answered with the status {0}")]
    Refused(u16),
    #[error("the cluster does not answer")]
    Silent,
}

impl From<kube::Error> for LoadError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status.code),
            _ => Self::Silent,
        }
    }
}

/// Returns the load of the Nodes that are Ready and have metrics, by name.
pub async fn read(client: &Client) -> Result<BTreeMap<String, Load>, LoadError> {
    let kind = GroupVersionKind::gvk("metrics.k8s.io", "v1beta1", "NodeMetrics");
    let metrics = Api::<DynamicObject>::all_with(
        client.clone(),
        &ApiResource::from_gvk_with_plural(&kind, "nodes"),
    );
    let nodes = api(client.clone(), "v1", "Node", None);
    let all = ListParams::default();
    let both = tokio::time::timeout(
        TIMEOUT,
        futures::future::try_join(nodes.list(&all), metrics.list(&all)),
    )
    .await;
    let (nodes, metrics) = both
        .map_err(|_| LoadError::Silent)?
        .map_err(|error| match error {
            kube::Error::Api(status) if status.code == 404 => LoadError::NoApi,
            other => other.into(),
        })?;
    let load = |node: &DynamicObject| {
        let sample = metrics
            .iter()
            .find(|sample| sample.metadata.name == node.metadata.name)?;
        Some((
            node.name_any(),
            Load::of(&node.data["status"], &sample.data)?,
        ))
    };
    Ok(nodes.iter().filter_map(load).collect())
}

/// Makes a client from a kubeconfig Secret. Only what is in the kubeconfig itself is taken, so it
/// can neither run a program nor read a file of ours.
pub async fn connect(secret: Option<&Secret>) -> Option<Client> {
    let given = json!(Kubeconfig::from_yaml(&objects::text(secret?, "value")).ok()?);
    let context = &named_entry(&given, "contexts", &given["current-context"])?["context"];
    let cluster = only_keys(
        &named_entry(&given, "clusters", &context["cluster"])?["cluster"],
        ["server", "certificate-authority-data", "tls-server-name"],
    );
    let user = only_keys(
        &named_entry(&given, "users", &context["user"])?["user"],
        ["client-certificate-data", "client-key-data", "token"],
    );
    let safe = json!({
        "clusters": [{"name": "a", "cluster": cluster}],
        "users": [{"name": "a", "user": user}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "current-context": "a",
    });
    let mut config = Config::from_custom_kubeconfig(
        serde_json::from_value(safe).ok()?,
        &KubeConfigOptions::default(),
    )
    .await
    .ok()?;
    config.default_retry = false;
    config.proxy_url = None;
    config.try_into().ok()
}

/// Returns the entry of this name in one of a kubeconfig's lists.
fn named_entry<'a>(kubeconfig: &'a Value, list: &str, name: &Value) -> Option<&'a Value> {
    let entries = kubeconfig[list].as_array()?;
    entries.iter().find(|entry| entry["name"] == *name)
}

/// Returns a copy of the object that has no other keys.
fn only_keys(object: &Value, keys: [&str; 3]) -> Value {
    Value::from_iter(keys.map(|key| (key, object[key].clone())))
}

/// Parses a Kubernetes quantity that is not negative.
pub fn quantity(text: &str) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let power = |units: &[&str]| {
        units
            .iter()
            .zip(0..)
            .find(|(unit, _)| **unit == &text[number.len()..])
            .map(|(_, power)| power)
    };
    let decimal = power(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"])
        .map(|power| 1e3_f64.powi(power - 3));
    let scale = decimal
        .or(power(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map(|power| 1024_f64.powi(power)))?;
    Some(number.parse::<f64>().ok()? * scale).filter(|value| value.is_finite() && *value >= 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_every_unit() {
        for (text, value) in [
            ("250000000n", 0.25),
            ("1500m", 1.5),
            ("2", 2.0),
            ("3Ki", 3072.0),
            ("1e3", 1e3),
            ("1G", 1e9),
        ] {
            assert!(
                (quantity(text).unwrap() / value - 1.0).abs() < 1e-9,
                "{text}"
            );
        }
        assert_eq!(["", "Ki", "1x", "-1"].map(quantity), [None; 4]);
    }

    #[tokio::test]
    async fn a_kubeconfig_runs_no_program() {
        rustls::crypto::aws_lc_rs::default_provider()
            .install_default()
            .ok();
        let folder = tempfile::tempdir().unwrap();
        let mark = folder.path().join("ran");
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [mark]});
        let text = json!({
            "clusters": [{"name": "c", "cluster": {"server": "http://127.0.0.1:1"}}],
            "users": [{"name": "u", "user": {"exec": exec}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        });
        let secret = objects::secret(
            "s".into(),
            BTreeMap::new(),
            Default::default(),
            &[("value", &text.to_string())],
        );
        let client = connect(Some(&secret)).await.unwrap();
        assert!(matches!(read(&client).await, Err(LoadError::Silent)) && !mark.exists());
    }
}
