//! A PoolCluster has nothing to make. It tells Cluster API the failure domains.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use crate::api::capi::{self, FailureDomain};
use crate::api::condition::{Cause, Condition, Conditions, Severity};
use crate::api::pool::{PoolCluster, PoolHost};
use crate::api::reason::Reason;
use crate::controllers::driver::{self, Conclusion, Context, Controller, Reconciled};
use crate::controllers::{Error, Next};
use crate::objects::Namespace;

const MANAGED_BY_ANNOTATION: &str = "cluster.x-k8s.io/managed-by";
/// The most failure domains that a Cluster takes.
const MAX_DOMAINS: usize = 100;

pub async fn reconcile(namespace: &Namespace, name: &str) -> Result<Next, Error> {
    driver::reconcile(Pass, namespace, name, Timestamp::now()).await
}

impl Reconciled for PoolCluster {
    const WARNINGS_AS_EVENTS: &'static [&'static str] = &[];

    fn conditions(status: &Self::Status) -> &[Condition] {
        &status.conditions
    }

    fn conditions_mut(status: &mut Self::Status) -> &mut Vec<Condition> {
        &mut status.conditions
    }

    fn is_ignored(&self) -> bool {
        self.annotations().contains_key(MANAGED_BY_ANNOTATION)
    }

    fn cluster_name(&self) -> Option<&str> {
        capi::owner(self, "Cluster")
    }
}

struct Pass;

impl Controller for Pass {
    type Object = PoolCluster;

    async fn reconcile(
        &mut self,
        context: Context<'_, PoolCluster>,
    ) -> Result<Conclusion<PoolCluster>, Error> {
        let hosts = context.namespace.objects::<PoolHost>().list(&[]).await?;
        let mut status = context.object.status.clone().unwrap_or_default();
        status.failure_domains = failure_domains(context.object, &hosts);
        let mut conditions = Conditions::new(&mut status.conditions, context.now);
        conditions.set_paused(false);
        if context.cluster.is_some() {
            conditions.set("Ready", None);
            status.initialization.provisioned = true;
        } else {
            let message = "No Cluster has this as its infrastructureRef.";
            let cause = Cause::new(Severity::Info, Reason::WaitingForCluster, message);
            conditions.set("Ready", Some(cause));
        }
        Ok(Conclusion::new(status, None))
    }
}

/// Returns the failure domains that the spec lists, or else those of the hosts.
fn failure_domains(object: &PoolCluster, hosts: &[PoolHost]) -> Option<Vec<FailureDomain>> {
    let names: BTreeSet<_> = match &object.spec.failure_domains {
        Some(names) => names
            .iter()
            .map(|name| name.trim())
            .filter(|name| !name.is_empty())
            .collect(),
        None => hosts.iter().filter_map(PoolHost::failure_domain).collect(),
    };
    if names.is_empty() {
        return None;
    }
    let domains = names.iter().take(MAX_DOMAINS).map(|name| FailureDomain {
        name: name.to_string(),
        control_plane: true,
    });
    Some(domains.collect())
}
