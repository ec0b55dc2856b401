//! Keeps `docs/troubleshooting.md` true to the source.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use quorate::api::reason::Reason;
use strum::IntoEnumIterator;

const PAGE: &str = include_str!("../docs/troubleshooting.md");

/// The files that spell out the names that are no variant of `Reason`: condition types, phases,
/// events, and the reasons of a Machine's conditions.
const SOURCES: &[&str] = &[
    "src/api/condition.rs",
    "src/controllers/backup/snapshot.rs",
    "src/controllers/control_plane/machines.rs",
    "src/controllers/control_plane/status.rs",
    "src/controllers/control_plane/validation.rs",
    "src/controllers/etcdadm_cluster/status.rs",
    "src/controllers/etcdadm_config.rs",
    "src/controllers/explain.rs",
    "src/controllers/hosted_control_plane/status.rs",
    "src/controllers/pool/host/plan.rs",
    "src/controllers/pool/machine/plan.rs",
    "src/controllers/virtual_cluster/report.rs",
    "src/engine/status.rs",
    "src/manager/failure.rs",
    "src/members/machines/metadata.rs",
];

/// The words in `SOURCES` that the page need not explain.
const ONLY_IN_SOURCES: &str = "True False Unknown Info Template Machine HealthCheckSucceeded \
    ClusterIP LoadBalancer Hostname InternalIP DeleteNode HandOver MarkNode NoteNode SkipDrain \
    Inherit NoteHealth ReportMachine";

/// A phase of Cluster API's Machines, and a word that only `quorate status` and the page display.
const ONLY_ON_PAGE: &[&str] = &["Provisioned", "WaitingForReplicas"];

/// Returns the words in CamelCase that stand alone between two marks.
fn words(text: &str, mark: char) -> BTreeSet<String> {
    text.split(mark)
        .filter(|word| is_camel_case(word))
        .map(String::from)
        .collect()
}

fn is_camel_case(word: &str) -> bool {
    word.starts_with(char::is_uppercase)
        && word.contains(char::is_lowercase)
        && word.chars().all(char::is_alphabetic)
}

fn reasons() -> BTreeSet<String> {
    Reason::iter().map(|reason| reason.to_string()).collect()
}

/// Returns the words in the first column of every table whose first heading starts with "Reason".
fn reasons_with_a_row() -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for paragraph in PAGE.split("\n\n") {
        if !paragraph.starts_with("| Reason") {
            continue;
        }
        for row in paragraph.lines() {
            let first_cell = row.split('|').nth(1).unwrap();
            found.extend(words(first_cell, '`'));
        }
    }
    found
}

fn assert_page_matches(source: &BTreeSet<String>, page: &BTreeSet<String>) {
    let missing: Vec<_> = source.difference(page).collect();
    let stale: Vec<_> = page.difference(source).collect();
    assert!(
        missing.is_empty() && stale.is_empty(),
        "docs/troubleshooting.md lacks {missing:?}, and has {stale:?}, which the source does not"
    );
}

#[test]
fn the_page_has_a_row_for_every_reason_and_no_other() {
    assert_page_matches(&reasons(), &reasons_with_a_row());
}

#[test]
fn the_page_has_every_condition_and_no_other() {
    let mut source = reasons();
    for path in SOURCES {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
        let text = fs::read_to_string(path).unwrap();
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        source.extend(words(product, '"'));
    }
    for word in ONLY_IN_SOURCES.split(' ') {
        source.remove(word);
    }
    let mut page = words(PAGE, '`');
    for word in ONLY_ON_PAGE {
        page.remove(*word);
    }
    assert_page_matches(&source, &page);
}
