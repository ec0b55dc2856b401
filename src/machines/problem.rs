//! What an infrastructure machine's status says is wrong with its host. No I/O.

use serde_json::Value;

use crate::scrub::without_credentials;

/// The most characters of a provider's message that are passed on. One condition lists several hosts.
const MAX_MESSAGE: usize = 400;

/// Returns the provider's reason and message for a host that is not ready, under either contract.
///
/// Cluster API copies only the condition `Ready` to the Machine. Under the v1beta1 contract that often
/// just counts steps, and the cause is in another condition.
pub fn reported(status: &Value) -> Option<String> {
    for status in [status, &status["deprecated"]["v1beta1"]] {
        if let Some(failure) = describe(&status["failureReason"], &status["failureMessage"]) {
            return Some(failure);
        }
    }
    let conditions = status["conditions"].as_array()?;
    let ready = conditions.iter().find(|condition| is_ready(condition));
    if ready.is_some_and(|ready| ready["status"] == "True") {
        return None;
    }
    let failing = conditions
        .iter()
        .filter(|condition| condition["status"] == "False");
    let cause = failing.min_by_key(|condition| match condition["severity"].as_str() {
        Some("Error") if !is_ready(condition) => 0,
        Some("Warning") if !is_ready(condition) => 1,
        _ if is_ready(condition) => 2,
        _ => 3,
    })?;
    // Other conditions without a severity, such as `Paused`, may be false when all is well.
    if !is_ready(cause) && cause["severity"].is_null() {
        return None;
    }
    describe(&cause["reason"], &cause["message"])
}

fn is_ready(condition: &Value) -> bool {
    condition["type"] == "Ready"
}

/// Puts a message on one line. A summary's message is a list with `*` for bullets, which also names
/// the conditions that the provider has not come to yet.
fn one_line(message: &Value) -> String {
    let mut joined = String::new();
    for line in message.as_str().unwrap_or_default().lines() {
        let line = line.trim().trim_start_matches("* ");
        if line.is_empty() || line.ends_with("Condition not yet reported") {
            continue;
        }
        if !joined.is_empty() {
            joined += if joined.ends_with(':') { " " } else { "; " };
        }
        joined += line;
    }
    joined
}

fn describe(reason: &Value, message: &Value) -> Option<String> {
    let mut parts = vec![one_line(reason), one_line(message)];
    parts.retain(|part| !part.is_empty());
    let text = without_credentials(&parts.join(": "));
    match text.char_indices().nth(MAX_MESSAGE) {
        Some((end, _)) => Some(format!("{}…", &text[..end])),
        None => (!text.is_empty()).then_some(text),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn failing(kind: &str, severity: Option<&str>, reason: &str, message: &str) -> Value {
        json!({"type": kind, "status": "False", "severity": severity, "reason": reason, "message": message})
    }

    fn of(conditions: &[Value]) -> Option<String> {
        reported(&json!({"conditions": conditions}))
    }

    #[test]
    fn the_cause_is_taken_in_place_of_a_summary_that_counts_steps() {
        let problem = of(&[
            failing("Ready", Some("Error"), "Failed", "0 of 2 completed"),
            failing("ELBAttached", Some("Info"), "Waiting", ""),
            failing("InstanceReady", Some("Error"), "Failed", "no such AMI"),
        ]);
        assert_eq!(problem.unwrap(), "Failed: no such AMI");
    }

    #[test]
    fn a_message_loses_its_credentials_and_keeps_its_cause() {
        let message = "secret: denied by https://root:sesame@vcenter/sdk?token=tango now";
        assert_eq!(
            of(&[failing("Ready", None, "Failed", message)]).unwrap(),
            "Failed: secret: denied by https://[removed]@vcenter/sdk?token=[removed] now"
        );
    }

    #[test]
    fn a_summary_of_the_v1beta2_contract_is_put_on_one_line() {
        let paused = failing("Paused", None, "NotPaused", "");
        let list = "* VM:\n  * no template\n* Data: Condition not yet reported\n* Disk: full";
        let ready = failing("Ready", None, "NotReady", list);
        let problem = of(&[paused.clone(), ready]);
        assert_eq!(problem.unwrap(), "NotReady: VM: no template; Disk: full");
        assert_eq!(of(&[paused]), None);
    }

    #[test]
    fn a_host_that_is_ready_has_no_problem_unless_it_has_failed_for_good() {
        let conditions = [
            json!({"type": "Ready", "status": "True"}),
            failing("Tagged", Some("Warning"), "Denied", ""),
        ];
        assert_eq!(of(&conditions), None);
        let failure = json!({"failureReason": "UpdateError", "failureMessage": "terminated"});
        let status = json!({"conditions": conditions, "deprecated": {"v1beta1": failure}});
        for status in [failure, status] {
            assert_eq!(reported(&status).unwrap(), "UpdateError: terminated");
        }
    }

    #[test]
    fn a_long_message_is_cut_and_a_malformed_status_says_nothing() {
        let problem = of(&[failing("Ready", None, "", &"ä".repeat(9000))]);
        assert_eq!(problem.unwrap().chars().count(), MAX_MESSAGE + 1);
        assert_eq!(
            reported(&json!({"conditions": [7], "failureMessage": 7})),
            None
        );
        assert_eq!(reported(&Value::Null), None);
    }
}
