//! A stand-in for Metal3's bare-metal operator and Ironic. It inspects each BareMetalHost, boots a host for one that
//! has been given an image, and removes that host when the image is taken away.

use std::net::Ipv4Addr;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::guest::{self, Guest};
use crate::error::{Error, Result};
use crate::lab::Lab;
use crate::provider::blocking;

const POLL: Duration = Duration::from_millis(500);

struct Operator {
    lab: Lab,
    client: Client,
    resource: ApiResource,
}

pub async fn serve(lab: Lab) -> Result<()> {
    let kind = GroupVersionKind::gvk("metal3.io", "v1alpha1", "BareMetalHost");
    let operator = Operator {
        lab,
        client: Client::try_default().await?,
        resource: ApiResource::from_gvk(&kind),
    };
    let all = Api::<DynamicObject>::all_with(operator.client.clone(), &operator.resource);
    loop {
        tokio::time::sleep(POLL).await;
        let servers = match all.list(&Default::default()).await {
            Ok(servers) => servers,
            Err(error) => {
                tracing::warn!(%error, "cannot list BareMetalHosts");
                continue;
            }
        };
        for server in servers {
            if let Err(error) = operator.reconcile(&server).await {
                tracing::warn!(name = server.name_any(), %error, "will retry");
            }
        }
    }
}

impl Operator {
    async fn reconcile(&self, server: &DynamicObject) -> Result<()> {
        let lab = self.lab.clone();
        let has_image = !server.data["spec"]["image"].is_null();
        let state = server.data["status"]["provisioning"]["state"].as_str();
        let status = match (state, has_image) {
            (None, _) => inspection(server)?,
            (Some("available"), true) if server.data["spec"]["online"] == true => {
                let guest = self.guest(server).await?;
                let address = blocking(move || guest.boot(&lab)).await?;
                tracing::info!(name = server.name_any(), %address, "provisioned");
                json!({"provisioning": {"state": "provisioned"}, "poweredOn": true})
            }
            (Some("provisioned"), false) => {
                let id = server.uid().unwrap_or_default();
                blocking(move || guest::remove(&lab, &id)).await?;
                tracing::info!(name = server.name_any(), "deprovisioned");
                json!({"provisioning": {"state": "available"}, "poweredOn": false})
            }
            _ => return Ok(()),
        };
        let namespace = server.namespace().unwrap_or_default();
        let patch = Patch::Merge(json!({"status": status}));
        Api::<DynamicObject>::namespaced_with(self.client.clone(), &namespace, &self.resource)
            .patch_status(&server.name_any(), &Default::default(), &patch)
            .await?;
        Ok(())
    }

    /// Returns what Ironic would write to the server's config drive.
    async fn guest(&self, server: &DynamicObject) -> Result<Guest> {
        let name = server.name_any();
        let id = server.uid().unwrap_or_default();
        let mut meta_data =
            json!({"instance-id": id, "uuid": id, "name": name, "local-hostname": name});
        if let Some(text) = self.secret(server, "metaData").await?
            && let Value::Object(fields) = parse(&text)?
        {
            for (key, value) in fields {
                meta_data[key] = value;
            }
        }
        let address = match self.secret(server, "networkData").await? {
            Some(text) => static_address(&parse(&text)?),
            None => None,
        };
        let lacks = |field: &str| Error::BareMetalHostLacks(field.into());
        let machine = server.data["spec"]["consumerRef"]["name"].as_str();
        let user_data = self.secret(server, "userData").await?;
        Ok(Guest {
            id,
            machine: machine.ok_or_else(|| lacks("spec.consumerRef"))?.into(),
            address: Some(address.unwrap_or(leased_address(server)?)),
            user_data: user_data.ok_or_else(|| lacks("spec.userData"))?,
            meta_data: meta_data.to_string(),
        })
    }

    /// Returns the text of the Secret that a field of the server's spec names. Its key is the field's name, or `value`.
    async fn secret(&self, server: &DynamicObject, field: &str) -> Result<Option<String>> {
        let Some(name) = server.data["spec"][field]["name"].as_str() else {
            return Ok(None);
        };
        let namespace = server.namespace().unwrap_or_default();
        let secrets = Api::<Secret>::namespaced(self.client.clone(), &namespace);
        let data = secrets.get(name).await?.data.unwrap_or_default();
        match data.get(field).or(data.get("value")) {
            Some(bytes) => Ok(Some(String::from_utf8_lossy(&bytes.0).into_owned())),
            None => Err(Error::NoUserData(name.into())),
        }
    }
}

fn parse(yaml: &str) -> Result<Value> {
    Ok(serde_saphyr::from_str(yaml).map_err(Box::new)?)
}

fn static_address(network_data: &Value) -> Option<Ipv4Addr> {
    let mut networks = network_data["networks"].as_array()?.iter();
    networks.find_map(|network| network["ip_address"].as_str()?.parse().ok())
}

/// Returns the address that DHCP gives the server. It ends in the last byte of the server's MAC address.
fn leased_address(server: &DynamicObject) -> Result<Ipv4Addr> {
    let mac = server.data["spec"]["bootMACAddress"].as_str();
    let last = mac.and_then(|mac| u8::from_str_radix(mac.rsplit(':').next()?, 16).ok());
    let last = last.ok_or_else(|| Error::BareMetalHostLacks("spec.bootMACAddress".into()))?;
    Ok(Ipv4Addr::new(10, 77, 200, last))
}

/// Returns the status of a server that has just been inspected.
fn inspection(server: &DynamicObject) -> Result<Value> {
    let mac = &server.data["spec"]["bootMACAddress"];
    let interface = json!({"name": "eth0", "mac": mac, "ip": leased_address(server)?});
    Ok(json!({
        "hardware": {"hostname": server.name_any(), "nics": [interface]},
        "provisioning": {"state": "available", "ID": server.uid()},
        "operationalStatus": "OK",
        "hardwareProfile": "unknown",
        "errorCount": 0,
        "errorMessage": "",
        "poweredOn": false,
    }))
}
