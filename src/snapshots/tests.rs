//! Saves, lists and reads snapshots in a folder store.

mod bucket;
mod ownership;

use std::fs;
use std::io::Read;

use age::secrecy::ExposeSecret;
use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use futures::stream;
use k8s_openapi::jiff::Timestamp;
use tempfile::TempDir;

use super::archive::SnapshotInfo;
use super::*;
use crate::api::backup::{Lineage, Manifest, Moment, Trigger};
use crate::api::reason::Reason;
use crate::etcd::error::EtcdError;

/// Returns bytes that have the form of a snapshot and do not compress.
fn snapshot(pages: usize) -> Vec<u8> {
    let mut bytes: Vec<u8> = (0..pages * 128)
        .flat_map(|number| digest(&SHA256, &number.to_le_bytes()).as_ref().to_vec())
        .collect();
    bytes[16..20].copy_from_slice(&[0xED, 0xDA, 0x0C, 0xED]);
    bytes.extend_from_slice(digest(&SHA256, &bytes).as_ref());
    bytes
}

pub(super) fn new_key() -> Keys {
    let mut keys = Keys::default();
    let key = age::pq::Identity::generate().to_string();
    keys.add(
        &format!("\u{feff}# created: today\r\n{}\r\n", key.expose_secret()),
        "it",
    )
    .unwrap();
    keys
}

pub(super) fn archive(folder: &TempDir, keys: Keys) -> Archive {
    Archive {
        client: StoreClient::folder(folder.path().into()).unwrap(),
        keys,
    }
}

pub(super) fn draft(archive: &Archive, second: i64) -> Manifest {
    Manifest {
        format: Manifest::FORMAT,
        key: archive.key(&format!("demo/{second}")),
        name: second.to_string(),
        namespace: "default".into(),
        cluster: "demo".into(),
        formation: "00ff".into(),
        trigger: Trigger::Request,
        taken_at: Timestamp::from_second(second).unwrap(),
        read_by: None,
        machine: "a".into(),
        etcd_version: "3.6.17".into(),
        revision: 7,
        bytes: 0,
        stored_bytes: 0,
        sha256: String::new(),
        recipients: None,
    }
}

/// Returns the key of the newest snapshot by that time.
async fn latest(archive: &Archive, by: Timestamp) -> Result<String, SnapshotError> {
    let by = (&Lineage::unknown(), by);
    let located = archive.locate("demo", by, Moment::Latest).await?;
    let mut bases = located.bases();
    Ok(bases.find(|one| one.taken_at <= by.1).unwrap().key.clone())
}

async fn save(
    archive: &Archive,
    second: i64,
    bytes: &[u8],
    end: Option<EtcdError>,
) -> Result<Manifest, SnapshotError> {
    let chunks: Vec<_> = bytes
        .chunks(32 << 10)
        .map(Bytes::copy_from_slice)
        .map(Ok)
        .chain(end.map(Err))
        .collect();
    archive
        .save(stream::iter(chunks), draft(archive, second), &[])
        .await
}

async fn reason(archive: &Archive, key: &str) -> Reason {
    archive.check(key).await.unwrap_err().reason()
}

#[tokio::test]
async fn a_snapshot_of_several_parts_comes_back_as_it_was() {
    let folder = TempDir::new().unwrap();
    let bytes = snapshot(4000);
    let archive = archive(&folder, Keys::default());
    let manifest = save(&archive, 1, &bytes, None).await.unwrap();
    let file = fs::read(folder.path().join("demo/1.db.zst")).unwrap();
    assert_eq!(manifest.sha256, hex::encode(digest(&SHA256, &file)));
    assert_eq!(manifest.stored_bytes, file.len() as u64);
    assert!(zstd::decode_all(&file[..]).unwrap() == bytes);

    let mut read = Vec::new();
    archive
        .read(&manifest.key)
        .await
        .unwrap()
        .read_to_end(&mut read)
        .unwrap();
    assert!(read == bytes);
    let info = SnapshotInfo {
        etcd_version: Some("3.6.17".into()),
        revision: Some(7),
        bytes: bytes.len() as u64,
    };
    assert_eq!(archive.check(&manifest.key).await.unwrap(), info);
}

#[tokio::test]
async fn a_failed_transfer_leaves_no_file() {
    let folder = TempDir::new().unwrap();
    let bytes = snapshot(50);
    let archive = archive(&folder, Keys::default());
    let mut flipped = bytes.clone();
    flipped[5000] ^= 1;
    let lost = Some(EtcdError::Lost(([127, 0, 0, 1], 2379).into()));
    for (bytes, end, reason) in [
        (&flipped[..], None, Reason::SnapshotCorrupt),
        (&bytes[..8192], None, Reason::SnapshotCorrupt),
        (&[], None, Reason::SnapshotCorrupt),
        (&bytes[..], lost, Reason::TransferFailed),
    ] {
        assert_eq!(
            save(&archive, 1, bytes, end).await.unwrap_err().reason(),
            reason
        );
        assert!(!folder.path().join("demo/1.db.zst").exists());
        assert_eq!(
            latest(&archive, Timestamp::MAX).await.unwrap_err().reason(),
            Reason::SnapshotNotFound
        );
    }
}

#[tokio::test]
async fn each_kind_of_damage_has_its_reason() {
    for (keys, key) in [
        (Keys::default(), "demo/1.db.zst"),
        (new_key(), "demo/1.db.zst.age"),
    ] {
        let folder = TempDir::new().unwrap();
        let encrypted = keys.encrypts();
        let ours = archive(&folder, keys);
        let path = folder.path().join(key);
        save(&ours, 1, &snapshot(40), None).await.unwrap();
        ours.check(key).await.unwrap();
        if encrypted {
            for keys in [Keys::default(), new_key()] {
                assert_eq!(reason(&archive(&folder, keys), key).await, Reason::WrongKey);
            }
        }
        let whole = fs::read(&path).unwrap();
        for length in [0, 3, 30, 300, whole.len() / 2, whole.len() - 1] {
            fs::write(&path, &whole[..length]).unwrap();
            assert_eq!(
                reason(&ours, key).await,
                Reason::SnapshotCorrupt,
                "{length}"
            );
        }
        for at in [0, 8, whole.len() / 2, whole.len() - 1] {
            fs::write(
                &path,
                [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat(),
            )
            .unwrap();
            assert_eq!(reason(&ours, key).await, Reason::SnapshotCorrupt, "{at}");
        }
        assert_eq!(
            reason(&ours, "demo/2.db.zst").await,
            Reason::SnapshotNotFound
        );
        assert_eq!(reason(&ours, "../1.db.zst").await, Reason::InvalidStore);
    }
}

#[tokio::test]
async fn only_a_whole_file_with_a_manifest_is_listed_and_any_can_be_read() {
    let folder = TempDir::new().unwrap();
    let bytes = snapshot(4);
    let archive = archive(&folder, Keys::default());
    let path = |key| folder.path().join(key);
    for second in [9, 10, 11, 12] {
        save(&archive, second, &bytes, None).await.unwrap();
    }
    fs::remove_file(path("demo/12.db.zst.json")).unwrap();
    fs::write(path("demo/11.db.zst"), "cut").unwrap();
    fs::write(path("demo/by hand.db"), &bytes).unwrap();
    assert_eq!(
        latest(&archive, Timestamp::MAX).await.unwrap(),
        "demo/10.db.zst"
    );
    assert_eq!(
        latest(&archive, Timestamp::from_second(9).unwrap())
            .await
            .unwrap(),
        "demo/9.db.zst"
    );
    let info = SnapshotInfo {
        etcd_version: None,
        revision: None,
        bytes: bytes.len() as u64,
    };
    assert_eq!(archive.check("demo/by hand.db").await.unwrap(), info);

    archive.delete("demo/10.db.zst").await.unwrap();
    assert_eq!(
        archive
            .list(None)
            .await
            .unwrap()
            .iter()
            .map(|manifest| &manifest.key)
            .collect::<Vec<_>>(),
        ["demo/9.db.zst"]
    );
}

#[tokio::test]
async fn the_latest_may_be_of_a_restored_cluster_but_not_of_an_empty_namesake() {
    let folder = TempDir::new().unwrap();
    let archive = archive(&folder, Keys::default());
    save(&archive, 1, &snapshot(4), None).await.unwrap();
    let newest = save(&archive, 2, &snapshot(4), None).await.unwrap();
    let latest = async |revision| {
        let other = Manifest {
            formation: "other".into(),
            revision,
            ..newest.clone()
        };
        fs::write(
            folder.path().join("demo/2.db.zst.json"),
            serde_json::to_vec(&other).unwrap(),
        )
        .unwrap();
        self::latest(&archive, Timestamp::MAX).await
    };
    assert_eq!(latest(1 << 50).await.unwrap(), "demo/2.db.zst");
    assert!(
        latest(2)
            .await
            .unwrap_err()
            .to_string()
            .contains("of another Cluster than demo/1.db.zst")
    );
}

#[tokio::test]
async fn the_clusters_secrets_are_stored_only_encrypted_and_go_with_their_snapshot() {
    let secret = serde_json::json!({
        "metadata": {"name": "demo-ca", "namespace": "old", "uid": "1", "labels": {"a": "b"}},
        "type": "cluster.x-k8s.io/secret", "data": {"tls.key": "aHVudGVyMg=="},
    });
    let secrets = [serde_json::from_value(secret).unwrap()];
    let store = async |archive: &Archive| {
        archive
            .save(
                stream::iter([Ok(snapshot(4).into())]),
                draft(archive, 1),
                &secrets,
            )
            .await
            .unwrap()
            .key
    };
    let folder = TempDir::new().unwrap();
    let files = || fs::read_dir(folder.path().join("demo")).unwrap().count();

    let clear = archive(&folder, Keys::default());
    let key = store(&clear).await;
    assert_eq!(files(), 2);
    assert_eq!(
        clear.read_secrets(&key).await.unwrap_err().reason(),
        Reason::SnapshotNotFound
    );
    clear.delete(&key).await.unwrap();

    let encrypted = archive(&folder, new_key());
    let key = store(&encrypted).await;
    assert!(
        fs::read(folder.path().join("demo/1.secrets.json.age"))
            .unwrap()
            .starts_with(b"age-encryption.org/v1")
    );
    assert_eq!(
        archive(&folder, new_key())
            .read_secrets(&key)
            .await
            .unwrap_err()
            .reason(),
        Reason::WrongKey
    );
    let list: serde_json::Value =
        serde_json::from_slice(&encrypted.read_secrets(&key).await.unwrap()).unwrap();
    assert_eq!(
        list["items"][0]["metadata"],
        serde_json::json!({"name": "demo-ca", "labels": {"a": "b"}})
    );
    assert_eq!(list["items"][0]["data"]["tls.key"], "aHVudGVyMg==");
    assert_eq!(encrypted.list(None).await.unwrap().len(), 1);
    encrypted.delete(&key).await.unwrap();
    assert_eq!(files(), 0);
}

#[test]
fn the_checksum_is_found_however_the_bytes_arrive() {
    let bytes = snapshot(1);
    for size in [1, 7, 31, 32, 33, 4096, 5000] {
        let mut reader = plain(&bytes[..]);
        let mut buffer = vec![0; size];
        while reader.read(&mut buffer).unwrap() > 0 {}
    }
}
