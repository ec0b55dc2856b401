//! The real vSphere, Metal3 and AWS providers, each beside a simulator of its platform on loopback.

use std::path::Path;
use std::process::Command;

use super::image::Image;
use super::manager::{self, Manager};
use super::{apply, daemon, keep_running, pki, wait_until_healthy};
use crate::builder;
use crate::cache::{self, Artifacts};
use crate::error::Result;
use crate::lab::{Lab, checkout};
use crate::settings::RealProvider;
use crate::system::files;

const VCENTER: &str = "127.0.0.1:16460";
const MOTO_PORT: &str = "16461";
/// The image that takes the place of kube-vip's.
const VIRTUAL_IP_IMAGE: &str = "lab.invalid/virtual-ip:lab";

/// With this gate, the provider clones no VM for an owner that it does not know, unless the VSphereCluster opts out.
const VSPHERE: [Manager; 1] = [Manager {
    name: "vsphere",
    namespace: "capv-system",
    account: "capv-manager",
    webhook_port: 16453,
    health_port: 16454,
    flags: &[
        "--feature-gates=NodeAntiAffinity=true",
        "--leader-elect=false",
    ],
    environment: &[("POD_NAMESPACE", "capv-system")],
}];

const METAL3: [Manager; 2] = [
    Manager {
        name: "metal3",
        namespace: "capm3-system",
        account: "capm3-manager",
        webhook_port: 16453,
        health_port: 16454,
        flags: &[],
        environment: &[],
    },
    Manager {
        name: "metal3-ipam",
        namespace: "metal3-ipam-system",
        account: "ipam-manager",
        webhook_port: 16455,
        health_port: 16456,
        flags: &[],
        environment: &[],
    },
];

/// Every service that the provider knows is at moto, and the SDK looks nowhere for credentials or a region.
const AWS: [Manager; 1] = [Manager {
    name: "aws",
    namespace: "capa-system",
    account: "capa-controller-manager",
    webhook_port: 16453,
    health_port: 16454,
    flags: &[
        "--feature-gates=EKS=false,MachinePool=false",
        "--service-endpoints=us-east-1:\
         ec2=http://127.0.0.1:16461,\
         eks=http://127.0.0.1:16461,\
         elasticloadbalancing=http://127.0.0.1:16461,\
         events=http://127.0.0.1:16461,\
         s3=http://127.0.0.1:16461,\
         secretsmanager=http://127.0.0.1:16461,\
         sqs=http://127.0.0.1:16461,\
         ssm=http://127.0.0.1:16461,\
         sts=http://127.0.0.1:16461,\
         tagging=http://127.0.0.1:16461",
    ],
    environment: &[
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:16461"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ACCESS_KEY_ID", "lab"),
        ("AWS_SECRET_ACCESS_KEY", "only-for-the-lab"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ],
}];

fn managers(provider: RealProvider) -> &'static [Manager] {
    match provider {
        RealProvider::Aws => &AWS,
        RealProvider::Metal3 => &METAL3,
        RealProvider::Vsphere => &VSPHERE,
    }
}

/// Applies the provider's CRDs, roles and webhooks.
pub(super) fn install(lab: &Lab, provider: RealProvider, artifacts: &Artifacts) -> Result<()> {
    let build = cache::real_provider(provider, artifacts)?;
    if provider == RealProvider::Metal3 {
        let crd = files::read(&build.join(cache::BARE_METAL_HOST_CRD))?;
        apply(lab, serde_saphyr::from_multiple(&crd).map_err(Box::new)?)?;
    }
    manager::install(lab, &build, managers(provider))
}

/// Starts the platform's simulator, and then the provider.
pub(super) fn start(lab: &Lab, provider: RealProvider, artifacts: &Artifacts) -> Result<()> {
    let build = cache::real_provider(provider, artifacts)?;
    match provider {
        RealProvider::Aws => start_moto(lab)?,
        RealProvider::Metal3 => start_bare_metal_operator(lab)?,
        RealProvider::Vsphere => start_vcenter(lab, &build)?,
    }
    manager::start(lab, &build, managers(provider))
}

/// Appends to a command the words that run `quorate-lab` for this lab.
fn with_lab_command(lab: &Lab, mut command: Command) -> Command {
    command
        .arg(lab.bin("quorate-lab"))
        .arg(format!("--name={}", lab.name()));
    command
}

fn start_vcenter(lab: &Lab, build: &Path) -> Result<()> {
    builder::build(lab)?;
    let program = build.join("virtual-ip");
    Image::of_program(VIRTUAL_IP_IMAGE, &program, Path::new("/virtual-ip"))?
        .load_on_new_nodes(lab)?;

    let mut vcenter = lab.netns().enter();
    vcenter
        .arg(build.join("vcenter"))
        .args(["-listen", VCENTER, "-certificate"])
        .arg(lab.path(pki::SERVING_CERT))
        .arg("-key")
        .arg(lab.path(pki::SERVING_KEY));
    let daemon = keep_running(lab, "vcenter", &with_lab_command(lab, vcenter))?;
    wait_until_healthy(lab, &daemon, &format!("https://{VCENTER}/about"))
}

fn start_bare_metal_operator(lab: &Lab) -> Result<()> {
    builder::build(lab)?;
    let mut operator = with_lab_command(lab, lab.netns().enter());
    operator
        .arg("bare-metal-operator")
        .env("KUBECONFIG", lab.kubeconfig(pki::ADMIN));
    let daemon = daemon(lab, "bare-metal-operator")?;
    let version = files::sha256_of(&lab.bin("quorate-lab"))?;
    if !daemon.is_current(&operator, &version) {
        daemon.restart(&operator, &version)?;
    }
    Ok(())
}

fn start_moto(lab: &Lab) -> Result<()> {
    let python = cache::moto()?;
    // Tests ask moto through this interpreter's boto3.
    let wrapper = format!("#!/bin/sh\nexec '{}' \"$@\"\n", python.display());
    files::write_program(&lab.bin("moto-python"), &wrapper)?;

    let mut moto = lab.netns().enter();
    moto.arg(python)
        .arg(checkout().join("lab/tools/aws/server.py"))
        .args(["--host", "127.0.0.1", "--port", MOTO_PORT])
        .env(
            "MOTO_AMIS_PATH",
            checkout().join("lab/tools/aws/images.json"),
        )
        .env("AWS_EC2_METADATA_DISABLED", "true");
    let daemon = keep_running(lab, "moto", &moto)?;
    wait_until_healthy(
        lab,
        &daemon,
        &format!("http://127.0.0.1:{MOTO_PORT}/moto-api/"),
    )
}
