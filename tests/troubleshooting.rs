//! Keeps `docs/troubleshooting.md` true to the source.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use quorate::api::reason::Reason;
use strum::IntoEnumIterator;

const PAGE: &str = include_str!("../docs/troubleshooting.md");

/// Condition types, phases and events have no enum, so they are read from the source: from every
/// file that sets conditions through this type, and from `OTHER_SOURCES`.
const SETS_CONDITIONS: &str = "Conditions::new(";

/// The files that name conditions which are set elsewhere, or on a Machine.
const OTHER_SOURCES: &[&str] = &[
    "src/api/condition.rs",
    "src/controllers/backup/schedule.rs",
    "src/controllers/control_plane/machines.rs",
    "src/controllers/control_plane/validation.rs",
    "src/controllers/explain.rs",
    "src/engine/status.rs",
    "src/members/machines/bootstrap.rs",
    "src/members/machines/metadata.rs",
    "src/members/machines/status.rs",
];

/// The words in those files that the page need not explain.
const ONLY_IN_SOURCES: &str = "True False Unknown Info Template Cluster Machine \
    HealthCheckSucceeded ClusterIP LoadBalancer Hostname InternalIP DeleteNode HandOver MarkNode \
    NoteNode SkipDrain ScaleUp ScaleDown Close StampRestore Inherit NoteBootstrap NoteHealth ReportMachine";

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

/// Adds the quoted words of the files under `path` that name conditions. Tests do not count.
fn collect_quoted_words(path: &Path, found: &mut BTreeSet<String>) {
    if path
        .file_stem()
        .unwrap()
        .to_string_lossy()
        .ends_with("tests")
    {
        return;
    }
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            collect_quoted_words(&entry.unwrap().path(), found);
        }
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        let text = fs::read_to_string(path).unwrap();
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let is_listed = OTHER_SOURCES.iter().any(|other| path.ends_with(other));
        if is_listed || product.contains(SETS_CONDITIONS) {
            found.extend(words(product, '"'));
        }
    }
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
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    collect_quoted_words(&root, &mut source);
    for word in ONLY_IN_SOURCES.split(' ') {
        source.remove(word);
    }
    let mut page = words(PAGE, '`');
    for word in ONLY_ON_PAGE {
        page.remove(*word);
    }
    assert_page_matches(&source, &page);
}
