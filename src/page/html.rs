//! The page's markup. maud escapes every value, so what users and hosts have written stays text.
//! No I/O.

use std::fmt::Display;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use maud::{DOCTYPE, Markup, html};

use super::overview::Overview;
use crate::api::pool::{Phase, PoolAutoscaler, PoolHost, condition};
use crate::summary::{Kind, Member, Summary};

const HOUR_SECONDS: i64 = 3600;
const DAY_SECONDS: i64 = 24 * HOUR_SECONDS;
/// At the usual lifetimes, a certificate that is this close to its expiry has missed its renewal.
const EXPIRY_WARNING_SECONDS: i64 = 30 * DAY_SECONDS;

/// Returns the whole document. `page.js` replaces `main`, and writes into `#link`.
pub fn page(overview: &Overview, now: Timestamp) -> String {
    let clusters = &overview.clusters;
    let ready = clusters
        .iter()
        .filter(|cluster| cluster.is_fully_ready())
        .count();
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width,initial-scale=1";
                title { "Quorate" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="page.css";
                script src="page.js" defer {}
            }
            body {
                header {
                    h1 { "Quorate" }
                    span { (overview.namespace.as_deref().unwrap_or("all namespaces")) }
                    span id="link" role="status" {}
                }
                main {
                    @for warning in &overview.warnings {
                        p class="note bad" { (warning) }
                    }
                    h2 { "Clusters " small { (ready) " of " (clusters.len()) " ready" } }
                    div class="cards" {
                        @for cluster in clusters { (cluster_card(cluster, now)) }
                    }
                    @if !overview.hosts.is_empty() || !overview.autoscalers.is_empty() {
                        (pool_section(overview))
                    }
                }
            }
        }
    };
    document.into_string()
}

fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("–".into(), |value| value.to_string())
}

/// Returns a badge. `color` is the class `good`, `warn` or `bad`, or empty.
fn badge(color: &str, text: &str) -> Markup {
    html! { span class={ "badge " (color) } { (text) } }
}

fn note(message: Option<&str>) -> Markup {
    html! {
        @if let Some(message) = message { p class="note" { (message) } }
    }
}

/// Returns one entry of a card's description list.
fn definition(title: &str, color: &str, value: impl maud::Render) -> Markup {
    html! { div { dt { (title) } dd class=(color) { (value) } } }
}

/// Returns a time as, for example, "in 3 days" or "5 min ago".
fn relative_time(time: &Option<Time>, now: Timestamp) -> Markup {
    let Some(Time(time)) = time else {
        return html! { "–" };
    };
    let ahead = time.as_second() - now.as_second();
    let span = match ahead.abs() {
        seconds if seconds < 2 * HOUR_SECONDS => format!("{} min", seconds / 60),
        seconds if seconds < 2 * DAY_SECONDS => format!("{} h", seconds / HOUR_SECONDS),
        seconds => format!("{} days", seconds / DAY_SECONDS),
    };
    let text = if ahead > 0 {
        format!("in {span}")
    } else {
        format!("{span} ago")
    };
    let exact = time.to_string();
    html! { time datetime=(exact) title=(exact) { (text) } }
}

fn cluster_badge(cluster: &Summary) -> Markup {
    if cluster.paused {
        return badge("warn", "Paused");
    }
    let color = if cluster.is_fully_ready() {
        "good"
    } else if cluster.quorum_margin.is_some_and(|margin| margin < 0) {
        "bad"
    } else {
        "warn"
    };
    badge(color, cluster.state())
}

fn quorum_margin(margin: Option<i64>) -> Markup {
    let title = "Quorum margin";
    match margin {
        None => definition(title, "", "–"),
        Some(..0) => definition(title, "bad", "lost"),
        Some(0) => definition(title, "warn", "0 may fail"),
        Some(margin) => definition(title, "", format!("{margin} may fail")),
    }
}

fn cluster_card(cluster: &Summary, now: Timestamp) -> Markup {
    let desired = cluster.replicas.desired.unwrap_or_default();
    let ready = cluster.replicas.ready.unwrap_or_default();
    let up_to_date = cluster.replicas.up_to_date.unwrap_or_default();
    let rollout = html! {
        (up_to_date) " of " (desired) progress value=(up_to_date) max=(desired.max(1)) {}
    };
    let version = match &cluster.kubernetes_version {
        Some(version) if cluster.kind != Kind::EtcdadmCluster => Some(version),
        _ => cluster.etcd_version.as_ref(),
    };
    let expiry = &cluster.certificate_expiry;
    let expires_soon = expiry
        .as_ref()
        .is_some_and(|time| time.0.as_second() - now.as_second() < EXPIRY_WARNING_SECONDS);
    let expiry_color = if expires_soon { "bad" } else { "" };
    let backup_problem = cluster.backup_problem.as_deref();
    let backup_color = if backup_problem.is_some() { "bad" } else { "" };
    html! {
        article {
            h3 { (cluster.cluster.as_ref().unwrap_or(&cluster.name)) " " (cluster_badge(cluster)) }
            p class="kind" { (cluster.kind.to_string()) " " (cluster.namespace) "/" (cluster.name) }
            (note(cluster.state_message()))
            @for rotation in &cluster.rotations { (note(Some(rotation))) }
            (note(backup_problem))
            dl {
                (definition("Ready", "", format!("{ready} of {desired}")))
                (quorum_margin(cluster.quorum_margin))
                (definition("Version", "", or_dash(version)))
                (definition("Up to date", "", rollout))
                (definition("Certificates expire", expiry_color, relative_time(expiry, now)))
                (definition("Last backup", backup_color, relative_time(&cluster.last_backup, now)))
                @if let Some(range) = cluster.restorable.clone() {
                    (definition("Restorable", backup_color, html! {
                        "from " (relative_time(&Some(range.from), now)) " until " (relative_time(&Some(range.until), now))
                    }))
                }
            }
            ul class="members" {
                @for member in &cluster.members { (member_item(member)) }
            }
        }
    }
}

fn member_item(member: &Member) -> Markup {
    let mut problems = Vec::new();
    if !member.healthy {
        problems.extend(member.message.clone());
    }
    for alarm in &member.alarms {
        problems.push(format!("alarm {alarm}"));
    }
    let problems = problems.join(", ");
    let is_up = member.healthy && member.alarms.is_empty();
    let class = if is_up { "up" } else { "down" };
    html! {
        li class=(class) {
            b { (member.display_name()) }
            " " span class={ "role " (member.role) } { (member.role) }
            " " span class="size" {
                (or_dash(member.version.as_ref())) " · " (or_dash(member.database_size.as_ref()))
            }
            @if !problems.is_empty() { (note(Some(&problems))) }
        }
    }
}

fn pool_section(overview: &Overview) -> Markup {
    let free = overview.hosts.iter().filter(|host| host.is_free()).count();
    let titles = [
        "Host",
        "State",
        "Held by",
        "Address",
        "Failure domain",
        "Size",
        "System",
    ];
    html! {
        h2 { "Pool " small { (free) " of " (overview.hosts.len()) " hosts free" } }
        div class="cards" {
            @for autoscaler in &overview.autoscalers { (autoscaler_card(autoscaler)) }
        }
        table class="hosts" {
            thead { tr { @for title in titles { th { (title) } } } }
            @for host in &overview.hosts { (host_rows(host)) }
        }
    }
}

fn autoscaler_card(autoscaler: &PoolAutoscaler) -> Markup {
    let spec = &autoscaler.spec;
    let status = autoscaler.status.clone().unwrap_or_default();
    let not_ready = condition(&status.conditions, "Ready").filter(|ready| !ready.is_true());
    let state = match not_ready {
        Some(ready) => badge("warn", &or_dash(ready.reason.as_ref())),
        None => badge("good", "Watching"),
    };
    let [(cpu_min, cpu_max), (memory_min, memory_max)] = spec.thresholds();
    html! {
        article {
            h3 { (spec.machine_deployment) " " (state) }
            p class="kind" {
                "PoolAutoscaler " (or_dash(autoscaler.namespace())) "/" (autoscaler.name_any())
                " · " (or_dash(status.replicas)) " Machines, from " (spec.min_replicas())
                " to " (spec.max_replicas)
            }
            (note(not_ready.and_then(|ready| ready.message.as_deref())))
            (gauge("CPU", status.cpu_percent, cpu_min, cpu_max))
            (gauge("Memory", status.memory_percent, memory_min, memory_max))
        }
    }
}

/// Returns a bar for a load, with marks at the percentages between which nothing is scaled.
fn gauge(title: &str, used: Option<i32>, min: i32, max: i32) -> Markup {
    let reading = used.map_or("no metrics".into(), percent);
    let label = format!("{title}: {reading}, between {min}% and {max}% is steady");
    let bar_class = if used > Some(max) { "over" } else { "used" };
    let bar_width = percent(used.unwrap_or_default().clamp(0, 100));
    let min_x = percent(min);
    let max_x = percent(max);
    html! {
        div class="gauge" {
            span { (title) }
            b { (reading) }
            svg role="img" aria-label=(label) {
                rect class="track" y="19" width="100%" height="12" rx="3" {}
                rect class=(bar_class) y="19" width=(bar_width) height="12" rx="3" {}
                line x1=(min_x) x2=(min_x) y1="19" y2="36" {}
                line x1=(max_x) x2=(max_x) y1="14" y2="31" {}
                // One label is below the bar and one above, so that they never overlap.
                text x=(min_x) y="48" text-anchor=(text_anchor(min)) { "min " (min_x) }
                text x=(max_x) y="11" text-anchor=(text_anchor(max)) { "max " (max_x) }
            }
        }
    }
}

fn percent(value: i32) -> String {
    format!("{value}%")
}

/// Returns the alignment that keeps a label at this percentage inside the gauge.
fn text_anchor(percent: i32) -> &'static str {
    match percent {
        ..12 => "start",
        12..89 => "middle",
        _ => "end",
    }
}

fn host_badge(host: &PoolHost) -> Markup {
    match (host.phase(), host.not_ready_condition()) {
        (None, _) => badge("", "Probing"),
        (Some(Phase::Wiping), _) => badge("warn", "Wiping"),
        (_, Some(problem)) => badge("bad", &or_dash(problem.reason.as_ref())),
        (Some(Phase::Free), None) => badge("good", "Free"),
        _ => badge("", "Claimed"),
    }
}

/// Returns a host's row, and a second row with the message if the host has a problem.
fn host_rows(host: &PoolHost) -> Markup {
    let holder = host.spec.claim.as_ref().map(|claim| &claim.machine);
    let size = host
        .facts()
        .map(|facts| format!("{} CPUs, {}", facts.cpus, facts.memory));
    let system = host.facts().map(|facts| &facts.system);
    html! {
        tbody {
            tr {
                th { (host.name_any()) " " small { (or_dash(host.namespace())) } }
                td { (host_badge(host)) }
                td data-title="Held by" { (or_dash(holder)) }
                td data-title="Address" { (host.spec.address) }
                td data-title="Failure domain" { (or_dash(host.failure_domain())) }
                td data-title="Size" { (or_dash(size)) }
                td data-title="System" { (or_dash(system)) }
            }
            @if let Some(problem) = host.not_ready_condition() {
                tr { td colspan="7" { (note(problem.message.as_deref())) } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn what_users_and_hosts_have_written_stays_text() {
        let evil = "\"><script>&";
        let ready = json!([{"type": "Ready", "status": "False", "reason": evil, "message": evil}]);
        let member = json!({"id": evil, "machine": evil, "peerURL": "", "leader": false, "learner": false, "healthy": false, "message": evil});
        let status = json!({"conditions": ready, "members": [member], "phase": "Unavailable", "facts": {"system": evil}});
        let spec = json!({"address": evil, "secretName": "s", "machineDeployment": evil, "maxReplicas": 2});
        let object = json!({"metadata": {"name": evil}, "spec": spec, "status": status});
        let overview = Overview {
            clusters: vec![Summary::of(
                Kind::EtcdadmCluster,
                &from_value(object.clone()).unwrap(),
            )],
            hosts: vec![from_value(object.clone()).unwrap()],
            autoscalers: vec![from_value(object).unwrap()],
            ..Overview::default()
        };
        let text = page(&overview, Timestamp::UNIX_EPOCH);
        assert_eq!(
            (
                text.matches("<script").count(),
                text.matches("&quot;&gt;&lt;script&gt;&amp;").count()
            ),
            (1, 15)
        );
    }
}
