use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::witness::Witness;
use crate::envelope::{Format, Reading};
use crate::error::Error;
use crate::status::{TransactionDescription, TransactionState};
use crate::types::{ProducerIdentity, TopicPartition, TransactionVersion, validate_id};
use crate::wire::Transactor;

const FORMAT: Format = Format { label: "kafka-txn-token", version: 1, noun: "prepared-transaction token" };

/// Names a prepared transaction, so that any process can [commit](crate::Client::commit_prepared) or
/// [abort](crate::Client::abort_prepared) it.
///
/// `to_string` gives one line of ASCII to store, and `parse` reads it back, in this release or a later one. The
/// line has a version and a checksum, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PreparedToken {
    pub(super) id: Arc<str>,
    /// `None` for an empty transaction, of which no broker knows.
    pub(crate) held: Option<Held>,
}

/// A transaction that a coordinator holds open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Held {
    /// Another cluster could have the same producer id and epoch.
    pub(crate) cluster: Option<String>,
    pub(super) identity: ProducerIdentity,
    /// An end that is repeated in the other version gets a false answer.
    pub(super) version: TransactionVersion,
    /// On the coordinator's clock. No later transaction of the id has the same.
    pub(super) started_at: Option<i64>,
    pub(crate) witness: Option<Witness>,
}

/// How a prepared transaction ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Committed,
    Aborted,
}

impl PreparedToken {
    /// The transactional id of the producer that prepared it.
    pub fn transactional_id(&self) -> &str {
        &self.id
    }
}

impl Held {
    pub(crate) fn transactor(&self, id: &str) -> Transactor {
        Transactor { id: id.into(), identity: self.identity, version: self.version }
    }

    /// Whether the id's latest transaction is from before the end of this one.
    pub(crate) fn has_not_ended_in(&self, latest: &TransactionDescription) -> bool {
        // Only under version 2 does every end raise the epoch.
        let is_earlier = match self.version {
            TransactionVersion::V1 => latest.identity.epoch < self.identity.epoch,
            TransactionVersion::V2 => latest.identity.epoch <= self.identity.epoch,
        };
        latest.identity.producer_id == self.identity.producer_id && is_earlier
    }

    /// What the id's latest transaction shows, if it is this one. Ending it may have raised the epoch twice.
    pub(crate) fn fate_in(&self, latest: &TransactionDescription) -> Option<Fate> {
        let epochs_on = i32::from(latest.identity.epoch) - i32::from(self.identity.epoch);
        let matches = match self.started_at {
            Some(time) => latest.started_at == Some(time) && matches!(epochs_on, 0..=2),
            None => epochs_on == 0,
        };
        let is_this = latest.identity.producer_id == self.identity.producer_id && matches;
        match latest.state {
            TransactionState::PrepareCommit | TransactionState::CompleteCommit if is_this => {
                Some(Fate::Committed)
            }
            TransactionState::PrepareAbort | TransactionState::CompleteAbort if is_this => {
                Some(Fate::Aborted)
            }
            _ => None,
        }
    }

    fn read(fields: &mut Reading<'_>, version: TransactionVersion) -> Result<Self, Error> {
        let cluster = Some(fields.text("cluster id")?).filter(|id| !id.is_empty());
        let identity = read_identity(fields)?;
        let started_at = Some(fields.number("start time")?).filter(|&time: &i64| time >= 0);
        let witness = match fields.number::<i64>("witness offset")? {
            0 => None,
            ..0 => return Err(fields.invalid("witness offset")),
            offset => {
                let (group, topic) = (fields.text("witness group")?, fields.text("witness topic")?);
                let partition = TopicPartition::new(topic, fields.number("witness partition")?);
                validate_id("witness group", &group)
                    .and_then(|()| partition.validate())
                    .map_err(|error| FORMAT.damaged(error))?;
                Some(Witness { group, partition, offset, series: read_identity(fields)?, author: identity })
            }
        };
        Ok(Self { cluster, identity, version, started_at, witness })
    }
}

fn read_identity(fields: &mut Reading<'_>) -> Result<ProducerIdentity, Error> {
    let identity = ProducerIdentity::from_wire(fields.number("producer id")?, fields.number("epoch")?);
    identity.ok_or_else(|| fields.invalid("producer id or epoch"))
}

impl fmt::Display for PreparedToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = FORMAT.write();
        fields.text(&self.id);
        let Some(Held { cluster, identity, version, started_at, witness }) = &self.held else {
            return f.write_str(&fields.number(0).finish());
        };
        fields.number(if *version == TransactionVersion::V1 { 1 } else { 2 });
        fields.text(cluster.as_deref().unwrap_or_default());
        fields.number(identity.producer_id).number(identity.epoch).number(started_at.unwrap_or(-1));
        match witness {
            None => fields.number(0),
            Some(Witness { group, partition, offset, series, .. }) => {
                fields.number(*offset).text(group).text(partition.topic()).number(partition.partition());
                fields.number(series.producer_id).number(series.epoch)
            }
        };
        f.write_str(&fields.finish())
    }
}

impl FromStr for PreparedToken {
    type Err = Error;

    /// The error's kind is `Config` for a damaged token, and `Unsupported` for one from a newer release.
    fn from_str(text: &str) -> Result<Self, Error> {
        let mut fields = FORMAT.read(text)?;
        let id = fields.text("transactional id")?;
        validate_id("transactional id", &id).map_err(|error| FORMAT.damaged(error))?;
        let held = match fields.number::<u8>("kind")? {
            0 => None,
            1 => Some(Held::read(&mut fields, TransactionVersion::V1)?),
            2 => Some(Held::read(&mut fields, TransactionVersion::V2)?),
            _ => return Err(fields.invalid("kind")),
        };
        fields.finish()?;
        Ok(Self { id: id.into(), held })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::envelope::resealed;
    use crate::error::ErrorKind;

    const EMPTY: &str = include_str!("../../fixtures/tokens/v1-empty.txt");
    const VERSION_1: &str = include_str!("../../fixtures/tokens/v1-transaction-version-1.txt");
    const VERSION_2: &str = include_str!("../../fixtures/tokens/v1-transaction-version-2.txt");
    const WITNESSED: &str = include_str!("../../fixtures/tokens/v1-witness.txt");

    /// Stored tokens outlive releases, so neither these files nor these values may ever change.
    #[test]
    fn tokens_of_format_1_open() {
        let identity = ProducerIdentity { producer_id: 4_000_000_123, epoch: 32766 };
        let held = Held {
            cluster: Some("MkU3OEVBNTcwNTJENDM2Qk".into()),
            identity,
            version: TransactionVersion::V2,
            started_at: Some(1_798_195_200_000),
            witness: None,
        };
        let witness = Witness {
            group: "zahlungen:ü.witness".into(),
            partition: TopicPartition::new("ledger", 0),
            offset: 17,
            series: ProducerIdentity { producer_id: 9, epoch: 3 },
            author: identity,
        };
        for (text, held) in [
            (EMPTY, None),
            (VERSION_1, Some(Held { version: TransactionVersion::V1, ..held.clone() })),
            (VERSION_2, Some(held.clone())),
            (WITNESSED, Some(Held { witness: Some(witness), ..held })),
        ] {
            let token = PreparedToken { id: "zahlungen:ü".into(), held };
            assert_eq!(text.parse::<PreparedToken>().unwrap(), token);
            assert_eq!(token.to_string(), text.trim());
        }
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_refused_as_damage() {
        let text = WITNESSED.trim();
        let flipped = (0..text.len() * 7).map(|bit| {
            let mut bytes = text.as_bytes().to_vec();
            bytes[bit / 7] ^= 1 << (bit % 7);
            String::from_utf8(bytes).unwrap()
        });
        for damaged in flipped.chain((0..text.len()).map(|length| text[..length].to_owned())) {
            let error = damaged.parse::<PreparedToken>().unwrap_err();
            assert!(error.to_string().contains("damaged"), "{damaged}: {error}");
        }
    }

    #[test]
    fn a_newer_token_is_told_from_a_damaged_one() {
        let error = resealed("kafka-txn-token:2:what:ever:").parse::<PreparedToken>().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains("token comes from a newer release"), "{error}");
    }

    #[test]
    fn a_good_checksum_does_not_excuse_a_bad_field() {
        for (fields, cause) in [
            ("0:61:0", "no version"),
            ("1::0", "transactional id"),
            ("1:6:0", "transactional id"),
            ("1:ff:0", "transactional id"),
            ("1:61:3", "kind"),
            ("1:61:0:0", "too many"),
            ("1:61:2::-1:0:-1:0", "producer id"),
            ("1:61:2::1:32768:-1:0", "epoch"),
            ("1:61:2::1:0:-1:-1", "witness offset"),
            ("1:61:2::1:0:-1:1:61:20:0:1:0", "topic name"),
        ] {
            let error = resealed(&format!("kafka-txn-token:{fields}:")).parse::<PreparedToken>().unwrap_err();
            assert!(error.to_string().contains(cause), "{fields}: {error}");
        }
    }
}
