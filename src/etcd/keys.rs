//! What the controller and the hosts leave for each other in etcd itself. `bootstrap/stop_request.sh` and
//! `bootstrap/follower/follow.sh` are the other side.

use std::net::IpAddr;

use k8s_openapi::jiff::Timestamp;

use super::member::{Change, MemberList};
use crate::api::reading::{EARLIEST, LATEST};
use crate::engine::membership::StopRequest;

pub const PREFIX: &str = "/quorate/";
/// The most keys that are read. Quorate leaves far fewer, but someone else may write under its prefix.
pub const MAX_KEYS: i64 = 500;
/// Holds a random id that tells this cluster's history from any other, even one with the same cluster id.
pub const FORMATION_KEY: &str = "/quorate/formation";
pub const STOP_REQUEST_KEY: &str = "/quorate/drain";
pub const ENDPOINT_FOLLOWERS: &str = "/quorate/followers/";

/// What a control-plane host says that it has on its disk.
#[derive(Clone, Debug, PartialEq)]
pub struct FollowerReport {
    pub host_name: String,
    pub members: Vec<u64>,
    pub addresses: Vec<IpAddr>,
}

impl FollowerReport {
    fn parse(key: &str, value: &str) -> Option<Self> {
        let words = |prefix| {
            value
                .split_whitespace()
                .filter_map(move |word| word.strip_prefix(prefix))
        };
        Some(Self {
            host_name: key.strip_prefix(ENDPOINT_FOLLOWERS)?.into(),
            members: words("member=")
                .filter_map(|id| u64::from_str_radix(id, 16).ok())
                .collect(),
            addresses: words("address=")
                .filter_map(|address| address.parse().ok())
                .collect(),
        })
    }

    pub fn key(&self) -> String {
        format!("{ENDPOINT_FOLLOWERS}{}", self.host_name)
    }
}

/// Asks a member's host to stop etcd.
pub fn stop_request(StopRequest { id, asked }: StopRequest) -> Change {
    Change::Put {
        key: STOP_REQUEST_KEY.into(),
        value: format!("{id:x} {}", asked.as_millisecond()),
    }
}

/// Reads a key and its value from the name of a role. A NOSPACE alarm refuses every put and still lets roles be
/// added, so a follower then reports that way.
pub fn from_role(name: &str) -> Option<(String, String)> {
    let (key, value) = name
        .split_once(' ')
        .filter(|(key, _)| key.starts_with(ENDPOINT_FOLLOWERS))?;
    Some((key.into(), value.into()))
}

impl MemberList {
    pub fn stop_request(&self) -> Option<StopRequest> {
        let (_, value) = self.keys.iter().find(|(key, _)| key == STOP_REQUEST_KEY)?;
        let (id, time) = value.split_once(' ')?;
        Some(StopRequest {
            id: u64::from_str_radix(id, 16).ok()?,
            asked: Timestamp::from_millisecond(time.parse().ok()?)
                .ok()?
                .clamp(EARLIEST, LATEST),
        })
    }

    /// Returns the followers' reports. A report is words such as `member=ID` and `address=IP`. Others are left for later versions.
    pub fn endpoint_followers(&self) -> Vec<FollowerReport> {
        self.keys
            .iter()
            .filter_map(|(key, value)| FollowerReport::parse(key, value))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Hosts keep the scripts that they booted with, so every later release must read these.
    #[test]
    fn what_hosts_write_opens_whole() {
        let role =
            from_role("/quorate/followers/cp-1 member=ff member=a0 address=2001:db8::1 later=word")
                .unwrap();
        let member_list = MemberList {
            members: Vec::new(),
            keys: vec![(STOP_REQUEST_KEY.into(), "ff 1500".into()), role],
        };
        assert_eq!(
            member_list.stop_request(),
            Some(StopRequest {
                id: 0xff,
                asked: Timestamp::from_millisecond(1500).unwrap()
            })
        );
        let addresses = vec!["2001:db8::1".parse().unwrap()];
        assert_eq!(
            member_list.endpoint_followers(),
            [FollowerReport {
                host_name: "cp-1".into(),
                members: vec![0xff, 0xa0],
                addresses
            }]
        );
        assert_eq!(from_role("root"), None);
    }
}
