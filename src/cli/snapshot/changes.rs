//! `quorate snapshot changes`: lists what a continuous backup has seen written and deleted, without the values.

use std::io::{self, BufWriter, Write};

use k8s_openapi::jiff::Timestamp;
use tokio::task::spawn_blocking;

use super::access::Access;
use crate::api::backup::{Moment, MomentError};
use crate::cli::connection::Target;
use crate::cli::{CommandError, terminal};
use crate::duration;
use crate::etcd::history::{Event, Revision};
use crate::snapshots::changes::{History, Point};
use crate::snapshots::{Archive, SnapshotError};

#[derive(clap::Args)]
pub struct Options {
    /// The Cluster's name
    cluster: String,

    /// The first moment: a time such as 2027-01-02T15:04:05Z, a revision, or an age such as 30m
    #[arg(long, value_name = "MOMENT", value_parser = parse_moment)]
    since: Moment,

    /// The last moment
    #[arg(long, value_name = "MOMENT", value_parser = parse_moment, default_value = "latest")]
    until: Moment,

    /// List only the keys that begin with this, such as /registry/secrets/default/
    #[arg(long, default_value = "", hide_default_value = true)]
    prefix: String,

    #[command(flatten)]
    access: Access,
}

/// Reads a moment, which on a command line may also be an age.
pub fn parse_moment(text: &str) -> Result<Moment, String> {
    text.parse().or_else(|error: MomentError| {
        let age = duration::parse(text).ok().filter(|age| !age.is_zero());
        let time = age.and_then(|age| Timestamp::now().checked_sub(age).ok());
        let unreadable = || format!("{error}, or an age such as 90s, 30m or 36h");
        time.map(Moment::Time).ok_or_else(unreadable)
    })
}

pub async fn run(options: Options, target: &Target) -> Result<(), CommandError> {
    let cluster = options.cluster.trim();
    let (archive, lineage) = options.access.open_for(cluster, target).await?;
    let histories = archive.histories(cluster, &lineage).await?;
    if histories.iter().all(|history| history.files.is_empty()) {
        let what = format!("continuous backup of Cluster {cluster} with any change in it");
        return Err(SnapshotError::Missing(what).into());
    }
    let listing = spawn_blocking(move || {
        let mut output = BufWriter::new(io::stdout().lock());
        writeln!(
            output,
            "{:24}  {:16}  {:6}  KEY",
            "TIME", "REVISION", "CHANGE"
        )?;
        for history in &histories {
            options.list(&archive, history, &mut output)?;
        }
        Ok(output.flush()?)
    });
    listing.await.map_err(SnapshotError::from)?
}

impl Options {
    fn list(
        &self,
        archive: &Archive,
        history: &History,
        output: &mut impl Write,
    ) -> Result<(), CommandError> {
        let is_early = |point: Point| self.since.compare(point.revision, point.time).is_lt();
        let is_late = |point: Point| self.until.compare(point.revision, point.time).is_gt();
        let mut files = history.files.clone();
        files.retain(|file| !is_early(Point::end_of(file)) && !is_late(Point::start_of(file)));
        let mut end = None;
        for run in files.chunk_by(|one, next| next.span.first <= one.span.last + 1) {
            let mut start = Point::start_of(&run[0]);
            if let Some(end) = end.replace(Point::end_of(&run[run.len() - 1])) {
                output.flush()?;
                terminal::print_error(format!(
                    "the store has no changes between {end} and {start}"
                ));
            }
            start.revision -= 1;
            let last = run[run.len() - 1].span.last;
            archive.read_revisions(history, start, last, |revision| {
                let point = Point::of(&revision);
                if !is_early(point) && !is_late(point) {
                    self.print(&revision, output)?;
                }
                Ok::<_, CommandError>(())
            })?;
        }
        Ok(())
    }

    fn print(&self, revision: &Revision, output: &mut impl Write) -> io::Result<()> {
        let (time, number) = (revision.time(), revision.number);
        for event in &revision.events {
            if event.kv.key.starts_with(self.prefix.as_bytes()) {
                let key = terminal::escape_line(String::from_utf8_lossy(&event.kv.key));
                writeln!(output, "{time:.3}  {number:<16}  {:6}  {key}", verb(event))?;
            }
        }
        Ok(())
    }
}

fn verb(event: &Event) -> &'static str {
    match event {
        _ if event.is_deletion => "delete",
        _ if event.is_creation() => "create",
        _ => "update",
    }
}
