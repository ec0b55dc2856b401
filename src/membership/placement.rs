//! Where a new host goes, and which host goes first.

use std::cmp::Reverse;

use super::{Fate, Host, Observed};

fn population(observed: &Observed, domain: Option<&String>) -> usize {
    observed.staying().filter(|host| host.failure_domain.as_ref() == domain).count()
}

/// The emptiest failure domain.
pub fn failure_domain(observed: &Observed) -> Option<String> {
    observed.failure_domains.iter().min_by_key(|domain| population(observed, Some(domain))).cloned()
}

/// The host that is least missed.
pub fn victim<'a>(observed: &Observed, candidates: impl Iterator<Item = &'a Host>) -> Option<&'a Host> {
    candidates.min_by_key(|host| {
        let member = observed.member_of(host);
        (
            host.fate != Fate::Marked,
            member.is_some_and(|member| !member.learner && observed.is_healthy(member)) || host.offers(),
            member.is_some_and(|member| !member.learner),
            !host.outdated,
            Reverse(population(observed, host.failure_domain.as_ref())),
            host.leads(),
            (host.created, &host.name),
        )
    })
}
