//! Validates the settings of an S3 store, and builds its client.

use std::sync::Arc;
use std::time::Duration;

use hyper::Uri;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, Checksum};
use object_store::{Certificate, ClientOptions, RetryConfig};

use super::{StoreClient, invalid, path, secret};
use crate::api::backup::S3;
use crate::api::network::is_host_name;
use crate::api::non_blank;
use crate::objects::{self, Namespace};
use crate::snapshots::SnapshotError;

/// How long a server may stay silent, including the time that a part takes to reach it.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// The credentials for a bucket. They have no `Debug`, because they hold a secret key.
pub struct S3Credentials {
    pub key_id: String,
    pub secret: String,
    pub token: String,
    /// The CAs to trust, in PEM. If empty, the system's CAs are trusted.
    pub ca: String,
}

impl S3Credentials {
    /// Reads and validates the credentials. `value` reads a key of a Secret or an environment
    /// variable, and `source` names that origin in errors.
    pub fn new(
        value: impl Fn(&str) -> String,
        ca: String,
        source: &str,
    ) -> Result<Self, SnapshotError> {
        let read = |key: &str, required: bool| {
            let text = value(key).trim().to_string();
            let is_one_word = text.bytes().all(|byte| byte.is_ascii_graphic());
            if !is_one_word || (required && text.is_empty()) {
                return Err(invalid(format!(
                    "{source} must have {key}, as one word of ASCII"
                )));
            }
            Ok(text)
        };
        Ok(Self {
            key_id: read("AWS_ACCESS_KEY_ID", true)?,
            secret: read("AWS_SECRET_ACCESS_KEY", true)?,
            token: read("AWS_SESSION_TOKEN", false)?,
            ca: ca.trim().into(),
        })
    }
}

impl StoreClient {
    pub(super) async fn open_bucket(namespace: &Namespace, s3: &S3) -> Result<Self, SnapshotError> {
        let name = s3.secret_name.trim();
        let source = format!("Secret {name}");
        let Some(secret) = secret(namespace, name).await? else {
            return Err(invalid(format!(
                "{source}, the store's login, does not exist"
            )));
        };
        let ca = objects::text(&secret, "ca.crt");
        let login = S3Credentials::new(|key| objects::text(&secret, key), ca, &source)?;
        Self::bucket(s3, login)
    }

    /// Returns a client for a bucket. The login is always explicit, so that the client never looks
    /// for credentials in its environment.
    pub fn bucket(s3: &S3, login: S3Credentials) -> Result<Self, SnapshotError> {
        let bucket = validate_name(s3.bucket.trim(), "s3.bucket")?;
        let region = validate_name(non_blank(&s3.region).unwrap_or("us-east-1"), "s3.region")?;
        let endpoint = non_blank(&s3.endpoint).map(endpoint).transpose()?;
        let is_http = endpoint
            .as_ref()
            .is_some_and(|url| url.starts_with("http:"));
        let virtual_hosted = s3.virtual_hosted_style == Some(true);

        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_region(region)
            .with_access_key_id(login.key_id)
            .with_secret_access_key(login.secret)
            .with_client_options(client_options(is_http, &login.ca)?)
            .with_retry(RetryConfig {
                max_retries: 4,
                ..RetryConfig::default()
            })
            // A file is read back and hashed in any case.
            .with_unsigned_payload(true)
            .with_disable_bulk_delete(true)
            .with_virtual_hosted_style_request(virtual_hosted);
        if !login.token.is_empty() {
            builder = builder.with_token(login.token);
        }
        let mut name = format!("bucket {bucket}");
        if let Some(url) = &endpoint {
            name += &format!(" at {url}");
            builder = if virtual_hosted {
                builder.with_endpoint(with_bucket_in_host(url, bucket)?)
            } else {
                builder.with_endpoint(url)
            };
        }
        builder = with_server_side_encryption(builder, s3)?;

        let mut with_checksums = None;
        if s3
            .checksums
            .unwrap_or_else(|| endpoint.as_deref().is_none_or(is_aws))
        {
            builder = builder.with_checksum_algorithm(Checksum::SHA256);
        } else if s3.checksums.is_none() {
            with_checksums = Some(builder.clone().with_checksum_algorithm(Checksum::SHA256));
        }
        let objects = builder
            .build()
            .map_err(|error| SnapshotError::of_store(&name, &error))?;
        let prefix = path(non_blank(&s3.prefix).unwrap_or_default(), "s3.prefix")?;
        Ok(Self {
            objects: Arc::new(objects),
            prefix,
            name,
            folder: None,
            owner: None,
            with_checksums,
        })
    }
}

/// Checks the name of a bucket or a region.
fn validate_name<'a>(text: &'a str, field: &str) -> Result<&'a str, SnapshotError> {
    let is_name = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if !is_name {
        return Err(invalid(format!(
            "{field} must be a name, not a URL or a path"
        )));
    }
    Ok(text)
}

/// Returns the HTTP client's options. If `ca` is not empty, it replaces the system's CAs.
fn client_options(is_http: bool, ca: &str) -> Result<ClientOptions, SnapshotError> {
    let mut options = ClientOptions::new()
        .with_timeout_disabled()
        .with_read_timeout(READ_TIMEOUT)
        .with_allow_http(is_http)
        .with_no_system_certificates(is_http || !ca.is_empty());
    if ca.is_empty() {
        return Ok(options);
    }
    let certificates = Certificate::from_pem_bundle(ca.as_bytes()).unwrap_or_default();
    if certificates.is_empty() {
        return Err(invalid("the store's CA must be certificates in PEM"));
    }
    for certificate in certificates {
        options = options.with_root_certificate(certificate);
    }
    Ok(options)
}

fn is_aws(endpoint: &str) -> bool {
    let host = endpoint.trim_end_matches(":443");
    host.ends_with(".amazonaws.com") || host.ends_with(".amazonaws.com.cn")
}

/// Returns the endpoint with the bucket in its host name. Providers document their endpoints with
/// and without the bucket, so both forms are accepted.
fn with_bucket_in_host(endpoint: &str, bucket: &str) -> Result<String, SnapshotError> {
    let (scheme, authority) = endpoint.split_once("://").unwrap_or(("https", endpoint));
    if authority.starts_with(&format!("{bucket}.")) {
        return Ok(endpoint.into());
    }
    self::endpoint(&format!("{scheme}://{bucket}.{authority}")).map_err(|_| {
        invalid(
            "with s3.virtualHostedStyle, the bucket and s3.endpoint must make a host name together",
        )
    })
}

fn with_server_side_encryption(
    mut builder: AmazonS3Builder,
    s3: &S3,
) -> Result<AmazonS3Builder, SnapshotError> {
    let kind = non_blank(&s3.server_side_encryption);
    if let Some(key) = non_blank(&s3.kms_key_id) {
        if kind == Some("AES256") || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(invalid(
                "s3.kmsKeyID must be a key's id, alias or ARN, and does not go with AES256",
            ));
        }
        builder = builder.with_sse_kms_encryption(key);
    }
    if let Some(kind) = kind {
        // The library exports this setting only by its name.
        let setting: AmazonS3ConfigKey = "aws_server_side_encryption"
            .parse()
            .expect("the library has this setting");
        builder = builder.with_config(setting, kind);
    }
    Ok(builder)
}

/// Validates and normalizes `s3.endpoint`. The error does not quote the text, which may hold a
/// password.
fn endpoint(text: &str) -> Result<String, SnapshotError> {
    let url = if text.contains("://") {
        text.to_ascii_lowercase()
    } else {
        format!("https://{text}")
    };
    let url = url.trim_end_matches('/');
    if !is_origin(url) {
        return Err(invalid(
            "s3.endpoint must be a URL such as https://s3.example:9000, with no path, user or password",
        ));
    }
    Ok(url.into())
}

/// Returns whether a URL consists of http or https, a host, an optional port, and nothing else.
fn is_origin(url: &str) -> bool {
    let Ok(uri) = url.parse::<Uri>() else {
        return false;
    };
    let Some(scheme @ ("http" | "https")) = uri.scheme_str() else {
        return false;
    };
    let Some(host) = uri.host() else {
        return false;
    };
    let port = uri
        .port_u16()
        .map(|port| format!(":{port}"))
        .unwrap_or_default();
    let is_address = host
        .trim_matches(['[', ']'])
        .parse::<std::net::IpAddr>()
        .is_ok();
    let last_label = host.rsplit('.').next().unwrap_or_default();
    let is_name = is_host_name(host) && !last_label.starts_with(|c: char| c.is_ascii_digit());
    (is_address || is_name) && url == format!("{scheme}://{host}{port}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_is_a_scheme_a_host_and_a_port() {
        assert_eq!(endpoint("s3.example").unwrap(), "https://s3.example");
        assert_eq!(endpoint("HTTP://[::1]:9000/").unwrap(), "http://[::1]:9000");
        for text in [
            "ftp://a",
            "https://u:hunter2@a",
            "https://a/bucket",
            "https://a?b",
            "a b",
            "a:99999",
            "1.2.3.999",
        ] {
            assert!(
                !endpoint(text).unwrap_err().to_string().contains("hunter2"),
                "{text}"
            );
        }
    }

    #[test]
    fn the_bucket_goes_into_the_host_name_once_and_never_into_an_address() {
        for given in ["https://s3.example:9000", "https://b.s3.example:9000"] {
            assert_eq!(
                with_bucket_in_host(given, "b").unwrap(),
                "https://b.s3.example:9000"
            );
        }
        for address in ["http://127.0.0.1:9000", "http://[::1]"] {
            assert!(with_bucket_in_host(address, "b").is_err(), "{address}");
        }
    }

    #[test]
    fn aws_is_known_by_its_host_name() {
        assert!(
            is_aws("https://s3.eu-west-1.amazonaws.com:443")
                && is_aws("https://s3.cn-north-1.amazonaws.com.cn")
        );
        assert!(!is_aws("https://s3.amazonaws.com.example"));
    }

    #[test]
    fn a_login_may_end_in_a_newline_and_is_never_quoted() {
        let login = S3Credentials::new(|key| format!("{key}\r\n"), String::new(), "it").unwrap();
        assert_eq!(login.key_id, "AWS_ACCESS_KEY_ID");
        assert_eq!(login.secret, "AWS_SECRET_ACCESS_KEY");
        for value in ["", "hunter2\nx"] {
            let error = S3Credentials::new(|_| value.into(), String::new(), "it")
                .err()
                .unwrap();
            assert_eq!(
                error.to_string(),
                "it must have AWS_ACCESS_KEY_ID, as one word of ASCII"
            );
        }
    }
}
