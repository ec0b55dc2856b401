//! What a host says of its bootstrap. `bootstrap/report.sh` is the other side. No I/O.

use super::client::Dialler;
use super::endpoint::Endpoint;

/// The most of a report that is read. A host sends less.
pub const MAX_REPORT_BYTES: usize = 64 << 10;
const VERSION: &str = "1";
const MAX_STAGE: usize = 32;

/// A host's report. It has no `Debug`, since its text may hold secrets.
#[derive(Clone, PartialEq)]
pub struct BootstrapReport {
    /// A stage of `bootstrap/bootstrap.sh`, or a program that the bootstrap has started.
    pub stage: String,
    pub progress: Progress,
    /// The lines of the log that tell most.
    pub error: String,
    pub log: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Running,
    /// The stage has been running for half a minute.
    Slow,
    Failed,
}

/// What has come of asking a host for its report.
#[derive(Clone, Default, PartialEq)]
pub enum Heard {
    #[default]
    NotYet,
    /// The host has not begun its bootstrap, has finished it, or cannot be reached.
    Nothing,
    Report(BootstrapReport),
}

impl BootstrapReport {
    /// Parses a line with the version, the stage and its progress; then the error, a line `--`, and the log.
    pub fn parse(text: &str) -> Option<Self> {
        let mut lines = text.lines();
        let [VERSION, stage, progress] = lines.next()?.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let is_name = |c: char| c.is_ascii_lowercase() || c == '-';
        if stage.len() > MAX_STAGE || !stage.chars().all(is_name) {
            return None;
        }
        let error: Vec<_> = lines.by_ref().take_while(|line| *line != "--").collect();
        Some(Self {
            stage: stage.into(),
            progress: match progress {
                "running" => Progress::Running,
                "slow" => Progress::Slow,
                "failed" => Progress::Failed,
                _ => return None,
            },
            error: error.join("\n"),
            log: lines.collect::<Vec<_>>().join("\n"),
        })
    }
}

impl Heard {
    /// Returns the report of a host that has failed or is slow.
    pub fn trouble(&self) -> Option<&BootstrapReport> {
        match self {
            Self::Report(report) if report.progress != Progress::Running => Some(report),
            _ => None,
        }
    }

    /// Whether a pass would make something else of `later`. Stages that go well are no news.
    fn is_overtaken_by(&self, later: &Self) -> bool {
        let gist = |heard: &Self| {
            let trouble = heard.trouble();
            let trouble = trouble.map(|it| (it.stage.clone(), it.progress, it.error.clone()));
            (std::mem::discriminant(heard), trouble)
        };
        gist(self) != gist(later)
    }
}

/// The hosts that a pass has asked for their reports, and what it heard.
#[derive(Default)]
pub struct ReportProbe(Vec<(Endpoint, Heard)>);

impl ReportProbe {
    pub async fn ask(&mut self, host: Endpoint, dialler: &Dialler) -> Heard {
        let heard = dialler.bootstrap_report(&host).await;
        self.0.push((host, heard.clone()));
        heard
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub async fn differs(&self, dialler: &Dialler) -> bool {
        for (host, heard) in &self.0 {
            if heard.is_overtaken_by(&dialler.bootstrap_report(host).await) {
                return true;
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Hosts keep the scripts that they booted with, so every later release must read this.
    #[test]
    fn version_1_opens_whole() {
        let report = BootstrapReport::parse("1 pre-commands failed\na\nb\n--\nc\n--\n").unwrap();
        assert_eq!(
            [report.stage, report.error, report.log],
            ["pre-commands", "a\nb", "c\n--"]
        );
        assert_eq!(report.progress, Progress::Failed);
        for text in ["", "2 a failed", "1 <b> failed", "1 a b", "Error opening"] {
            assert!(BootstrapReport::parse(text).is_none(), "{text}");
        }
    }

    #[test]
    fn only_trouble_and_its_end_are_news() {
        let heard = |text| Heard::Report(BootstrapReport::parse(text).unwrap());
        let failed = heard("1 install failed\nno route\n--\nat noon");
        assert!(!heard("1 host running").is_overtaken_by(&heard("1 install running")));
        assert!(!failed.is_overtaken_by(&heard("1 install failed\nno route\n--\nat one")));
        assert!(failed.is_overtaken_by(&heard("1 install failed\nno name")));
        assert!(failed.is_overtaken_by(&heard("1 enrol running")));
        assert!(heard("1 node running").is_overtaken_by(&Heard::Nothing));
    }
}
