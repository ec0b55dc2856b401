//! A moment in etcd's history, as a user names it.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use k8s_openapi::jiff::Timestamp;

use crate::api::reading;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Time(Timestamp),
    Revision(i64),
    /// The last write that is in the store.
    Latest,
}

impl Moment {
    /// Returns whether a revision with this time comes before the moment, at it, or after it.
    pub fn compare(self, revision: i64, time: Timestamp) -> Ordering {
        match self {
            Self::Time(own) => time.cmp(&own),
            Self::Revision(own) => revision.cmp(&own),
            Self::Latest => Ordering::Less,
        }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("must be a time with its zone, such as 2027-01-02T15:04:05Z, a revision, or latest")]
pub struct MomentError;

impl FromStr for Moment {
    type Err = MomentError;

    fn from_str(text: &str) -> Result<Self, MomentError> {
        match (text.trim(), text.trim().parse()) {
            ("latest", _) => Ok(Self::Latest),
            (_, Ok(revision)) if revision > 0 => Ok(Self::Revision(revision)),
            _ => reading::time(text).map(Self::Time).ok_or(MomentError),
        }
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, output: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Time(time) => time.fmt(output),
            Self::Revision(revision) => revision.fmt(output),
            Self::Latest => output.write_str("latest"),
        }
    }
}

/// A time or a revision. `IntOrString` would not do, since a restored etcd's revisions do not fit in 32 bits.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(untagged)]
pub enum TimeOrRevision {
    Number(i64),
    Text(String),
}

impl schemars::JsonSchema for TimeOrRevision {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        "TimeOrRevision".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let mut schema = IntOrString::json_schema(generator);
        schema.insert("maxLength".into(), 64.into());
        schema
    }
}

impl TimeOrRevision {
    pub fn parse(&self) -> Result<Moment, MomentError> {
        match self {
            Self::Number(number) => number.to_string().parse(),
            Self::Text(text) => text.parse(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_read_as_people_type_it_and_never_guessed() {
        let noon = Ok(Moment::Time("2027-01-02T12:00:00Z".parse().unwrap()));
        for text in ["2027-01-02T12:00:00Z\n", "2027-01-02 13:00:00+01:00"] {
            assert_eq!(text.parse(), noon, "{text}");
        }
        let restored = 1_800_000_000_000_000;
        let revision = Ok(Moment::Revision(restored));
        assert_eq!(TimeOrRevision::Number(restored).parse(), revision);
        assert_eq!(format!(" {restored} ").parse(), revision);
        for text in ["", "0", "-3", "2027-01-02", "2027-01-02T12:00:00", "noon"] {
            assert_eq!(text.parse::<Moment>(), Err(MomentError), "{text}");
        }
    }
}
