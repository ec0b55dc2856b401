//! Opens a store for reading, by the flags or by what the management cluster says of it.

use std::path::{Path, PathBuf};

use super::Error;
use super::source::{self, Source};
use crate::api::backup::{EtcdSnapshot, Lineage, Store, Trigger};
use crate::cli::CommandError;
use crate::cli::connection::Target;
use crate::members::lineage;
use crate::objects::Namespace;
use crate::snapshots::{Archive, Keys, StoreClient};

#[derive(clap::Args)]
pub struct Access {
    /// A file of age-keygen [default: the store's Secret]
    #[arg(short, long, value_name = "FILE")]
    identity: Option<PathBuf>,

    /// Where the folder that the manager has as --snapshot-root is mounted here
    #[arg(long, value_name = "FOLDER")]
    snapshot_root: Option<PathBuf>,

    /// With --from: the key of a snapshot whose history is meant, where the store has several Clusters of the name
    #[arg(long, requires = "from")]
    key: Option<String>,

    #[command(flatten)]
    source: Source,
}

pub fn read_identity(file: &Path) -> Result<Keys, CommandError> {
    let mut keys = Keys::default();
    keys.add(&source::read_text(file)?, "the file of --identity")?;
    Ok(keys)
}

impl Access {
    fn keys(&self) -> Result<Option<Keys>, CommandError> {
        self.identity.as_deref().map(read_identity).transpose()
    }

    /// Opens the store that `--from` names. Returns `None` without that flag.
    pub fn open_directly(&self) -> Result<Option<Archive>, CommandError> {
        let keys = self.keys()?.unwrap_or_default();
        Ok(self.source.open()?.map(|client| Archive { client, keys }))
    }

    /// Opens a store that an object names. Without `--identity`, the archive decrypts with the keys in the store's Secret.
    pub async fn open(
        &self,
        namespace: &Namespace,
        store: &Store,
    ) -> Result<Archive, CommandError> {
        let client = match &store.folder {
            Some(folder) => {
                let root = self.snapshot_root.clone().ok_or(Error::NoRoot)?;
                StoreClient::folder(root)?.subfolder(&namespace.name, folder)?
            }
            None => StoreClient::of(namespace, store).await?,
        };
        let keys = match self.keys()? {
            Some(keys) => keys,
            None => Keys::of_store(namespace, store).await?,
        };
        Ok(Archive { client, keys })
    }

    /// Opens the store of a Cluster's continuous backup, or else of its last snapshot. The Cluster itself may be gone.
    pub async fn open_for(
        &self,
        cluster: &str,
        target: &Target,
    ) -> Result<(Archive, Lineage), CommandError> {
        if let Some(archive) = self.open_directly()? {
            let lineage = match &self.key {
                Some(key) => archive.lineage_of(key).await?.1,
                None => Lineage::unknown(),
            };
            return Ok((archive, lineage));
        }
        let namespace = target.open().await?;
        let snapshots = namespace.objects::<EtcdSnapshot>().list(&[]).await?;
        let records = snapshots.iter().filter_map(EtcdSnapshot::record);
        let newest = records
            .filter(|record| record.manifest.cluster == cluster)
            .max_by_key(|one| {
                (
                    one.manifest.trigger == Trigger::Continuous,
                    one.manifest.taken_at,
                )
            });
        let newest =
            newest.ok_or_else(|| Error::NoSnapshots(cluster.into(), namespace.name.clone()))?;
        let archive = self.open(&namespace, &newest.store).await?;
        Ok((archive, lineage::read(&namespace, cluster).await?))
    }
}
