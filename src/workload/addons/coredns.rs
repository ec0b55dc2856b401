//! CoreDNS. People tune its Corefile, replicas and resources, so those are written only once.

use serde_json::{Value, json};

use super::{AddonObject, SYSTEM, account, config_map, role};
use crate::api::control_plane::addons::CoreDns;
use crate::api::non_blank;
use crate::kubeadm::Config;

pub fn objects(config: &Config, settings: &CoreDns) -> Vec<AddonObject> {
    let labels = json!({"k8s-app": "kube-dns"});
    let ports = [
        ("dns", 53, "UDP"),
        ("dns-tcp", 53, "TCP"),
        ("metrics", 9153, "TCP"),
    ];
    let ports = |key: &str| {
        ports.map(|(name, port, protocol)| json!({"name": name, key: port, "protocol": protocol}))
    };
    let probe = |path, port| json!({"path": path, "port": port});
    let image = image(config, settings);
    let container = json!({
        "name": "coredns",
        "image": image,
        "args": ["-conf", "/etc/coredns/Corefile"],
        "ports": ports("containerPort"),
        "volumeMounts": [{"name": "config-volume", "mountPath": "/etc/coredns", "readOnly": true}],
        "resources": {"requests": {"cpu": "100m", "memory": "70Mi"}, "limits": {"memory": "170Mi"}},
        "livenessProbe": {"httpGet": probe("/health", 8080), "initialDelaySeconds": 60, "timeoutSeconds": 5, "failureThreshold": 5},
        "readinessProbe": {"httpGet": probe("/ready", 8181)},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"add": ["NET_BIND_SERVICE"], "drop": ["ALL"]},
        },
    });
    let anti_affinity =
        json!({"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"});
    let pod = json!({
        "containers": [container],
        "volumes": [{"name": "config-volume", "configMap": {"name": "coredns"}}],
        "serviceAccountName": "coredns",
        "priorityClassName": "system-cluster-critical",
        "dnsPolicy": "Default",
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [
            {"key": "CriticalAddonsOnly", "operator": "Exists"},
            {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"},
        ],
        "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": anti_affinity}]}},
    });
    let deployment = json!({
        "metadata": {"labels": labels},
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": labels},
            "strategy": {"rollingUpdate": {"maxUnavailable": 1}},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    });
    let service = json!({
        "metadata": {
            "labels": {"k8s-app": "kube-dns", "kubernetes.io/cluster-service": "true", "kubernetes.io/name": "CoreDNS"},
            "annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "9153"},
        },
        "spec": {"selector": labels, "clusterIP": config.network.dns, "ports": ports("port")},
    });
    let watch = |group: &str, resources: &[&str]| -> Value {
        json!({"apiGroups": [group], "resources": resources, "verbs": ["list", "watch"]})
    };
    let rules = [
        watch("", &["endpoints", "services", "pods", "namespaces"]),
        watch("discovery.k8s.io", &["endpointslices"]),
    ];

    let mut objects = Vec::from(account("coredns", "system:coredns", "system:coredns"));
    objects.extend([
        role(None, "system:coredns", json!(rules)),
        config_map(SYSTEM, "coredns").initially(json!({"data": {"Corefile": corefile(&config.network.domain)}})),
        AddonObject::new("v1", "Service", SYSTEM, "kube-dns").initially(service),
        AddonObject::new("apps/v1", "Deployment", SYSTEM, "coredns")
            .kept(json!({"spec": {"template": {"spec": {"containers": [{"name": "coredns", "image": image}]}}}}))
            .initially(deployment),
    ]);
    objects
}

/// Returns the image to run. Only Kubernetes' own registry has the image in a folder.
fn image(config: &Config, settings: &CoreDns) -> String {
    let repository = non_blank(&settings.image_repository)
        .unwrap_or(config.image_repository())
        .trim_end_matches('/');
    let folder = if repository == "registry.k8s.io" {
        "/coredns"
    } else {
        ""
    };
    let default_tag = config.version.kubeadm().core_dns;
    format!(
        "{repository}{folder}/coredns:{}",
        non_blank(&settings.image_tag).unwrap_or(default_tag)
    )
}

fn corefile(domain: &str) -> String {
    let plugins: [(&str, &[&str]); 10] = [
        ("errors", &[]),
        ("health", &["lameduck 5s"]),
        ("ready", &[]),
        (
            &format!("kubernetes {domain} in-addr.arpa ip6.arpa"),
            &[
                "pods insecure",
                "fallthrough in-addr.arpa ip6.arpa",
                "ttl 30",
            ],
        ),
        ("prometheus :9153", &[]),
        ("forward . /etc/resolv.conf", &["max_concurrent 1000"]),
        (
            "cache 30",
            &[
                &format!("disable success {domain}"),
                &format!("disable denial {domain}"),
            ],
        ),
        ("loop", &[]),
        ("reload", &[]),
        ("loadbalance", &[]),
    ];
    let entry = |(plugin, options): (&str, &[&str])| match options {
        [] => format!("    {plugin}\n"),
        _ => format!(
            "    {plugin} {{\n        {}\n    }}\n",
            options.join("\n        ")
        ),
    };
    format!(".:53 {{\n{}}}\n", plugins.map(entry).concat())
}
