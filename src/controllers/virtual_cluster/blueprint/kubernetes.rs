//! What has been removed from kube-apiserver and kube-controller-manager, or become required. Each rule has the first minor
//! that it holds for.

use ipnet::IpNet;
use k8s_openapi::api::core::v1::Container;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Component, Invalid, Release, Role, flags};
use crate::controllers::virtual_cluster::report::Topic;

pub const SERVICE_RANGE: &str = "service-cluster-ip-range";
/// The issuer is in every token, so it must not depend on anything that may change.
const ISSUER: &str = "https://kubernetes.default.svc";
const INSECURE_PORT: i32 = 10252;
const SECURE_PORT: i32 = 10257;

/// The removed flags, by role and minor. Without a role, a rule is for both programs.
const REMOVED: [(Option<Role>, u32, &str); 6] = [
    (Some(Role::ApiServer), 22, "kubelet-https"),
    (
        Some(Role::ApiServer),
        24,
        "insecure-bind-address insecure-port",
    ),
    (None, 24, "address port"),
    (
        None,
        26,
        "add-dir-header alsologtostderr log-backtrace-at log-dir log-file log-file-max-size logtostderr one-output \
         skip-headers skip-log-headers stderrthreshold",
    ),
    (
        Some(Role::ControllerManager),
        27,
        "enable-taint-manager pod-eviction-timeout",
    ),
    (
        Some(Role::ControllerManager),
        37,
        "concurrent-service-syncs",
    ),
];

const RENAMED: [(Role, u32, &str, &str); 2] = [
    (
        Role::ApiServer,
        25,
        "service-account-api-audiences",
        "api-audiences",
    ),
    (
        Role::ControllerManager,
        25,
        "experimental-cluster-signing-duration",
        "cluster-signing-duration",
    ),
];

/// An API server's Service ranges and its prefix in etcd, each empty if it is not given. A shell hides both.
pub fn range_and_prefix(server: &Container) -> Option<[&str; 2]> {
    if flags::runs_in_shell(server) {
        return None;
    }
    Some([SERVICE_RANGE, "etcd-prefix"].map(|name| flags::get(server, name).unwrap_or_default()))
}

pub fn adapt_api_server(
    server: &mut Component,
    etcd: &Component,
    services: &[IpNet],
) -> Result<(), Invalid> {
    let release = server.release();
    if !server.shows_flags() {
        return Ok(());
    }
    adapt_flags(server, release, services);
    list_members(server, etcd);
    if release.since(17) {
        drop_bare_wildcards(server);
    }
    if release.since(20) {
        sign_tokens(server)?;
    }
    if release.since(24) {
        if !flags::take(&mut server.program, "apiserver-count").is_empty() {
            server.note(
                Topic::Translated,
                "dropped --apiserver-count, which Kubernetes 1.24 deprecated",
            );
        }
        if flags::get(&server.program, "endpoint-reconciler-type") == Some("master-count") {
            flags::take(&mut server.program, "endpoint-reconciler-type");
            let text =
                "dropped --endpoint-reconciler-type=master-count, which Kubernetes 1.24 deprecated";
            server.note(Topic::Translated, text);
        }
    }
    Ok(())
}

pub fn adapt_controller_manager(manager: &mut Component, services: &[IpNet]) {
    let release = manager.release();
    if release.since(22) {
        secure_probes(manager);
    }
    if manager.shows_flags() {
        adapt_flags(manager, release, services);
        if release.since(22) {
            delegate_auth(manager);
        }
    }
}

/// Points delegated authentication and authorization at the tenant's API. By default the controller manager
/// would ask the cluster that its pod runs in, where it has no rights, and so fail to start.
fn delegate_auth(manager: &mut Component) {
    let Some(file) = flags::get(&manager.program, "kubeconfig").map(String::from) else {
        return;
    };
    for name in ["authentication-kubeconfig", "authorization-kubeconfig"] {
        if flags::get(&manager.program, name).is_none() {
            flags::set(&mut manager.program, name, &file);
            manager.note(
                Topic::Translated,
                format!("added --{name}={file}, for the secure port"),
            );
        }
    }
}

fn adapt_flags(component: &mut Component, release: Release, services: &[IpNet]) {
    for (role, minor, names) in REMOVED {
        let holds = role.is_none_or(|role| role == component.role) && release.since(minor);
        for name in names.split(' ') {
            if holds && !flags::take(&mut component.program, name).is_empty() {
                component.note(
                    Topic::Translated,
                    format!("dropped --{name}, which Kubernetes 1.{minor} removed"),
                );
            }
        }
    }
    for (role, minor, old, new) in RENAMED {
        if role == component.role
            && release.since(minor)
            && let Some(value) = flags::take(&mut component.program, old).pop()
        {
            if flags::get(&component.program, new).is_none() {
                flags::set(&mut component.program, new, &value);
            }
            component.note(Topic::Translated, format!("--{old} is now --{new}"));
        }
    }
    let ranges = services
        .iter()
        .map(IpNet::to_string)
        .collect::<Vec<_>>()
        .join(",");
    if !ranges.is_empty() && flags::set(&mut component.program, SERVICE_RANGE, &ranges).is_some() {
        component.note(
            Topic::Translated,
            format!("--{SERVICE_RANGE} is now {ranges}, from spec.serviceCidr"),
        );
    }
}

/// An API server that knows only the first of several members is down whenever that one is.
fn list_members(server: &mut Component, etcd: &Component) {
    let urls: Vec<_> = etcd
        .pods()
        .iter()
        .map(|pod| format!("https://{pod}.{}:2379", etcd.service_name()))
        .collect();
    if flags::get(&server.program, "etcd-servers") == urls.first().map(String::as_str)
        && flags::set(&mut server.program, "etcd-servers", &urls.join(",")).is_some()
    {
        server.note(Topic::Translated, "--etcd-servers now lists every member");
    }
}

/// `api/all` without a value did nothing, and is now refused. With `=true` it would turn the alpha APIs on.
fn drop_bare_wildcards(server: &mut Component) {
    let mut trial = server.program.clone();
    let settings = flags::take(&mut trial, "runtime-config").join(",");
    let is_bare =
        |setting: &&str| ["api/all", "api/ga", "api/beta", "api/alpha"].contains(&setting.trim());
    let (bare, rest): (Vec<_>, Vec<_>) = settings.split(',').partition(is_bare);
    if !bare.is_empty() {
        if !rest.is_empty() {
            flags::set(&mut trial, "runtime-config", &rest.join(","));
        }
        server.program = trial;
        server.note(
            Topic::Translated,
            format!(
                "dropped {} from --runtime-config, as it has no value",
                bare.join(",")
            ),
        );
    }
}

fn sign_tokens(server: &mut Component) -> Result<(), Invalid> {
    // The Secret has the private key beside the public one, and either verifies.
    let key = flags::get(&server.program, "service-account-key-file").map(|file| {
        file.strip_suffix("tls.crt")
            .map_or(file.into(), |folder| format!("{folder}tls.key"))
    });
    for (name, value) in [
        ("service-account-issuer", Some(ISSUER.into())),
        ("service-account-signing-key-file", key),
    ] {
        if flags::get(&server.program, name).is_none() {
            let problem = "lacks --service-account-key-file, which Kubernetes requires from 1.20";
            let value = value.ok_or_else(|| {
                server.invalid("statefulset.spec.template.spec.containers[0]", problem)
            })?;
            flags::set(&mut server.program, name, &value);
            server.note(
                Topic::Translated,
                format!("added --{name}={value}, which Kubernetes requires from 1.20"),
            );
        }
    }
    Ok(())
}

/// The controller manager no longer serves plain HTTP.
fn secure_probes(manager: &mut Component) {
    let program = &mut manager.program;
    let port = |flag, default| {
        flags::get(program, flag)
            .and_then(|value| value.parse().ok())
            .unwrap_or(default)
    };
    let old = port("port", INSECURE_PORT);
    let new = port("secure-port", SECURE_PORT);
    let named = program
        .ports
        .iter()
        .flatten()
        .filter(|port| port.container_port == old)
        .filter_map(|port| port.name.clone());
    let old_ports: Vec<_> = named
        .map(IntOrString::String)
        .chain([IntOrString::Int(old)])
        .collect();
    let probes = [
        ("livenessProbe", &mut program.liveness_probe),
        ("readinessProbe", &mut program.readiness_probe),
        ("startupProbe", &mut program.startup_probe),
    ];
    let mut moved = Vec::new();
    for (name, probe) in probes {
        let Some(probe) = probe else {
            continue;
        };
        if let Some(request) = &mut probe.http_get
            && old_ports.contains(&request.port)
        {
            request.port = IntOrString::Int(new);
            request.scheme = Some("HTTPS".into());
            moved.push(name);
        } else if let Some(socket) = &mut probe.tcp_socket
            && old_ports.contains(&socket.port)
        {
            socket.port = IntOrString::Int(new);
            moved.push(name);
        }
    }
    for name in moved {
        manager.note(
            Topic::Translated,
            format!("{name} now goes to the secure port {new}, since {old} is closed"),
        );
    }
}
