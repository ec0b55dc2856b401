//! A failed request, with what it was for.

#[derive(Debug, thiserror::Error)]
#[error("could not {action}: {}", match .cause.as_ref() {
    kube::Error::Api(status) => status.message.clone(),
    other => other.to_string(),
})]
pub struct ApiError {
    action: String,
    cause: Box<kube::Error>,
}

impl ApiError {
    pub fn new(action: String, cause: kube::Error) -> Self {
        Self { action, cause: Box::new(cause) }
    }

    /// Someone else wrote first, so looking again is all it takes.
    pub fn is_race(&self) -> bool {
        matches!(self.cause.as_ref(), kube::Error::Api(status) if status.is_conflict() || status.is_already_exists())
    }

    /// Asking again will not help until someone changes our role.
    pub fn is_forbidden(&self) -> bool {
        matches!(self.cause.as_ref(), kube::Error::Api(status) if status.is_forbidden())
    }
}
