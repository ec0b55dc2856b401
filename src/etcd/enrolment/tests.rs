use rcgen::{CertificateParams, KeyPair};
use x509_parser::prelude::GeneralName;

use super::*;
use crate::pki::KeyKind;

/// The address of another Machine.
const TAKEN: &str = "203.0.113.9";

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn machine(ips: &[&str]) -> Addresses {
    Addresses {
        ips: ips.iter().map(|text| ip(text)).collect(),
        names: vec!["vm-1".into()],
        unreported: Vec::new(),
    }
}

fn request_text(key: &KeyPair, addresses: &[&str]) -> String {
    let csr = BASE64_STANDARD.encode(
        CertificateParams::default()
            .serialize_request(key)
            .unwrap()
            .der(),
    );
    let addresses: String = addresses
        .iter()
        .map(|address| format!("address {address}\n"))
        .collect();
    format!("protocol 1\ncsr {csr}\nunknown-flags\n{addresses}")
}

fn request(key: &KeyPair, addresses: &[&str]) -> Request {
    Request::parse(&request_text(key, addresses)).unwrap()
}

fn advertised(host: &[&str], reported: &[&str], networks: &[&str]) -> Result<IpAddr, Refusal> {
    let networks: Vec<_> = networks
        .iter()
        .map(|network| network.parse().unwrap())
        .collect();
    let request = request(&KeyPair::generate().unwrap(), host);
    request
        .validate(
            &machine(reported),
            &[ip(TAKEN)],
            &networks,
            None,
            Timestamp::UNIX_EPOCH,
        )
        .map(|enrolment| enrolment.address)
}

#[test]
fn the_advertised_address_is_one_that_both_host_and_provider_name() {
    let a = "192.0.2.1";
    let b = "198.51.100.1";
    let v6 = "2001:db8::1";
    assert_eq!(advertised(&[b, a], &[a, b], &[]), Ok(ip(b)));
    assert_eq!(advertised(&[b, a], &[a], &[]), Ok(ip(a)));
    assert_eq!(
        advertised(
            &[a, b, v6],
            &[a, b, v6],
            &["203.0.113.0/24", "::/0", "0.0.0.0/0"]
        ),
        Ok(ip(v6))
    );
    assert_eq!(
        advertised(&[a, a, b], &[a], &["198.51.100.0/24"]),
        Err(Refusal::NoNetwork(vec![ip(a)]))
    );
}

#[test]
fn a_host_behind_nat_advertises_its_own_address_unless_that_is_another_machines() {
    let public = "198.51.100.1";
    let own = "192.0.2.1";
    assert_eq!(advertised(&["127.0.0.1", own], &[public], &[]), Ok(ip(own)));
    assert_eq!(
        advertised(&[TAKEN, own], &[public], &[]),
        Err(Refusal::AddressTaken(ip(TAKEN)))
    );
    assert_eq!(advertised(&[], &[public], &[]), Err(Refusal::NoAddress));
}

#[test]
fn an_address_that_is_not_reported_is_advertised_only_if_the_host_has_no_other() {
    let [given, inspected] = ["192.0.2.1", "198.51.100.1"];
    let mut addresses = machine(&[given, inspected]);
    addresses.unreported = vec![ip(given)];
    let advertised = |host: &[&str]| {
        let request = request(&KeyPair::generate().unwrap(), host);
        let enrolment = request.validate(&addresses, &[], &[], None, Timestamp::UNIX_EPOCH);
        enrolment.unwrap().address
    };
    assert_eq!(advertised(&[given, inspected]), ip(inspected));
    assert_eq!(advertised(&[given]), ip(given));
}

#[test]
fn only_the_first_key_and_address_are_ever_agreed_to() {
    let key = KeyPair::generate().unwrap();
    let addresses = machine(&["192.0.2.1", "192.0.2.2"]);
    let first = request(&key, &["192.0.2.1"])
        .validate(&addresses, &[], &[], None, Timestamp::UNIX_EPOCH)
        .unwrap();
    let again = |key, host| {
        request(key, host).validate(&addresses, &[], &[], Some(&first), Timestamp::now())
    };
    assert_eq!(again(&key, &["192.0.2.2", "192.0.2.1"]), Ok(first.clone()));
    assert_eq!(
        again(&key, &["192.0.2.2"]),
        Err(Refusal::AddressChanged(ip("192.0.2.1")))
    );
    assert_eq!(
        again(&KeyPair::generate().unwrap(), &["192.0.2.1"]),
        Err(Refusal::SecondKey)
    );
}

#[test]
fn a_request_that_cannot_be_understood_is_refused() {
    let good = request_text(&KeyPair::generate().unwrap(), &["192.0.2.1"]);
    let refusal = |text: String| Request::parse(&text).unwrap_err();
    assert_eq!(
        refusal(good.replace("protocol 1", "protocol 2")),
        Refusal::Protocol
    );
    assert_eq!(
        refusal(good.replace("csr ", "csr AAAA")),
        Refusal::Malformed
    );
    assert_eq!(
        refusal(good + &"address 192.0.2.1\n".repeat(1000)),
        Refusal::Malformed
    );
}

#[test]
fn format_1_of_an_enrolment_opens_whole() {
    let stored = r#"{"accepted":"2026-12-25T10:00:00Z","address":"2001:db8::1","format":1,"keySHA256":"00ff"}"#;
    let enrolment = Enrolment::from_json(stored).unwrap();
    assert_eq!(
        (enrolment.address, enrolment.key_sha256.as_str()),
        (ip("2001:db8::1"), "00ff")
    );
    assert_eq!(enrolment.accepted.to_string(), "2026-12-25T10:00:00Z");
    assert_eq!(Enrolment::from_json(&enrolment.to_json()), Ok(enrolment));
    assert_eq!(
        Enrolment::from_json(&stored.replace(r#""format":1"#, r#""format":2"#)),
        Err(Refusal::Unreadable)
    );
}

#[test]
fn an_adopted_host_is_stored_with_its_member_and_gets_nothing_signed() {
    let stored = r#"{"accepted":"2026-12-25T10:00:00Z","address":"192.0.2.1","adopted":{"etcdVersion":"3.5.7","memberID":"ff"},"format":1,"keySHA256":""}"#;
    let adopted = Enrolment::from_json(stored).unwrap();
    assert_eq!(
        adopted,
        Enrolment::adopt(ip("192.0.2.1"), 0xff, "3.5.7".into(), adopted.accepted)
    );
    let request = request(&KeyPair::generate().unwrap(), &["192.0.2.1"]);
    assert_eq!(
        request.validate(
            &machine(&["192.0.2.1"]),
            &[],
            &[],
            Some(&adopted),
            Timestamp::now()
        ),
        Err(Refusal::SecondKey)
    );
}

#[test]
fn a_reply_certifies_the_providers_addresses_and_holds_no_key() {
    let now = Timestamp::now();
    let [ca, peer_ca] = ["ca", "peer"].map(|name| {
        let pair = Authority::generate(name, KeyKind::Ecdsa, now).unwrap();
        Authority::load(pair.certificate.as_bytes(), pair.key.as_bytes(), now).unwrap()
    });
    let request = request(
        &KeyPair::generate().unwrap(),
        &["2001:db8::1", "192.0.2.99"],
    );
    let config = JoinConfig {
        restoration: None,
        control_plane_keys: None,
        member: MemberConfig {
            name: "m1",
            address: ip("2001:db8::1"),
            environment: &BTreeMap::new(),
            data_dir: "/var/lib/etcd",
            flags: &[("log-outputs".into(), r#"a "b" $c\"#.into())].into(),
        },
        addresses: &machine(&["2001:db8::1"]),
        members: &[("m1".into(), "https://[2001:db8::1]:2380".into())],
        token: None,
        cert_sans: &CertSans::default(),
        lifetime: SignedDuration::from_mins(3),
    };
    let reply = reply(&request, &config, &ca, &peer_ca, now).unwrap();
    let words = reply
        .strip_prefix("protocol:1 ")
        .unwrap()
        .split(' ')
        .map(|word| word.split_once(':').unwrap());
    let files: BTreeMap<_, _> = words
        .map(|(name, data)| {
            (
                name,
                String::from_utf8(BASE64_STANDARD.decode(data).unwrap()).unwrap(),
            )
        })
        .collect();
    assert!(files.values().all(|text| !text.contains("PRIVATE KEY")));
    assert!(
        peer_ca.vouches_for(files["peer.crt"].as_bytes())
            && !ca.vouches_for(files["peer.crt"].as_bytes())
    );

    let in_yaml =
        format!("content: |\n{}{}", ca.bundle(), files["server.crt"]).replace('\n', "\n    ");
    assert_eq!(
        ca.leaf_expiry(&in_yaml).map(Timestamp::as_second),
        Some(now.as_second() + 180)
    );
    assert_eq!(peer_ca.leaf_expiry(&in_yaml), None);

    let der = pem::parse(&files["peer.crt"]).unwrap().into_contents();
    let (_, peer) = x509_parser::parse_x509_certificate(&der).unwrap();
    let octets = "2001:db8::1".parse::<Ipv6Addr>().unwrap().octets();
    let names = &peer
        .subject_alternative_name()
        .unwrap()
        .unwrap()
        .value
        .general_names;
    assert_eq!(
        names,
        &[
            GeneralName::DNSName("vm-1"),
            GeneralName::IPAddress(&octets)
        ]
    );

    for line in [
        "ETCD_INITIAL_CLUSTER=m1=https://[2001:db8::1]:2380",
        "ETCD_INITIAL_CLUSTER_STATE=existing",
        "ETCD_LISTEN_CLIENT_URLS=https://[2001:db8::1]:2379,https://127.0.0.1:2379",
        r#"ETCD_LOG_OUTPUTS="a \"b\" \$c\\""#,
    ] {
        assert!(
            files["etcd.env"].lines().any(|written| written == line),
            "{line}"
        );
    }
}
