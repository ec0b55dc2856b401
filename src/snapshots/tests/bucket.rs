//! Saves snapshots to a server on loopback that is as strict as S3 is with Object Lock.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::*;
use crate::api::reason::Reason;

const CHECKSUM: &str = "x-amz-checksum-sha256";

type Answer = Response<BoxBody<Bytes, Infallible>>;

#[derive(Default)]
struct Bucket {
    demands_checksums: bool,
    refuses_checksums: bool,
    /// Whether no file may be deleted or overwritten, as under a lock on a server without
    /// versioning.
    locked: bool,
    /// The headers that the bucket's policy demands of each new file.
    policy: Vec<(&'static str, &'static str)>,
    /// The number of parts after the first that fail, as on a busy server.
    failing_parts: usize,
    refuses_manifests: bool,
    /// Whether a download never ends.
    endless: bool,
    files: BTreeMap<String, Bytes>,
    parts: BTreeMap<u32, Bytes>,
}

fn answer(status: u16, body: impl Into<Bytes>) -> Answer {
    let response = Response::builder().status(status).header("etag", "\"1\"");
    let response = response.header("last-modified", "Sat, 26 Dec 2026 18:00:00 GMT");
    response.body(Full::new(body.into()).boxed()).unwrap()
}

fn refusal(status: u16, code: &str) -> Answer {
    answer(status, format!("<Error><Code>{code}</Code></Error>"))
}

impl Bucket {
    fn serve(&mut self, request: &Parts, body: Bytes) -> Answer {
        let key = request.uri.path().trim_start_matches("/b/").to_string();
        let query = request.uri.query().unwrap_or_default();
        let part = query
            .split('&')
            .find_map(|pair| pair.strip_prefix("partNumber=")?.parse::<u32>().ok());
        let method = request.method.as_str();
        let creates = query.starts_with("uploads") || (method == "PUT" && part.is_none());
        if let Some(refusal) = self.rejection(request, &key, &body, creates) {
            return refusal;
        }
        match (method, part) {
            ("POST", _) if creates => {
                self.parts.clear();
                answer(200, "<Result><UploadId>1</UploadId></Result>")
            }
            ("POST", _) => {
                let listed = String::from_utf8_lossy(&body)
                    .matches("<ChecksumSHA256>")
                    .count();
                if self.demands_checksums && listed != self.parts.len() {
                    return refusal(400, "InvalidPart");
                }
                self.files
                    .insert(key, self.parts.values().flatten().copied().collect());
                answer(200, "<Result><ETag>1</ETag></Result>")
            }
            ("PUT", Some(2..)) if self.failing_parts > 0 => {
                self.failing_parts -= 1;
                refusal(503, "SlowDown")
            }
            ("PUT", Some(number)) => {
                self.parts.insert(number, body);
                let mut answer = answer(200, "");
                if let Some(checksum) = request.headers.get(CHECKSUM) {
                    answer.headers_mut().insert(CHECKSUM, checksum.clone());
                }
                answer
            }
            ("PUT", None) => {
                self.files.insert(key, body);
                answer(200, "")
            }
            ("DELETE", _) => {
                if query.is_empty() {
                    self.files.remove(&key);
                }
                answer(204, "")
            }
            _ => match self.files.get(&key) {
                Some(file) if self.endless => endless(file.clone()),
                Some(file) => answer(200, file.clone()),
                None => refusal(404, "NoSuchKey"),
            },
        }
    }

    /// Returns the error response for a request that the bucket's settings forbid.
    fn rejection(&self, request: &Parts, key: &str, body: &[u8], creates: bool) -> Option<Answer> {
        let header = |name: &str| {
            request
                .headers
                .get(name)
                .map(|value| value.to_str().unwrap())
        };
        let checksum = BASE64_STANDARD.encode(digest(&SHA256, body));
        let deletes = request.method == "DELETE" && request.uri.query().is_none();
        if self.demands_checksums && request.method == "PUT" && header(CHECKSUM) != Some(&checksum)
        {
            Some(refusal(400, "InvalidRequest"))
        } else if self.refuses_checksums
            && header(CHECKSUM)
                .or(header("x-amz-checksum-algorithm"))
                .is_some()
        {
            Some(refusal(400, "InvalidArgument"))
        } else if self.locked && (creates || deletes) && self.files.contains_key(key) {
            Some(refusal(403, "ObjectLockedByBucketPolicy"))
        } else if creates
            && self
                .policy
                .iter()
                .any(|(name, value)| header(name) != Some(value))
        {
            Some(refusal(403, "AccessDenied"))
        } else if creates && self.refuses_manifests && key.ends_with(".json") {
            Some(refusal(403, "ExpiredToken"))
        } else {
            None
        }
    }
}

fn endless(file: Bytes) -> Answer {
    let frames = stream::repeat_with(move || Ok(Frame::data(file.clone())));
    let mut answer = answer(200, "").map(|_| StreamBody::new(frames).boxed());
    answer
        .headers_mut()
        .insert("content-length", (1_u64 << 50).into());
    answer
}

/// Starts the server, and returns an archive in its bucket. `s3` holds more fields for the store.
async fn start(bucket: Bucket, mut s3: Value) -> (Archive, Arc<Mutex<Bucket>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let bucket = Arc::new(Mutex::new(bucket));
    let served = bucket.clone();
    let service = service_fn(move |request: Request<Incoming>| {
        let bucket = served.clone();
        async move {
            let (request, body) = request.into_parts();
            let body = body.collect().await?.to_bytes();
            Ok::<_, hyper::Error>(bucket.lock().unwrap().serve(&request, body))
        }
    });
    tokio::spawn(async move {
        while let Ok((tcp, _)) = listener.accept().await {
            tokio::spawn(
                http1::Builder::new().serve_connection(TokioIo::new(tcp), service.clone()),
            );
        }
    });
    json_patch::merge(
        &mut s3,
        &json!({"bucket": "b", "secretName": "s", "endpoint": endpoint}),
    );
    let login = S3Credentials::new(|_| "test".into(), String::new(), "it").unwrap();
    let client = StoreClient::bucket(&serde_json::from_value(s3).unwrap(), login).unwrap();
    (
        Archive {
            client,
            keys: Keys::default(),
        },
        bucket,
    )
}

#[tokio::test]
async fn a_bucket_that_demands_checksums_gets_them_on_every_part_repeat_and_file() {
    let bytes = snapshot(1400);
    for s3 in [json!({}), json!({"checksums": true})] {
        let (archive, bucket) = start(
            Bucket {
                demands_checksums: true,
                failing_parts: 1,
                ..Bucket::default()
            },
            s3,
        )
        .await;
        let manifest = save(&archive, 1, &bytes, None).await.unwrap();
        assert_eq!(
            archive.check(&manifest.key).await.unwrap().revision,
            Some(7)
        );
        let bucket = bucket.lock().unwrap();
        assert_eq!(bucket.parts.len(), 2);
        assert_eq!(bucket.failing_parts, 0);
    }
    let (archive, _) = start(
        Bucket {
            demands_checksums: true,
            ..Bucket::default()
        },
        json!({"checksums": false}),
    )
    .await;
    assert_eq!(
        save(&archive, 1, &snapshot(4), None)
            .await
            .unwrap_err()
            .reason(),
        Reason::StoreRefused
    );
}

#[tokio::test]
async fn a_server_that_refuses_checksums_gets_none() {
    let (archive, _) = start(
        Bucket {
            refuses_checksums: true,
            ..Bucket::default()
        },
        json!({}),
    )
    .await;
    save(&archive, 1, &snapshot(4), None).await.unwrap();
}

#[tokio::test]
async fn a_policy_that_demands_server_side_encryption_can_be_met() {
    let kind = "x-amz-server-side-encryption";
    let key = "x-amz-server-side-encryption-aws-kms-key-id";
    for (s3, policy) in [
        (
            json!({"serverSideEncryption": "AES256"}),
            vec![(kind, "AES256")],
        ),
        (
            json!({"kmsKeyID": "alias/etcd\n"}),
            vec![(kind, "aws:kms"), (key, "alias/etcd")],
        ),
        (
            json!({"serverSideEncryption": "aws:kms:dsse", "kmsKeyID": "k"}),
            vec![(kind, "aws:kms:dsse"), (key, "k")],
        ),
    ] {
        let (without, _) = start(
            Bucket {
                policy: policy.clone(),
                ..Bucket::default()
            },
            json!({}),
        )
        .await;
        assert_eq!(
            save(&without, 1, &snapshot(4), None)
                .await
                .unwrap_err()
                .reason(),
            Reason::StoreRefused
        );
        let (archive, _) = start(
            Bucket {
                policy,
                ..Bucket::default()
            },
            s3,
        )
        .await;
        save(&archive, 1, &snapshot(4), None).await.unwrap();
    }
}

#[tokio::test]
async fn a_repeat_goes_around_a_locked_file_and_finds_its_own_manifest_there() {
    let (archive, bucket) = start(
        Bucket {
            locked: true,
            refuses_manifests: true,
            ..Bucket::default()
        },
        json!({}),
    )
    .await;
    save(&archive, 1, &snapshot(4), None).await.unwrap_err();
    bucket.lock().unwrap().refuses_manifests = false;

    let key = "demo/1-2.db.zst";
    assert_eq!(
        archive.destination("demo/1").await.unwrap(),
        Destination::Free(key.into())
    );
    let draft = Manifest {
        key: key.into(),
        ..draft(&archive, 1)
    };
    let manifest = archive
        .save(stream::iter([Ok(snapshot(4).into())]), draft, &[])
        .await
        .unwrap();
    assert_eq!(
        archive.destination("demo/1").await.unwrap(),
        Destination::Stored(manifest.into())
    );

    assert_eq!(archive.delete(key).await.unwrap(), DeleteResult::Locked);
    archive.check(key).await.unwrap();
    bucket.lock().unwrap().locked = false;
    assert_eq!(archive.delete(key).await.unwrap(), DeleteResult::Done);
    assert_eq!(
        bucket.lock().unwrap().files.keys().collect::<Vec<_>>(),
        ["demo/1.db.zst"]
    );
}

#[tokio::test]
async fn the_read_back_ends_at_the_length_that_was_sent() {
    let (archive, bucket) = start(
        Bucket {
            endless: true,
            ..Bucket::default()
        },
        json!({}),
    )
    .await;
    assert_eq!(
        save(&archive, 1, &snapshot(4), None)
            .await
            .unwrap_err()
            .reason(),
        Reason::SnapshotCorrupt
    );
    assert!(bucket.lock().unwrap().files.is_empty());
}
