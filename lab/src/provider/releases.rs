//! Serves kubeadm, the kubelet and kubectl to the lab's hosts, in place of Kubernetes' download site.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use aws_lc_rs::digest::{SHA256, digest};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::builder;
use crate::lab::Lab;
use crate::management::pki::{SERVING_CERT, SERVING_KEY};
use crate::network::GATEWAY;

/// Nodes resolve this name to the gateway, and trust the lab's CA.
pub const HOST: &str = "dl.k8s.io";

/// Serves for ever. The second management cluster's provider finds the port taken, and leaves it to the first.
pub fn serve(lab: &Lab) -> io::Result<()> {
    let certificate = CertificateDer::from_pem_file(lab.path(SERVING_CERT));
    let key = PrivateKeyDer::from_pem_file(lab.path(SERVING_KEY)).map_err(io::Error::other)?;
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.map_err(io::Error::other)?], key);
    let config = Arc::new(config.map_err(io::Error::other)?);
    for stream in TcpListener::bind((GATEWAY, 443))?.incoming() {
        let connection = ServerConnection::new(config.clone()).map_err(io::Error::other)?;
        let stream = StreamOwned::new(connection, stream?);
        let lab = lab.clone();
        thread::spawn(move || answer(&lab, stream));
    }
    Ok(())
}

fn answer(lab: &Lab, mut stream: StreamOwned<ServerConnection, TcpStream>) -> io::Result<()> {
    let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let target = head.first().and_then(|line| line.split(' ').nth(1));
    let (status, body) = match target.and_then(|target| read(lab, target)) {
        Some(body) => ("200 OK", body),
        None => ("404 Not Found", Vec::new()),
    };
    let length = body.len();
    write!(
        stream,
        "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
    )?;
    stream.write_all(&body)?;
    stream.flush()
}

fn read(lab: &Lab, target: &str) -> Option<Vec<u8>> {
    let parts: Vec<_> = target.split('/').collect();
    let ["", "release", version, "bin", "linux", _, name] = parts[..] else {
        return None;
    };
    let program = name.trim_end_matches(".sha256");
    let layer = lab.path(builder::IMAGE).join(version);
    let content = version
        .starts_with('v')
        .then(|| fs::read(layer.join("usr/bin").join(program)));
    let content = content?.ok()?;
    Some(if program == name {
        content
    } else {
        hex::encode(digest(&SHA256, &content)).into()
    })
}
