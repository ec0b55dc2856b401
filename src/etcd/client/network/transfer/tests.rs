//! The other side is `openssl s_server` on loopback, with the options that the scripts in `bootstrap/` give it.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::process::Stdio;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::*;
use crate::etcd::endpoint::Credentials;
use crate::pki::{Authority, KeyKind, Leaf, Usage};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

struct Host {
    folder: TempDir,
    endpoint: Endpoint,
}

impl Host {
    fn new() -> Self {
        let now = Timestamp::now();
        let pair = Authority::generate("etcd", KeyKind::Ecdsa, now).unwrap();
        let ca = Authority::load(pair.certificate.as_bytes(), pair.key.as_bytes(), now).unwrap();
        let mut leaf = Leaf::new("host".into(), Usage::Server);
        leaf.addresses.push(LOOPBACK);
        let server = ca.issue(&leaf, KeyKind::Ecdsa, now).unwrap();
        let listener = TcpListener::bind((LOOPBACK, 0)).unwrap();
        let host = Self {
            folder: TempDir::new().unwrap(),
            endpoint: Endpoint {
                port: listener.local_addr().unwrap().port(),
                ..Endpoint::new(LOOPBACK, Arc::new(Credentials::Authority(Arc::new(ca))))
            },
        };
        host.write("ca.crt", pair.certificate);
        host.write("server.crt", server.certificate);
        host.write("server.key", server.key);
        host
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join(name), content).unwrap();
    }

    fn serve(&self, options: &str) -> Child {
        let arguments = format!(
            "s_server -quiet {options} -accept {} -cert server.crt -key server.key -CAfile ca.crt -Verify 4 -verify_return_error",
            self.endpoint.socket()
        );
        Command::new("openssl")
            .args(arguments.split(' '))
            .current_dir(self.folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap()
    }

    async fn download(&self, path: &str) -> Result<Vec<u8>, EtcdError> {
        let client = Connections::default();
        let chunks = (|| download(&client.router, &self.endpoint, path, CHANGE_TIMEOUT))
            .retry(CONNECT_RETRIES.with_max_times(200))
            .when(|error| matches!(error, EtcdError::Closed(_)))
            .await?;
        Ok(chunks.try_collect::<Vec<_>>().await?.concat())
    }
}

fn snapshot() -> Vec<u8> {
    (0..3_000_001_u32)
        .map(|index| (index % 251) as u8)
        .collect()
}

#[tokio::test]
async fn an_offer_and_its_snapshot_arrive_whole() {
    let host = Host::new();
    host.write("offer", "revision 4711\n");
    host.write("snapshot", snapshot());
    let _server = host.serve("-WWW");
    assert!(host.download("/snapshot").await.unwrap() == snapshot());

    // openssl serves one client at a time, so a download that is dropped must close its connection.
    let client = Connections::default();
    drop(
        download(&client.router, &host.endpoint, "/snapshot", CHANGE_TIMEOUT)
            .await
            .unwrap(),
    );
    assert_eq!(client.read_offer(&host.endpoint).await, Some(4711));
}

#[tokio::test]
async fn a_status_other_than_200_is_an_error() {
    let host = Host::new();
    // With `-HTTP`, the file is the whole response.
    host.write("snapshot", "HTTP/1.0 404 Not Found\r\n\r\nno such file");
    let _server = host.serve("-HTTP");
    let error = host.download("/snapshot").await.unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with("HTTP status 404 Not Found for /snapshot"),
        "{error}"
    );
}

#[tokio::test]
async fn an_upload_waits_for_the_host_to_listen() {
    let host = Host::new();
    let send = async {
        let socket = Connections::default()
            .connect_with_retries(&host.endpoint)
            .await?;
        upload::<EtcdError>(socket, &host.endpoint, stream::iter([Ok(snapshot())])).await
    };
    let receive = async {
        tokio::time::sleep(Duration::from_millis(150)).await;
        let mut server = host.serve("-naccept 1");
        let mut received = Vec::new();
        let mut output = server.stdout.take().unwrap();
        output.read_to_end(&mut received).await.unwrap();
        Ok(received)
    };
    let ((), received) = futures::try_join!(send, receive).unwrap();
    assert!(received == snapshot());
}
