//! The flags that name a store directly, for use without a management cluster.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::Error;
use crate::api::backup::S3;
use crate::cli::CommandError;
use crate::snapshots::{S3Credentials, SnapshotError, StoreClient};

#[derive(clap::Args)]
#[command(next_help_heading = "From the store alone")]
pub struct Source {
    /// s3://BUCKET/PREFIX, with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY set, or a folder
    #[arg(long, value_name = "STORE")]
    from: Option<String>,

    /// The S3 server [default: AWS]
    #[arg(
        long,
        value_name = "URL",
        env = "AWS_ENDPOINT_URL",
        hide_env_values = true
    )]
    endpoint: Option<String>,

    /// The bucket's region [default: us-east-1]
    #[arg(long, value_name = "NAME", env = "AWS_REGION")]
    region: Option<String>,

    /// Put the bucket in the host name, and not in the path
    #[arg(long)]
    virtual_hosted_style: bool,

    /// The CAs to trust in place of the system's
    #[arg(long, value_name = "FILE", env = "AWS_CA_BUNDLE")]
    ca_file: Option<PathBuf>,
}

pub fn read_text(file: &Path) -> Result<String, Error> {
    fs::read_to_string(file).map_err(|error| Error::File(file.into(), error))
}

impl Source {
    /// Opens the store that `--from` names. Returns `None` without that flag.
    pub fn open(&self) -> Result<Option<StoreClient>, CommandError> {
        let Some(from) = &self.from else {
            return Ok(None);
        };
        let path = match from.trim().split_once("://") {
            Some(("s3", path)) => path,
            Some(_) => {
                return Err(SnapshotError::Invalid(
                    "--from must be s3://BUCKET/PREFIX or a folder".into(),
                )
                .into());
            }
            None => return Ok(Some(StoreClient::folder(from.into())?)),
        };
        let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
        let ca = self
            .ca_file
            .as_deref()
            .map(read_text)
            .transpose()?
            .unwrap_or_default();
        let login = S3Credentials::new(
            |key| env::var(key).unwrap_or_default(),
            ca,
            "the environment",
        )?;

        let s3 = S3 {
            bucket: bucket.into(),
            prefix: Some(prefix.into()),
            endpoint: self.endpoint.clone(),
            region: self.region.clone(),
            virtual_hosted_style: Some(self.virtual_hosted_style),
            ..S3::default()
        };
        Ok(Some(StoreClient::bucket(&s3, login)?))
    }
}
