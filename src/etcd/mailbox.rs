//! Reading and answering a host's mailbox. `enrolment` has what goes through it.

use etcd_client::GetOptions;

use super::EtcdError;
use super::dial::{CHANGE, Connection, Dialler, Endpoint, PROBE};

const REQUEST_KEY: &str = "/quorate/enrolment/request";
const REPLY_KEY: &str = "/quorate/enrolment/reply";

#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    Empty,
    Request(String),
    /// The host has not picked up our reply yet.
    Answered,
}

pub async fn read(dialler: &Dialler, mailbox: &Endpoint) -> Result<Contents, EtcdError> {
    let request = |Connection { mut client, .. }| async move {
        if client.get(REPLY_KEY, Some(GetOptions::new().with_count_only())).await?.count() > 0 {
            return Ok(Contents::Answered);
        }
        let found = client.get(REQUEST_KEY, None).await?;
        Ok(found
            .kvs()
            .first()
            .map_or(Contents::Empty, |entry| Contents::Request(String::from_utf8_lossy(entry.value()).into())))
    };
    dialler.call(mailbox, PROBE, request).await
}

pub async fn answer(dialler: &Dialler, mailbox: &Endpoint, reply: String) -> Result<(), EtcdError> {
    let request = |Connection { mut client, .. }| async move { client.put(REPLY_KEY, reply, None).await.map(drop) };
    match dialler.call(mailbox, CHANGE, request).await {
        // The host may see the reply and close its mailbox before that has acknowledged it. The next look tells.
        Err(EtcdError::Lost(_)) => Ok(()),
        result => result,
    }
}
