//! The templates of the providers that the lab cannot run, against those providers' CRDs.

use crate::install::Dist;
use crate::support::{TestNamespace, run};

#[test]
fn the_providers_crds_accept_their_templates() {
    let advice = "set PROVIDER_CRDS to a folder with the providers' CRDs: see docs/providers.md";
    let folder = std::env::var("PROVIDER_CRDS").expect(advice);
    run(
        "kubectl",
        &[
            "apply",
            "--server-side",
            "--recursive",
            "--filename",
            &folder,
        ],
    );
    run(
        "kubectl",
        &[
            "wait",
            "--for=condition=Established",
            "--timeout=120s",
            "crd",
            "--all",
        ],
    );

    let namespace = TestNamespace::new("dry-run");
    let dist = Dist::new();
    for flavor in ["azure", "docker", "hetzner", "openstack", "proxmox"] {
        let manifest = dist.cluster_with_any_values(&namespace, flavor);
        let apply = [
            "apply",
            "--dry-run=server",
            "--validate=strict",
            "--filename=-",
        ];
        if let Err(error) = namespace.try_kubectl(&apply, &manifest) {
            panic!("{flavor}: {error}");
        }
    }
}
