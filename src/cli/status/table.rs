//! Formats summaries as three tables: the objects, their etcd members and their messages. No I/O.

use std::collections::BTreeSet;
use std::io;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::cli::terminal::{self, optional_cell, table_row};
use crate::summary::{Kind, Member, Summary};

const OBJECT_HEADER: &str = "NAME CLUSTER STATE READY UP-TO-DATE KUBERNETES ETCD MARGIN EXPIRES";
const MEMBER_HEADER: &str = "MEMBER OF ROLE ETCD DATABASE EXPIRES HEALTH";
const MESSAGE_HEADER: &str = "NAME MESSAGE";

struct Row<'a> {
    namespace: &'a str,
    cells: Vec<String>,
}

/// Returns the tables that have rows. `with_namespaces` adds the namespace as a first column.
pub fn text(summaries: &[Summary], with_namespaces: bool) -> io::Result<String> {
    let mut tables = Vec::new();
    for (header, rows) in [
        (OBJECT_HEADER, summaries.iter().map(object_row).collect()),
        (MEMBER_HEADER, member_rows(summaries)),
        (MESSAGE_HEADER, message_rows(summaries)),
    ] {
        if rows.is_empty() {
            continue;
        }
        let header = Row {
            namespace: "NAMESPACE",
            cells: header.split(' ').map(String::from).collect(),
        };
        let mut table = line(header, with_namespaces);
        for row in rows {
            table += &line(row, with_namespaces);
        }
        tables.push(table);
    }
    terminal::align(&tables.join("\n"))
}

fn line(mut row: Row, with_namespace: bool) -> String {
    if with_namespace {
        row.cells.insert(0, row.namespace.into());
    }
    table_row(row.cells)
}

fn date(time: &Option<Time>) -> String {
    optional_cell(time.as_ref().map(|time| time.0.strftime("%F")))
}

/// Returns `KIND/NAME`, which both kubectl and Quorate's commands accept.
fn qualified_name(summary: &Summary) -> String {
    let kind = match summary.kind {
        Kind::QuorateControlPlane => "qcp",
        Kind::QuorateHostedControlPlane => "qhcp",
        Kind::EtcdadmCluster => "eac",
    };
    format!("{kind}/{}", summary.name)
}

fn state(summary: &Summary) -> String {
    let mut words = Vec::new();
    if summary.paused {
        words.push("Paused");
    }
    if summary.deleting && summary.state() != "Deleting" {
        words.push("Deleting");
    }
    words.push(summary.state());
    words.join(",")
}

fn object_row(summary: &Summary) -> Row<'_> {
    let replicas = &summary.replicas;
    let ready = replicas.ready.unwrap_or(0);
    let cells = vec![
        qualified_name(summary),
        optional_cell(summary.cluster.as_ref()),
        state(summary),
        format!("{ready}/{}", optional_cell(replicas.desired)),
        optional_cell(replicas.up_to_date),
        optional_cell(summary.kubernetes_version.as_ref()),
        optional_cell(summary.etcd_version.as_ref()),
        optional_cell(summary.quorum_margin),
        date(&summary.certificate_expiry),
    ];
    Row {
        namespace: &summary.namespace,
        cells,
    }
}

/// Returns a row for each member. A control plane repeats the members of its EtcdadmCluster, and
/// those are listed only under the EtcdadmCluster.
fn member_rows(summaries: &[Summary]) -> Vec<Row<'_>> {
    let mut dedicated = BTreeSet::new();
    for summary in summaries {
        if summary.kind == Kind::EtcdadmCluster {
            for member in &summary.members {
                dedicated.insert((&summary.namespace, &summary.cluster, &member.id));
            }
        }
    }
    let mut rows = Vec::new();
    for summary in summaries {
        for member in &summary.members {
            let key = (&summary.namespace, &summary.cluster, &member.id);
            if summary.kind == Kind::EtcdadmCluster || !dedicated.contains(&key) {
                rows.push(member_row(summary, member));
            }
        }
    }
    rows
}

fn member_row<'a>(summary: &'a Summary, member: &Member) -> Row<'a> {
    let mut health = if member.healthy {
        "healthy".into()
    } else {
        member.message.clone().unwrap_or("unknown".into())
    };
    for alarm in &member.alarms {
        health += &format!(", alarm {alarm}");
    }
    let cells = vec![
        member.display_name().into(),
        qualified_name(summary),
        member.role.into(),
        optional_cell(member.version.as_ref()),
        optional_cell(member.database_size.as_ref()),
        date(&member.certificate_expiry),
        health,
    ];
    Row {
        namespace: &summary.namespace,
        cells,
    }
}

fn message_rows(summaries: &[Summary]) -> Vec<Row<'_>> {
    let mut rows = Vec::new();
    for summary in summaries {
        let mut messages = Vec::from_iter(summary.state_message().map(String::from));
        messages.extend(summary.rotations.clone());
        if let Some(range) = &summary.restorable {
            let (from, until) = (range.from.0, range.until.0);
            messages.push(format!(
                "Can be restored to any moment from {from} until {until}."
            ));
        }
        if let Some(problem) = &summary.backup_problem {
            messages.push(format!("Backups: {problem}"));
        }
        messages.extend(summary.route_problem.clone());
        for message in messages {
            rows.push(Row {
                namespace: &summary.namespace,
                cells: vec![qualified_name(summary), message],
            });
        }
    }
    rows
}
